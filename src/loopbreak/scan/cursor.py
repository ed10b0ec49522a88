"""Steps through a stream of JSON of any size, a value at a time, and knows its line.

The standard decoder parses each value. Streaming parsers tell no line numbers and cannot go on after a bad line.
"""

import codecs
import io
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from loopbreak.transcripts.limits import MAX_RECORD, check_values
from loopbreak.transcripts.problems import Unreadable

# Also what shells, editors and crashes leave between records: byte-order marks, separators, zeros.
_BLANK = re.compile(r"[\s\ufeff\x00\x1a]*")
_FILLED_LINE = re.compile(r"\n[ \t]*[^ \t\n]")  # a line end, and then a line that is not blank
_LONGEST_NUMBER = 64
_FIRST_WINDOW = 32 * 1024
_decode = json.JSONDecoder().raw_decode


class NotJson(Exception):
    """`lines` counts the further lines that were sound before the fault."""

    def __init__(self, line: int, lines: int = 0) -> None:
        self.line, self.lines = line, lines


class TooLong(Exception):
    """The value goes on past the length that was asked for."""


class Cursor:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = _as_text(chunks)
        self._text = ""
        self._at = 0
        self._ended = False
        self.line = 1
        self.cut_short = False

    def peek(self) -> str:
        """The next character that is not blank; empty at the end."""
        if self._text.startswith("{", self._at):  # as most records begin
            return "{"
        while True:
            blank = _BLANK.match(self._text, self._at)
            assert blank
            self.advance(blank.end() - self._at)
            if self._at < len(self._text) or not self._read(1):
                return self._text[self._at : self._at + 1]

    def starts_with(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(self._text, self._at))

    def advance(self, length: int) -> None:
        self.line += self._text.count("\n", self._at, self._at + length)
        self._at += length

    def take(self, characters: str) -> str:
        found = self.peek()
        if not found or found not in characters:
            raise NotJson(self.line)
        self.advance(1)
        return found

    def skip_line(self) -> None:
        while (end := self._text.find("\n", self._at)) < 0:
            self._at = len(self._text)
            if not self._read(1):
                return
        self.advance(end + 1 - self._at)

    def skip_indented_lines(self) -> None:
        """On to the next line that opens a value in its first column."""
        self.skip_line()
        while (self._at < len(self._text) or self._read(1)) and self._text[self._at] not in "{[":
            self.skip_line()

    def value(self) -> tuple[Any, int]:
        """The next value and its length."""
        self.peek()
        try:
            value, length = self.look(MAX_RECORD)
        except TooLong:
            raise Unreadable(f"a record is larger than {MAX_RECORD // 2**20} MiB", self.line) from None
        self.advance(length)
        return value, length

    def whole_lines(self) -> Iterator[tuple[dict[str, Any], int]]:
        """As `value`, and far quicker, for as long as each line that is at hand is one object and nothing else."""
        text = self._text
        while text.startswith("{", self._at) and (end := text.find("\n", self._at, self._at + MAX_RECORD)) > 0:
            record = text[self._at : end]
            check_values(record, self.line)
            try:
                value, length = _decode(record)
            except (ValueError, RecursionError):
                return
            if length < len(record):
                return
            yield value, length
            self._at, self.line = end + 1, self.line + 1

    def look(self, limit: int) -> tuple[Any, int]:
        """As `value`, without moving on.

        The decoder gets a window that begins at the value, as it counts all the lines before a fault. The window is
        the rest of the line at first, and doubles until it holds the value.
        """
        line_end = self._text.find("\n", self._at, self._at + _FIRST_WINDOW)
        size = min(line_end + 1 - self._at if line_end >= 0 else _FIRST_WINDOW, limit)
        while True:
            if (missing := self._at + size - len(self._text)) > 0 and not self._ended:
                self._read(missing)
            window = self._text[self._at : self._at + size]
            is_all = len(window) < size
            check_values(window, self.line)
            try:
                value, end = _decode(window)
                if is_all or isinstance(value, (dict, list, str)) or end + _LONGEST_NUMBER < size:
                    return value, end
            except json.JSONDecodeError as error:
                # No token spans lines, so a fault with a line end after it is not for want of more text.
                if is_all or window.find("\n", error.pos) >= 0:
                    sound_lines = sum(1 for _ in _FILLED_LINE.finditer(window, 0, error.pos))
                    raise NotJson(self.line + error.lineno - 1, sound_lines) from None
            except RecursionError:
                raise Unreadable("the JSON is nested too deeply", self.line) from None
            except ValueError:
                raise Unreadable("a number has thousands of digits", self.line) from None
            if size >= limit:
                raise TooLong
            size = min(max(2 * size, _FIRST_WINDOW), limit)

    def _read(self, wanted: int) -> bool:
        parts, got = [self._text[self._at :]], 0
        while not self._ended and got < wanted:
            try:
                parts.append(next(self._chunks))
                got += len(parts[-1])
            except StopIteration:
                self._ended = True
            except EOFError:
                self._ended = self.cut_short = True
        self._text, self._at = "".join(parts), 0
        return got > 0


def _as_text(chunks: Iterator[bytes]) -> Iterator[str]:
    """Every line ends in a line feed."""
    first = next(chunks, b"")
    encoding = json.detect_encoding(first)
    # Bytes that are not UTF-8 stay distinct from each other.
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape" if "utf-8" in encoding else "replace")
    lines = io.IncrementalNewlineDecoder(decoder, translate=True)
    yield from map(lines.decode, chain([first], chunks))
    yield lines.decode(b"", final=True)
