"""Patterns and values that are made on first use. A hook needs few patterns, and each costs up to a millisecond."""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from functools import cached_property as cached_property
    from typing import Any, AnyStr
else:

    class cached_property:
        """As that of `functools`, which before Python 3.12 takes a lock that costs more than most of our values."""

        def __init__(self, compute):
            self._compute = compute

        def __get__(self, owner, kind=None):
            # Not through `__dict__`: to ask for that slows every later use of the object's attributes.
            object.__setattr__(owner, self._compute.__name__, value := self._compute(owner))
            return value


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
