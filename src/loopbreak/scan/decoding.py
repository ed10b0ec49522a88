"""Bytes to text, as the file's first bytes tell: compressed or not, and in which encoding."""

import codecs
import gzip
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import zstandard

from loopbreak.transcripts.problems import Unreadable

_CHUNK = 256 * 1024
_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True),
}


def text_chunks(stream: io.BufferedReader, progress: Callable[[int], None]) -> Iterator[str]:
    """Every line ends in a line feed. Raises EOFError where a compressed file breaks off."""
    opener = next((opener for mark, opener in _OPENERS.items() if stream.peek().startswith(mark)), None)
    read = opener(stream).read1 if opener else stream.read
    try:
        chunk, done = read(_CHUNK), 0
        encoding = json.detect_encoding(chunk)
        # Bytes that are not UTF-8 stay distinct from each other.
        decoder = codecs.getincrementaldecoder(encoding)("surrogateescape" if "utf-8" in encoding else "replace")
        lines = io.IncrementalNewlineDecoder(decoder, translate=True)
        while chunk:
            step = stream.tell() - done if stream.seekable() else len(chunk)
            done += step
            progress(step)
            yield lines.decode(chunk)
            chunk = read(_CHUNK)
        yield lines.decode(b"", final=True)
    except (gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstandard.ZstdError):
        raise Unreadable("the compressed data is damaged") from None
