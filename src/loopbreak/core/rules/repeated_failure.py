"""The same call, the same error, and no change in between."""

from __future__ import annotations

from loopbreak.core.messages import NOT_AGAIN, REMOVE_CAUSE
from loopbreak.core.reading import roles
from loopbreak.core.reading.errors import UNKNOWN
from loopbreak.core.reading.labels import label
from loopbreak.core.rules.alike import remind_of_alike
from loopbreak.core.rules.rule import Objection, Rule
from loopbreak.core.state import Stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import Aftermath, Moment
    from loopbreak.core.state import Agent, Alert, Entry, History

_REASON = "{label} failed {count}× in a row"
_ALIKE = "{label} failed {count}× in nearly the same way"


class FailureNotes(Stored):
    label: str | None = None  # for the meter, once it is stuck
    had_extra_try: bool = False


class RepeatedFailure(Rule):
    name = "repeated-failure"
    defaults = {"remind_alike_at": 4}
    sees_bookkeeping = True
    texts = {
        "refuse-failure": f"{NOT_AGAIN}: {{reason}} with the same error. {REMOVE_CAUSE} {{lift}} {{way_on}}",
        "remind-failure": f"{NOT_AGAIN}: {{reason}} with the same error{{arguments}}. {REMOVE_CAUSE} {{way_on}}",
        "remind-alike-failure": f"{NOT_AGAIN}: {{reason}}. {REMOVE_CAUSE} {{way_on}}",
    }

    def before(self, moment: Moment) -> Objection | None:
        entry = moment.entry
        if not entry or not entry.failed or moment.since.changed or not moment.has_used_up(entry, self._tries(entry)):
            return None
        notes = entry.streak.notes_of(FailureNotes)
        if moment.since.rewritten and not notes.had_extra_try:
            # After a rebuild or a restart, a failing call gets one more try.
            notes.had_extra_try = True
            return None
        return Objection(self.name, "refuse-failure", _REASON, entry.streak.tries, entry.streak.evidence)

    def after(self, moment: Aftermath) -> Objection | None:
        entry, streak = moment.entry, moment.entry.streak
        if not entry.failed:
            return None
        if streak.tries < 2:
            return remind_of_alike(self, moment, "remind-alike-failure", _ALIKE)
        notes = streak.notes_of(FailureNotes)
        if moment.expects_change or moment.action.role == roles.ALLOWED:
            notes.label = None
            return self.remind_of_waiting(moment, _REASON)
        notes.label = label(moment.action)
        # Where a refusal is coming, it will speak for itself.
        is_refusal_held_back = moment.since.others_worked and streak.tries > self._tries(entry)
        if (self.settings.mode == "remind" or is_refusal_held_back) and streak.tries in self.settings.reminders:
            return Objection(self.name, "remind-failure", _REASON, streak.tries, streak.evidence[:-1])
        return None

    def is_over(self, moment: Aftermath, alert: Alert) -> bool:
        entry = moment.agent.entries.get(alert.key)
        return entry is None or not _still_fails(moment.history, moment.agent, entry)

    @classmethod
    def meter(cls, history: History, agent: Agent) -> str | None:
        """From the second failure on, before any verdict."""
        for entry in reversed(agent.entries.values()):
            name = cls.meter_label(entry)
            if name and _still_fails(history, agent, entry):
                return _REASON.format(label=name, count=entry.streak.tries)
        return None

    @staticmethod
    def meter_label(entry: Entry | None) -> str | None:
        notes = entry.streak.find_notes(FailureNotes) if entry else None
        return notes.label if notes else None

    def _tries(self, entry: Entry) -> int:
        return 1 + self.settings.retries[entry.error_class or UNKNOWN]


def _still_fails(history: History, agent: Agent, entry: Entry) -> bool:
    then = entry.counters
    is_unchanged = (then.changes, then.edits, then.place) == (history.changes, history.edits, agent.place)
    return entry.failed and entry.streak.tries > 1 and is_unchanged
