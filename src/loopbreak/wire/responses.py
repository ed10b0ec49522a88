"""The items of OpenAI's Responses API."""

from __future__ import annotations

from loopbreak.core.events import Result
from loopbreak.wire.content import text_of
from loopbreak.wire.fields import Fields, mapping, mappings, number, text
from loopbreak.wire.tools import ToolUse, tool_name

_ARGUMENT_KEYS = ("arguments", "input", "action", "actions", "operation")
_OTHER_MODEL_ITEMS = ("reasoning", "compaction", "program", "program_output")


def is_from_model(item: Fields) -> bool:
    kind = text(item.get("type"))
    return item.get("role") == "assistant" or kind in _OTHER_MODEL_ITEMS or kind.endswith("_call")


def said(item: Fields) -> str:
    return text_of(item.get("content")) if item.get("role") == "assistant" else ""


def thinking(item: Fields) -> str:
    return text_of(item.get("content") or item.get("summary")) if item.get("type") == "reasoning" else ""


def call_id(item: Fields) -> str:
    return text(item.get("call_id") or item.get("id"))


def call_of(item: Fields) -> ToolUse:
    name = text(item.get("name")) or text(item.get("type")).removesuffix("_call")
    args = next((item[key] for key in _ARGUMENT_KEYS if key in item), None)
    return ToolUse(call_id(item), tool_name(item.get("namespace"), name), args)


def result_of(item: Fields) -> Result:
    result = result_in_output(item.get("output", item.get("tools")))
    return result.but(failed=True) if item.get("status") == "failed" else result


def result_in_output(output: object) -> Result:
    """The shell tool's output is a list with an outcome for each command."""
    commands = [part for part in mappings(output) if "outcome" in part]
    if not commands:
        return Result(text_of(output))
    words = "".join(text(part.get("stdout")) + text(part.get("stderr")) for part in commands)
    status = number(mapping(commands[-1]["outcome"]).get("exit_code"))
    return Result(words) if status is None else Result(words, bool(status), exit_status=int(status))


def answer(call: Fields, output: object) -> Fields:
    """The item that gives a function or a custom tool's call its output."""
    caller = {"caller": call["caller"]} if call.get("caller") else {}
    return {"type": f"{call.get('type')}_output", "call_id": call.get("call_id"), "output": output, **caller}


def program_waits(output: list[Fields]) -> bool:
    """Whether a program of the model's has yet to end. Until then the API takes nothing but results."""
    begun = {call_id(item) for item in output if item.get("type") == "program"}
    begun |= {text(mapping(item.get("caller")).get("caller_id")) for item in output}
    return bool(begun - {"", *(call_id(item) for item in output if item.get("type") == "program_output")})
