"""A sketch remembers which pieces of text were seen, as short hashes joined in one string, the latest last."""

from __future__ import annotations

from struct import pack
from zlib import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable

_WIDTH = 7  # six hexadecimal digits and a space


def mark(piece: bytes) -> str:
    return crc32(piece).to_bytes(4, "big")[:3].hex()


def marks(pieces: Iterable[str]) -> list[str]:
    return [mark(piece.encode("utf-8", "surrogatepass")) for piece in pieces]


def of_pieces(pieces: Collection[bytes]) -> str:
    """Their marks, joined. A file has hundreds of lines, so this leaves the looping to built-in functions."""
    hashes = bytearray(pack(f">{len(pieces)}I", *map(crc32, pieces)))
    del hashes[3::4]
    return hashes.hex(" ", 3)


def extended(sketch: str, new_marks: str, limit: int) -> str:
    """`new_marks` are joined by spaces."""
    return (f"{sketch} {new_marks}" if sketch and new_marks else sketch or new_marks)[1 - limit * _WIDTH :]


def unseen(sketch: str, candidates: Iterable[str]) -> list[str]:
    seen = set(sketch.split())
    return [candidate for candidate in dict.fromkeys(candidates) if candidate not in seen]


def covers(sketch: str, joined_marks: str, exceptions: int) -> bool:
    """Whether all were seen, but for so many."""
    for start in range(0, len(joined_marks), _WIDTH):
        exceptions -= joined_marks[start : start + _WIDTH - 1] not in sketch
        if exceptions < 0:
            return False
    return True
