"""The tokens of one model message, by the price that each kind has."""

from __future__ import annotations

from loopbreak.core.records import Frozen
from loopbreak.wire.fields import mapping, total


class Usage(Frozen):
    """No token is in two fields: `input` is what was neither read from the cache nor written to it."""

    model: str | None = None
    input: int = 0
    cached_input: int = 0
    cache_written: int = 0
    output: int = 0

    @property
    def tokens(self) -> int:
        return self.input + self.cached_input + self.cache_written + self.output


def usage_of(usage: object, model: str | None = None) -> Usage:
    """From the `usage` of Anthropic's Messages, or of OpenAI's Chat Completions or Responses."""
    fields = mapping(usage)
    read, written = total(fields, "cache_read_input_tokens"), total(fields, "cache_creation_input_tokens")
    details = mapping(fields.get("prompt_tokens_details") or fields.get("input_tokens_details"))
    sent = total(fields, "prompt_tokens") or total(fields, "input_tokens")
    # OpenAI counts the cache as part of the input, and Anthropic beside it.
    if details or "prompt_tokens" in fields:
        read = total(details, "cached_tokens") or read
        sent = max(sent - read - written, 0)
    return Usage(model, sent, read, written, total(fields, "completion_tokens") or total(fields, "output_tokens"))
