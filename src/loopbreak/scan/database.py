"""The records in a host's SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path

from loopbreak.scan.formats import DATABASE_READERS
from loopbreak.scan.records import FileRecord, Listing
from loopbreak.transcripts.limits import check_values
from loopbreak.transcripts.problems import Unreadable, Warnings
from loopbreak.wire.fields import number, parsed

SQLITE_MARK = b"SQLite format 3\0"


def database_records(path: Path, warnings: Warnings) -> Iterator[FileRecord]:
    """Gives nothing for a database that is no host's."""
    # With no log beside it the file is whole, and opening it as immutable keeps SQLite from creating one.
    access = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{access}", uri=True)) as database:
            database.text_factory = _decoded
            for reader in DATABASE_READERS:
                rows, listing = reader.rows(database), None
                for session, group in groupby(rows or (), key=lambda row: row.session):
                    listing = Listing(None, {"id": session}, reader)
                    for _, place, data in group:
                        line, record = int(number(place) or 0), _decoded(data) if isinstance(data, bytes) else data
                        if isinstance(record, str):
                            check_values(record, line)
                        if fields := parsed(record):
                            yield FileRecord(listing, listing.next_place(line), len(record), fields)
                        else:
                            warnings.add(line, "a row that holds no event; skipped")
                if rows is not None and listing is None:
                    warnings.add(0, "holds no sessions")
    except sqlite3.Error as error:
        raise Unreadable(f"SQLite cannot read it ({error.sqlite_errorname})") from None
    except UnicodeEncodeError:
        raise Unreadable("an id in the database is not valid text") from None


def _decoded(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")
