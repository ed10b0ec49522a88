"""More calls or seconds in one turn than the user allows."""

from __future__ import annotations

from loopbreak.core.rules.rule import Objection, Rule
from loopbreak.core.state import Stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import Aftermath, Moment
    from loopbreak.core.profile import Profile
    from loopbreak.core.settings import Settings

_NEAR = 0.8


class BudgetNotes(Stored):
    reminded: bool = False


class Budget(Rule):
    name = "budget"
    defaults = {"calls": None, "seconds": None}
    texts = {"remind-budget": "{reason}. Finish up, and tell the user what is left."}

    @classmethod
    def is_on(cls, settings: Settings, profile: Profile) -> bool:
        has_limit = any(settings.rules[cls.name][unit] for unit in cls.defaults)
        return has_limit and profile.has_turns and super().is_on(settings, profile)

    def before(self, moment: Moment) -> Objection | None:
        # The call in hand is already counted, and the limit's last call may run.
        objection = self._over(moment, 1.0, moment.history.calls - 1)
        return objection and objection.but(stops=True)

    def after(self, moment: Aftermath) -> Objection | None:
        notes = moment.history.notes_of(BudgetNotes)
        objection = None if notes.reminded else self._over(moment, _NEAR, moment.history.calls)
        notes.reminded = notes.reminded or objection is not None
        return objection

    def _over(self, moment: Moment, share: float, calls: int) -> Objection | None:
        began = moment.history.began
        for unit, used in (("calls", calls), ("seconds", 0 if began is None else int(moment.now - began))):
            limit = self.limits[unit]
            if limit and used >= share * limit:
                reason = f"this turn has used {{count}} of its {limit} {unit}"
                return Objection(self.name, "remind-budget", reason, used, (), predicts=False)
        return None
