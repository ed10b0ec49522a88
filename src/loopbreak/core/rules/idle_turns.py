"""Turns that follow each other quickly with no person behind them, and in which nothing happens.

A turn begins at an automatic prompt, or at a reply that follows another with no call in between. The count starts over
when a call of any agent brings news, when a job ends, when a reply says much that is new, and after a pause.
"""

from __future__ import annotations

from loopbreak.core.reading import sketches
from loopbreak.core.rules.rule import Objection, Rule
from loopbreak.core.state import Stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import Aftermath, Moment, TurnMoment
    from loopbreak.core.reading.speech import Speech
    from loopbreak.core.state import Alert

_REASON = "{count} automatic turns in a row brought nothing new"
_SUBSTANTIAL_BYTES = 300
_SENTENCES_KEPT = 300


class Work(Stored):
    """Of all agents together."""

    news: int = 0
    messages: int = 0  # short ones to other agents, which may or may not be work


class IdleStretch(Stored):
    turns: int = 0
    turn_began: float | None = None
    news: int = 0  # the counts when the latest turn began
    messages: int = 0
    sent_messages: bool = False
    follows_reply: bool = False
    batch: str | None = None  # of the latest reply
    calls: int = 0  # the agent's count at the latest reply
    sentences: str = ""


class IdleTurns(Rule):
    name = "idle-turns"
    defaults = {"remind_at": 3, "stop_at": 6}
    texts = {"remind-idle": "{reason}. Do the next piece of work now, or say once what blocks you and send no more."}

    def after(self, moment: Aftermath) -> None:
        if moment.is_news:
            self.left_running(moment)

    def left_running(self, moment: Moment) -> None:
        work = moment.history.notes_of(Work)
        if moment.action.is_short_message():
            work.messages += 1
        else:
            work.news += 1

    def on_turn(self, moment: TurnMoment) -> Objection | None:
        notes, speech = moment.agent.notes_of(IdleStretch), moment.speech
        if speech and not (speech.reply.text or speech.reply.thinking):
            return None  # It tells of usage alone.
        begins_turn = _note_reply(notes, moment, speech) if speech else True
        notes.follows_reply = speech is not None
        if not begins_turn:
            return None
        self._count_turn(notes, moment)
        count, stop_at = notes.turns, self.limits["stop_at"]
        # A run of messages may be an agent that answers a queue, so it is never stopped.
        stops = count >= stop_at and not notes.sent_messages
        if stops and self.settings.mode != "remind":
            notes.turns = stop_at - 2  # The next automatic prompt gets one turn to show that there is work.
        elif count not in (self.limits["remind_at"], stop_at, 3 * stop_at):
            return None
        return Objection(self.name, "remind-idle", _REASON, count, (), stops=stops)

    def is_over(self, moment: Aftermath, alert: Alert) -> bool:
        return (
            moment.history.notes_of(Work).news + moment.history.outside_news != moment.agent.notes_of(IdleStretch).news
        )

    def _count_turn(self, notes: IdleStretch, moment: TurnMoment) -> None:
        work = moment.history.notes_of(Work)
        news = work.news + moment.history.outside_news
        is_scheduled = (
            notes.turn_began is not None and moment.now - notes.turn_began >= self.settings.waiting["long_seconds"]
        )
        if is_scheduled or news != notes.news:
            notes.turns = 0
        notes.sent_messages = work.messages != notes.messages
        notes.turns, notes.turn_began, notes.news, notes.messages = notes.turns + 1, moment.now, news, work.messages


def _note_reply(notes: IdleStretch, moment: TurnMoment, speech: Speech) -> bool:
    """Gives whether it begins a turn that may be idle."""
    is_same_message = speech.batch is not None and speech.batch == notes.batch
    begins_turn = notes.follows_reply and not is_same_message and notes.calls == moment.agent.calls
    notes.batch, notes.calls = speech.batch, moment.agent.calls
    new = sketches.unseen(notes.sentences, speech.sentences)
    notes.sentences = sketches.extended(notes.sentences, new, _SENTENCES_KEPT)
    if sum(speech.sentences[sentence] for sentence in new) < _SUBSTANTIAL_BYTES:
        return begins_turn
    notes.turns = 0
    return False
