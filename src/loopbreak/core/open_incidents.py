"""Tells an incident's first verdict from its later ones. It is kept in the history, so all workers agree."""

from __future__ import annotations

from loopbreak.core.incidents import subject_of
from loopbreak.core.state import MAIN_AGENT, MAX_CALL_IDS, Stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.state import History
    from loopbreak.core.verdicts import Verdict


class OpenIncidents(Stored):
    names: list[str] = []


def opens_incident(history: History, verdict: Verdict, were_stuck: set[str]) -> bool:
    """`were_stuck` names the agents that were stuck before the step that gave this verdict."""
    agent, name = verdict.agent or MAIN_AGENT, f"{verdict.rule} {subject_of(verdict)}"
    notes = history.agents[agent].notes_of(OpenIncidents)
    earlier = notes.names if agent in were_stuck else []
    if name not in earlier:
        notes.names = [*earlier, name][-MAX_CALL_IDS:]
    return name not in earlier
