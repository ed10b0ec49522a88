"""What OpenClaw's calls and results mean."""

from __future__ import annotations

import json

from loopbreak.core.events import Result
from loopbreak.core.lazy import pattern

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_INNER_ID = pattern(r"tool_search_code:(.+):[^:]+:\d+\Z")
_UNSAFE_IN_ID = pattern(r"[^A-Za-z0-9_.:-]+")
_LONGEST_OUTER_ID = 120
_TIMER = pattern(r"\bsetTimeout\b(?:\([^,]{1,80},\s{0,4}(\d[\d_]{0,11})\s{0,4}\))?")
_OWN_DETECTOR = "[System note: Tool-loop"
_NO_OUTPUT = "(no output)"
# The engine's word for a command whose real result comes later.
_DETACHED = "Command running in background"


def outer_id(call_id: str) -> str | None:
    """For a call that a wrapper made, the wrapper's id as `spelled_inside` gives it."""
    inner = _INNER_ID.match(call_id)
    return inner[1] if inner else None


def spelled_inside(call_id: str) -> str:
    return _UNSAFE_IN_ID.sub("_", call_id.strip())[:_LONGEST_OUTER_ID]


def unwrapped(tool: str, args: Any) -> tuple[str, Any] | None:
    """For a wrapper, the tool and arguments that it stands for if it calls nothing. None for any other tool."""
    if not isinstance(args, dict):
        return None
    if tool == "tool_call" and isinstance(args.get("id"), str):
        return args["id"].rpartition(":")[2], args.get("args")
    if tool in ("exec", "tool_search_code") and isinstance(args.get("code"), str):
        return "script", {"code": args["code"]}
    return (tool, args) if tool == "wait" else None


def pause(args: Any) -> float:
    """The seconds that a script's timer waits: one where that takes computing, none without a timer."""
    code = args.get("code") if isinstance(args, dict) else None
    timer = _TIMER.search(code) if isinstance(code, str) else None
    if not timer:
        return 0
    return int(timer[1].replace("_", "")) / 1000 if timer[1] else 1


def read_result(tool: str, event: Mapping[str, Any]) -> Result:
    result, failed = event.get("result"), bool(event.get("isError") or event.get("error"))
    if not isinstance(result, dict) or "content" not in result:
        return Result(event.get("error") or result, failed)
    details = result["details"] if isinstance(result.get("details"), dict) else {}
    if "telemetry" in details:
        # A script's report counts the calls of the whole run, which would make each of its results a new one.
        return Result({key: value for key, value in details.items() if key != "telemetry"}, failed)
    text = _text(result["content"])
    if tool != "exec":
        return Result(text or event.get("error") or details, failed)
    status = details.get("status")
    if status == "running":
        return Result(_DETACHED, False)
    cancelled = status == "approval-pending" or details.get("exitReason") == "manual-cancel"
    return Result(text.removeprefix(_NO_OUTPUT), failed or bool(details.get("exitCode")), interrupted=cancelled)


def _text(content: Any) -> str:
    blocks = content if isinstance(content, list) else [content]
    texts = (
        block["text"] if isinstance(block, dict) and isinstance(block.get("text"), str) else json.dumps(block)
        for block in blocks
    )
    return "\n".join(text for text in texts if not text.lstrip().startswith(_OWN_DETECTOR))
