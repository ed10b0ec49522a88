"""Different calls in a row that all bring nothing new: a cycle of any period, or aimless revisiting."""

from __future__ import annotations

from loopbreak.core.grades import LIKELY, is_due
from loopbreak.core.reading import roles
from loopbreak.core.reading.errors import TRANSIENT
from loopbreak.core.rules.detector import Detector, Objection
from loopbreak.core.rules.repeat import grade_of, retries_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import AfterCall, AtCall
    from loopbreak.core.state import Entry, OldSteps

_REASON = "{count} calls in a row brought nothing new"
_SETTLED_PAGE = 3  # Clicks that go back and forth between two pages are often on their way somewhere.


class Cycle(Detector):
    name = "cycle"
    rules = ("no-progress",)

    def before(self, call: AtCall) -> Objection | None:
        old, entry = call.agent.old_steps, call.entry
        if not entry or not old or not old.reminders or call.agent.reminded_in_message == call.message:
            return None
        if call.is_excused or call.since.forgotten or call.action.refuse_at:
            return None
        # A second look at many things is no cycle yet, however long it gets.
        has_lasted = old.count >= call.settings.rules["no-progress"]["stop_at"] and entry.equal_results > 1
        if not (has_lasted or _is_predictable(call, entry)):
            return None
        if not (has_lasted or entry.failed) and _has_failing_step(call, old):
            return None  # That one is the step to refuse, as there we may have proof.
        grade = grade_of(call, entry) if _has_had_its_retries(call, entry) and not call.since.changed else LIKELY
        return self._objection(old, "refuse-repeat").but(grade=grade, lasted=old.count, predicts=True)

    def after(self, call: AfterCall) -> Objection | None:
        old = call.agent.old_steps
        if not old or old.only_call or old.evidence[-1] != call.call_id:
            return None
        if not is_due(old.count, call.settings.rules["no-progress"]["remind_at"], old.reminded_at):
            return None
        return self._objection(old, "remind-no-progress").but(evidence=old.evidence[:-1])

    def _objection(self, old: OldSteps, text: str) -> Objection:
        return Objection(self.name, "no-progress", LIKELY, text, _REASON, old.count, old.evidence, old)


def _is_predictable(call: AtCall, entry: Entry) -> bool:
    if call.since.changed or (entry.role == roles.EDIT and not entry.failed):
        return False  # An edit may be the one that puts a fix back.
    if entry.role == roles.SCREEN:
        return entry.equal_results >= _SETTLED_PAGE
    if entry.error_class == TRANSIENT:
        return _has_had_its_retries(call, entry)
    return entry.equal_results >= 2


def _has_failing_step(call: AtCall, old: OldSteps) -> bool:
    """Whether a call that keeps failing is among the latest steps of the cycle."""
    failing = call.agent.entries.get(call.agent.failing_call or "")
    return failing is not None and not set(failing.streak.evidence).isdisjoint(old.evidence)


def _has_had_its_retries(call: AtCall, entry: Entry) -> bool:
    """Here the tries before a change count too, as the change did not help."""
    return entry.failed and entry.equal_results > retries_of(call, entry)
