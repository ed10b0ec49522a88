"""Copies of one call in one model message."""

from __future__ import annotations

from loopbreak.core.messages import NOT_AGAIN, REPORT
from loopbreak.core.reading import roles
from loopbreak.core.records import remember
from loopbreak.core.rules.rule import Objection, Rule
from loopbreak.core.state import MAX_CALL_IDS, Stored, cite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import Moment
    from loopbreak.core.state import Evidence

_REASON = "{label} was sent {count}× in one message"


class Copies(Stored):
    count: int = 0
    evidence: Evidence = ()


class MessageNotes(Stored):
    message: int = 0
    calls: dict[str, Copies] = {}


class DuplicateBatch(Rule):
    name = "duplicate-batch"
    defaults = {"copies": 3, "unanswered_copies": 10}
    texts = {
        "refuse-copy": f"{NOT_AGAIN}: {{reason}}. Use the first one's result, or {REPORT}. {{lift}} {{way_on}}",
    }

    def before(self, moment: Moment) -> Objection | None:
        action, entry = moment.action, moment.entry
        if action.batch is None:
            return None
        earlier = _count_copy(moment)
        if not earlier.count or action.role == roles.INPUT or action.sleep or (entry and entry.varies):
            return None
        if entry and entry.message == moment.message:
            may_differ = moment.since.changed or (bool(moment.since.wait) and not entry.under_way)
            too_many = not may_differ and min(earlier.count, entry.streak.tries) >= self.limits["copies"]
        else:
            too_many = earlier.count >= self.limits["unanswered_copies"]
        if not too_many or earlier.count + 1 < (action.refuse_at or 0):
            return None
        return Objection(self.name, "refuse-copy", _REASON, earlier.count + 1, earlier.evidence, predicts=False)


def _count_copy(moment: Moment) -> Copies:
    """Gives the copies that came before this one."""
    notes, key = moment.agent.notes_of(MessageNotes), moment.action.key
    if notes.message != moment.message:
        notes.message, notes.calls = moment.message, {}
    earlier = notes.calls.get(key) or Copies()
    remember(notes.calls, key, Copies(earlier.count + 1, cite(earlier.evidence, moment.call_id)), MAX_CALL_IDS)
    return earlier
