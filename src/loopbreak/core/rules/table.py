"""Every detector. Where two object to the same step, the earlier in this list speaks."""

from __future__ import annotations

from loopbreak.core.rules import dead_ends, laps, subagents
from loopbreak.core.rules.budget import Budget
from loopbreak.core.rules.call_limit import CallLimit
from loopbreak.core.rules.chant import Chant
from loopbreak.core.rules.copies import Copies
from loopbreak.core.rules.counting import DELEGATION, FAILURE, READ, Row
from loopbreak.core.rules.cycle import Cycle
from loopbreak.core.rules.detector import Detector
from loopbreak.core.rules.flip_flop import FlipFlop
from loopbreak.core.rules.idle_turns import IdleTurns
from loopbreak.core.rules.repeat import Repeat

# These may have proof, and so refuse a call or end a turn.
DETECTORS: tuple[Detector, ...] = (
    Budget(),
    CallLimit(),
    Chant(),
    IdleTurns(),
    FlipFlop(),
    Copies(),
    Repeat(),
    Cycle(),
    dead_ends.OneError(),
)

# These only suspect, and so only remind.
ROWS = (
    Row(
        name="same-task",
        rule="redelegation",
        about=DELEGATION,
        sees=subagents.task,
        resets=subagents.is_work,
        remind_at="remind_at",
        reason="the same task went to {count} subagents",
        text="remind-redelegation",
        keys_kept=16,
        counts_messages=True,
        is_shared=True,
        sees_background=True,
    ),
    Row(
        name="same-report",
        rule="redelegation",
        about=DELEGATION,
        sees=subagents.ending,
        resets=subagents.is_work,
        remind_at="remind_at",
        reason="{count} subagents in a row ended the same way",
        text="remind-redelegation",
        counts_messages=True,
        is_shared=True,
    ),
    Row(
        name="breeding",
        rule="redelegation",
        about=DELEGATION,
        sees=subagents.offspring,
        resets=subagents.is_edit,
        remind_at=24,
        reason="subagents have started {count} more subagents",
        text="remind-redelegation",
        is_shared=True,
        sees_background=True,
    ),
    Row(
        name="restarts",
        rule="repeated-result",
        sees=laps.start,
        resets=laps.may_have_seen_job_end,
        remind_at=2,
        reason="{label} was started {count}× while it still runs",
        text="remind-restart",
        counts_messages=True,
        sees_background=True,
    ),
    Row(
        name="failing-call",
        rule="repeated-failure",
        about=FAILURE,
        sees=dead_ends.alike_failure,
        resets=dead_ends.failure_has_moved,
        remind_at="remind_alike_at",
        reason="{label} failed {count}× in nearly the same way",
        text="remind-alike-failure",
        keys_kept=8,
        sees_bookkeeping=True,
    ),
    Row(
        name="fruitless-edits",
        rule="fruitless-edits",
        sees=dead_ends.old_fault_after_edit,
        resets=dead_ends.check_has_moved,
        remind_at="remind_at",
        reason="{label} said nothing new after each of {count} edits",
        text="remind-fruitless",
    ),
    Row(
        name="same-error",
        rule="dead-end",
        about=FAILURE,
        sees=dead_ends.error,
        resets=dead_ends.is_successful_change,
        remind_at="remind_failures_at",
        reason="{count} different tries met the same error, most recently {label}",
        text="remind-dead-end",
        keys_kept=8,
        counts_messages=True,
    ),
    Row(
        name="same-answer",
        rule="dead-end",
        about=READ,
        sees=dead_ends.answer,
        resets=dead_ends.is_successful_change,
        remind_at="remind_answers_at",
        reason="{count} different reads gave the same answer, most recently {label}",
        text="remind-dead-end",
        keys_kept=8,
        counts_messages=True,
    ),
    Row(
        name="nothing",
        rule="dead-end",
        sees=dead_ends.nothing,
        resets=dead_ends.is_something,
        remind_at="remind_no_ops_at",
        reason="{count} calls in a row did or found nothing",
        text="remind-no-op",
    ),
    Row(
        name="old-pages",
        rule="no-progress",
        sees=laps.old_page,
        resets=laps.shows_something_new,
        remind_at="remind_inputs_at",
        reason="{count} inputs in a row showed no new page",
        text="remind-no-progress",
    ),
    Row(
        name="rereading",
        rule="no-progress",
        sees=laps.covered_read,
        resets=laps.ends_rereading,
        remind_at="remind_covered_at",
        reason="{count} reads showed only what was shown before",
        text="remind-no-progress",
    ),
    Row(
        name="laps",
        rule="repeated-result",
        sees=laps.lap,
        resets=laps.is_advance,
        remind_at="remind_alike_at",
        reason="{count} steps in a row differed only in ids, numbers or wording, most recently {label}",
        text="remind-laps",
        counts_previous=True,
    ),
    Row(
        name="one-call",
        rule="repeated-result",
        sees=laps.same_call,
        resets=laps.ends_row,
        remind_at="remind_any_at",
        reason="{label} was called {count}× in a row",
        text="remind-waiting",
        counts_previous=True,
    ),
)
