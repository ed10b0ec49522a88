"""How far two results are one: the same, alike, or made of lines that were shown before.

All three work on the result's lines, or on a line for each field of its data, with the noise masked.
"""

from __future__ import annotations

from functools import cached_property
from hashlib import sha256

from loopbreak.core.lazy import any_of, pattern
from loopbreak.core.reading import noise, sketches
from loopbreak.core.reading.fingerprints import DIGEST_LENGTH, digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# Only `same` reads a longer result to its end. The others give reminders, and are not worth the time.
_LONGEST_COMPARED = 64 * 1024
_MOST_ECHOES = 24
_MARKS_COMPARED = 48
_LEAST_LINE = 8
_MOST_LINES = 500
_PAGE_LENGTH = 200
_ACKNOWLEDGEMENT_LINES = 6

# re_b5L6Gkze or 3fa9c0d1
_ID_LIKE = pattern(rb"\b(?=[\w-]{0,80}\d)(?=[\w-]{0,80}[A-Za-z])[\w-]{8,80}")
_NUMBER = pattern(rb"\d+(?:[.,]\d+)?")
# Where these stand, the numbers are progress.
_PROGRESS = any_of(
    r"\d ?%|\d ?(?:/|of) ?\d",  # 45%, 3 of 9
    r"\d (?:\w+ )?(?:fail|pass|error|warning|problem)|(?:failures|errors|failed|passed)\W{1,3}\d",  # 3 failed
    r"progress|percent|remaining|\bleft\b|done|processed|complete|step|epoch|page|offset|count|total",  # rows_done=5
)
_SCORE_WORDS = (b"score", b"relevance", b"similarity", b"distance")
_SCORE = pattern(rb"(?:%b)\W{1,4}[\d.e-]{1,24}" % b"|".join(_SCORE_WORDS))  # score=0.71
_ACKNOWLEDGES = pattern(rb"(?i)click|typ|press|scroll|fill|hover|select|navigat|went|goto|action")  # Clicked e12


class Likeness:
    def __init__(self, text: str, masks: Sequence[noise.Mask], failure: int | None) -> None:
        """`failure` is the exit status of a failed call, 0 if it has none. A failure's lines count in any order."""
        self._kind = b"ok " if failure is None else b"failed %d " % failure
        pieces = [noise.masked(block.encode("utf-8", "surrogatepass"), masks) for block in noise.blocks(text)]
        self.quiet = b"".join(pieces)
        in_order = self.quiet if failure is None else _in_one_order(self.quiet)
        self.same = sha256(self._kind + in_order).hexdigest()[:DIGEST_LENGTH]

    def without_echoes(self, echoes: Sequence[str]) -> list[bytes]:
        """Its lines, less whatever repeats the call's own arguments, and less the scores of a search."""
        text = self.quiet[:_LONGEST_COMPARED]
        for echo in sorted(echoes, key=len, reverse=True)[:_MOST_ECHOES]:
            text = text.replace(echo.encode("utf-8", "surrogatepass"), b"")
        if any(word in text for word in _SCORE_WORDS):
            text = _SCORE.sub(b"", text)
        return sorted({line.strip() for line in text.split(b"\n")} - {b""})

    def digest_of(self, lines: list[bytes]) -> str:
        return digest(self._kind + b"\n".join(lines) + self.quiet[_LONGEST_COMPARED:][-_LONGEST_COMPARED:])

    @cached_property
    def alike(self) -> str:
        """Equal for results that differ only in numbers, ids and the order of their lines."""
        return self.digest_of(sorted(set(map(_without_figures, self.without_echoes(())))))

    @cached_property
    def sample(self) -> list[str]:
        """Marks of some of its lines, picked so that equal lines are picked in every result."""
        return sorted(sketches.mark(line) for line in self.without_echoes(()) if not line.endswith(b"=-"))[
            :_MARKS_COMPARED
        ]

    @cached_property
    def lines(self) -> list[str]:
        """Marks of the lines that are long enough to tell something."""
        lines = self.quiet[:_LONGEST_COMPARED].split(b"\n", _MOST_LINES)[:_MOST_LINES]
        return [sketches.mark(line) for line in lines if len(line) >= _LEAST_LINE]

    def page(self, echoes: Sequence[str]) -> str | None:
        """The digest of the page that the result of an input shows, or None for a bare acknowledgement."""
        *head, rest = self.quiet.split(b"\n", _ACKNOWLEDGEMENT_LINES)
        shown = b"\n".join(
            [line for line in head if len(line) > _PAGE_LENGTH or not _ACKNOWLEDGES.search(line)] + [rest]
        )
        return digest(shown) if len(self.quiet) - sum(map(len, echoes)) > _PAGE_LENGTH else None


def _in_one_order(lines: bytes) -> bytes:
    """Without their indentation, as hosts trim that of whichever line comes first."""
    return b"\n".join(sorted(filter(None, map(bytes.lstrip, lines.split(b"\n")))))


def _without_figures(line: bytes) -> bytes:
    if _PROGRESS.search(line.decode("latin-1").lower()):
        return line
    return _NUMBER.sub(b"0", _ID_LIKE.sub(b"0", line))
