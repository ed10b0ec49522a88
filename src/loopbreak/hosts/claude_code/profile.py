from __future__ import annotations

from loopbreak._general_profile import BOOKKEEPING, GENERAL
from loopbreak._paths import host_folder
from loopbreak.core.reading.tools import table

HOST = "claude-code"
# It needs no frames, as results.py takes them off.
PROFILE = GENERAL.but(frames=()).with_tools(
    table(("getgoal setgoal markchapter noreplyneeded reportfindings", BOOKKEEPING))
)


def folder() -> str:
    return host_folder("CLAUDE_CONFIG_DIR", "~/.claude")
