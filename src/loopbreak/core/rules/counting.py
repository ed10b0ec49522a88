"""Most detectors only count equal keys until something resets them. `table.py` gives each of those a row."""

from __future__ import annotations

from loopbreak.core.grades import SUSPECTED, is_due
from loopbreak.core.reading import roles
from loopbreak.core.records import Frozen, remember
from loopbreak.core.rules.detector import Objection
from loopbreak.core.state import MAIN_AGENT, Tally

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from loopbreak.core.moment import AfterCall, AtCall
    from loopbreak.core.state import Agent, Alert, History

# A loop to which the agent has added nothing for this many messages is behind it.
_LAPSES_AFTER = 8


class Sighting:
    """One more step of a loop. Those with equal keys count together."""

    def __init__(self, key: str = "", patience: int = 1) -> None:
        """The reminder is due `patience` times later, where much healthy work looks the same."""
        self.key, self.patience = key, patience


ONE_MORE, ONE_MORE_WITH_PATIENCE = Sighting(), Sighting(patience=2)


# The kinds of step that a row can be about. One step may be of several.
ANY_STEP, FAILURE, READ, DELEGATION = "any step", "a failure", "a successful read", "a task for a subagent"


class Row(Frozen):
    """What it sees is inferred, so it is always suspected, and never more."""

    name: str
    rule: str
    sees: Callable[[AfterCall], Sighting | None]  # None for a step that does not count
    resets: Callable[[AfterCall], bool]  # asked first, about steps of any kind, and clears all keys
    remind_at: str | int  # the name of the rule's setting, or a count
    reason: str
    text: str
    about: str = ANY_STEP  # `sees` is shown no other kind
    keys_kept: int = 1  # with 1, another key starts the count over
    counts_messages: bool = False  # as the calls of one were all written before the model saw the first result
    counts_previous: bool = False  # it takes two steps to see a likeness, and the one before counts as the first
    is_shared: bool = False  # by all agents
    sees_background: bool = False
    sees_bookkeeping: bool = False

    def owner(self, call: AfterCall) -> History | Agent:
        """Who keeps its tallies."""
        return call.history if self.is_shared else call.agent

    def count(self, call: AfterCall, sighting: Sighting) -> Objection | None:
        owner = self.owner(call)
        tallies = owner.tallies.get(self.name)
        tally = tallies.get(sighting.key) if tallies else None
        if tally and self.counts_messages and _is_same_message(tally, call):
            return None
        if not tally:
            tally = Tally()
            if self.counts_previous and call.familiar.previous is not None:
                tally.add(call.familiar.previous, call.message, call.agent_name)
        earlier = tally.evidence
        tally.add(call.call_id, call.message, call.agent_name)
        if tallies and self.keys_kept > 1:
            remember(tallies, sighting.key, tally, self.keys_kept)
        else:
            owner.tallies[self.name] = {sighting.key: tally}
        if not earlier:
            return None
        first = self.remind_at if isinstance(self.remind_at, int) else call.settings.rules[self.rule][self.remind_at]
        if not is_due(tally.count, first * sighting.patience, tally.reminded_at):
            return None
        return Objection(self.name, self.rule, SUSPECTED, self.text, self.reason, tally.count, earlier, tally)

    def is_over(self, call: AfterCall, alert: Alert) -> bool:
        tallies = self.owner(call).tallies.get(self.name, {}).values()
        return not any(tally.reminders and call.message - tally.message <= _LAPSES_AFTER for tally in tallies)


class Counting:
    """Some rows at work. Each step is shown only to those that it can concern."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._by_name = {row.name: row for row in rows}
        self._about = {
            kind: [row for row in rows if row.about in (ANY_STEP, kind)] for kind in (ANY_STEP, FAILURE, READ)
        }
        self._about_delegation = [row for row in rows if row.about == DELEGATION]

    def after(self, call: AfterCall) -> list[Objection]:
        for name in (*call.history.tallies, *call.agent.tallies):
            if (row := self._by_name.get(name)) and row.resets(call):
                row.owner(call).tallies.pop(name, None)
        rows = self._about[FAILURE if call.outcome.failed else READ if call.action.role in roles.READING else ANY_STEP]
        objections = []
        for row in rows if call.action.task is None else self._about_delegation + rows:
            if (sighting := row.sees(call)) and (objection := row.count(call, sighting)):
                objections.append(objection)
        return objections


def _is_same_message(tally: Tally, call: AtCall) -> bool:
    return tally.message == call.message and tally.agent == (call.agent_name or MAIN_AGENT)
