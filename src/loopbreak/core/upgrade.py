"""Reads version 1 of the history, which loopbreak 0.1.0 wrote. In it, the rules' notes lay among the shared fields."""

from __future__ import annotations

from loopbreak.core.rules import budget, dead_end, duplicate_batch, flip_flop, fruitless_edits, no_progress
from loopbreak.core.rules.repeated_failure import FailureNotes
from loopbreak.core.state import MAIN_AGENT, Agent, Alert, Counters, Entry, History, Settled, Streak, Ticket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    from loopbreak.core.state import Stored

    Fields = dict[str, Any]
    Kind = TypeVar("Kind", bound=Stored)

# A field's name today, and in version 1.
_RENAMED = {
    "results": "ran",
    "results_of_others": "others",
    "new_edits": "fresh_edits",
    "old_writes": "writes",
    "jobs_may_write": "jobs_write",
    "has_news_since_compaction": "learned",
    "reminded_in_message": "reminded_in",
    "refused_in_message": "struck_in",
    "refused_messages": "strikes",
    "known_results": "results",
    "equal_results": "same",
    "varies": "varied",
    "tries": "streak",
    "tries_without_excuse": "hasty",
    "tries_without_long_wait": "brisk",
}
_OLD_WRITE = "an old write"


def from_version_1(old: Fields) -> History:
    history = _made(History, old, agents={name: _agent(agent) for name, agent in old["agents"].items()})
    history.notes_of(budget.BudgetNotes).reminded = old.get("budget_noted", False)
    for file, chain in old.get("files", {}).items():
        flips = _made(flip_flop.Flips, chain, agent=chain["agent"] or MAIN_AGENT, is_whole_file=chain["live"])
        history.notes_of(flip_flop.EditedFiles).files[file] = flips
    return history


def _agent(old: Fields) -> Agent:
    agent = _made(
        Agent,
        old,
        alert=old.get("alert") and Alert(*old["alert"]),
        entries={key: _entry(entry) for key, entry in old["entries"].items()},
        tickets={key: _made(Ticket, ticket) for key, ticket in old["open"].items()},
        settled={key: Settled(*settled) for key, settled in old["settled"].items()},
    )
    copies = {key: duplicate_batch.Copies(*copies) for key, copies in old["copies"].items()}
    agent.keep_notes(duplicate_batch.MessageNotes(agent.message, copies))
    if old.get("stale"):
        names = ("stale", "stale_key", "stale_mixed", "stale_noted_in", "stale_evidence")
        agent.keep_notes(no_progress.OldCalls(*(old[name] for name in names)))
    walls = {result: dead_end.Wall(*wall) for result, wall in old["walls"].items()}
    block = old.get("block") and dead_end.Block(**old["block"])
    agent.keep_notes(_made(dead_end.DeadEnds, old, walls=walls, block=block))
    return agent


def _entry(old: Fields) -> Entry:
    excuses = old.get("excuses", ())
    streak = _made(Streak, old, began=old["since"], outside_edits=[file for file in excuses if file != _OLD_WRITE])
    streak.keep_notes(FailureNotes(old["label"], _OLD_WRITE in excuses))
    entry = _made(Entry, old, streak=streak, counters=_made(Counters, old))
    if old.get("fruitless"):
        entry.keep_notes(fruitless_edits.EditsInVain(old["fruitless"], old["fruitless_evidence"]))
    return entry


def _made(kind: type[Kind], old: Fields, **given: Any) -> Kind:
    names = {name: _RENAMED.get(name, name) for name in kind.field_names}
    return kind(**{**{name: old[old_name] for name, old_name in names.items() if old_name in old}, **given})
