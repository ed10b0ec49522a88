"""What a tool's or a model's span says, in the GenAI convention and in what instrumentations write instead."""

import json
import re
from collections import defaultdict
from typing import Any, NamedTuple

from loopbreak.scan.formats.span_layouts import Span, first
from loopbreak.wire.content import text_of
from loopbreak.wire.fields import Fields, flag, mapping, mappings, number, parsed, text, total

_ARGUMENT_KEYS = (
    "gen_ai.tool.call.arguments", "gen_ai.tool.args", "gen_ai.tool.arguments", "gen_ai.tool.input", "tool_arguments",
    "gcp.vertex.agent.tool_call_args", "ai.toolCall.args", "traceloop.entity.input", "input.value",
)  # fmt: skip
_RESULT_KEYS = (
    "gen_ai.tool.call.result", "gen_ai.tool.result", "gen_ai.tool.output", "gen_ai.output", "tool_response",
    "gcp.vertex.agent.tool_response", "ai.toolCall.result", "traceloop.entity.output", "output.value",
)  # fmt: skip
_MODEL_KEYS = ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model")
_COST_KEYS = ("gen_ai.usage.cost", "llm.cost.total", "operation.cost")
_INPUT_KEYS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_KEYS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_CACHE_READ_KEYS = ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read")
_CACHE_WRITE_KEYS = ("gen_ai.usage.cache_creation.input_tokens", "llm.token_count.prompt_details.cache_write")
# With content capture off, some instrumentations write a placeholder.
_REDACTED = ("<redacted>", "__REDACTED__")
# llm.input_messages.3.message.role, or gen_ai.completion.0.content
_FLAT_MESSAGE = re.compile(
    r"(?:llm\.(input|output)_messages|gen_ai\.(prompt|completion))\.(\d{1,6})\.(?:message\.)?"
    r"(role|content|contents\.\d+\.message_content\.text)"
)


class ToolFacts(NamedTuple):
    args: Any
    is_opaque: bool
    output: str | None
    failed: bool | None
    duration: float | None


class ModelFacts(NamedTuple):
    text: str
    thinking: str
    follows: str  # the model's own latest words among its input
    prompt: str | None  # what was said to it since, if anything
    model: str | None
    tokens: tuple[int, int, int, int]  # as the fields of a Usage
    cost: float | None


class _SpanMessage(NamedTuple):
    role: str
    text: str
    thinking: str = ""


def tool_facts(span: Span) -> ToolFacts:
    args, result = first(span.attributes, _ARGUMENT_KEYS), first(span.attributes, _RESULT_KEYS)
    is_opaque = args is None or args in _REDACTED or args == result == "{}"
    result, failed = _unwrapped(None if result in _REDACTED else result)
    output = span.error or (None if result is None else text_of(result))
    return ToolFacts(args, is_opaque, output, True if span.error is not None else failed, span.duration)


def _unwrapped(result: object) -> tuple[object, bool | None]:
    """A framework's message round a result holds the call's id, which would make every result look new."""
    outer = parsed(result)
    inner = mapping(outer.get("output")) or outer
    for message in (inner, mapping(inner.get("data")), mapping(inner.get("kwargs"))):
        if "tool_call_id" in message and "content" in message:
            return message["content"], message.get("status") == "error" or None
    if {"id", "name", "response"} <= outer.keys():
        return outer["response"], None
    return result, flag(outer.get("isError"))


def model_facts(span: Span) -> ModelFacts:
    attributes = span.attributes
    heard, said = _messages(attributes, "input", "prompt"), _messages(attributes, "output", "completion")
    own = max((at for at, message in enumerate(heard) if message.role == "assistant"), default=None)
    prompts = [] if own is None else [message.text for message in heard[own + 1 :] if message.role == "user"]
    sent, read, written, output = (
        max(total(attributes, key) for key in keys)
        for keys in (_INPUT_KEYS, _CACHE_READ_KEYS, _CACHE_WRITE_KEYS, _OUTPUT_KEYS)
    )
    answer = said[0] if said else _SpanMessage("assistant", text(attributes.get("ai.response.text")))
    return ModelFacts(
        "" if answer.text in _REDACTED else answer.text,
        answer.thinking,
        "" if own is None else heard[own].text,
        prompts[-1] if prompts else None,
        text(first(attributes, _MODEL_KEYS)) or None,
        (max(sent - read - written, 0), read, written, output),
        number(first(attributes, _COST_KEYS)),
    )


def _messages(attributes: Fields, side: str, older_name: str) -> list[_SpanMessage]:
    if listed := _listed(attributes.get(f"gen_ai.{side}.messages")):
        return [
            _SpanMessage(text(each.get("role")), _parts(each, "text"), _parts(each, "reasoning", "thinking"))
            for each in listed
        ]
    flat: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for key, value in attributes.items():
        if (found := _FLAT_MESSAGE.fullmatch(key)) and (found[1] or found[2]) in (side, older_name):
            flat[int(found[3])][found[4]] = text(value)
    return [
        _SpanMessage(fields.pop("role", ""), fields.pop("content", "") or "\n".join(fields.values()))
        for _, fields in sorted(flat.items())
    ]


def _listed(value: object) -> list[Fields]:
    try:
        return mappings(json.loads(value) if isinstance(value, str) else value)
    except (ValueError, RecursionError):  # exporters cut long attributes short
        return []


def _parts(message: Fields, *kinds: str) -> str:
    return "\n".join(text(part.get("content")) for part in mappings(message.get("parts")) if part.get("type") in kinds)
