"""A reply, its thinking or a call's arguments end in the same thing over and over."""

from __future__ import annotations

from loopbreak.core.grades import PROVEN, SUSPECTED, is_due
from loopbreak.core.reading.chants import has_long_period
from loopbreak.core.rules.detector import Detector, Objection
from loopbreak.core.state import Tally

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import AfterCall, BetweenCalls, Moment
    from loopbreak.core.verdicts import Grade


class Chant(Detector):
    name = "chant"
    rules = (name,)
    sees_bookkeeping = True

    def between_calls(self, moment: BetweenCalls) -> Objection | None:
        speech = moment.speech
        if not speech or not speech.chant:
            return None
        tally = self._tally(moment, speech.chant)
        if speech.batch is not None and speech.batch in tally.evidence:
            return None
        tally.add(speech.batch or "", moment.agent.message)
        reason = f"{'a reply' if tally.count == 1 else '{count} replies'} repeated the same words over and over"
        objection = Objection(self.name, self.name, speech.chant, "remind-chant", reason, tally.count, tally=tally)
        if speech.chant == PROVEN:
            return objection.but(ends_turn=tally.count >= moment.settings.rules[self.name]["stop_at"])
        return objection if is_due(tally.count, 1, tally.reminded_at) else None

    def after(self, call: AfterCall) -> Objection | None:
        """Such arguments may be meant, as those that write a file of padding are."""
        if call.action.is_brief or not any(map(has_long_period, call.action.texts())):
            return None
        tally = self._tally(call, SUSPECTED)
        tally.add(call.call_id, call.message)
        if not is_due(tally.count, 1, tally.reminded_at):
            return None
        reason = "the arguments of {label} repeated the same characters over and over"
        return Objection(self.name, self.name, SUSPECTED, "remind-chant", reason, tally.count, tally=tally)

    def _tally(self, moment: Moment, grade: Grade) -> Tally:
        return moment.agent.tallies.setdefault(self.name, {}).setdefault(grade, Tally())
