"""Every setting with its default. docs/configuration.md says what each one means."""

from __future__ import annotations

from loopbreak.core.texts import TEXTS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BUDGET = {"calls": None, "seconds": None, "tokens": None, "cost": None}
_RULES: dict[str, dict[str, Any]] = {
    "budget": {**_BUDGET, "session": _BUDGET, "day": _BUDGET},
    "call-limit": {},
    "chant": {"stop_at": 2},
    "idle-turns": {"remind_at": 3, "stop_at": 6},
    "idle-sessions": {"stop_at": 3},
    "redelegation": {"remind_at": 3},
    "flip-flop": {"refuse_at": 4},
    "repeated-failure": {"remind_alike_at": 4},
    "duplicate-batch": {"copies": 3, "unanswered_copies": 24},
    "repeated-result": {
        "refuse_reads_at": 6,
        "refuse_writes_at": 11,
        "refuse_sends_at": 4,
        "remind_alike_at": 6,
        "remind_any_at": 30,
    },
    "no-progress": {"remind_at": 4, "remind_inputs_at": 4, "remind_covered_at": 6, "stop_at": 24},
    "dead-end": {
        "remind_failures_at": 4,
        "remind_answers_at": 6,
        "remind_no_ops_at": 5,
        "refuse_after": None,
        "stop_at": 100,
    },
    "fruitless-edits": {"remind_at": 5},
}
DEFAULTS: dict[str, Any] = {
    "mode": "enforce",
    "reminders": [3, 5, 8],
    "retries": {"deterministic": 1, "unknown": 2, "transient": 3},
    "stop_at": 3,
    "stop_ignored_at": None,
    "waiting": {"remind_busy_at": 10, "remind_at": 10, "refuse_after": None, "stop_at": 240, "long_seconds": 60},
    "rules": {name: {"enabled": True, "mode": None, **counts} for name, counts in _RULES.items()},
    "transparent": [],
    "tools": [],
    "noise": [],
    "texts": TEXTS,
    "preview": 500,
    "details": False,
    "notify": None,
    "notify_on": "stop",
}
