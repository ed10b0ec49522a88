"""Subagents that are started again and again for nothing.

Either one task is handed out again, by any agent, or tasks in other words end the same way: with the same report, or
with the subagent at the same error. Real work by any agent in between starts the count over.
"""

from __future__ import annotations

from loopbreak.core.lazy import pattern
from loopbreak.core.reading import sketches
from loopbreak.core.records import remember
from loopbreak.core.rules.rule import Objection, Rule
from loopbreak.core.state import Stored, cite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import Aftermath, Moment
    from loopbreak.core.state import Alert, Evidence

_SAME_TASK = "the same task went to {count} subagents"
_SAME_END = "{count} subagents in a row ended the same way"
_MAX_TASKS = 16
_MARKS_KEPT = 300
_READ_LIMIT = 4000
# A shorter report, such as "No problems found.", may well answer many different tasks.
_LEAST_REPORT = 40
_WORD = pattern(r"\w+")


class Handouts(Stored):
    count: int = 0
    evidence: Evidence = ()
    last_message: str = ""


class Delegations(Stored):
    tasks: dict[str, Handouts] = {}
    same_ends: Handouts = Handouts()
    report_words: str = ""
    error: str | None = None  # at which the subagent before the latest ended
    latest_error: str | None = None
    known_changes: str = ""


class Redelegation(Rule):
    name = "redelegation"
    defaults = {"remind_at": 3}
    texts = {
        "remind-redelegation": (
            "Do not start another subagent for this: {reason}. "
            "Use the report that you have, do the work yourself, or tell the user what blocks it. {way_on}"
        )
    }

    def after(self, moment: Aftermath) -> Objection | None:
        if moment.action.task is None:
            _note_other_call(moment)
            return None
        same_task, same_end = self.left_running(moment), self._count_end(moment)
        return same_task or same_end

    def left_running(self, moment: Moment) -> Objection | None:
        task = moment.action.task
        if task is None:
            return None
        tasks = moment.history.notes_of(Delegations).tasks
        earlier = tasks.get(task) or Handouts()
        remember(tasks, task, _one_more(earlier, moment), _MAX_TASKS)
        return self._objection(_SAME_TASK, earlier, tasks[task])

    def is_over(self, moment: Aftermath, alert: Alert) -> bool:
        return moment.is_news and moment.action.task is None

    def _count_end(self, moment: Aftermath) -> Objection | None:
        notes, outcome = moment.history.notes_of(Delegations), moment.outcome
        words = sketches.marks(_WORD.findall(outcome.text[:_READ_LIMIT].lower()))
        new_words = sketches.unseen(notes.report_words, words)
        is_same_report = not new_words and (outcome.failed or len(outcome.text) >= _LEAST_REPORT)
        is_same_error = notes.latest_error is not None and notes.latest_error == notes.error
        earlier = notes.same_ends if is_same_report or is_same_error else Handouts()
        notes.report_words = " ".join(list(dict.fromkeys(words))[:_MARKS_KEPT])
        notes.same_ends, notes.error, notes.latest_error = _one_more(earlier, moment), notes.latest_error, None
        return self._objection(_SAME_END, earlier, notes.same_ends)

    def _objection(self, reason: str, earlier: Handouts, now: Handouts) -> Objection | None:
        due = self.limits["remind_at"]
        if now is earlier or now.count % due:
            return None
        return Objection(self.name, "remind-redelegation", reason, now.count, earlier.evidence)


def _one_more(earlier: Handouts, moment: Moment) -> Handouts:
    """Subagents that one message starts side by side count as one."""
    (message,) = sketches.marks([f"{moment.agent_name} {moment.message}"])
    if message == earlier.last_message:
        return earlier
    return Handouts(earlier.count + 1, cite(earlier.evidence, moment.call_id), message)


def _note_other_call(moment: Aftermath) -> None:
    if not moment.agent_name and not moment.history.find_notes(Delegations):
        return
    notes, outcome = moment.history.notes_of(Delegations), moment.outcome
    if outcome.failed:
        notes.latest_error = outcome.digest if moment.agent_name else notes.latest_error
    elif moment.is_change:
        # To each new subagent its first build is news, so only a change that no agent has made before is work.
        new = sketches.unseen(notes.known_changes, sketches.marks([moment.action.key + outcome.digest]))
        if new:
            notes.tasks, notes.same_ends, notes.latest_error = {}, Handouts(), None
            notes.known_changes = sketches.extended(notes.known_changes, new, _MARKS_KEPT)
