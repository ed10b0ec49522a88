"""Different edits, and the same failure after each. Debugging looks like this too, so it only ever reminds."""

from __future__ import annotations

from loopbreak.core.rules.rule import Objection, Rule
from loopbreak.core.state import Stored, cite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import Aftermath
    from loopbreak.core.state import Evidence

_REASON = "{label} failed the same way after each of {count} edits"


class EditsInVain(Stored):
    count: int = 0
    evidence: Evidence = ()


class FruitlessEdits(Rule):
    name = "fruitless-edits"
    defaults = {"remind_at": 7}
    texts = {
        "remind-fruitless": (
            "{reason}. Check that the edited code is what runs, and find the cause before editing again."
        )
    }

    def after(self, moment: Aftermath) -> Objection | None:
        if not moment.is_equal or not moment.entry.failed:
            moment.entry.drop_notes(EditsInVain)
            return None
        if not moment.since.edited:
            return None
        notes = moment.entry.notes_of(EditsInVain)
        earlier = notes.evidence
        notes.count, notes.evidence = notes.count + 1, cite(earlier, moment.call_id)
        if notes.count != self.limits["remind_at"]:
            return None
        return Objection(self.name, "remind-fruitless", _REASON, notes.count, earlier)
