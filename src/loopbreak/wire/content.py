"""A message's or a result's content as text, whether it is a text or a list of blocks."""

from __future__ import annotations

import json

from loopbreak.core.reading.fingerprints import digest_text
from loopbreak.wire.fields import mapping

# So that no noise mask takes a digest for an id.
_IN_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def text_of(content: object) -> str:
    """A block that is not text stands as its digest: two screenshots may differ in nothing else."""
    if content is None or isinstance(content, str):
        return content or ""
    return "\n".join(map(_block_text, content)) if isinstance(content, list) else as_json(content)


def as_json(value: object) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _block_text(block: object) -> str:
    fields = mapping(block)
    for words in (block, fields.get("text"), mapping(fields.get("resource")).get("text")):
        if isinstance(words, str):
            return words
    shown = {key: value for key, value in fields.items() if key != "_meta"} or block
    return f"[block {digest_text(as_json(shown)).translate(_IN_LETTERS)}]"


def with_note(content: object, note: str, text_type: str = "text") -> str | list[object]:
    """A result's content, as a text or as blocks, with a reminder at its end."""
    if isinstance(content, list):
        return [*content, {"type": text_type, "text": note}]
    return f"{text_of(content)}\n\n{note}" if content else note
