"""The words of a text, apart from its ids and numbers."""

from __future__ import annotations

from itertools import filterfalse, repeat

from loopbreak.core.lazy import any_of, pattern
from loopbreak.core.reading import sketches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_LETTERS = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_ALPHANUMERIC = _LETTERS + b"0123456789"
# Punctuation becomes a space, and a byte of any other script some letter, so that `bytes.isalpha` finds the words.
_TO_WORDS = bytes(byte if byte in _ALPHANUMERIC else 32 if byte < 128 else 97 + byte % 26 for byte in range(256))
_TO_WORDS_AND_ZEROS = _TO_WORDS.translate(bytes.maketrans(b"123456789", b"000000000"))
# A word, or one character of a script that puts no spaces between words: never, 再
WORD = pattern(r"[\u2e80-\ud7ff](?<=\w)|[^\W\u2e80-\ud7ff]{1,20}")
_WORDS_KEPT = 200
_WIDTH = 4  # three hexadecimal digits and a space
_SHORTEST_ID, _MOST_IDS = 4, 4
_READ_FOR_IDS = 600
# Numbers that only count the turns or what they have used. Any other number in a prompt may be the work itself.
_COUNTER = any_of(
    r"\d+ ?(?:/|of) ?\d+",  # 3 of 100
    r"[(\[]#?\d{1,3}[)\]]",  # (3)
    r"\b(?:iteration|attempt|reminder|nudge|turn|round|retry|try|loop|cycle|continuation|used|left|remaining|elapsed|spent)"
    r"[^\d\n]{0,20}\d[\d,.]*",  # iteration 3
    r"\d[\d,.]* ?(?:tokens|turns|iterations|attempts|times|seconds|minutes|[sm]\b)",  # 5,210 tokens
    r"(?:\d{4}-\d\d-\d\d[t ]?)?\d\d?:\d\d(?::[\d.]{2,9})?",  # 10:00:07
)


def outline(text: bytes, least_words: int = 0) -> bytes:
    """Its words, run together, without those that hold a digit. Empty if it has too few."""
    # Digits are fewer than words, so this cuts at each digit and strips the letters that touched it.
    pieces = filter(None, (b" %b " % text).translate(_TO_WORDS_AND_ZEROS).split(b"0"))
    words = b"".join(map(bytes.strip, pieces, repeat(_LETTERS)))
    if least_words and len(words.split(None, least_words)) < least_words:
        return b""
    return words.translate(None, b" ")


def ids(text: str) -> list[bytes]:
    """The first words that hold a digit, and are too long to be a count."""
    found = []
    for word in filterfalse(bytes.isalpha, text.encode("utf-8", "surrogatepass").translate(_TO_WORDS).split()):
        if len(word) >= _SHORTEST_ID:
            found.append(word)
            if len(found) == _MOST_IDS:
                break
    return found


def ids_of_result(text: str) -> list[bytes]:
    """None for a listing: to work through its items is a batch."""
    found = ids(text[:_READ_FOR_IDS])
    return found if len(found) < _MOST_IDS else []


def words(text: str) -> list[str]:
    """A mark for each different word. Thousands of words share each mark, so that none can be read back."""
    found = " ".join(WORD.findall(text.lower())).encode("utf-8", "surrogatepass").split()
    return [*dict.fromkeys([mark[:3] for mark in sketches.of_pieces(found).split()])]


def extended(sketch: str, new_words: Iterable[str]) -> str:
    return f"{sketch} {' '.join(new_words)}".strip()[1 - _WORDS_KEPT * _WIDTH :]


def without_counters(prompt: str) -> str:
    return _COUNTER.sub("", prompt.lower())
