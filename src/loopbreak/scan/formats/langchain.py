"""LangChain's messages, as `messages_to_dict`, `dumpd` or `model_dump` save them."""

from loopbreak.wire import anthropic
from loopbreak.wire.fields import Fields, mapping, mappings, text

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "system": "system",
    "tool": "tool",
    "function": "function",
}


def is_message(record: Fields) -> bool:
    fields = _fields(record)
    return "role" not in record and text(fields.get("type")) in _ROLES and "content" in fields


def as_chat(record: Fields) -> Fields:
    """As a message of Chat Completions."""
    fields = _fields(record)
    role, extra = _ROLES[fields["type"]], mapping(fields.get("additional_kwargs"))
    if extra.get("lc_source") == "summarization":
        return {"role": "assistant", "content": [{"type": "compaction"}]}
    if role != "assistant":
        return {**fields, "role": role}
    usage, about = mapping(fields.get("usage_metadata")), mapping(fields.get("response_metadata"))
    cache = mapping(usage.get("input_token_details"))
    reasoning = "".join(text(block.get("reasoning")) for block in mappings(fields.get("content")))
    return {
        "role": role,
        # The content may hold the calls a second time, in the provider's own shape.
        "content": anthropic.said(fields),
        "reasoning_content": anthropic.thinking(fields) or reasoning or extra.get("reasoning_content"),
        "tool_calls": [*mappings(fields.get("tool_calls")), *mappings(fields.get("invalid_tool_calls"))],
        "model": about.get("model_name") or about.get("model"),
        "usage": {
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),
            "cache_read_input_tokens": cache.get("cache_read"),
            "cache_creation_input_tokens": cache.get("cache_creation"),
        },
    }


def _fields(record: Fields) -> Fields:
    if record.get("type") == "constructor":
        return mapping(record.get("kwargs"))
    return {**mapping(record.get("data")), "type": record.get("type")} if record.keys() == {"type", "data"} else record
