"""Different calls in a row that all bring nothing new: a cycle of any period, or aimless revisiting."""

from __future__ import annotations

from loopbreak.core.messages import MOVE_ON
from loopbreak.core.reading import roles
from loopbreak.core.reading.errors import TRANSIENT
from loopbreak.core.rules.rule import Objection, Rule
from loopbreak.core.state import Stored, cite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import Aftermath, Moment
    from loopbreak.core.state import Evidence

_REASON = "{count} calls in a row brought nothing new"


class OldCalls(Stored):
    count: int = 0
    first_key: str = ""
    are_different: bool = False
    reminded_in_message: int = 0
    evidence: Evidence = ()


class NoProgress(Rule):
    name = "no-progress"
    defaults = {"remind_at": 4}
    texts = {"remind-no-progress": f"{{reason}}: each gave a result that you had already seen. {MOVE_ON}"}

    def before(self, moment: Moment) -> Objection | None:
        old, entry = moment.agent.find_notes(OldCalls), moment.entry
        if not entry or not old or not 0 < old.reminded_in_message < moment.message:
            return None
        if moment.since.changed or moment.excused or moment.since.forgotten or moment.action.refuse_at:
            return None
        tries = 1 + self.settings.retries[TRANSIENT] if entry.error_class == TRANSIENT else 2
        if entry.equal_results < tries:
            return None
        return Objection(self.name, "refuse-repeat", _REASON, old.count, old.evidence)

    def after(self, moment: Aftermath) -> Objection | None:
        action = moment.action
        is_rebuild = moment.since.edited and action.role not in roles.HARMLESS and not moment.outcome.failed
        if moment.is_news or is_rebuild:
            moment.agent.drop_notes(OldCalls)
            return None
        # After an edit it is sound to run each check once more, and to find it as it was.
        if moment.since.edited or moment.expects_change:
            return None
        old = moment.agent.notes_of(OldCalls)
        earlier, due = old.evidence, self.limits["remind_at"]
        old.count, old.evidence = old.count + 1, cite(earlier, moment.call_id)
        old.first_key = old.first_key or action.key
        old.are_different = old.are_different or action.key != old.first_key
        if not old.are_different or old.count < due:
            return None
        if old.reminded_in_message and old.count not in (3 * due, 9 * due):
            return None
        old.reminded_in_message = old.reminded_in_message or moment.message
        return Objection(self.name, "remind-no-progress", _REASON, old.count, earlier)
