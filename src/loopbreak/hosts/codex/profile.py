from __future__ import annotations

from loopbreak._general_profile import BOOKKEEPING, GENERAL, POLL, READ, SHELL
from loopbreak._paths import host_folder
from loopbreak.core.reading.tools import table
from loopbreak.hosts.codex.results import unframe

# These concern only the approval of a command, or when its call returns.
NO_OPTIONS = frozenset({"justification", "prefix_rule", "yield_time_ms"})
_TOOLS = table(
    ("shell exec_command", SHELL.but(captions=SHELL.captions | NO_OPTIONS)),
    ("clockcurr_time", READ),
    ("clocksleep collaborationwait_agent", POLL),
    ("update_goal get_goal create_goal", BOOKKEEPING),
)
_DEFAULTS = {"texts": {"stop": "Make no more tool calls: {reason}. End your turn and tell the user why. {lift}"}}

PROFILE = GENERAL.with_tools(_TOOLS).but(frames=(unframe, *GENERAL.frames), defaults=_DEFAULTS, can_end_turn=False)


def folder() -> str:
    return host_folder("CODEX_HOME", "~/.codex")
