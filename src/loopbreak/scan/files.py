"""Scans one file: from its bytes to its runs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from io import BufferedReader, RawIOBase
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple, cast

from loopbreak.core.reading.fingerprints import Incomparable
from loopbreak.hosts import registry
from loopbreak.runtime.watcher import describe_fault
from loopbreak.scan.cursor import Cursor
from loopbreak.scan.database import SQLITE_MARK, database_records
from loopbreak.scan.findings import Origin, ScannedRun
from loopbreak.scan.formats import READERS
from loopbreak.scan.records import FileRecord, Listing, Records
from loopbreak.scan.study import ScanOptions, Study
from loopbreak.transcripts.events import Place, Recorded, RunHeader
from loopbreak.transcripts.packing import unpacked
from loopbreak.transcripts.problems import Problem, Unreadable, Warnings
from loopbreak.transcripts.reader import DatabaseReader, Reader
from loopbreak.transcripts.recording import Recording

STDIN = "-"
UNKNOWN_FORMAT = f"not a transcript that we know. We read: {'; '.join(reader.title for reader in READERS)}"


class Source(NamedTuple):
    path: str
    size: int | None  # None for a pipe
    if_unknown: Literal["fail", "warn", "pass"] = "fail"

    @property
    def name(self) -> str:
        return "<stdin>" if self.path == STDIN else self.path


class _Runs:
    """Studies the events of one run after another, and keeps what is finished until it is collected."""

    def __init__(self, file: str, options: ScanOptions) -> None:
        self._file, self._options = file, options
        self._study: Study | None = None  # made when it is needed, as most files end with their first run
        self._is_refused = False
        self._count = 0
        self._finished: list[ScannedRun | Problem] = []

    def begin(self, reader: type[Reader]) -> None:
        self._reader, self._study, self._is_refused = reader, None, False

    def hear(self, event: Recorded, place: Place) -> None:
        try:
            if not self._is_refused:
                self._current().hear(event, place)
        except Incomparable as error:
            self.refuse_run(place.line, f"a call's arguments or result are {str(error).removeprefix('cyclic, or ')}")

    def refuse_run(self, line: int, cause: str) -> None:
        self._is_refused = True
        self._finished.append(Problem(self._file, line, f"{cause}; this run was not scanned", is_error=True))

    def end_run(self, header: RunHeader) -> None:
        reader = self._reader
        study = None if self._is_refused else self._current()
        self.begin(reader)
        self._count += 1
        if study:
            name = header.id or (self._file if self._count == 1 else f"{self._file}#{self._count}")
            unit = "row" if issubclass(reader, DatabaseReader) else "line"
            origin = Origin(name, self._file, header.format, unit, registry.host_of(reader), header.cwd)
            self._finished.append(study.finish(origin, header.blind_spot, reader.omits_refused_calls))

    def collect(self) -> list[ScannedRun | Problem]:
        finished, self._finished = self._finished, []
        return finished

    def _current(self) -> Study:
        self._study = self._study or Study(self._options, self._reader.profile)
        return self._study


def scan_file(source: Source, options: ScanOptions, progress: Callable[[int], None]) -> Iterator[ScannedRun | Problem]:
    try:
        with nullcontext(sys.stdin.buffer) if source.path == STDIN else open(source.path, "rb") as stream:
            yield from scan_stream(BufferedReader(cast("RawIOBase", stream)), source, options, progress)
    except OSError as error:
        yield Problem(source.name, None, error.strerror or "cannot be read", is_error=True)
    except Exception as error:
        # A fault of ours on one file must not cost the user the others.
        yield Problem(source.name, None, f"loopbreak failed on this file: {describe_fault(error)}", is_error=True)


def scan_stream(
    stream: BufferedReader, source: Source, options: ScanOptions, progress: Callable[[int], None]
) -> Iterator[ScannedRun | Problem]:
    warnings, runs = Warnings(), _Runs(source.name, options)
    recording = Recording(runs, warnings, None if source.size is None else Path(source.path))
    is_database = stream.peek().startswith(SQLITE_MARK)
    text = Records(Cursor(unpacked(stream, progress)), warnings)
    is_known = False
    try:
        if is_database and source.size is None:
            raise Unreadable("a SQLite database cannot be read from a pipe; name its file")
        records = database_records(Path(source.path).resolve(), warnings) if is_database else iter(text)
        for _, group in groupby(records, key=_run_of):
            is_known = True
            for _ in _read(group, recording, runs):
                yield from runs.collect()
            yield from runs.collect()
    except (Unreadable, RecursionError) as error:
        yield from runs.collect()
        known = error if isinstance(error, Unreadable) else Unreadable("the JSON is nested too deeply", recording.line)
        yield Problem(source.name, known.line, f"{known}; the rest of the file was not scanned", is_error=True)
        return
    if is_known or (is_database and warnings):
        yield from warnings.problems(source.name)
    elif source.if_unknown != "pass":
        cause = UNKNOWN_FORMAT if is_database else text.explain(UNKNOWN_FORMAT)
        yield Problem(source.name, None, cause, is_error=source.if_unknown == "fail")


def _run_of(record: FileRecord) -> Listing | type[Reader]:
    reader = record.listing.reader
    return reader if reader and reader.reads_whole_file else record.listing


def _read(records: Iterator[FileRecord], recording: Recording, runs: _Runs) -> Iterator[None]:
    """Pauses after each record, so that finished runs need not pile up."""
    reader = None
    for record in records:
        if reader is None:
            assert record.listing.reader
            reader = record.listing.reader(recording, record.listing.header)
            runs.begin(record.listing.reader)
        recording.move_to(record.place, record.length)
        if record.fields is not None:
            reader.read(record.fields)
        yield
    assert reader
    reader.finish()
