"""One event at one point of the history: all that a detector may look at.

Each call makes several of these, so they are plain classes, which are the quickest to make. None is changed afterwards.
"""

from __future__ import annotations

from loopbreak.core.events import Prompt
from loopbreak.core.reading import roles
from loopbreak.core.records import Frozen
from loopbreak.core.state import MAX_AGE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.reading.actions import Action
    from loopbreak.core.reading.outcomes import Outcome
    from loopbreak.core.reading.speech import Speech
    from loopbreak.core.seen import Familiarity
    from loopbreak.core.settings import Settings
    from loopbreak.core.state import Agent, CallId, Entry, History, Ticket

# Equal results in a row after which a call counts as predictable again, and one more for each time that it varied.
_SETTLED_AFTER = 3


class SinceLastTry(Frozen):
    """What has happened since a call last ran. Before its first try, nothing has."""

    changed: bool = False
    rewritten: bool = False  # an old call may have written
    edited: bool = False  # by an edit that was news
    others_worked: bool = False
    forgotten: bool = False  # its result was compacted away
    wait: float | None = None  # the seconds waited, if the agent is waiting
    paused: bool = False
    stateful: bool = False  # its result may differ by itself, as that of input does, or of a read beside a job


_NOTHING = SinceLastTry()


def _since_last_try(history: History, agent: Agent, action: Action, entry: Entry) -> SinceLastTry:
    then = entry.counters
    waited = agent.waited - then.waited
    can_tell = not action.does_nothing  # Whatever happens around a bare `echo`, it can tell the agent nothing.
    return SinceLastTry(
        changed=_has_changed(history, agent, action, entry),
        rewritten=then.old_writes != history.old_writes,
        edited=then.new_edits != history.new_edits,
        forgotten=then.compactions != agent.compactions and not entry.failed,
        others_worked=can_tell and then.results_of_others != history.results - agent.results,
        wait=waited if can_tell and (waited or entry.waits or action.always_waits) else None,
        paused=can_tell and then.pauses != agent.pauses,
        stateful=can_tell and _may_differ_by_itself(history, entry),
    )


def _has_changed(history: History, agent: Agent, action: Action, entry: Entry) -> bool:
    then = entry.counters
    if then.changes != history.changes or entry.moved:
        return True
    if action.place is None and then.place != agent.place:
        return True
    if entry.role == roles.SCREEN and entry.page_before != agent.page:
        return True  # The same input may do something else on another page.
    # Old edits must not excuse each other, or a cycle of them would never end.
    return then.edits != history.edits and (entry.failed or action.role != roles.EDIT)


def _may_differ_by_itself(history: History, entry: Entry) -> bool:
    if entry.role == roles.SCREEN:
        return False
    if entry.role == roles.INPUT and not entry.failed:
        return True
    if history.jobs and entry.role in roles.READING:
        return True
    return bool(entry.variations) and entry.equal_results < _SETTLED_AFTER + entry.variations


class Moment:
    """What every event that the detectors see has."""

    settings: Settings
    history: History
    agent: Agent
    agent_name: str | None
    now: float
    notices: list[str]  # what the detectors have to tell the person, apart from any verdict


class BetweenCalls(Moment):
    """A reply, which has `speech`, or an automatic prompt, which has its text where the host shows it."""

    def __init__(self, settings: Settings, history: History, agent: Agent, now: float, event: Speech | Prompt) -> None:
        self.settings, self.history, self.agent, self.now, self.notices = settings, history, agent, now, []
        self.speech = None if isinstance(event, Prompt) else event
        self.prompt = event.text if isinstance(event, Prompt) else None
        self.agent_name = event.agent if isinstance(event, Prompt) else event.reply.agent


class AtCall(Moment):
    """A call, before or after it runs."""

    def __init__(
        self,
        settings: Settings,
        history: History,
        agent: Agent,
        now: float,
        action: Action,
        key: str,
        ticket: Ticket | None = None,
    ) -> None:
        """`key` is that of its entry: the action's own, or that of an earlier call that it amounts to."""
        self.settings, self.history, self.agent = settings, history, agent
        self.now, self.notices = now, []
        self.agent_name, self.action, self.key = action.call.agent, action, key
        entry = agent.entries.get(key)
        self.entry = entry = entry if entry and now - entry.ended <= MAX_AGE else None  # None before its first result
        self.since = _since_last_try(history, agent, action, entry) if entry else _NOTHING
        self.call_id: CallId
        self.file_before: str | None  # the state of the file that it edits, where we can read it
        if ticket:
            self.call_id, self.message, self.file_before = ticket.call_id, ticket.message, ticket.file_before
        else:
            self.call_id = history.calls - 1 if action.id is None else action.id
            self.message, self.file_before = agent.message, action.file.before if action.file else None

    @property
    def is_waiting(self) -> bool:
        return self.since.wait is not None or self.since.paused

    @property
    def expects_change(self) -> bool:
        return self.is_waiting or self.since.stateful

    @property
    def is_still_stuck(self) -> bool:
        """Whether it has been refused with proof, and no call has succeeded with news since."""
        return bool(self.agent.refused_messages) and self.key in self.agent.refused_calls

    @property
    def is_excused(self) -> bool:
        """Whether this try has any reason to end differently, although nothing has changed that we know of."""
        return self.expects_change or self.since.others_worked

    def label(self, error: str | None = None) -> str:
        """A name for the call that is safe to store and show. With its `error`, that of the step that failed."""
        from loopbreak.core.reading import labels  # Most hooks have no use for it.

        return labels.label(self.action) if error is None else labels.failure_label(self.action, error)


class AfterCall(AtCall):
    """A call whose result has just been written into the history, or that was left running."""

    entry: Entry

    def __init__(
        self,
        call: AtCall,
        entry: Entry,
        outcome: Outcome,
        familiar: Familiarity,
        is_news: bool,
        is_change: bool,
        is_cured: bool = False,
    ) -> None:
        self.settings, self.history, self.agent = call.settings, call.history, call.agent
        self.now, self.notices = call.now, call.notices
        self.agent_name, self.action, self.key = call.agent_name, call.action, call.key
        self.call_id, self.message, self.file_before = call.call_id, call.message, call.file_before
        self.since = call.since.but(wait=0.0) if entry.waits and call.since.wait is None else call.since
        self.entry, self.is_first_try = entry, call.entry is None
        self.outcome, self.familiar = outcome, familiar
        self.is_news, self.is_change = is_news, is_change
        self.is_cured = is_cured  # it failed last time, and has now succeeded
