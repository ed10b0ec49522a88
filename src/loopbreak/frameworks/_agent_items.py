"""Reads the items of an OpenAI Agents SDK run, and what its tools return."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from agents import RunContextWrapper
from agents.tool import default_tool_error_function

from loopbreak.core.events import Call, Result
from loopbreak.frameworks._turn import field, is_from_user
from loopbreak.wire.content import text_of
from loopbreak.wire.fields import mapping

_REJECTION = "Tool execution was not approved."


@dataclass
class Batch:
    """The calls of one model message, their outputs, and the position after those."""

    calls: list[Any]
    outputs: list[Any]
    end: int = 0


def is_call(item: object) -> bool:
    return str(field(item, "type")).endswith("_call")


def begins_history(item: object) -> bool:
    return is_from_user(item) or field(item, "type") == "compaction"


def batches_in(items: Sequence[Any], start: int) -> list[Batch]:
    batches: list[Batch] = []
    for end, item in enumerate(items[start:], start + 1):
        if is_call(item):
            if not batches or batches[-1].outputs:
                batches.append(Batch([], []))
            batches[-1].calls.append(item)
        elif batches and str(field(item, "type")).endswith("_call_output"):
            batches[-1].outputs.append(item)
            batches[-1].end = end
    return batches


def finished_calls(context: RunContextWrapper[Any], items: Sequence[Any]) -> Iterator[tuple[Call, Result]]:
    calls: dict[str, Call] = {}
    for item in items:
        if field(item, "type") == "function_call":
            calls[field(item, "call_id")] = Call(tool_in(item), field(item, "arguments"))
        elif field(item, "type") == "function_call_output" and field(item, "call_id") in calls:
            output = text_of(field(item, "output"))
            failed = output == _REJECTION or hides_its_cause(context, output)
            yield calls.pop(field(item, "call_id")), Result(output, failed or None)


def tool_in(item: object) -> str:
    return tool_name(field(item, "namespace"), field(item, "name"))


def as_shown(output: object) -> object:
    """A function returns any data, but an MCP tool returns a content block or a list of them."""
    blocks = output if isinstance(output, list) else [output]
    return text_of(blocks) if all(mapping(block).get("type") == "text" for block in blocks) else output


def tool_name(namespace: str | None, name: str) -> str:
    return f"{namespace}__{name}" if namespace and namespace != name else name


def hides_its_cause(context: RunContextWrapper[Any], output: object) -> bool:
    """The SDK's one text for every exception: two of them need not be the same error."""
    return isinstance(output, str) and output == default_tool_error_function(context, Exception())
