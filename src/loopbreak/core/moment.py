"""One event at one point of the history: all that a rule may look at."""

from __future__ import annotations

from loopbreak.core.reading import roles
from loopbreak.core.records import Frozen, Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.reading.actions import Action
    from loopbreak.core.reading.outcomes import Outcome
    from loopbreak.core.reading.speech import Speech
    from loopbreak.core.settings import Settings
    from loopbreak.core.state import Agent, CallId, Entry, History

# Results that must be equal in a row before a call that once varied counts as predictable.
_SETTLED_AFTER = 4


class Meanwhile(Frozen):
    """What has happened since a call last ran. Before its first try, nothing has."""

    changed: bool = False
    rewritten: bool = False  # an old call may have written
    edited: bool = False  # by an edit that was news
    edited_at_all: bool = False
    others_worked: bool = False
    forgotten: bool = False  # its result was compacted away
    stateful: bool = False
    wait: float | None = None  # the seconds waited, if its result is supposed to differ later


def meanwhile(history: History, agent: Agent, action: Action, entry: Entry, long_wait: float) -> Meanwhile:
    then, now = entry.counters, history.counters(agent)
    moved = action.place is None and then.place != now.place
    # Old edits must not excuse each other, or a cycle of them would never end.
    follows_any_edit = then.edits != now.edits and (entry.failed or action.role != roles.EDIT)
    # The same input may do something else on another page.
    shows_page = entry.role == roles.SCREEN
    moved = moved or (shows_page and entry.page_before != agent.page)
    is_input = entry.role == roles.INPUT and not entry.failed
    waited = max(now.waited - then.waited, long_wait if entry.blocked else 0)
    awaits_job = history.jobs and entry.role in roles.READING
    return Meanwhile(
        changed=then.changes != now.changes or follows_any_edit or moved,
        rewritten=then.old_writes != now.old_writes,
        edited=then.new_edits != now.new_edits,
        edited_at_all=then.edits != now.edits or then.new_edits != now.new_edits,
        others_worked=then.results_of_others != now.results_of_others,
        forgotten=then.compactions != now.compactions and not entry.failed,
        stateful=is_input or (entry.varies and entry.equal_results < _SETTLED_AFTER and not shows_page),
        wait=waited if waited or entry.under_way or action.always_waits or awaits_job else None,
    )


class Occasion(Record):
    """What every event that the rules see has."""

    settings: Settings
    history: History
    agent: Agent
    agent_name: str | None
    now: float
    notices: list[str]  # what the rules have to tell the person, apart from any verdict


class TurnMoment(Occasion):
    """A reply, or an automatic prompt."""

    speech: Speech | None  # None for the prompt


class Moment(Occasion):
    """A call that is about to run."""

    action: Action
    entry: Entry | None  # None before its first result
    since: Meanwhile
    call_id: CallId
    message: int
    file_before: str | None  # the state of the file that it edits, where we can read it

    @property
    def expects_change(self) -> bool:
        return self.since.stateful or self.since.wait is not None

    @property
    def excused(self) -> bool:
        return self.expects_change or self.since.others_worked

    @property
    def waits_long(self) -> bool:
        return self.since.wait is not None and self.since.wait >= self.settings.waiting["long_seconds"]

    def has_used_up(self, entry: Entry, tries: int) -> bool:
        """Whether the streak has had `tries` tries, or else the many more that waiting is granted."""
        if self.action.refuse_at:
            tries = self.action.refuse_at - 1
        if not self.excused and entry.streak.tries_without_excuse >= tries:
            return True
        if self.waits_long and not entry.failed:
            return False
        return entry.streak.tries_without_long_wait >= max(tries, self.settings.waiting["refuse_after"])


class Aftermath(Moment):
    """A call whose result has just been written into the history."""

    entry: Entry
    outcome: Outcome
    is_news: bool
    is_equal: bool  # to this call's last result
    is_change: bool = False
