"""How far two results are one: the same, alike, or made of lines that were shown before.

All three work on the result's lines, or on a line for each field of its data, with the noise masked.
"""

from __future__ import annotations

from hashlib import sha256

from loopbreak.core.lazy import pattern
from loopbreak.core.reading import noise, wording
from loopbreak.core.reading.fingerprints import DIGEST_LENGTH, digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# Only `same` reads a longer result to its end. The others give reminders, and are not worth the time.
_LONGEST_COMPARED = 64 * 1024
_MOST_ECHOES = 24
_LEAST_LINE = 8
_MOST_LINES = 500
_PAGE_LENGTH = 200
_ACKNOWLEDGEMENT_LINES = 6
_LEAST_WORDS = 4
_EDGE = 200

# Where these stand, the numbers are progress. Both begin with a digit, which is far quicker to find than a word.
_FIRST_DIGIT = rb"[0-9](?<![0-9][0-9])"
_PROGRESS = pattern(
    _FIRST_DIGIT + rb"(?:[0-9.,]{0,12} ?(?:%|(?:/|of) ?\d)"  # 45%, 3 of 9
    rb"|[0-9]{0,8} (?:\w{1,20} )?(?:fail|pass|error|warning|problem|left|remain|done|processed|complete))"  # 3 failed
)
_LABELS = b"fail|error|pass|progress|percent|remain|left|done|processed|complete|step|epoch|page|offset|count|total"
# rows_done=5, from its end
_LABELLED_BACKWARDS = pattern(_FIRST_DIGIT + rb"[0-9]{0,11}\W{1,4}(?=[a-z_]{4})[a-z_]{0,12}(?:%b)" % _LABELS[::-1])
_SCORE_WORDS = (b"score", b"relevance", b"similarity", b"distance")
_SCORE = pattern(rb"(?:%b)\W{1,4}[\d.e-]{1,24}" % b"|".join(_SCORE_WORDS))  # score=0.71
_ACKNOWLEDGES = pattern(rb"(?i)click|typ|press|scroll|fill|hover|select|navigat|went|goto|action")  # Clicked e12


class Likeness:
    def __init__(self, text: str, masks: noise.Masks | None, failure: int | None) -> None:
        """`failure` is the exit status of a failed call, 0 if it has none. A failure's lines count in any order."""
        self._kind = b"ok " if failure is None else b"failed %d " % failure
        self.quiet = noise.masked(text, masks)
        self._in_order = self.quiet if failure is None else _in_one_order(self.quiet)
        self.same = sha256(self._kind + self._in_order).hexdigest()[:DIGEST_LENGTH]

    def without_echoes(self, echoes: Sequence[str]) -> list[bytes]:
        """Its lines, less whatever repeats the call's own arguments, and less the scores of a search."""
        text = self.quiet[:_LONGEST_COMPARED]
        for echo in sorted(echoes, key=len, reverse=True)[:_MOST_ECHOES]:
            text = text.replace(echo.encode("utf-8", "surrogatepass"), b"")
        if max(map(text.find, _SCORE_WORDS)) >= 0:
            text = _SCORE.sub(b"", text)
        return sorted({*map(bytes.strip, text.split(b"\n"))} - {b""})

    def digest_of(self, lines: list[bytes]) -> str:
        return digest(self._kind + b"\n".join(lines) + self.quiet[_LONGEST_COMPARED:][-_LONGEST_COMPARED:])

    def outline(self) -> bytes:
        """Equal for results that differ only in ids and numbers, unless those are all that there is."""
        text = self._in_order[:_LONGEST_COMPARED]
        return self._kind + (wording.outline(text, _LEAST_WORDS) or text)

    def progress(self) -> bytes:
        """The numbers in it that tell how far something has got."""
        text = self._in_order[:_LONGEST_COMPARED]
        edges = (text if len(text) <= 2 * _EDGE else text[:_EDGE] + text[-_EDGE:]).lower()
        return b"".join([*_PROGRESS.findall(edges), *_LABELLED_BACKWARDS.findall(edges[::-1])])

    def long_lines(self) -> list[bytes]:
        """Those that are long enough to tell something."""
        lines = self.quiet[:_LONGEST_COMPARED].split(b"\n", _MOST_LINES)[:_MOST_LINES]
        return [line for line in lines if len(line) >= _LEAST_LINE]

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
