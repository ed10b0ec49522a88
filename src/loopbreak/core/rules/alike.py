"""For the two rules on repeats: one call, again and again, with results that differ only in figures."""

from __future__ import annotations

from loopbreak.core.reading import roles, sketches
from loopbreak.core.rules.rule import Objection
from loopbreak.core.state import Stored, cite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import Aftermath
    from loopbreak.core.rules.rule import Rule
    from loopbreak.core.state import Evidence


class AlikeResults(Stored):
    key: str = ""
    results: int = 0  # the agent's count at the latest of them
    alike: str = ""
    lines: str = ""
    count: int = 0
    evidence: Evidence = ()


def remind_of_alike(rule: Rule, moment: Aftermath, text: str, reason: str) -> Objection | None:
    agent, action, likeness = moment.agent, moment.action, moment.outcome.likeness
    if action.role in (roles.INPUT, roles.BOOKKEEPING) or any(override.exact for override in action.overrides):
        return None
    notes = agent.notes_of(AlikeResults)
    follows_itself = notes.key == action.key and notes.results == agent.results - 1 and moment.since.wait is None
    notes.key, notes.results = action.key, agent.results
    if not follows_itself or moment.outcome.counts_in_full():
        # Most calls are not repeated, so the first result is not read. It counts if those after it are alike.
        notes.alike, notes.count, notes.evidence = "", 1, (moment.call_id,)
        return None
    # If few lines stay word for word, the figures are the answer. That is likelier in a success.
    changed, half = len(sketches.unseen(notes.lines, likeness.sample)), len(likeness.sample) / 2
    most_stay = changed <= half if moment.outcome.failed else changed < half
    is_alike = not notes.alike or (likeness.alike == notes.alike and most_stay)
    earlier = notes.evidence if is_alike else ()
    notes.count, notes.evidence = notes.count + 1 if is_alike else 1, cite(earlier, moment.call_id)
    notes.alike, notes.lines = likeness.alike, " ".join(likeness.sample)
    due = max(rule.limits["remind_alike_at"], 3)
    return Objection(rule.name, text, reason, notes.count, earlier) if notes.count in (due, 3 * due) else None
