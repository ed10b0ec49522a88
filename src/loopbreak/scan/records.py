"""Finds the records in a file, whatever holds them: one a line, one after another, a list, or a list in an object.

A format is known by the shape of its records, never by what wraps them, so one reader serves all these layouts.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from loopbreak.scan.cursor import Cursor, NotJson, TooLong
from loopbreak.scan.formats import EMPTY_LISTS, reader_for
from loopbreak.transcripts.events import Place
from loopbreak.transcripts.problems import Warnings
from loopbreak.transcripts.reader import Reader

# Keys under which further wrappers lie. Under any other key, only a list of records is looked for.
_NESTS = frozenset({
    "batches", "resourceSpans", "resource_spans", "scopeSpans", "scope_spans", "instrumentationLibrarySpans",
    "subagent_trajectories", "body", "conversation", "conversations", "data", "request", "result", "results", "runs",
    "simulations", "trace", "traces", "trajectories", "trajectory",
})  # fmt: skip
_MAX_NESTING = 12
# An object longer than this is taken for a wrapper without a look at the whole of it, unless it begins as records do.
_WINDOW = 2 * 2**20
_RECORD_START = re.compile(r'\{\s*"(?:role|parentUuid|timestamp|type)"')  # {"role":
# A half-written line can swallow the next one as a value, but no more.
_SOUND_LINES_OF_A_DOCUMENT = 2
_NO_RECORD = "not a record of a transcript; skipped"


@dataclass(eq=False)
class Listing:
    """Records that lie side by side. `header` has their wrapper's plain fields, all of them only after the last."""

    key: str | None = None
    header: dict[str, Any] = field(default_factory=dict)
    reader: type[Reader] | None = None
    count: int = 0  # the values met so far, records or not

    def next_place(self, line: int) -> Place:
        self.count += 1
        return Place(line, self.count - 1)


class FileRecord(NamedTuple):
    listing: Listing
    place: Place
    length: int
    fields: dict[str, Any] | None  # None stands for an empty list


class Records:
    def __init__(self, cursor: Cursor, warnings: Warnings) -> None:
        self._cursor = cursor
        self._warnings = warnings
        self._found = 0
        self._broken_at: int | None = None
        self._is_blank = True

    def __iter__(self) -> Iterator[FileRecord]:
        cursor, top = self._cursor, Listing()
        while opener := cursor.peek():
            self._is_blank = False
            line, found = cursor.line, self._found
            try:
                if opener not in "{[":
                    raise NotJson(line)
                yield from self._value(top, 0, may_wrap=True)
                if self._found == found:
                    self._warnings.add(line, _NO_RECORD)
            except NotJson as fault:
                if opener in "{[":
                    self._broken_at = self._broken_at or fault.line
                if cursor.line == line and fault.lines < _SOUND_LINES_OF_A_DOCUMENT:
                    self._warnings.add(line, "not JSON, or half-written; skipped")
                    cursor.skip_line()
                else:
                    self._warnings.add(fault.line, "the JSON breaks off here; the rest of it was skipped")
                    cursor.skip_indented_lines()
            if top.reader and cursor.peek():
                for value, length in cursor.whole_lines():
                    self._found += 1
                    yield FileRecord(top, top.next_place(cursor.line), length, value)
        if cursor.cut_short:
            self._warnings.add(cursor.line, "the compressed file breaks off here")

    def explain(self, verdict: str) -> str:
        """For a file without records: damage is the likelier cause, if there is any."""
        if self._cursor.cut_short:
            return "the compressed file breaks off before its first record"
        if self._is_blank:
            return "the file is empty"
        return f"the JSON is broken at line {self._broken_at}, or this is {verdict}" if self._broken_at else verdict

    def _value(self, listing: Listing, depth: int, may_wrap: bool) -> Iterator[FileRecord]:
        cursor = self._cursor
        opener, place = cursor.peek(), listing.next_place(cursor.line)
        if may_wrap and depth < _MAX_NESTING and opener in ("{", "[") and self._is_wrapper(listing, depth):
            yield from self._object(depth) if opener == "{" else self._list(Listing(), depth, may_wrap=True)
            return
        value, length = cursor.value()
        if isinstance(value, dict):
            listing.reader = listing.reader or reader_for(value, listing.key)
        if listing.reader and isinstance(value, dict):
            self._found += 1
            yield FileRecord(listing, place, length, value)
        elif listing.reader and depth:
            self._warnings.add(place.line, _NO_RECORD)

    def _is_wrapper(self, listing: Listing, depth: int) -> bool:
        if listing.reader:
            return False
        try:
            value, _ = self._cursor.look(_WINDOW)
        except TooLong:
            return not self._cursor.starts_with(_RECORD_START)
        except NotJson as fault:
            # Of a document that breaks off, the whole records are still worth reading.
            if depth or fault.lines >= _SOUND_LINES_OF_A_DOCUMENT:
                return True
            raise
        return not (isinstance(value, dict) and reader_for(value, listing.key))

    def _list(self, listing: Listing, depth: int, may_wrap: bool) -> Iterator[FileRecord]:
        cursor = self._cursor
        cursor.take("[")
        if cursor.peek() == "]":
            cursor.take("]")
            if depth == 1 and listing.key in EMPTY_LISTS:
                listing.reader = EMPTY_LISTS[listing.key]
                self._found += 1
                yield FileRecord(listing, Place(cursor.line, 0), 0, None)
            return
        passed_over = None
        while True:
            cursor.peek()
            line, found = cursor.line, self._found
            yield from self._value(listing, depth + 1, may_wrap)
            if self._found == found and not listing.reader:
                passed_over = passed_over or line
            if cursor.take(",]") == "]":
                break
        if passed_over and listing.reader:
            self._warnings.add(passed_over, _NO_RECORD)

    def _object(self, depth: int) -> Iterator[FileRecord]:
        cursor, header = self._cursor, dict[str, Any]()
        cursor.take("{")
        if cursor.peek() == "}":
            cursor.take("}")
            return
        while True:
            if cursor.peek() != '"':
                raise NotJson(cursor.line)
            key, _ = cursor.value()
            cursor.take(":")
            if cursor.peek() == "[":
                yield from self._list(Listing(key, header), depth + 1, may_wrap=key in _NESTS)
            elif cursor.peek() == "{" and key in _NESTS and depth < _MAX_NESTING:
                yield from self._object(depth + 1)
            else:
                header[key], _ = cursor.value()
            if cursor.take(",}") == "}":
                return
