"""The words of a text, apart from its ids and numbers."""

from __future__ import annotations

from itertools import filterfalse
from zlib import crc32

from loopbreak.core.lazy import any_of, pattern

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_ALPHANUMERIC = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
# Punctuation becomes a space, and a byte of any other script some letter, so that `bytes.isalpha` finds the words.
_TO_WORDS = bytes(byte if byte in _ALPHANUMERIC else 32 if byte < 128 else 97 + byte % 26 for byte in range(256))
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


def tokens(text: bytes) -> list[bytes]:
    return text.translate(_TO_WORDS).split()


def outline(tokens: list[bytes]) -> bytes:
    """Their text without its punctuation, and without each word that holds a digit."""
    words: Iterable[bytes] = filter(bytes.isalpha, tokens)
    return b" ".join(words)


def ids(tokens: list[bytes]) -> list[bytes]:
    """The first words that hold a digit, and are too long to be a count."""
    found = []
    for token in filterfalse(bytes.isalpha, tokens):
        if len(token) >= _SHORTEST_ID:
            found.append(token)
            if len(found) == _MOST_IDS:
                break
    return found


def ids_of_result(text: str) -> list[bytes]:
    """None for a listing: to work through its items is a batch."""
    found = ids(tokens(text[:_READ_FOR_IDS].encode("utf-8", "surrogatepass")))
    return found if len(found) < _MOST_IDS else []


def words(text: str) -> list[str]:
    """A mark for each different word. Thousands of words share each mark, so that none can be read back."""
    found = WORD.findall(text.lower())
    return list(dict.fromkeys(f"{crc32(word.encode('utf-8', 'surrogatepass')) >> 20:03x}" for word in found))


def extended(sketch: str, new_words: Iterable[str]) -> str:
    return f"{sketch} {' '.join(new_words)}".strip()[1 - _WORDS_KEPT * _WIDTH :]


def without_counters(prompt: str) -> str:
    return _COUNTER.sub("", prompt.lower())
