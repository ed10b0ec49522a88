"""Hand-written loops over OpenAI's Chat Completions and Responses APIs, and any server that speaks them.

Replies may be the SDK's objects or plain dicts. Make one loop object for each conversation.
"""

from __future__ import annotations

from typing import Any, final

from loopbreak.core.events import Result
from loopbreak.frameworks._loop import HandWrittenLoop, as_content
from loopbreak.frameworks._replies import Said, as_data, in_chat, in_response, program_waits, unpacked
from loopbreak.frameworks._turn import field
from loopbreak.wire import chat, responses
from loopbreak.wire.content import with_note

__all__ = ["ChatLoop", "ResponsesLoop"]

_CLIENT_CALLS = ("function_call", "custom_tool_call")


@final
class ChatLoop(HandWrittenLoop):
    """Runs the tool calls of a chat completion, or of one choice's message, for one conversation."""

    def _requests(self, reply: Any) -> list[Any]:
        message = _message(reply)
        if field(message, "role") != "assistant":
            raise TypeError(f"reply must be a chat completion or its assistant message, not {type(reply).__name__}")
        return list(field(message, "tool_calls") or ())

    def _said(self, reply: Any) -> Said:
        return in_chat(reply, _message(reply))

    def _read(self, request: Any) -> tuple[str, object, str | None]:
        return unpacked(chat.call_of(as_data(request)))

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

    def _said(self, reply: Any) -> Said:
        return in_response(reply)

    def _read(self, request: Any) -> tuple[str, object, str | None]:
        return unpacked(responses.call_of(as_data(request)))

    def _answer(self, request: Any, result: Result) -> dict[str, Any]:
        return responses.answer(as_data(request), as_content(result.output))

    def _add_note(self, answer: dict[str, Any], note: str) -> None:
        answer["output"] = with_note(answer["output"], note, "input_text")

    def _is_from_model(self, message: Any) -> bool:
        return responses.is_from_model({key: field(message, key) for key in ("type", "role")})

    def _unseen_tools(self, reply: Any) -> list[str]:
        kinds = [str(field(item, "type")) for item in field(reply, "output")]
        return [kind.removesuffix("_call") for kind in kinds if kind.endswith("_call") and kind not in _CLIENT_CALLS]

    def _tools_in(self, reply: Any) -> list[str] | None:
        return [name for tool in field(reply, "tools") or () if (name := field(tool, "name"))] or None

    def _is_unfinished(self, reply: Any) -> bool:
        kinds = [field(item, "type") for item in field(reply, "output") if field(item, "type") != "reasoning"]
        return bool(kinds) and kinds[-1] in ("program", "program_output")

    def _may_remind(self, reply: Any) -> bool:
        return not program_waits(field(reply, "output"))


def _message(reply: object) -> object:
    choices = field(reply, "choices")
    return field(choices[0], "message") if choices else reply
