"""What the model and the person read."""

from __future__ import annotations

import json

from loopbreak.core.lazy import pattern
from loopbreak.core.reading.secrets import hide_secrets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# By these we know our own words when a host hands them back as a result.
NOTE_MARK = "[loopbreak] "
REFUSAL_MARK = "[loopbreak: not run] "

LIFT_BY_MESSAGE = "The user can lift this by sending a new message."

_REPORT = "tell the user what the error is and offer to fix the arguments, skip the step or abort"
REMOVE_CAUSE = f"Remove the cause (code, configuration, a missing install), or {_REPORT}."
MOVE_ON = "Use the result you already have and take the next step, or tell the user what you are stuck on."

# Those that are no single rule's.
SHARED_TEXTS = {
    "refuse-repeat": f"{{reason}}, and this call will go the same way unchanged. {MOVE_ON} {{lift}}",
    "remind-waiting": "{reason}. If you are waiting for something, check that it is alive and wait longer each time.",
    "stop": "The turn ends here: {reason}. {lift}",
    "stop-subagent": "Make no more tool calls: {reason}. Report back now with what you found and what blocked you.",
}
FIELDS = ("reason", "label", "tool", "count", "arguments", "lift")
PLACEHOLDER = pattern(r"\{(\w+)\}")


def render(template: str, fields: Mapping[str, object]) -> str:
    """One line, so that it can be told from the result that a host may join it to."""
    return " ".join(PLACEHOLDER.sub(lambda found: str(fields[found[1]]), template).splitlines())


def preview(args: object, limit: int) -> str:
    if not limit:
        return ""
    try:
        text = args if isinstance(args, str) else json.dumps(args, ensure_ascii=False, default=repr)
    except (TypeError, ValueError):
        text = repr(args)
    return hide_secrets(text, limit).encode("utf-8", "replace").decode()
