"""What a step means for the record: is it an incident's first verdict, a turn's first stop, a refusal's proof?

The answers rest on notes in the history, so all workers agree.
"""

from __future__ import annotations

import time

from loopbreak.core.incidents import EVENT, Incident, stuck_agents, subject_of
from loopbreak.core.overrides import LIMIT_RULES
from loopbreak.core.reading import roles
from loopbreak.core.records import Frozen, remember
from loopbreak.core.state import MAIN_AGENT, MAX_CALL_IDS, Stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from loopbreak.core.engine import Judgement
    from loopbreak.core.state import History
    from loopbreak.core.verdicts import Verdict


class ObservedRefusal(Stored):
    """A call that `observe` mode let run, and would have refused."""

    rule: str
    label: str
    count: int


class OpenIncidents(Stored):
    names: list[str] = []
    was_stopped: bool = False
    would_be_stopped: bool = False
    awaiting_results: dict[str, ObservedRefusal] = {}  # by call id


class Review(Frozen):
    """To refuse a call would have been right if its result brought no news."""

    refusal: ObservedRefusal
    was_right: bool


def reviewed(conversation: str, agent: str, review: Review) -> Incident:
    """A draft that adds one reviewed refusal to its incident."""
    now = time.time()
    return {
        "event": EVENT,
        "conversation": conversation,
        "agent": agent or None,
        "rule": review.refusal.rule,
        "label": review.refusal.label,
        "action": None,
        "enforced": False,
        "reason": None,
        "error_class": None,
        "count": review.refusal.count,
        "first": now,
        "last": now,
        "resolution": None,
        "right_refusals": int(review.was_right),
        "wrong_refusals": int(not review.was_right),
    }


def stuck_among(history: History, agent: str | None) -> set[str]:
    """The agent, if it is stuck; or with None, all that are."""
    if agent is None:
        return stuck_agents(history)
    found = history.agents.get(agent)
    return {agent} if found and found.alert else set()


def opens_incident(history: History, verdict: Verdict, were_stuck: Collection[str]) -> bool:
    """`were_stuck` names the agents that were stuck before the step that gave this verdict."""
    agent, name = verdict.agent or MAIN_AGENT, f"{verdict.rule} {subject_of(verdict)}"
    notes = history.agents[agent].notes_of(OpenIncidents)
    earlier = notes.names if agent in were_stuck else []
    if name not in earlier:
        notes.names = [*earlier, name][-MAX_CALL_IDS:]
    return name not in earlier


def is_first_stop(history: History, verdict: Verdict) -> bool:
    """Of this agent, since a person last spoke. Stops that are only observed are counted apart."""
    agent = history.agents.get(verdict.agent or MAIN_AGENT)
    if agent is None:
        return True
    notes = agent.notes_of(OpenIncidents)
    if verdict.enforced:
        is_first, notes.was_stopped = not notes.was_stopped, True
    else:
        is_first, notes.would_be_stopped = not notes.would_be_stopped, True
    return is_first


def await_result(judgement: Judgement) -> None:
    """For a call that is about to run. No result can show that a limit was wrong, and every send looks like news."""
    verdict, call = judgement.verdict, judgement.moment
    if verdict.enforced or call is None:
        return
    if verdict.rule not in LIMIT_RULES and call.action.role != roles.SEND:
        refusal = ObservedRefusal(verdict.rule or "", verdict.label or "", verdict.count)
        remember(call.agent.notes_of(OpenIncidents).awaiting_results, str(call.call_id), refusal, MAX_CALL_IDS)


def review(judgement: Judgement) -> Review | None:
    """For a result: what it says of the refusal that its call was spared."""
    call = judgement.moment
    notes = call.agent.find_notes(OpenIncidents) if call else None
    refusal = notes.awaiting_results.pop(str(call.call_id), None) if call and notes else None
    return Review(refusal, not judgement.is_news) if refusal and judgement.is_news is not None else None
