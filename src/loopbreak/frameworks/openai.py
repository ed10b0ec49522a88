"""Hand-written loops over OpenAI's Chat Completions and Responses APIs, and any server that speaks them.

Replies may be the SDK's objects or plain dicts. Make one loop object for each conversation.
"""

from __future__ import annotations

from typing import Any, final

from loopbreak.core.events import Result
from loopbreak.frameworks._loop import HandWrittenLoop, as_content
from loopbreak.frameworks._turn import field

__all__ = ["ChatLoop", "ResponsesLoop"]

_CLIENT_CALLS = ("function_call", "custom_tool_call")


@final
class ChatLoop(HandWrittenLoop):
    """Runs the tool calls of a chat completion, or of one choice's message, for one conversation."""

    def _requests(self, reply: Any) -> list[Any]:
        choices = field(reply, "choices")
        message = field(choices[0], "message") if choices else reply
        if field(message, "role") != "assistant":
            raise TypeError(f"reply must be a chat completion or its assistant message, not {type(reply).__name__}")
        return list(field(message, "tool_calls") or ())

    def _read(self, request: Any) -> tuple[str, object, str | None]:
        if function := field(request, "function"):
            return field(function, "name"), field(function, "arguments"), field(request, "id")
        custom = field(request, "custom")
        return field(custom, "name"), field(custom, "input"), field(request, "id")

    def _answer(self, request: Any, result: Result) -> dict[str, Any]:
        return {"role": "tool", "tool_call_id": field(request, "id"), "content": as_content(result.output)}

    def _is_from_model(self, message: Any) -> bool:
        return bool(field(message, "role") == "assistant")


@final
class ResponsesLoop(HandWrittenLoop):
    """Runs the function and custom tool calls of a response, for one conversation."""

    def _requests(self, reply: Any) -> list[Any]:
        output = field(reply, "output")
        if not isinstance(output, list):
            raise TypeError(f"reply must be a finished response, not {type(reply).__name__}")
        return [item for item in output if field(item, "type") in _CLIENT_CALLS]

    def _read(self, request: Any) -> tuple[str, object, str | None]:
        name = "__".join(filter(None, (field(request, "namespace"), field(request, "name"))))
        args = field(request, "arguments" if field(request, "type") == "function_call" else "input")
        return name, args, field(request, "call_id")

    def _answer(self, request: Any, result: Result) -> dict[str, Any]:
        kind = f"{field(request, 'type')}_output"
        return {"type": kind, "call_id": field(request, "call_id"), "output": as_content(result.output)}

    def _is_from_model(self, message: Any) -> bool:
        kind = str(field(message, "type"))
        return field(message, "role") == "assistant" or kind == "reasoning" or kind.endswith("_call")

    def _unseen_tools(self, reply: Any) -> list[str]:
        kinds = [str(field(item, "type")) for item in field(reply, "output")]
        return [kind.removesuffix("_call") for kind in kinds if kind.endswith("_call") and kind not in _CLIENT_CALLS]
