"""Edit after edit, and the check says what it has said before. Debugging looks like this too, so it only reminds."""

from __future__ import annotations

from loopbreak.core.reading import reports, roles
from loopbreak.core.rules.rule import Objection, Rule
from loopbreak.core.state import Stored, cite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import Aftermath
    from loopbreak.core.state import Evidence

_REASON = "{label} said nothing new after each of {count} edits"


class EditsInVain(Stored):
    count: int = 0
    evidence: Evidence = ()


class FruitlessEdits(Rule):
    name = "fruitless-edits"
    defaults = {"remind_at": 5}
    sees_bookkeeping = True
    texts = {
        "remind-fruitless": (
            "Stop editing: {reason}. Check that the edited code is what runs, and find the cause first. {way_on}"
        ),
    }

    def after(self, moment: Aftermath) -> Objection | None:
        if moment.is_news or not _finds_fault(moment):
            moment.entry.drop_notes(EditsInVain)
            return None
        if not moment.since.edited_at_all:
            return None
        notes = moment.entry.notes_of(EditsInVain)
        earlier = notes.evidence
        notes.count, notes.evidence = notes.count + 1, cite(earlier, moment.call_id)
        if notes.count != self.limits["remind_at"]:
            return None
        return Objection(self.name, "remind-fruitless", _REASON, notes.count, earlier)


def _finds_fault(moment: Aftermath) -> bool:
    """A script that exits with 0 may still print the wrong answer."""
    action, outcome = moment.action, moment.outcome
    if outcome.failed:
        return True
    is_check = (
        action.command is not None
        and action.role == roles.WRITE
        and not (action.command.edits or action.command.restores)
    )
    return is_check and not reports.tells_success(outcome.text)
