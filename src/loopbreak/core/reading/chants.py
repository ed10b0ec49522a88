"""Whether a model's text ends in the same thing over and over. Only its end is read, so its length costs no time.

Proof is an exact period, in characters. Short of that, a stretch of prose is suspected if it is made of few different
pairs of words, and its second half brings no new word. Text that follows a pattern but says something, such as a
sentence for each of many servers, keeps bringing new words.
"""

from __future__ import annotations

from loopbreak.core.lazy import any_of, pattern
from loopbreak.core.reading.wording import WORD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.verdicts import Grade

LONG_PERIOD = 8_000  # Shorter ones are often asked for, such as a grid of zeros.
_CLOSING = 400
_SHORTEST_CHANT = 300
_FEWEST_WORDS = 12
_TAIL = 16_000
_LAST_WORDS = 50  # in characters
_STRETCHES = (100, 200, 400, 800, 1600)  # in words
_LEAST_REPEATS = 6
_LONGEST_ITEM = 400
_LOOK_EVERY = 400

_FENCE = pattern(r"(?m)^[ \t]{0,8}(?:```|~~~)")  # ```python
_LIST_ITEM = pattern(r"\s*(?:[-*+•>]|\d{1,6}[.)])\s")  # - item
_TABLE_OR_CODE = any_of(
    r"^(?:\s*[|<{\[]|    |\t)",  # | a row, <tag>, or an indented line
    r"[;{}\]>]\s*$",  # step();
    r"\t| \| |\w = |\w,\w{1,40},\w|\w\(\w{0,40}\)\s*$",  # a,b,c or x = 1
)


def ends_in_chant(text: str) -> bool:
    return grade_of_chant(text) is not None


def grade_of_chant(text: str) -> Grade | None:
    if len(text) < _SHORTEST_CHANT:
        return None
    if has_long_period(text):
        return "proven"
    if _ends_in_new_word(text) or _is_inside_code_block(text):
        return None
    words = WORD.findall(_closing_prose(text[-_TAIL:]).lower())
    stretches = [words[-length:] for length in _STRETCHES if length <= len(words)]
    if not any(map(_is_chant, stretches)):
        return None
    if _ends_in_period(text.rstrip(), _SHORTEST_CHANT):
        return "proven"
    # A list of labels or tags has few words too, and sentences have more.
    return "suspected" if len(set(stretches[0])) >= _FEWEST_WORDS else None


def has_long_period(text: str) -> bool:
    """A few characters may follow it, such as the end of a call's arguments or a notice of a cut."""
    tail = text[-LONG_PERIOD:]
    return len(tail) == LONG_PERIOD and _ends_in_period(tail[:-_CLOSING], LONG_PERIOD - _CLOSING)


class ChantWatch:
    """For text that arrives in pieces. Cutting it off is a veto, so this takes nothing but a long, exact period."""

    def __init__(self) -> None:
        self._tail = ""
        self._unread: list[str] = []
        self._unread_length = 0
        self._found = False

    def feed(self, piece: str) -> bool:
        """Whether the text so far has become a chant."""
        self._unread.append(piece)
        self._unread_length += len(piece)
        if self._unread_length >= _LOOK_EVERY:
            self._tail = (self._tail + "".join(self._unread))[-LONG_PERIOD:]
            self._found = self._found or _ends_in_period(self._tail, LONG_PERIOD)
            self._unread, self._unread_length = [], 0
        return self._found


def _ends_in_period(text: str, length: int) -> bool:
    """Whether its last `length` characters are one piece, three times or more."""
    if len(text) < length:
        return False
    tail = text[-length:]
    period = tail.find(tail[: length - length // 3], 1)
    return period > 0 and tail[period:] == tail[:-period]


def _ends_in_new_word(text: str) -> bool:
    """Most texts do, which spares reading them. The first and the last word that we look at may be cut."""
    tail = text[-_TAIL:].lower()
    return any(tail.count(word) == 1 for word in WORD.findall(tail[-_LAST_WORDS:])[1:-1])


def _is_inside_code_block(text: str) -> bool:
    return len(_FENCE.findall(text)) % 2 == 1


def _closing_prose(text: str) -> str:
    prose = []
    for line in reversed(text.splitlines()):
        is_item = len(line) <= _LONGEST_ITEM and _LIST_ITEM.match(line)
        if line.strip() and (is_item or _FENCE.match(line) or _TABLE_OR_CODE.search(line)):
            break
        prose.append(line)
    return "\n".join(reversed(prose))


def _is_chant(words: list[str]) -> bool:
    half = len(words) // 2
    if len(set(zip(words, words[1:]))) * _LEAST_REPEATS > len(words) or sum(map(str.isdigit, words)) > half:
        return False
    # The output limit may have cut the last word.
    return set(words[half:-1]) <= set(words[:half])
