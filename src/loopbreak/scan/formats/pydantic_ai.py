"""Pydantic AI's messages, as `all_messages_json` saves them."""

from collections.abc import Iterator

from loopbreak.wire.content import as_json
from loopbreak.wire.fields import Fields, mapping, mappings, text


def is_message(record: Fields) -> bool:
    return record.get("kind") in ("request", "response") and isinstance(record.get("parts"), list)


def as_chat(record: Fields) -> Iterator[Fields]:
    """As messages of Chat Completions."""
    parts = mappings(record["parts"])
    if record["kind"] == "response":
        yield _response(record, parts)
    for part in parts:
        kind, content = text(part.get("part_kind")), part.get("content")
        message = {"content": content, "timestamp": part.get("timestamp")}
        if kind.endswith("tool-return") or (kind == "retry-prompt" and part.get("tool_name")):
            failed = kind == "retry-prompt" or part.get("outcome") in ("failed", "denied")
            message["content"] = content if isinstance(content, str) else as_json(content)
            yield {**message, "role": "tool", "tool_call_id": part.get("tool_call_id"), "is_error": failed}
        elif kind in ("user-prompt", "retry-prompt"):
            yield {**message, "role": "user", "automatic": kind == "retry-prompt"}
        elif kind == "compaction":
            yield {"role": "assistant", "content": [{"type": "compaction"}]}


def _response(record: Fields, parts: list[Fields]) -> Fields:
    def joined(kind: str) -> str:
        return "\n".join(text(part.get("content")) for part in parts if part.get("part_kind") == kind)

    usage = mapping(record.get("usage"))
    return {
        "role": "assistant",
        "content": joined("text"),
        "reasoning_content": joined("thinking"),
        "tool_calls": [
            {"id": part.get("tool_call_id"), "name": part.get("tool_name"), "args": part.get("args")}
            for part in parts
            if text(part.get("part_kind")).endswith("tool-call")
        ],
        "timestamp": record.get("timestamp"),
        "model": record.get("model_name"),
        "usage": {
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),
            "cache_read_input_tokens": usage.get("cache_read_tokens"),
            "cache_creation_input_tokens": usage.get("cache_write_tokens"),
        },
    }
