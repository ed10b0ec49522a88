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
    from loopbreak.core.state import Alert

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
    is_shared: bool = False  # by all agents
    sees_background: bool = False
    sees_bookkeeping: bool = False

    def count(self, call: AfterCall, sighting: Sighting) -> Objection | None:
        owner = call.history if self.is_shared else call.agent
        tallies = owner.tallies.get(self.name)
        tally = tallies.get(sighting.key) if tallies else None
        if tally and self.counts_messages and _is_same_message(tally, call):
            return None
        earlier, tally = (tally.evidence, tally) if tally else ((), Tally())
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
        owner = call.history if self.is_shared else call.agent
        tallies = owner.tallies.get(self.name, {}).values()
        return not any(tally.reminders and call.message - tally.message <= _LAPSES_AFTER for tally in tallies)


class Counting:
    """Some rows at work. Each step is shown only to those that it can concern."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self._by_name = {row.name: row for row in rows}
        self._by_kinds: dict[tuple[str, ...], list[Row]] = {}

    def after(self, call: AfterCall) -> list[Objection]:
        for tallies in (call.history.tallies, call.agent.tallies):
            for name in [*tallies]:
                if name in self._by_name and self._by_name[name].resets(call):
                    del tallies[name]
        kinds = _kinds_of(call)
        if kinds not in self._by_kinds:
            self._by_kinds[kinds] = [row for row in self._rows if row.about in kinds]
        objections = []
        for row in self._by_kinds[kinds]:
            if (sighting := row.sees(call)) and (objection := row.count(call, sighting)):
                objections.append(objection)
        return objections


def _kinds_of(call: AfterCall) -> tuple[str, ...]:
    kinds: tuple[str, ...] = (ANY_STEP,)
    if call.outcome.failed:
        kinds = (ANY_STEP, FAILURE)
    elif call.action.role in roles.READING:
        kinds = (ANY_STEP, READ)
    return kinds if call.action.task is None else (*kinds, DELEGATION)


def _is_same_message(tally: Tally, call: AtCall) -> bool:
    return tally.message == call.message and tally.agent == (call.agent_name or MAIN_AGENT)
