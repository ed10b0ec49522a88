"""Patterns that are compiled on first use. A hook needs few of them, and each costs up to a millisecond."""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, AnyStr


class _LazyPattern:
    def __init__(self, source: str | bytes, flags: int) -> None:
        self._source = source
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        method = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, method)
        return method


def pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    return _LazyPattern(source, flags)  # type: ignore[return-value]


def any_of(*choices: str, before: str = "") -> re.Pattern[str]:
    """One pattern from several, so that each can stand on its own line with an example."""
    return pattern(f"{before}(?:{'|'.join(choices)})")


def at_word_start(*choices: str) -> str:
    r"""As `\b` before each choice, which must begin with a letter or a digit.

    A search is several times as quick if all its choices begin with a fixed character, so the test comes after that.
    """
    return "|".join(rf"{choice[0]}(?<!\w.){choice[1:]}" for choice in choices)
