"""Different calls in a row that all bring nothing new: a cycle of any period, or aimless revisiting.

Calls that have given their result before are reminded and then refused. Calls that are new, but show only pages or
lines that the agent has seen, are only reminded.
"""

from __future__ import annotations

from loopbreak.core.messages import MOVE_ON
from loopbreak.core.reading import roles, sketches
from loopbreak.core.reading.errors import TRANSIENT
from loopbreak.core.rules.rule import Objection, Rule
from loopbreak.core.state import Stored, cite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import Aftermath, Moment
    from loopbreak.core.state import Evidence

_REASON = "{count} calls in a row brought nothing new"
_SAME_PAGES = "{count} inputs in a row showed no new page"
_COVERED = "{count} reads in a row showed only what was shown before"
_SETTLED_PAGE = 3  # Clicks that go back and forth between two pages are often on their way somewhere.
_PAGES_KEPT = 200
_LINES_KEPT = 2000
_LEAST_LINES = 5
_MOST_NEW_LINES = 0.05


class Shown(Stored):
    pages: str = ""
    lines: str = ""
    edits: int = 0  # the counts when `lines` was begun
    compactions: int = 0
    inputs: int = 0  # in a row that showed no new page
    awaits_look: bool = False  # the latest input got a bare acknowledgement
    reads: int = 0  # in a row that were covered
    evidence: Evidence = ()


class OldCalls(Stored):
    count: int = 0
    first_key: str = ""
    are_different: bool = False
    reminded_in_message: int = 0
    evidence: Evidence = ()


class NoProgress(Rule):
    name = "no-progress"
    defaults = {"remind_at": 4, "remind_inputs_at": 4, "remind_covered_at": 6}
    texts = {
        "remind-no-progress": f"Do not repeat these calls: {{reason}}. {MOVE_ON} {{way_on}}",
    }

    def before(self, moment: Moment) -> Objection | None:
        old, entry = moment.agent.find_notes(OldCalls), moment.entry
        if not entry or not old or not 0 < old.reminded_in_message < moment.message:
            return None
        if moment.since.changed or moment.excused or moment.since.forgotten or moment.action.refuse_at:
            return None
        if entry.role == roles.SCREEN and entry.equal_results < _SETTLED_PAGE:
            return None
        tries = 1 + self.settings.retries[TRANSIENT] if entry.error_class == TRANSIENT else 2
        if entry.equal_results < tries:
            return None
        return Objection(self.name, "refuse-repeat", _REASON, old.count, old.evidence)

    def after(self, moment: Aftermath) -> Objection | None:
        old_calls, shown = self._count_old_call(moment), moment.agent.notes_of(Shown)
        earlier = shown.evidence if shown.inputs or shown.reads else ()
        shown.evidence = cite(earlier, moment.call_id)
        counts = (
            (_count_input(shown, moment), self.limits["remind_inputs_at"], _SAME_PAGES),
            (_count_covered_read(shown, moment), self.limits["remind_covered_at"], _COVERED),
        )
        for count, due, reason in counts:
            # One call that repeats is another rule's.
            if count in (due, 3 * due) and moment.entry.streak.tries < 3 and not old_calls:
                return Objection(self.name, "remind-no-progress", reason, count, earlier)
        return old_calls

    def _count_old_call(self, moment: Aftermath) -> Objection | None:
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


def _count_input(shown: Shown, moment: Aftermath) -> int:
    """Gives the inputs in a row that showed no new page, if this call adds one."""
    action, page, awaited = moment.action, moment.outcome.page, shown.awaits_look
    shown.awaits_look = action.role == roles.INPUT and not page
    if shown.awaits_look or moment.since.wait is not None:
        return 0
    if page:
        mark = sketches.mark(page.encode())
        is_old = mark in shown.pages
        shown.pages = shown.pages if mark in shown.pages else sketches.extended(shown.pages, [mark], _PAGES_KEPT)
    else:
        is_old = not moment.is_news
    is_counted = is_old and bool(page or (awaited and action.role in roles.READING))
    shown.inputs = shown.inputs + is_counted if is_old else 0
    return shown.inputs if is_counted else 0


def _count_covered_read(shown: Shown, moment: Aftermath) -> int:
    """Gives the reads in a row that were made of lines shown before, if this call adds one."""
    counts = (moment.history.edits + moment.history.new_edits, moment.agent.compactions)
    if counts != (shown.edits, shown.compactions):
        shown.lines, (shown.edits, shown.compactions) = "", counts
    is_read = moment.action.role in roles.READING and not moment.outcome.failed and moment.since.wait is None
    lines = moment.outcome.likeness.lines if is_read else []
    if len(lines) >= _LEAST_LINES and sketches.covers(shown.lines, lines, int(_MOST_NEW_LINES * len(lines))):
        shown.reads += 1
        return shown.reads if moment.is_news else 0
    if lines:
        shown.lines = sketches.extended(shown.lines, lines, _LINES_KEPT)
    shown.reads = 0 if moment.is_news else shown.reads
    return 0
