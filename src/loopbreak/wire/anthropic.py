"""The content blocks of Anthropic's Messages API."""

from __future__ import annotations

from loopbreak.core.events import Result
from loopbreak.wire.content import text_of
from loopbreak.wire.fields import Fields, flag, mapping, mappings, text
from loopbreak.wire.tools import ToolUse, tool_name

_REMINDER_START, _REMINDER_END = "<system-reminder>", "</system-reminder>"


def uses(message: Fields) -> list[Fields]:
    return [block for block in mappings(message.get("content")) if text(block.get("type")).endswith("tool_use")]


def results(message: Fields) -> list[Fields]:
    return [block for block in mappings(message.get("content")) if text(block.get("type")).endswith("tool_result")]


def call_of(use: Fields) -> ToolUse:
    return ToolUse(text(use.get("id")), tool_name(use.get("toolset_name"), use.get("name")), use.get("input"))


def answer(use: Fields, content: object, failed: bool | None) -> Fields:
    """The block that gives a `tool_use` its result."""
    block = {"type": "tool_result", "tool_use_id": use.get("id"), "content": content}
    block |= {"toolset_name": use.get("toolset_name"), "is_error": failed or None}
    return {key: value for key, value in block.items() if value is not None}


def server_tool_waits(message: Fields) -> bool:
    """Whether a server tool, or code that the model runs, has yet to end. Until then the API takes only results."""
    answered = {text(block.get("tool_use_id")) for block in mappings(message.get("content"))}
    return any(
        mapping(use.get("caller")).get("type") not in (None, "direct")
        if use["type"] == "tool_use"
        else text(use.get("id")) not in answered
        for use in uses(message)
    )


def compacts(message: Fields) -> bool:
    return any(block.get("type") == "compaction" for block in mappings(message.get("content")))


def result_of(block: Fields) -> Result:
    return Result(result_text(block), flag(block.get("is_error")))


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


def said(message: Fields) -> str:
    """Its words, without its calls and its thinking."""
    content = message.get("content")
    return content if isinstance(content, str) else _joined(message, "text", ("text", "output_text"))


def thinking(message: Fields) -> str:
    return _joined(message, "thinking", ("thinking",))


def _joined(message: Fields, key: str, kinds: tuple[str, ...]) -> str:
    return "\n".join(text(block.get(key)) for block in mappings(message.get("content")) if block.get("type") in kinds)
