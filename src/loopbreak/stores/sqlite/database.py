"""An SQLite file that looks after itself: private, versioned, and set aside when it is corrupt.

A connection is kept only while the file is as this process left it, so nothing goes stale when the file is replaced or
the process forks.

It keeps SQLite's rollback journal and does not wait for the disk. That is the cheapest way for a process that makes
a few transactions and exits, and it survives any killed process. A power cut may corrupt the file; we then start over.
"""

from __future__ import annotations

import os
import sqlite3
import time
from _thread import RLock
from collections.abc import Callable
from functools import cached_property

from loopbreak.config.paths import create_private, state_folder, usual_state_folder
from loopbreak.stores.base import StoreUnavailable, Value
from loopbreak.stores.sqlite.gaps import Gaps
from loopbreak.stores.sqlite.schema import NotOurs, Schema, check_header

_NAME = "state.db"
_SIGNS_OF_DAMAGE = ("unsupported file format", "no such table", "no such column", "has no column", "values were")

# How long to wait: for a lock that does not move, for one that was waited for in vain, and in a queue that moves.
_LOCK_SECONDS = 1.5
_STILL_LOCKED_SECONDS = 0.1
_QUEUE_SECONDS = 3.0
# And for our own threads, which are slow only on a busy machine. To give up on them would let a payment through twice.
_OWN_THREADS_SECONDS = 15.0
# SQLite's own pauses grow, which lets newcomers starve whoever has waited longest. Ours, between its tries, shrink.
_TRY_SECONDS = 0.02
_FIRST_PAUSE = 0.12

# Closing a file drops every lock that the process has on it, and a child must not be forked in mid-transaction.
_ONE_AT_A_TIME = RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_ONE_AT_A_TIME.acquire, after_in_parent=_ONE_AT_A_TIME.release, after_in_child=_ONE_AT_A_TIME.release
    )


class _Connection(sqlite3.Connection):
    def __del__(self) -> None:
        self.close()  # A store need not be closed, so Python is not to warn of it.


class Database:
    """With no `path`, it is the store in the user's state folder."""

    def __init__(self, path: str | None, schema: Schema) -> None:
        self._path = path
        self._schema = schema
        self._usual_path: str | None = None  # if this file stands in for it
        self._failing = False
        self._kept: tuple[sqlite3.Connection, object] | None = None  # with the state in which it left the file

    def close(self) -> None:
        with _ONE_AT_A_TIME:
            if self._kept:
                self._kept[0].close()
                self._kept = None

    @property
    def path(self) -> str:
        if self._path is None:
            folder, usual = state_folder(), usual_state_folder()
            self._usual_path = os.path.join(usual, _NAME) if usual and usual != folder else None
            self._path = os.path.join(folder, _NAME)
        return self._path

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps(self.path, self._usual_path)

    def transact(
        self, work: Callable[[sqlite3.Connection], Value], writes: bool = True, step_of: str | None = None
    ) -> Value:
        """`step_of` names the conversation that misses a step if this fails."""
        try:
            value = self._waiting(work, writes)
        except (sqlite3.Error, OSError, NotOurs) as error:
            is_loss = writes or step_of is not None
            if is_loss and not isinstance(error, NotOurs):
                self._note_miss()
                self.note_gap(step_of)
            reported, self._failing = self._failing, self._failing or is_loss
            cause = getattr(error, "strerror", None) or error
            raise StoreUnavailable(f"the store {self._path or 'folder'} cannot be used: {cause}", reported) from None
        except Exception:
            raise
        except BaseException:  # The process is out of time, or has been interrupted.
            self.note_gap(step_of)
            raise
        self._failing = self._failing and not writes
        return value

    def note_gap(self, conversation: str | None) -> None:
        try:
            if conversation is not None:
                self.gaps.note(conversation)
        except OSError:
            pass  # There is no state folder, and so no history either.

    def _note_miss(self) -> None:
        """Tells the other processes when one last had to give up."""
        try:
            create_private(f"{self.path}.missed")
            os.utime(f"{self.path}.missed")
        except OSError:
            pass

    def _waiting(self, work: Callable[[sqlite3.Connection], Value], writes: bool) -> Value:
        began, written, patience = time.monotonic(), None, _LOCK_SECONDS
        while True:
            if _ONE_AT_A_TIME.acquire(timeout=_STILL_LOCKED_SECONDS if self._failing else _OWN_THREADS_SECONDS):
                try:
                    return self._recovering(work, writes)
                except sqlite3.OperationalError as error:
                    if not _is_busy(error):
                        raise
                finally:
                    _ONE_AT_A_TIME.release()
            if written is None:
                written = _modified(self.path)
                if _modified(f"{self.path}.missed") - written > _LOCK_SECONDS:
                    patience = _STILL_LOCKED_SECONDS
            elif _modified(self.path) != written:
                patience = _QUEUE_SECONDS
            waited = time.monotonic() - began
            if waited > patience:
                raise TimeoutError("database is locked")
            time.sleep(max(_FIRST_PAUSE * (1 - waited / _LOCK_SECONDS), 0.001))

    def _recovering(self, work: Callable[[sqlite3.Connection], Value], writes: bool) -> Value:
        try:
            return self._attempt(work, writes)
        except sqlite3.DatabaseError as error:
            if not _is_damage(error):
                raise
        # One process repairs it. The lock is that of an empty database, which works everywhere and dies with us.
        create_private(f"{self.path}.repair", os.O_TRUNC)
        turn = _connect(f"{self.path}.repair")
        try:
            turn.execute("BEGIN EXCLUSIVE")
            try:
                return self._attempt(work, writes)
            except sqlite3.DatabaseError as error:
                if not _is_damage(error):
                    raise
            _set_aside(self.path)
        finally:
            turn.close()
        return self._attempt(work, writes)

    def _attempt(self, work: Callable[[sqlite3.Connection], Value], writes: bool) -> Value:
        state = _state_of(self.path)
        if state is None and not writes:
            return self._on_empty_file(work)
        connection = self._connection_for(state)
        try:
            # With the whole lock in hand, no reader can make the commit fail after the work is done.
            connection.execute("BEGIN EXCLUSIVE" if writes else "BEGIN")
            version = self._schema.version_in(connection)
            is_old = version < self._schema.version
            if is_old and writes:
                self._schema.upgrade(connection, version)
            elif is_old:
                self._schema.feign_upgrade(connection, version)
            value = work(connection)
            connection.execute("ROLLBACK" if is_old and not writes else "COMMIT")
        except BaseException:
            connection.close()
            raise
        self._kept = connection, _state_of(self.path) if writes else state
        return value

    def _connection_for(self, state: object) -> sqlite3.Connection:
        if self._kept and self._kept[1] == state:
            connection, self._kept = self._kept[0], None
            return connection
        self.close()
        if state is None:
            create_private(self.path)
        check_header(self.path, self._schema)
        connection = _connect(self.path)
        try:
            connection.execute("PRAGMA synchronous = OFF")
        except UnicodeDecodeError:  # SQLite's complaint quotes the garbled schema.
            raise sqlite3.DatabaseError("malformed database schema") from None
        return connection

    def _on_empty_file(self, work: Callable[[sqlite3.Connection], Value]) -> Value:
        """Looking creates no file."""
        connection = _connect(":memory:")
        self._schema.upgrade(connection, 0)
        return work(connection)


def _connect(path: str) -> sqlite3.Connection:
    connection = sqlite3.connect(path, _TRY_SECONDS, isolation_level=None, check_same_thread=False, factory=_Connection)
    connection.text_factory = lambda data: data.decode("utf-8", "replace")
    return connection


def _state_of(path: str) -> object:
    """It differs after a fork, and once the file has been replaced or written. None if there is no file."""
    try:
        found = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return os.getpid(), found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _set_aside(path: str) -> None:
    """Copy it and empty it. Renamed, it would share a journal with its successor in processes that have it open."""
    copy = f"{path}.corrupt-{time.time_ns()}"
    create_private(copy)
    try:
        with open(path, "rb") as source, open(copy, "wb") as target:
            target.write(source.read())
    except OSError:
        os.remove(copy)
        raise
    connection = _connect(path)
    try:
        # Others may be writing to a part that is sound. If it cannot even be locked, nobody is.
        connection.execute("BEGIN EXCLUSIVE")
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if _is_busy(error):
            connection.close()
            os.remove(copy)
            raise
    try:
        os.truncate(path, 0)
    finally:
        connection.close()


def _is_busy(error: Exception) -> bool:
    return "database is locked" in str(error)


def _is_damage(error: sqlite3.DatabaseError) -> bool:
    # Python 3.9 gives no error codes. The plain class is SQLite's "corrupt" or "not a database".
    if type(error) in (sqlite3.DatabaseError, sqlite3.IntegrityError):
        return True
    return any(sign in str(error) for sign in _SIGNS_OF_DAMAGE)


def _modified(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return 0.0
