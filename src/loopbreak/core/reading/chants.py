"""Whether a model's text ends in the same few words or sentences, over and over.

Only the prose at the end of the text is read, so the time does not depend on its length. A stretch of it is a chant if
it is made of few different pairs of words, and its second half brings no new word. Text that follows a pattern but says
something, such as a sentence for each of many servers, keeps bringing new words.
"""

from __future__ import annotations

from loopbreak.core.lazy import any_of, pattern

_TAIL = 16_000
_STRETCHES = (100, 200, 400, 800, 1600)  # in words
_LEAST_REPEATS = 6
_LONGEST_ITEM = 400
_LOOK_EVERY = 400

_FENCE = pattern(r"(?m)^[ \t]{0,8}(?:```|~~~)")  # ```python
# A word, or one character of a script that puts no spaces between words: never, 再
_WORD = pattern(r"[\u2e80-\ud7ff](?<=\w)|[^\W\u2e80-\ud7ff]{1,20}")
_LIST_ITEM = pattern(r"\s*(?:[-*+•>]|\d{1,6}[.)])\s")  # - item
_TABLE_OR_CODE = any_of(
    r"^(?:\s*[|<{\[]|    |\t)",  # | a row, <tag>, or an indented line
    r"[;{}\]>]\s*$",  # step();
    r"\t| \| |\w = |\w,\w{1,40},\w|\w\(\w{0,40}\)\s*$",  # a,b,c or x = 1
)


def ends_in_chant(text: str) -> bool:
    if _is_inside_code_block(text):
        return False
    words = _WORD.findall(_closing_prose(text[-_TAIL:]).lower())
    return any(_is_chant(words[-length:]) for length in _STRETCHES if length <= len(words))


class ChantWatch:
    """For text that arrives in pieces."""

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
            text = self._tail + "".join(self._unread)
            self._found = self._found or ends_in_chant(text)
            self._tail = ("```\n" if _is_inside_code_block(text[:-_TAIL]) else "") + text[-_TAIL:]
            self._unread, self._unread_length = [], 0
        return self._found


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
