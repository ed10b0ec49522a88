"""Reads a finished reply of each model API, whether it is an SDK's object or a dict."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from loopbreak.frameworks._turn import field, plain
from loopbreak.wire.usage import Usage, usage_of

SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


class Said(NamedTuple):
    text: str
    thinking: str
    usage: Usage
    cost: object = None  # OpenRouter and other gateways report it


def in_message(reply: object) -> Said:
    blocks = field(reply, "content")
    return Said(_words(blocks, "text"), _words(blocks, "thinking"), _usage(reply))


def in_chat(reply: object, message: object) -> Said:
    # Compatible servers have two names for it, and OpenAI has none.
    thinking = field(message, "reasoning_content") or field(message, "reasoning")
    return Said(_words(field(message, "content"), "text"), _words(thinking, "text"), _usage(reply), _cost(reply))


def in_response(reply: object) -> Said:
    return in_output(field(reply, "output"), _usage(reply))._replace(cost=_cost(reply))


def in_output(items: Iterable[Any], usage: Usage) -> Said:
    parts: dict[str, list[Any]] = {"message": [], "reasoning": []}
    for item in items:
        if field(item, "type") in parts:
            parts[field(item, "type")] += field(item, "content") or field(item, "summary") or ()
    return Said(_words(parts["message"], "text"), _words(parts["reasoning"], "text"), usage)


def program_waits(output: Sequence[Any]) -> bool:
    """Whether a program of the model's, in a response's output, has yet to end. Until then it takes only results."""
    begun = {field(item, "call_id") for item in output if field(item, "type") == "program"}
    begun |= {field(field(item, "caller"), "caller_id") for item in output}
    return bool(begun - {None, *(field(item, "call_id") for item in output if field(item, "type") == "program_output")})


def server_tool_waits(message: object) -> bool:
    """The same for Anthropic's server tools, and the code that its model runs."""
    callers = {field(field(block, "caller"), "type") for block in blocks_of(message, "tool_use")}
    answered = {field(block, "tool_use_id") for block in field(message, "content") or ()}
    waiting = any(field(block, "id") not in answered for block in blocks_of(message, *SERVER_CALLS))
    return waiting or not callers <= {None, "direct"}


def blocks_of(message: object, *kinds: str) -> list[Any]:
    content = field(message, "content") or ()
    return [] if isinstance(content, str) else [block for block in content if field(block, "type") in kinds]


def read_tool_use(tool_use: object) -> tuple[str, object, str | None]:
    """Its tool, arguments and id."""
    toolset, name = field(tool_use, "toolset_name"), field(tool_use, "name")
    if not isinstance(name, str):
        raise TypeError("not a tool_use block")
    return f"{toolset}__{name}" if toolset else name, field(tool_use, "input"), field(tool_use, "id")


def tool_result(tool_use: object, content: object, failed: bool | None) -> dict[str, Any]:
    answer = {"type": "tool_result", "tool_use_id": field(tool_use, "id")}
    if content is not None:
        answer["content"] = content
    if toolset := field(tool_use, "toolset_name"):
        answer["toolset_name"] = toolset
    if failed:
        answer["is_error"] = True
    return answer


def _words(content: object, key: str) -> str:
    if isinstance(content, str):
        return content if key == "text" else ""
    pieces = [field(block, key) for block in content] if isinstance(content, list) else []
    return "\n".join(piece for piece in pieces if isinstance(piece, str))


def _usage(reply: object) -> Usage:
    return usage_of(plain(field(reply, "usage")), field(reply, "model"))


def _cost(reply: object) -> object:
    return field(field(reply, "usage"), "cost")
