"""What is stuck right now, for the person to see."""

from __future__ import annotations

from loopbreak.core.records import Frozen
from loopbreak.core.rules import RULES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.state import History


class Stuck(Frozen):
    agent: str | None
    rule: str
    reason: str


def what_is_stuck(history: History) -> list[Stuck]:
    """At most one for each agent, the main agent's first. The rule that spoke last is asked first."""
    found = []
    for name, agent in sorted(history.agents.items()):
        latest = agent.alert and agent.alert.rule
        for rule in sorted(RULES, key=lambda rule: rule.name != latest):
            reason = rule.meter(history, agent)
            if reason:
                found.append(Stuck(name or None, rule.name, reason))
                break
    return found
