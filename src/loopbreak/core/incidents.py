"""The lasting record of a loop."""

from __future__ import annotations

import time

from loopbreak.core.messages import preview
from loopbreak.core.moment import AfterCall, AtCall
from loopbreak.core.rules.budget import Budget
from loopbreak.core.state import MAX_AGE
from loopbreak.core.verdicts import ALLOW

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    from loopbreak.core.engine import Judgement
    from loopbreak.core.state import History
    from loopbreak.core.verdicts import Verdict

    class _Facts(TypedDict):
        event: str
        conversation: str
        agent: str | None
        rule: str
        label: str
        action: str | None  # None in a draft
        enforced: bool
        reason: str | None
        error_class: str | None
        count: int
        first: float
        last: float
        resolution: str | None

    class Incident(_Facts, total=False):
        """One agent's being stuck on one thing, as a dictionary of JSON values. Old records lack some of these keys."""

        grade: str | None
        refused: int  # calls that did not run
        stopped: int  # turns that were stopped
        right_refusals: int  # of those that `observe` mode held back: the call then brought no news
        wrong_refusals: int  # it did
        # A host's session has these.
        project: str
        transcript: str | None
        # And these are kept only with `details`.
        arguments: str
        error: str | None

else:
    Incident = dict  # To make a TypedDict would cost each hook a millisecond.

EVENT = "LOOP_DETECTED"
# How an incident ended.
MOVED_ON = "the agent moved on"
RESET = "reset"
PROMPT = "a new prompt"
UNSTUCK = "unstick"
ENDED = "the agent ended"
# And what is said of one that nothing has ended.
OPEN = "open"
LAPSED = "lapsed"

_DETAIL_LENGTH = 1000
_STRENGTH = (None, "remind", "refuse", "stop")


def stuck_agents(history: History) -> set[str]:
    return {name for name, agent in history.agents.items() if agent.alert}


def subject_of(verdict: Verdict) -> str | None:
    """A spent budget is one incident, whichever calls meet it."""
    return "the turn" if verdict.rule == Budget.name else verdict.label


def describe(conversation: str, judgement: Judgement) -> Incident | None:
    """What this step adds to the record.

    A refusal comes before any result, and the history holds no text. So where the user wants details, a repeated error
    is put by as a draft, with no action, for the refusal that may follow.
    """
    verdict, moment = judgement.verdict, judgement.moment
    entry, details = (moment.entry, moment.settings.details) if moment else (None, False)
    failure = moment.outcome if isinstance(moment, AfterCall) and moment.outcome.failed else None
    streak = entry.streak if entry and entry.streak.count > 1 else None
    is_stuck = moment is not None and streak is not None and moment.agent.failing_call == moment.key
    if verdict is ALLOW and not (details and failure and is_stuck):
        return None
    now = time.time()
    incident: Incident = {
        "event": EVENT,
        "conversation": conversation,
        "agent": moment.agent_name if moment else verdict.agent,
        "rule": verdict.rule or "repeated-failure",
        "label": subject_of(verdict) or (streak and streak.label) or "",
        "action": None if verdict is ALLOW else verdict.action,
        "enforced": verdict.enforced,
        "grade": verdict.grade,
        "reason": verdict.reason,
        "error_class": failure.error_class() if failure else entry.error_class if entry else None,
        "count": verdict.count,
        "first": now - (max(moment.now - streak.began, 0) if moment and streak else 0),
        "last": now,
        "resolution": None,
        "refused": int(verdict.enforced and verdict.action in ("refuse", "stop") and type(moment) is AtCall),
        "stopped": int(verdict.enforced and verdict.action == "stop"),
    }
    if moment and details:
        incident["arguments"] = preview(moment.action.args, _DETAIL_LENGTH)
        if failure:
            incident["error"] = preview(failure.as_given, _DETAIL_LENGTH)
    return incident


def continued(earlier: Incident, later: Incident) -> Incident:
    """One incident for as long as the same agent stays stuck on the same thing."""
    if "right_refusals" in later:
        right = earlier.get("right_refusals", 0) + later["right_refusals"]
        wrong = earlier.get("wrong_refusals", 0) + later["wrong_refusals"]
        return {**earlier, "right_refusals": right, "wrong_refusals": wrong}
    if later["action"] is None:
        return {**later, **earlier, "error": later.get("error")}
    action = max(earlier["action"], later["action"], key=_STRENGTH.index)
    refused = earlier.get("refused", 0) + later.get("refused", 0)
    stopped = earlier.get("stopped", 0) + later.get("stopped", 0)
    return {**earlier, **later, "action": action, "first": earlier["first"], "refused": refused, "stopped": stopped}


def state_of(incident: Incident) -> str:
    """How it ended, or else OPEN or LAPSED. A killed session closes nothing, but no streak outlasts its history."""
    if incident["resolution"]:
        return incident["resolution"]
    return OPEN if abs(time.time() - incident["last"]) < MAX_AGE else LAPSED


def steps(incident: Incident, at_least: str) -> int:
    """How often the guard has stopped a turn in it, or with "refuse", done that or refused a call."""
    return incident.get("stopped", 0) + (incident.get("refused", 0) if at_least == "refuse" else 0)
