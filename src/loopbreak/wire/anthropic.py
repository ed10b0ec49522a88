"""The content blocks of Anthropic's Messages API."""

from __future__ import annotations

from loopbreak.wire.content import text_of
from loopbreak.wire.fields import Fields, mapping, mappings, text, total

_REMINDER_START, _REMINDER_END = "<system-reminder>", "</system-reminder>"


def uses(message: Fields) -> list[Fields]:
    return [block for block in mappings(message.get("content")) if text(block.get("type")).endswith("tool_use")]


def results(message: Fields) -> list[Fields]:
    return [block for block in mappings(message.get("content")) if text(block.get("type")).endswith("tool_result")]


def result_text(block: Fields) -> str:
    return without_reminders(text_of(block.get("content")))


def without_reminders(words: str) -> str:
    """Takes off the notes that a host adds to the end now and then."""
    end = len(words.rstrip()) if _REMINDER_END in words else 0
    if not words.endswith(_REMINDER_END, 0, end):
        return words
    while words.endswith(_REMINDER_END, 0, end) and (start := words.rfind(_REMINDER_START, 0, end)) >= 0:
        end = start
        while end and words[end - 1].isspace():
            end -= 1
    return words[:end]


def tokens(message: Fields) -> int:
    usage = mapping(message.get("usage"))
    return total(usage, "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")


def said(message: Fields) -> str:
    """Its words, without its calls and its thinking."""
    content = message.get("content")
    return content if isinstance(content, str) else _joined(message, "text", ("text", "output_text"))


def thinking(message: Fields) -> str:
    return _joined(message, "thinking", ("thinking",))


def _joined(message: Fields, key: str, kinds: tuple[str, ...]) -> str:
    return "\n".join(text(block.get(key)) for block in mappings(message.get("content")) if block.get("type") in kinds)
