"""Bytes to text, as the file's first bytes tell: compressed or not, and in which encoding."""

import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import zstandard

from loopbreak.transcripts.problems import Unreadable

_CHUNK = 256 * 1024
_HEAD = 16
SQLITE_MARK = b"SQLite format 3\0"

_COMPRESSED: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True),
}
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


class Bytes(io.RawIOBase):
    """A stream whose first bytes can be looked at, a pipe's too, and which tells how much has been read."""

    def __init__(self, stream: IO[bytes], progress: Callable[[int], None]) -> None:
        self._stream, self._progress = stream, progress
        self.head = self._unread = stream.read(_HEAD)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        data += self._stream.read(len(buffer) - len(data))
        buffer[: len(data)] = data
        self._progress(len(data))
        return len(data)


class CutShort(Exception):
    """A compressed file ends before its end mark."""


def text_chunks(source: Bytes) -> Iterator[str]:
    """Every line ends in a line feed. Bytes that are not UTF-8 stay distinct from each other."""
    chunks = _decompressed(source)
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= _HEAD:
            break
    encoding = _encoding(head)
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape" if encoding == "utf-8" else "replace")
    lines = io.IncrementalNewlineDecoder(decoder, translate=True)
    yield lines.decode(head)
    for chunk in chunks:
        yield lines.decode(chunk)
    yield lines.decode(b"", final=True)


def _decompressed(source: Bytes) -> Iterator[bytes]:
    opener = next((opener for mark, opener in _COMPRESSED.items() if source.head.startswith(mark)), None)
    read = opener(io.BufferedReader(source)).read1 if opener else source.read
    try:
        while chunk := read(_CHUNK):
            yield chunk
    except EOFError:
        raise CutShort from None
    except (gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstandard.ZstdError):
        raise Unreadable("the compressed data is damaged") from None


def _encoding(head: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    zeros = [byte == 0 for byte in head[:4]]
    if zeros == [False, True, False, True]:
        return "utf-16-le"
    return "utf-16-be" if zeros == [True, False, True, False] else "utf-8"
