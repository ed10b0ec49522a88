"""The same call, the same successful result, and no news in between."""

from __future__ import annotations

from loopbreak.core.messages import MOVE_ON
from loopbreak.core.reading import roles
from loopbreak.core.rules.rule import Objection, Rule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import Aftermath, Moment

_REASON = "{label} gave the same result {count}× in a row"
_LIMITS = {**dict.fromkeys((roles.READ, roles.EDIT, roles.POLL), "refuse_reads_at"), roles.SEND: "refuse_sends_at"}


class RepeatedResult(Rule):
    name = "repeated-result"
    defaults = {"refuse_reads_at": 6, "refuse_writes_at": 11, "refuse_sends_at": 4}
    texts = {
        "remind-first": "{reason}. Repeating it will not tell you more.",
        "remind-again": f"You have now called {{tool}} {{count}} times with the same result{{arguments}}. {MOVE_ON}",
    }

    def before(self, moment: Moment) -> Objection | None:
        entry, since = moment.entry, moment.since
        if not entry or entry.failed or entry.counters.news != moment.agent.news or since.forgotten:
            return None
        if since.changed and not since.others_worked:
            return None
        if not moment.has_used_up(entry, self.limits[_LIMITS.get(entry.role, "refuse_writes_at")] - 1):
            return None
        return Objection(self.name, "refuse-repeat", _REASON, entry.streak.tries, entry.streak.evidence)

    def after(self, moment: Aftermath) -> Objection | None:
        streak, counts = moment.entry.streak, self.settings.reminders
        if streak.tries < 2 or moment.entry.failed:
            return None
        if moment.expects_change:
            return self.remind_of_waiting(moment, _REASON)
        if streak.tries not in counts:
            return None
        text = "remind-first" if streak.tries == counts[0] else "remind-again"
        return Objection(self.name, text, _REASON, streak.tries, streak.evidence[:-1])
