"""A reply, or its thinking, that ends in the same few words or sentences over and over."""

from __future__ import annotations

from loopbreak.core.rules.rule import Objection, Rule
from loopbreak.core.state import Stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import TurnMoment


class Chants(Stored):
    count: int = 0
    last_batch: str | None = None


class Chant(Rule):
    name = "chant"
    defaults = {"stop_at": 2}
    texts = {"remind-chant": "Stop repeating yourself: {reason}. Take the next step now, or give your answer briefly."}

    def on_turn(self, moment: TurnMoment) -> Objection | None:
        speech = moment.speech
        if not speech or not speech.is_chant:
            return None
        notes = moment.agent.notes_of(Chants)
        if speech.batch is not None and speech.batch == notes.last_batch:
            return None
        notes.count, notes.last_batch = notes.count + 1, speech.batch
        reason = f"{'a reply' if notes.count == 1 else '{count} replies'} repeated the same words over and over"
        return Objection(
            self.name, "remind-chant", reason, notes.count, (), stops=notes.count >= self.limits["stop_at"]
        )
