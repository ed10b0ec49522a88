"""MCP's messages as text. A note is spliced in, because writing the JSON anew would respell the server's numbers."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any

from loopbreak.core.events import Result
from loopbreak.core.reading.fingerprints import digest_text

if TYPE_CHECKING:
    from collections.abc import Iterator

_DECODER = json.JSONDecoder()
_BETWEEN_VALUES = re.compile(r"[ \t\r\n,:]*")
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


def with_note(line: bytes, position: int | None, response: dict[str, Any], note: str) -> bytes:
    """The line with the note added to `response`, which is the whole of it or the member of a batch at `position`."""
    block = json.dumps({"type": "text", "text": note})
    result = table(response, "result")
    path: tuple[str, ...]
    if isinstance(table(response, "error").get("message"), str):
        path, addition = ("error", "message"), json.dumps(f"\n\n{note}")[1:-1]
    elif isinstance(result.get("content"), list):
        path, addition = ("result", "content"), f",{block}" if result["content"] else block
    else:
        return line
    text = line.decode("utf-8", "surrogateescape")
    start, end = _skip(text, 0), len(text)
    for step in path if position is None else (position, *path):
        start, end = dict(_members(text, start))[step]
    return (text[: end - 1] + addition + text[end - 1 :]).encode("utf-8", "surrogateescape")


def _members(text: str, start: int) -> Iterator[tuple[object, tuple[int, int]]]:
    """The key or index, and the span, of each value in the valid JSON object or array at `start`."""
    at, index = _skip(text, start + 1), 0
    while text[at] not in "}]":
        key = index
        if text[start] == "{":
            key, end = _DECODER.raw_decode(text, at)
            at = _skip(text, end)
        end = _DECODER.raw_decode(text, at)[1]
        yield key, (at, end)
        at, index = _skip(text, end), index + 1


def _skip(text: str, at: int) -> int:
    found = _BETWEEN_VALUES.match(text, at)
    return found.end() if found else at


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
