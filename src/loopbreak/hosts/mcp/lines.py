"""Reads MCP's messages, one a line, and writes a refusal."""

from __future__ import annotations

import json
from typing import Any

from loopbreak.core.events import Result
from loopbreak.core.reading.fingerprints import digest_text

# So that no noise mask takes a digest for an id.
_IN_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def parsed(line: bytes) -> Any:
    """None for a line that is not JSON."""
    try:
        return json.loads(line.decode("utf-8", "surrogateescape"))
    except (ValueError, RecursionError):
        return None


def table(message: Any, name: str) -> dict[str, Any]:
    value = message.get(name) if isinstance(message, dict) else None
    return value if isinstance(value, dict) else {}


def refusal(request_id: object, text: str) -> bytes:
    # Without isError a client would look for the tool's structured output. Older ones ignore resultType.
    result = {"content": [{"type": "text", "text": text}], "isError": True, "resultType": "complete"}
    return json.dumps({"jsonrpc": "2.0", "id": request_id, "result": result}).encode() + b"\n"


def result_of(response: dict[str, Any], duration: float) -> Result:
    error, result = table(response, "error"), table(response, "result")
    if error:
        data = [] if error.get("data") is None else [_json(error["data"])]
        text = "\n".join([str(error.get("message")), f"code {error.get('code')}", *data])
        return Result(text, True, duration=duration)
    blocks = result.get("content")
    text = "\n".join(map(_block_text, blocks)) if isinstance(blocks, list) else _json(_without_meta(result))
    structured = result.get("structuredContent")
    if structured is not None and not _repeats(structured, text):
        text = f"{text}\n{_json(structured)}"
    return Result(text, result.get("isError") is True, duration=duration)


def _block_text(block: Any) -> str:
    for holder in (block, table(block, "resource")):
        if isinstance(holder, dict) and isinstance(holder.get("text"), str):
            return str(holder["text"])
    return digest_text(_json(_without_meta(block))).translate(_IN_LETTERS)


def _repeats(structured: object, text: str) -> bool:
    """Servers mostly send one value twice, and the engine knows a bare status or a clock best when it stands alone."""
    values = (text, parsed(text.encode("utf-8", "replace")))
    return any(structured in (value, {"result": value}) for value in values)


def _without_meta(value: Any) -> Any:
    return {key: item for key, item in value.items() if key != "_meta"} if isinstance(value, dict) else value


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)
