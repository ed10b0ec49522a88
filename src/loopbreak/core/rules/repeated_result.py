"""The same call, the same successful result, and no news in between."""

from __future__ import annotations

from loopbreak.core.messages import MOVE_ON, NOT_AGAIN
from loopbreak.core.reading import roles
from loopbreak.core.rules.alike import remind_of_alike
from loopbreak.core.rules.rule import Objection, Rule
from loopbreak.core.state import Stored, cite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import Aftermath, Moment
    from loopbreak.core.state import Evidence

_REASON = "{label} gave the same result {count}× in a row"
_ALIKE = "{label} gave nearly the same result {count}× in a row"
_ENDLESS = "{label} was called {count}× in a row"
_RESTARTED = "{label} was started {count}× while it still runs"
_LIMITS = {
    **dict.fromkeys((roles.READ, roles.EDIT, roles.POLL, roles.SCREEN, roles.BOOKKEEPING), "refuse_reads_at"),
    roles.SEND: "refuse_sends_at",
}


class CallsInARow(Stored):
    key: str = ""
    count: int = 0


class Starts(Stored):
    """The latest call that was left running, and how things stood then."""

    key: str = ""
    count: int = 0
    evidence: Evidence = ()
    message: int = 0
    changes: int = 0
    outside_news: int = 0


class RepeatedResult(Rule):
    name = "repeated-result"
    defaults = {
        "refuse_reads_at": 6,
        "refuse_writes_at": 11,
        "refuse_sends_at": 4,
        "remind_alike_at": 6,
        "remind_any_at": 30,
    }
    sees_bookkeeping = True
    texts = {
        "remind-first": f"{NOT_AGAIN}: {{reason}}. {MOVE_ON} {{way_on}}",
        "remind-again": f"{NOT_AGAIN}: it gave the same result {{count}} times{{arguments}}. {MOVE_ON} {{way_on}}",
        "remind-restart": "Do not start it again: {reason}. Look at its output, or end it first. {way_on}",
    }

    def before(self, moment: Moment) -> Objection | None:
        entry, since = moment.entry, moment.since
        if not entry or entry.failed or entry.counters.news != moment.agent.news or since.forgotten:
            return None
        if since.changed and not since.others_worked:
            return None
        if entry.role == roles.BOOKKEEPING and entry.counters.results != moment.history.results:
            return None
        tries = self.limits[_LIMITS.get(entry.role, "refuse_writes_at")] - 1
        if entry.role == roles.PASSING_TEST:  # It may be run again and again to show that a flaky test is cured.
            tries = max(tries, self.settings.waiting["refuse_after"])
        if not moment.has_used_up(entry, tries):
            return None
        return Objection(self.name, "refuse-repeat", _REASON, entry.streak.tries, entry.streak.evidence)

    def after(self, moment: Aftermath) -> Objection | None:
        action, restarted = moment.action, None
        if action.role == roles.BOOKKEEPING:
            return self._remind_of_streak(moment)
        if action.command and action.command.background and not moment.outcome.failed:
            restarted = self.left_running(moment)
        elif action.role != roles.POLL or moment.is_change:
            moment.agent.drop_notes(Starts)  # It may have seen the job end.
        endless = self._count_in_a_row(moment)
        return restarted or self._remind_of_streak(moment) or endless

    def left_running(self, moment: Moment) -> Objection | None:
        history, key, starts = moment.history, moment.action.key, moment.agent.notes_of(Starts)
        # Starting it is itself a change. Any other, such as a kill or an edit, may be the reason to start it again.
        is_restart = (
            starts.key == key and history.changes - starts.changes <= 1 and history.outside_news == starts.outside_news
        )
        earlier = starts.evidence if is_restart else ()
        is_new_try = moment.message != starts.message
        starts.count = starts.count + is_new_try if is_restart else 1
        starts.key, starts.evidence, starts.message = key, cite(earlier, moment.call_id), moment.message
        starts.changes, starts.outside_news = history.changes, history.outside_news
        if not moment.action.command or not is_new_try or starts.count not in (2, *self.settings.reminders[1:]):
            return None
        return Objection(self.name, "remind-restart", _RESTARTED, starts.count, earlier)

    def _remind_of_streak(self, moment: Aftermath) -> Objection | None:
        streak, counts = moment.entry.streak, self.settings.reminders
        if moment.entry.failed:
            return None
        if streak.tries < 2:
            return remind_of_alike(self, moment, "remind-first", _ALIKE)
        if moment.expects_change:
            return self.remind_of_waiting(moment, _REASON)
        if streak.tries not in counts:
            return None
        text = "remind-first" if streak.tries == counts[0] else "remind-again"
        return Objection(self.name, text, _REASON, streak.tries, streak.evidence[:-1])

    def _count_in_a_row(self, moment: Aftermath) -> Objection | None:
        """The last resort, whatever the results."""
        row, key = moment.agent.notes_of(CallsInARow), moment.action.key
        row.key, row.count = key, row.count + 1 if row.key == key and moment.since.wait is None else 1
        if row.count != self.limits["remind_any_at"]:
            return None
        return Objection(self.name, "remind-waiting", _ENDLESS, row.count, ())
