"""The sessions in OpenClaw's SQLite file."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path

import zstandard

from loopbreak.hosts.openclaw.transcripts import OpenClaw
from loopbreak.scan.cursor import MAX_RECORD
from loopbreak.scan.records import Listing, Record
from loopbreak.transcripts.problems import Unreadable, Warnings


class _OpenClawRows(OpenClaw):
    format = "openclaw-sqlite"


def rows(path: Path, warnings: Warnings) -> Iterator[Record]:
    """A row's `seq` stands for its line. Gives nothing for a database that is not OpenClaw's."""
    # With no log beside it the file is whole, and opening it as immutable keeps SQLite from creating one.
    path = path.resolve()
    access = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{access}", uri=True)) as database:
            database.text_factory = lambda data: data.decode("utf-8", "surrogateescape")
            columns = {column[1] for column in database.execute("pragma table_info(transcript_events)")}
            if not {"session_id", "seq", "event_json"} <= columns:
                return
            packed = "event_zstd" if "event_zstd" in columns else "null"
            query = f"select session_id, seq, event_json, {packed} from transcript_events order by session_id, seq"
            listing = None
            for session, events in groupby(database.execute(query), key=lambda row: row[0]):
                listing = Listing(None, {"id": session}, _OpenClawRows)
                for _, seq, plain, compressed in events:
                    if record := _record(listing, seq if isinstance(seq, int) else 0, plain, compressed, warnings):
                        yield record
            if listing is None:
                warnings.add(0, "holds no sessions")
    except sqlite3.Error as error:
        raise Unreadable(f"SQLite cannot read it ({error.sqlite_errorname})") from None


def _record(listing: Listing, seq: int, plain: str | None, compressed: bytes, warnings: Warnings) -> Record | None:
    try:
        data = plain or zstandard.ZstdDecompressor().stream_reader(compressed).read(MAX_RECORD)
        event = json.loads(data)
    except RecursionError:
        raise Unreadable("the JSON is nested too deeply", seq) from None
    except (ValueError, TypeError, zstandard.ZstdError):
        event = None
    if isinstance(event, dict):
        return Record(listing, seq, len(data), event)
    warnings.add(seq, "a row that holds no event; skipped")
    return None
