"""Turns that follow each other quickly with no person behind them, and in which nothing happens.

A turn begins at an automatic prompt, or at a reply that follows another with no call in between. The count starts over
when a call of any agent does work, when a job reports, when a prompt or a reply says something new, and after a pause.

A turn is proven idle only if its prompt is old, counters aside. Where we have no text of the prompt, its reply must be
old or empty. A turn that only sends a short message, adds a note or goes round a lap is suspected.
"""

from __future__ import annotations

from loopbreak.core.grades import PROVEN, SUSPECTED, is_due
from loopbreak.core.reading import sketches, wording
from loopbreak.core.rules.detector import Detector, Objection
from loopbreak.core.state import Stored, Tally

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import AfterCall, BetweenCalls
    from loopbreak.core.reading.speech import Speech
    from loopbreak.core.state import Alert, History
    from loopbreak.core.verdicts import Grade

_REASON = "{count} automatic turns in a row brought nothing new"
_SUBSTANTIAL_BYTES = 300
_SENTENCES_KEPT = 300
_PROMPTS_KEPT = 16
_READ_LIMIT = 20_000
_NEW_WORDS_OF_A_TASK = 2


class Work(Stored):
    """Of all agents together."""

    news: int = 0
    small_steps: int = 0  # which may or may not be work


class IdleStretch(Stored):
    turns: Tally | None = None
    proven: int = 0  # how many of the latest of them were proven idle
    turn_began: float | None = None
    news: int = 0  # the counts when the latest turn began
    small_steps: int = 0
    said_something: bool = False  # a reply of this turn had a new sentence
    follows_reply: bool = False
    batch: str | None = None  # of the latest reply
    calls: int = 0  # the agent's count at the latest reply
    sentences: str = ""
    prompts: str = ""
    prompt_words: str = ""


class IdleTurns(Detector):
    name = "idle-turns"
    rules = (name,)
    sees_background = True

    def after(self, call: AfterCall) -> None:
        if not call.is_news:
            return
        work = call.history.notes_of(Work)
        if _is_small_step(call):
            work.small_steps += 1
        else:
            work.news += 1

    def between_calls(self, moment: BetweenCalls) -> Objection | None:
        stretch, speech = moment.agent.notes_of(IdleStretch), moment.speech
        if speech and not (speech.reply.text or speech.reply.thinking):
            return None  # It tells of usage alone.
        begins_turn = _note_reply(stretch, moment, speech) if speech else True
        stretch.follows_reply = speech is not None
        if not begins_turn:
            return None
        turns, limits = _count_turn(stretch, moment), moment.settings.rules[self.name]
        # The first turn of a stretch has nothing before it that it could repeat.
        is_proven = stretch.proven >= min(turns.count, limits["stop_at"]) - 1
        grade: Grade = PROVEN if is_proven else SUSPECTED
        objection = Objection(self.name, self.name, grade, "remind-idle", _REASON, turns.count, tally=turns)
        if stretch.proven >= limits["stop_at"] - 1 and moment.settings.mode_of(self.name) != "remind":
            # The next automatic prompt gets one turn to show that there is work.
            stretch.proven = min(stretch.proven, limits["stop_at"] - 3)
            turns.reminded_at = turns.count
            return objection.but(ends_turn=True)
        return objection if is_due(turns.count, limits["remind_at"], turns.reminded_at) else None

    def is_over(self, call: AfterCall, alert: Alert) -> bool:
        return _news(call.history) != call.agent.notes_of(IdleStretch).news


def _is_small_step(call: AfterCall) -> bool:
    action, familiar = call.action, call.familiar
    if action.is_short_message() or action.adds_note or (familiar.words and familiar.words.are_reworded):
        return True
    return familiar.lap is not None and not call.is_first_try


def _news(history: History) -> int:
    return history.notes_of(Work).news + history.outside_news


def _count_turn(stretch: IdleStretch, moment: BetweenCalls) -> Tally:
    news, small_steps = _news(moment.history), moment.history.notes_of(Work).small_steps
    if moment.prompt:
        is_old, is_new_task = _note_prompt(stretch, moment.prompt)
    else:
        is_old, is_new_task = not stretch.said_something, False
    began = stretch.turn_began
    is_scheduled = began is not None and moment.now - began >= moment.settings.waiting["long_seconds"]
    if is_scheduled or is_new_task or news != stretch.news:
        stretch.turns, stretch.proven = Tally(), 0
    else:
        is_proven = is_old and stretch.turns is not None and small_steps == stretch.small_steps
        stretch.turns = stretch.turns or Tally()
        stretch.turns.count += 1
        stretch.proven = stretch.proven + 1 if is_proven else 0
    stretch.turn_began, stretch.news, stretch.small_steps, stretch.said_something = moment.now, news, small_steps, False
    return stretch.turns


def _note_prompt(stretch: IdleStretch, prompt: str) -> tuple[bool, bool]:
    """Gives whether it is old, and whether it is a new task. Thanks in other words are neither."""
    text = wording.without_counters(prompt[:_READ_LIMIT] + prompt[_READ_LIMIT:][-_READ_LIMIT:])
    (mark,) = sketches.marks([text])
    if mark in stretch.prompts:
        return True, False
    is_first = not stretch.prompts
    stretch.prompts = sketches.extended(stretch.prompts, mark, _PROMPTS_KEPT)
    words = wording.words(text)
    new_words = sketches.unseen(stretch.prompt_words, words)
    stretch.prompt_words = wording.extended(stretch.prompt_words, new_words)
    names_an_item = bool(new_words) and any(map(str.isdigit, text))
    return False, not is_first and (len(new_words) >= _NEW_WORDS_OF_A_TASK or names_an_item)


def _note_reply(stretch: IdleStretch, moment: BetweenCalls, speech: Speech) -> bool:
    """Gives whether it begins a turn that may be idle."""
    is_same_message = speech.batch is not None and speech.batch == stretch.batch
    begins_turn = stretch.follows_reply and not is_same_message and stretch.calls == moment.agent.calls
    stretch.batch, stretch.calls = speech.batch, moment.agent.calls
    new = sketches.unseen(stretch.sentences, speech.sentences) if speech.sentences else []
    stretch.sentences = sketches.extended(stretch.sentences, " ".join(new), _SENTENCES_KEPT)
    stretch.said_something = bool(new) or (stretch.said_something and not begins_turn)
    if sum(speech.sentences[sentence] for sentence in new) < _SUBSTANTIAL_BYTES:
        return begins_turn
    stretch.turns = None
    return False
