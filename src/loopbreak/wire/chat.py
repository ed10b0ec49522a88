"""The messages of OpenAI's Chat Completions API."""

from __future__ import annotations

from loopbreak.core.events import Result
from loopbreak.wire.content import text_of
from loopbreak.wire.fields import Fields, flag, mapping, mappings, text
from loopbreak.wire.tools import ToolUse

ARGUMENT_KEYS = ("arguments", "input", "args")


def calls(message: Fields) -> list[ToolUse]:
    return [call_of(entry) for entry in mappings(message.get("tool_calls"))]


def call_of(entry: Fields) -> ToolUse:
    function = mapping(entry.get("function") or entry.get("custom")) or entry
    args = next((function[key] for key in ARGUMENT_KEYS if key in function), None)
    return ToolUse(text(entry.get("id")), text(function.get("name")), args)


def result_of(message: Fields) -> Result:
    """The API has no flag for a failure, but some clients add one."""
    failed = flag(message.get("is_error", message.get("error"))) or (message.get("status") == "error" or None)
    return Result(text_of(message.get("content")), failed)


def thinking(message: Fields) -> str:
    """Compatible servers have two names for it, and OpenAI has none."""
    return text(message.get("reasoning_content") or message.get("reasoning"))
