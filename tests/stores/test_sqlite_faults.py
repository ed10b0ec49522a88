"""Whatever befalls the file, the call goes through and the guard recovers without help."""

import itertools
import os
import random
import sqlite3
import stat
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from support.sandbox import WINDOWS
from support.stores import CAUGHT, UNGUARDED, attempt, calls_counted, faults, finished, loop, workers

from loopbreak import Call, Guard, Result
from loopbreak.stores import SQLiteStore
from loopbreak.stores.sqlite import database as _database

PAGE = 4096
DAMAGE = {
    "no database": lambda data: b"not a database at all " * 500,
    "cut short": lambda data: data[: PAGE + 100],
    "zeroed": lambda data: bytes(len(data)),
    "after the magic": lambda data: data[:16] + random.Random(1).randbytes(len(data) - 16),
    "tables": lambda data: data[:PAGE] + b"\xff" * (len(data) - PAGE),
    "schema": lambda data: data.replace(b"CREATE TABLE", b"\xff\xfeEATE TABLE"),
    "a column's name": lambda data: data.replace(b"history TEXT", b"hystery TEXT"),
    "write version": lambda data: data[:18] + b"\x07" + data[19:],
}


def sql(file, query):
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        return database.execute(query).fetchall()


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def set_aside(address):
    return list(address.parent.glob("state.db.corrupt-*"))


@contextmanager
def holding(file, *statements):
    """Another process runs the statements, and is killed at the end of the block."""
    script = "import sqlite3, sys; d = sqlite3.connect(sys.argv[1], isolation_level=None); "
    script += "[d.execute(s).fetchall() for s in sys.argv[2:]]; print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-I", "-S", "-c", script, file, *statements], stdin=-1, stdout=-1) as other:
        try:
            assert other.stdout.readline()
            yield
        finally:
            other.kill()


@pytest.fixture
def short_wait(monkeypatch):
    monkeypatch.setattr(_database, "_LOCK_SECONDS", 0.1)


@pytest.mark.usefixtures("short_wait")
@pytest.mark.parametrize("lock", [["BEGIN EXCLUSIVE"], ["BEGIN", "SELECT * FROM incidents"]], ids=["writer", "reader"])
def test_locked(store, address, caplog, lock):
    loop(store, "earlier")
    with holding(address, *lock):
        assert loop(store) == UNGUARDED
    (warning,) = faults(caplog)
    assert "locked" in warning and str(address) in warning
    assert loop(store) == CAUGHT
    assert len(store.incidents()) == 2


@pytest.mark.usefixtures("short_wait")
def test_a_slow_thread_of_our_own_is_waited_for_longer_than_a_lock(store, address, caplog):
    has_begun = threading.Event()

    def slow(notes):
        has_begun.set()
        time.sleep(0.5)

    other = threading.Thread(target=SQLiteStore(address).update_notes, args=("other", slow))
    other.start()
    has_begun.wait()
    assert loop(store) == CAUGHT
    other.join()
    assert not faults(caplog)


def seconds_waited(address, monkeypatch, meanwhile=lambda: None):
    """By a new store, on a clock that moves a tenth of a second with each try."""
    tries = []
    clock = SimpleNamespace(monotonic=lambda: len(tries) / 10, sleep=lambda seconds: tries.append(meanwhile()))
    monkeypatch.setattr(_database, "time", clock)
    with pytest.raises(OSError, match="locked"):
        calls_counted(SQLiteStore(address))
    return clock.monotonic()


def test_after_one_wait_in_vain_no_process_waits_long_again(store, address, monkeypatch):
    loop(store, "earlier")
    os.utime(address, (0, time.time() - 2))
    with holding(address, "BEGIN EXCLUSIVE"):
        assert 1.5 <= seconds_waited(address, monkeypatch) < 1.7
        assert seconds_waited(address, monkeypatch) < 0.3


def test_a_queue_that_moves_is_worth_a_longer_wait_and_its_misses_make_nobody_impatient(store, address, monkeypatch):
    loop(store, "earlier")
    with holding(address, "BEGIN EXCLUSIVE"):
        ticks = itertools.count(int(time.time()) + 1000)
        assert 3 <= seconds_waited(address, monkeypatch, lambda: os.utime(address, (0, next(ticks)))) < 3.2
        missed = address.with_name("state.db.missed").stat().st_mtime
        os.utime(address, (0, missed - 0.5))
        assert seconds_waited(address, monkeypatch) >= 1.5


@pytest.mark.usefixtures("short_wait")
def test_a_fix_that_could_not_be_saved_does_not_get_the_rerun_refused(store, address):
    loop(store, tries=2)
    with holding(address, "BEGIN EXCLUSIVE"):
        Guard(conversation="chat", store=SQLiteStore(address)).after(Call("Write", {"path": "a.js"}), Result("done"))
    assert loop(store) == CAUGHT


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_corrupt_file_is_set_aside_and_no_call_goes_unguarded(store, address, caplog, damage):
    loop(store)
    damaged = DAMAGE[damage](address.read_bytes())
    address.write_bytes(damaged)
    assert loop(store) == CAUGHT
    (copy,) = set_aside(address)
    assert copy.read_bytes() == damaged
    assert WINDOWS or stat.S_IMODE(copy.stat().st_mode) == 0o600
    assert faults(caplog) == []


def test_a_corrupt_file_beside_a_corrupt_journal_and_lock(store, address):
    for suffix in ("", "-journal", ".repair"):
        address.with_name(address.name + suffix).write_bytes(b"debris" * 1000)
    assert loop(store) == CAUGHT


def test_the_guard_recovers_from_a_flipped_byte_anywhere(store, address):
    loop(store)
    sound, chance = address.read_bytes(), random.Random(0)
    # A flip in the marks of version and owner cannot be told from the real thing.
    places = [at for at, byte in enumerate(sound) if (byte or at < 100) and at // 4 not in (15, 17)]
    for at in [*range(16, 60, 3), *chance.sample(places, 60)]:
        address.write_bytes(sound[:at] + bytes([sound[at] ^ 0x81]) + sound[at + 1 :])
        assert any(loop(store, f"later {number}") == CAUGHT for number in range(4)), at


@pytest.mark.parametrize("damage", ["no database", "tables"])
def test_sixteen_processes_find_it_corrupt_at_once(store, address, damage):
    loop(store)
    damaged = DAMAGE[damage](address.read_bytes())
    address.write_bytes(damaged)
    with workers(address, [3] * 16) as processes:
        assert finished(processes) == 48
    assert calls_counted(store) == 48
    assert [copy.read_bytes() for copy in set_aside(address)] == [damaged]


@pytest.mark.parametrize("text", ["'{'", "'[]'", "'{\"agents\": 3}'", "x'ff00'", "CAST(x'ff' AS TEXT)", "7"])
def test_a_row_that_cannot_be_read_starts_over(store, address, text):
    loop(store)
    sql(address, f"UPDATE conversations SET history = {text}, notes = {text}")
    sql(address, f"UPDATE history_rows SET row = {text}")
    sql(address, f"UPDATE incidents SET record = {text}")
    assert store.incidents() == []
    assert isinstance(store.update_notes("chat", lambda notes: notes), dict)
    assert loop(store) == CAUGHT
    assert len(store.incidents()) == 1


@pytest.mark.posix("it deletes a file that is open")
def test_a_folder_deleted_under_it_comes_back(tmp_path):
    file = tmp_path / "folder/state.db"
    guard = Guard(store=SQLiteStore(file))
    attempt(guard)
    file.unlink()
    file.parent.rmdir()
    assert [attempt(guard) for _ in range(3)] == CAUGHT


@pytest.mark.parametrize(
    "make",
    ["mkdir", pytest.param("mkfifo", marks=pytest.mark.posix("it needs a named pipe, a device or a pseudo-terminal"))],
)
def test_something_else_in_the_files_place(store, address, caplog, make):
    getattr(os, make)(address)
    assert loop(store) == UNGUARDED
    assert "not a file" in faults(caplog)[0]
    address.rename(address.with_name("moved"))
    assert loop(store) == CAUGHT


def test_sixteen_processes_with_some_killed_in_mid_write(store, address):
    with workers(address, [10] * 8 + ["die"] * 4 + [10**6] * 4) as processes:
        steady, dying, endless = processes[:8], processes[8:12], processes[12:]
        for process in endless:
            assert all(process.stdout.readline() for _ in range(5))
            process.kill()
        assert [abs(process.wait()) for process in dying] == [9] * 4
        assert finished(steady) == 80
        acknowledged = 80 + 20 + finished(endless)
    # One may have been killed between its commit and its word of it.
    assert acknowledged <= calls_counted(store) <= acknowledged + 4
    assert sql(address, "PRAGMA integrity_check") == [("ok",)]
    assert list(store.histories(0)) == ["chat"]
    assert set_aside(address) == []


def test_half_a_write_is_undone(store, address):
    loop(store, tries=2)
    before = address.read_bytes()
    with workers(address, ["die"]) as (process,):
        process.wait()
    assert address.read_bytes() != before
    assert loop(store, tries=1) == ["refuse"]


NEWER = ["PRAGMA user_version = 3", "ALTER TABLE conversations RENAME TO chats"]
UNKNOWN_SYNTAX = ["PRAGMA writable_schema = ON", "UPDATE sqlite_master SET sql = sql || ' FROM THE FUTURE'"]
UNFINISHED_LOG = ["PRAGMA journal_mode = WAL", "DELETE FROM chats"]


@pytest.mark.parametrize("more", [[], UNKNOWN_SYNTAX, UNFINISHED_LOG], ids=["plain", "syntax", "log"])
def test_a_newer_versions_store_is_left_byte_for_byte(store, address, caplog, more):
    loop(store)
    with holding(address, *NEWER, *more):
        pass
    before = contents(address.parent)
    assert loop(store) == UNGUARDED
    with pytest.raises(OSError, match=r"newer loopbreak wrote it \(format 3\)"):
        store.incidents()
    assert contents(address.parent) == before
    assert len(faults(caplog)) == 1


def test_another_programs_database_is_left_byte_for_byte(store, address, caplog):
    sql(address, "CREATE TABLE customers (name)")
    before = contents(address.parent)
    assert loop(store) == UNGUARDED
    assert "another program's database" in faults(caplog)[0]
    assert contents(address.parent) == before
