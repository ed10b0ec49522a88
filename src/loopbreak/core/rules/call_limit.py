"""The user's own limits on a tool: `max_identical` and `max_calls` in a `[[tools]]` entry.

A call counts from the moment that it is let through, so that parallel copies cannot all pass. It is given back if it
turns out that it did nothing: to `max_identical` if it failed, and to both if it was not allowed to run.
"""

from __future__ import annotations

from loopbreak.core.messages import REPORT
from loopbreak.core.records import remember
from loopbreak.core.rules.rule import Objection, Rule
from loopbreak.core.state import Stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from loopbreak.core.moment import Moment
    from loopbreak.core.profile import Profile
    from loopbreak.core.reading.outcomes import Outcome
    from loopbreak.core.settings import Settings

_IDENTICAL = "{label} was already called {count}× with these arguments, which is its limit"
_ANY = "{label} was already called {count}×, which is its limit"
_NO_MORE = "Do not call {tool} again: {reason}."
_MOST_COUNTS = 2000


class CallCounts(Stored):
    counts: dict[str, int] = {}


class Quota:
    def __init__(self, notes: CallCounts, key: str, limit: int, reason: str) -> None:
        self.notes, self.key, self.limit, self.reason = notes, key, limit, reason
        self.used = notes.counts.get(key, 0)

    def add(self, calls: int) -> None:
        remember(self.notes.counts, self.key, max(self.used + calls, 0), _MOST_COUNTS)


class CallLimit(Rule):
    name = "call-limit"
    sees_bookkeeping = True
    texts = {
        "refuse-limit": f"{_NO_MORE} Use the result that you have, or {REPORT}. {{lift}} {{way_on}}",
        "remind-limit": f"{_NO_MORE} {{way_on}}",
    }

    @classmethod
    def is_on(cls, settings: Settings, profile: Profile) -> bool:
        has_limit = any(entry.max_identical or entry.max_calls for entry in settings.overrides)
        return has_limit and super().is_on(settings, profile)

    def before(self, moment: Moment) -> Objection | None:
        spent = next((quota for quota in _quotas(moment) if quota.used >= quota.limit), None)
        if spent is None:
            return None
        return Objection(self.name, "refuse-limit", spent.reason, spent.used, (), predicts=False, is_final=True)

    def let_through(self, moment: Moment) -> None:
        for quota in _quotas(moment):
            quota.add(1)

    def ended(self, moment: Moment, outcome: Outcome) -> None:
        never_ran = outcome.result.denied or outcome.is_our_refusal
        for quota in _quotas(moment):
            if never_ran or (outcome.failed and outcome.is_known and quota.reason == _IDENTICAL):
                quota.add(-1)

    def after(self, moment: Moment) -> Objection | None:
        """Only where nothing is refused does a call get past its limit."""
        passed = next((quota for quota in _quotas(moment) if quota.used == quota.limit + 1), None)
        return Objection(self.name, "remind-limit", passed.reason, passed.limit, (), is_final=True) if passed else None


def _quotas(moment: Moment) -> Iterator[Quota]:
    history = moment.history
    for entry in moment.action.overrides:
        notes = history.conversation_notes(CallCounts) if entry.per == "conversation" else history.notes_of(CallCounts)
        if entry.max_identical:
            yield Quota(notes, f"{entry.key} {moment.action.key}", entry.max_identical, _IDENTICAL)
        if entry.max_calls:
            yield Quota(notes, entry.key, entry.max_calls, _ANY)
