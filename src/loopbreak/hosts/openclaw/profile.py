from __future__ import annotations

import os

from loopbreak._general_profile import BOOKKEEPING, EDIT, GENERAL, POLL, READ, SHELL
from loopbreak._paths import host_folder
from loopbreak.core.reading import roles
from loopbreak.core.reading.tools import Tool, table

_PROCESS_ACTIONS = {**dict.fromkeys(("poll", "log", "list", "wait"), roles.POLL), "kill": roles.WRITE}
_TOOLS = table(
    ("exec", SHELL),
    ("read", READ),
    ("edit write", EDIT),
    ("process", Tool(roles.INPUT, frozenset({"title"}), "action", _PROCESS_ACTIONS)),
    ("sessions_yield", POLL),
    ("progress_card session_status tool_describe update_goal get_goal create_goal", BOOKKEEPING),
)

PROFILE = GENERAL.with_tools(_TOOLS)


def folder() -> str:
    return host_folder("OPENCLAW_STATE_DIR", os.path.join(host_folder("OPENCLAW_HOME", "~"), ".openclaw"))
