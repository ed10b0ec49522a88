"""Hands a finished reply of each model API to its reader in `wire`, whether it is an SDK's object or a dict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

from loopbreak.frameworks._turn import field
from loopbreak.wire import anthropic, chat, responses
from loopbreak.wire.tools import ToolUse
from loopbreak.wire.usage import Usage, usage_of

SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


class Said(NamedTuple):
    text: str
    thinking: str
    usage: Usage
    cost: object = None  # OpenRouter and other gateways report it


def as_data(value: Any) -> Any:
    """Dicts and lists all the way down. A message may be a dict that holds an SDK's objects."""
    if isinstance(value, list):
        return [as_data(each) for each in value]
    if isinstance(value, Mapping):
        return {key: as_data(each) for key, each in value.items()}
    if isinstance(value, Enum) or not hasattr(value, "__dict__"):
        return value
    fields = {**vars(value), **(getattr(value, "model_extra", None) or {})}
    return {key: as_data(each) for key, each in fields.items() if each is not None and not key.startswith("_")}


def in_message(reply: object) -> Said:
    message = as_data(reply)
    return Said(anthropic.said(message), anthropic.thinking(message), _usage(reply))


def in_chat(reply: object, message: object) -> Said:
    fields = as_data(message)
    return Said(anthropic.said(fields), chat.thinking(fields), _usage(reply), _cost(reply))


def in_response(reply: object) -> Said:
    return in_output(field(reply, "output"), _usage(reply))._replace(cost=_cost(reply))


def in_output(output: Sequence[Any], usage: Usage) -> Said:
    items = as_data(list(output))
    text, thinking = ("\n".join(filter(None, map(read, items))) for read in (responses.said, responses.thinking))
    return Said(text, thinking, usage)


def program_waits(output: Sequence[Any]) -> bool:
    return responses.program_waits(as_data(list(output)))


def server_tool_waits(message: object) -> bool:
    return anthropic.server_tool_waits(as_data(message))


def blocks_of(message: object, *kinds: str) -> list[Any]:
    content = field(message, "content") or ()
    return [] if isinstance(content, str) else [block for block in content if field(block, "type") in kinds]


def read_tool_use(tool_use: object) -> tuple[str, object, str | None]:
    if not isinstance(field(tool_use, "name"), str):
        raise TypeError("not a tool_use block")
    return unpacked(anthropic.call_of(as_data(tool_use)))


def unpacked(use: ToolUse) -> tuple[str, object, str | None]:
    """As `Turn.call` takes it."""
    return use.tool, use.args, use.id or None


def tool_result(tool_use: object, content: object, failed: bool | None) -> dict[str, Any]:
    return anthropic.answer(as_data(tool_use), content, failed)


def _usage(reply: object) -> Usage:
    return usage_of(as_data(field(reply, "usage")), field(reply, "model"))


def _cost(reply: object) -> object:
    return field(field(reply, "usage"), "cost")
