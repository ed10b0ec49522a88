"""The kernel: this very call has given this very result before, and nothing has happened that would alter it."""

from __future__ import annotations

from loopbreak.core.grades import LIKELY, PROVEN, WAITING, is_due
from loopbreak.core.history import PATIENT_TRIES, ends_streak
from loopbreak.core.reading import roles
from loopbreak.core.reading.errors import TRANSIENT, UNKNOWN
from loopbreak.core.rules.detector import Detector, Objection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import AfterCall, AtCall
    from loopbreak.core.state import Agent, Alert, Entry, History
    from loopbreak.core.verdicts import Grade

FAILED = "{label} failed {count}× in a row"
_SAME_RESULT = "{label} gave the same result {count}× in a row"
_LIMITS = {
    **dict.fromkeys((roles.READ, roles.EDIT, roles.POLL, roles.SCREEN, roles.BOOKKEEPING), "refuse_reads_at"),
    roles.SEND: "refuse_sends_at",
}
# A wait shorter than this costs more in model turns than it saves.
_BUSY_SECONDS = 10
AFTER_OLD_WRITE = "an old write"


class Repeat(Detector):
    name = "repeat"
    rules = ("repeated-failure", "repeated-result")
    sees_bookkeeping = True

    def before(self, call: AtCall) -> Objection | None:
        entry = call.entry
        if entry is None or ends_streak(call, entry):
            return None
        if call.since.changed and not call.since.others_worked:
            return None
        if call.since.wait is not None:
            return self._object_to_waiting(call, entry)
        if call.since.paused and not entry.failed:
            return None
        if not _has_used_up_tries(call, entry):
            return None
        streak = entry.streak
        if entry.failed and call.since.rewritten and AFTER_OLD_WRITE not in streak.excuses:
            # After a rebuild or a restart, a failing call gets one more try.
            streak.excuses = (*streak.excuses, AFTER_OLD_WRITE)
            return None
        if streak.tries_since_wait >= call.settings.waiting["stop_at"]:
            return self._objection(entry, WAITING, "remind-waiting", lasted=streak.tries_since_wait)
        grade = grade_of(call, entry)
        old_steps = call.agent.old_steps.count if call.agent.old_steps and not call.is_excused else 0
        objection = self._objection(entry, grade, _refusal_text(entry), lasted=old_steps)
        if grade == LIKELY and call.action.is_file_read and not entry.failed and not call.is_excused:
            return objection.but(grade=PROVEN, trusts_files=True)
        return objection

    def after(self, call: AfterCall) -> Objection | None:
        entry, streak, settings = call.entry, call.entry.streak, call.settings
        if streak.count < 2:
            return None
        streak.label = call.label(call.outcome.text) if entry.failed else None
        if entry.failed and not call.expects_change and call.action.role != roles.ALLOWED:
            call.agent.failing_call = call.key
        elif call.agent.failing_call == call.key:
            call.agent.failing_call = None
        if call.expects_change:
            is_busy = call.since.wait is not None and call.since.wait < _BUSY_SECONDS
            first = settings.waiting["remind_busy_at" if is_busy else "remind_at"]
            if not call.is_waiting:
                first = PATIENT_TRIES
            is_time = is_due(streak.count, first, streak.reminded_at)
            return self._reminder(call, WAITING, "remind-waiting") if is_time else None
        if streak.count not in settings.reminders:
            return None
        old = call.agent.old_steps
        if old and old.reminders and not old.only_call and settings.mode_of("no-progress") == "enforce":
            return None  # It is one step of a cycle, and that has been said.
        if not entry.failed:
            text = "remind-first" if streak.count == settings.reminders[0] else "remind-again"
            return self._reminder(call, grade_of(call, entry), text)
        # Where a refusal is coming, it will speak for itself.
        is_refusal_held_back = call.since.others_worked and streak.count > _tries(call, entry)
        if is_refusal_held_back or settings.mode_of("repeated-failure", call.action.overrides) == "remind":
            return self._reminder(call, grade_of(call, entry), "remind-failure")
        return None

    def is_over(self, call: AfterCall, alert: Alert) -> bool:
        if alert.rule == "repeated-result":
            return call.is_news
        entry = call.agent.entries.get(alert.key)
        return entry is None or not still_fails(call.history, call.agent, entry)

    def _object_to_waiting(self, call: AtCall, entry: Entry) -> Objection | None:
        counts, tries = call.settings.waiting, entry.streak.count
        is_long = (call.since.wait or 0) >= counts["long_seconds"] or call.since.paused
        if counts["refuse_after"] and tries >= counts["refuse_after"] and (entry.failed or not is_long):
            return self._objection(entry, PROVEN, _refusal_text(entry))
        if call.since.paused and not entry.failed and not call.since.wait:
            return None  # a schedule
        return self._objection(entry, WAITING, "remind-waiting", lasted=tries)

    def _reminder(self, call: AfterCall, grade: Grade, text: str) -> Objection:
        return self._objection(call.entry, grade, text).but(evidence=call.entry.streak.evidence[:-1])

    def _objection(self, entry: Entry, grade: Grade, text: str, lasted: int = 0) -> Objection:
        streak = entry.streak
        rule, reason = ("repeated-failure", FAILED) if entry.failed else ("repeated-result", _SAME_RESULT)
        return Objection(
            self.name,
            rule,
            grade,
            text,
            reason,
            streak.count,
            streak.evidence,
            streak,
            streak.label,
            lasted,
            predicts=True,
        )


def still_fails(history: History, agent: Agent, entry: Entry) -> bool:
    then = entry.counters
    is_unchanged = (then.changes, then.edits, then.place) == (history.changes, history.edits, agent.place)
    return entry.failed and entry.streak.count > 1 and is_unchanged


def retries_of(call: AtCall, entry: Entry) -> int:
    return call.settings.retries[entry.error_class or UNKNOWN]


def _tries(call: AtCall, entry: Entry) -> int:
    """How many equal tries may run."""
    if call.action.refuse_at:
        return call.action.refuse_at - 1
    if entry.failed:
        return 1 + retries_of(call, entry)
    tries: int = call.settings.rules["repeated-result"][_LIMITS.get(entry.role, "refuse_writes_at")] - 1
    return max(tries, PATIENT_TRIES) if entry.role == roles.PASSING_TEST else tries


def _has_used_up_tries(call: AtCall, entry: Entry) -> bool:
    tries = _tries(call, entry)
    if not call.is_excused and entry.streak.hasty_tries >= tries:
        return True
    return entry.streak.tries_since_wait >= max(tries, call.settings.waiting["refuse_after"] or PATIENT_TRIES)


def grade_of(call: AtCall, entry: Entry) -> Grade:
    action = call.action
    if action.refuse_at:
        return PROVEN
    if not entry.failed:
        return PROVEN if entry.role == roles.SEND else LIKELY
    if entry.error_class == TRANSIENT or (call.since.rewritten and not call.is_still_stuck):
        return LIKELY
    return LIKELY if action.command and action.command.may_write_first() else PROVEN


def _refusal_text(entry: Entry) -> str:
    if not entry.failed:
        return "refuse-repeat"
    return "refuse-transient" if entry.error_class == TRANSIENT else "refuse-failure"
