from __future__ import annotations

from loopbreak._general_profile import BOOKKEEPING, GENERAL, POLL, READ, SHELL
from loopbreak._paths import host_folder
from loopbreak.core.reading.tools import table

_TOOLS = table(
    ("shell", SHELL),
    ("clockcurr_time", READ),
    ("clocksleep collaborationwait_agent", POLL),
    ("update_goal get_goal create_goal", BOOKKEEPING),
)
_DEFAULTS = {"texts": {"stop": "Make no more tool calls: {reason}. End your turn and tell the user why. {lift}"}}

PROFILE = GENERAL.with_tools(_TOOLS).but(defaults=_DEFAULTS, can_end_turn=False)


def folder() -> str:
    return host_folder("CODEX_HOME", "~/.codex")
