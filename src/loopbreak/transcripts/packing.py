"""Unpacks compressed bytes, within a limit: a few kilobytes can unpack to gigabytes."""

import gzip
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from io import BufferedReader
from typing import Any

from loopbreak.transcripts.limits import MAX_RECORD
from loopbreak.transcripts.problems import Unreadable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_CHUNK = 256 * 1024
_PACKED_CHUNK = 8 * 1024
# Any file may unpack to this size. Beyond it, it may grow by no more than the factor.
_ALWAYS_ALLOWED, _GREATEST_FACTOR = 16 * 2**20, 1000
_TOO_DENSE = f"it unpacks to over {_GREATEST_FACTOR:,} times its size (if that is right, unpack it first)"


class _CountingReader:
    def __init__(self, stream: BufferedReader, progress: Callable[[int], None]) -> None:
        self._stream, self._progress = stream, progress
        self.count = 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(min(size, _PACKED_CHUNK))
        self.count += len(data)
        self._progress(len(data))
        return data


def unpacked(stream: BufferedReader, progress: Callable[[int], None]) -> Iterator[bytes]:
    """The stream's bytes, in chunks, compressed or not. Raises EOFError where compressed data breaks off."""
    opener = next((opener for mark, opener in _OPENERS.items() if stream.peek().startswith(mark)), None)
    if opener is None:
        while chunk := stream.read(_CHUNK):
            progress(len(chunk))
            yield chunk
        return
    packed, size = _CountingReader(stream, progress), 0
    held: list[bytes] = []  # until the limit applies, so that a refusal comes before any slow work
    try:
        with opener(packed) as file:
            while chunk := file.read1(_CHUNK):
                size += len(chunk)
                held.append(chunk)
                if size > max(_ALWAYS_ALLOWED, _GREATEST_FACTOR * packed.count):
                    raise Unreadable(_TOO_DENSE)
                if size > _ALWAYS_ALLOWED:
                    yield from held
                    held.clear()
    except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        yield from held
        raise error if isinstance(error, EOFError) else Unreadable("the compressed data is damaged") from None
    yield from held


def unpacked_row(data: object) -> bytes:
    """A database's value in zstd. One that is damaged or past the limits gives less than all of its JSON."""
    if not isinstance(data, bytes):
        return b""
    limit = min(max(_ALWAYS_ALLOWED, _GREATEST_FACTOR * len(data)), MAX_RECORD)
    try:
        return zstd.ZstdDecompressor().decompress(data, limit)
    except zstd.ZstdError:
        return b""
