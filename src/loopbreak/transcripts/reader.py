"""What a format's reader provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from sqlite3 import Connection
from typing import ClassVar, NamedTuple

from loopbreak.core.profile import Profile
from loopbreak.transcripts.recording import Recording
from loopbreak.wire.fields import Fields, text

_ID_KEYS = ("id", "trajectory_id", "session_id", "sessionId", "run_id", "conversation_id", "instance_id")


class Reader(ABC):
    """Is handed the records of one run or more, and tells the recording what happened in them."""

    title: ClassVar[str]  # for people
    format: str  # for scripts
    profile: ClassVar[Profile]
    reads_whole_file: ClassVar[bool] = False  # its runs are spread over all the lists in a file
    omits_refused_calls: ClassVar[bool] = False
    companions: ClassVar[tuple[str, ...]] = ()  # patterns for what lies beside its transcripts, files or folders

    def __init__(self, recording: Recording, header: Fields) -> None:
        self.recording = recording
        self.header = header
        self.run_id: str | None = None

    @staticmethod
    @abstractmethod
    def recognises(record: Fields) -> bool: ...

    @staticmethod
    def is_copy(file: Path) -> bool:
        """Whether a file beside it tells the same run better."""
        return False

    @abstractmethod
    def read(self, record: Fields) -> None: ...

    def finish(self) -> None:
        ids = (self.run_id, *(text(self.header.get(key)) for key in _ID_KEYS))
        self.recording.end_run(next(filter(None, ids), None), self.format)

    def begin_run(self, run_id: str) -> None:
        """For a record that opens a session: files are often joined end to end."""
        if self.run_id and run_id != self.run_id and self.recording.calls:
            self.recording.end_run(self.run_id, self.format)
        self.run_id = run_id


class Row(NamedTuple):
    session: str
    number: int  # stands for a line's
    data: str | bytes | Fields  # a record, or its JSON


class DatabaseReader(Reader):
    """For a host that keeps its sessions in SQLite."""

    @staticmethod
    @abstractmethod
    def rows(database: Connection) -> Iterable[Row] | None:
        """One session after another, or None if this is not its host's database."""


def columns_of(database: Connection, table: str) -> set[str]:
    return {name for (name,) in database.execute("select name from pragma_table_info(?)", (table,))}
