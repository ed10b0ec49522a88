"""After a spell in which the file could not be written, nobody refuses on what came before."""

import os
import sqlite3
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest
from support.stores import CAUGHT, DAY, loop

from loopbreak import Call, Guard, Result
from loopbreak.config import paths
from loopbreak.stores import SQLiteStore
from loopbreak.stores.sqlite import database as _database
from loopbreak.stores.sqlite import store as _sqlite


@pytest.fixture(autouse=True)
def temporary(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(folder := tmp_path_factory.mktemp("temporary")))
    return folder


@contextmanager
def read_only(*folders):
    """Permissions would not stop root, so the system calls are made to fail. test_disks.py uses a real disk."""
    inside = tuple(map(str, folders))
    real_open, real_connect, real_access = os.open, sqlite3.connect, os.access

    def create(path, flags, *more, **options):
        if str(path).startswith(inside) and flags & os.O_WRONLY:
            raise OSError(30, "Read-only file system")
        return real_open(path, flags, *more, **options)

    def connect(path, *more, **options):
        return real_connect(f"file:{path}?mode=ro" if path.startswith(inside) else path, *more, **options, uri=True)

    with (
        mock.patch("os.open", create),
        mock.patch("sqlite3.connect", connect),
        mock.patch("os.access", lambda path, mode: not path.startswith(inside) and real_access(path, mode)),
    ):
        yield


def test_a_reset_that_a_short_lived_worker_lost_reaches_the_others_and_only_that_conversation(store, address):
    for conversation in ("chat", "another"):
        assert loop(store, conversation, tries=5)[-1] == "stop"
    with read_only(address.parent):
        Guard(conversation="chat", store=SQLiteStore(address)).reset()
    assert loop(store) == CAUGHT
    assert loop(store, "another", tries=1) == ["refuse"]


def test_with_nowhere_to_leave_a_marker_the_worker_itself_remembers(store, address, temporary):
    loop(store, tries=2)
    store.close()
    with read_only(address.parent, temporary):
        Guard(conversation="chat", store=store).reset()
    assert loop(store) == CAUGHT


def test_hooks_that_move_between_the_usual_and_the_temporary_store_trust_neither_past():
    usual = paths.state_folder()
    for _ in range(2):
        assert [loop(SQLiteStore(), tries=1)[0] for _ in range(3)] == CAUGHT
        with read_only(usual):
            assert [loop(SQLiteStore(), tries=1)[0] for _ in range(3)] == CAUGHT


def test_a_strangers_marker_counts_for_nothing(store, address, monkeypatch):
    loop(store, tries=2)
    with read_only(address.parent):
        store.note_gap("chat")
    (marker,) = Path(paths.temporary_folder()).iterdir()
    real = os.lstat
    monkeypatch.setattr(os, "lstat", lambda path: mock.Mock(st_uid=-1) if path == str(marker) else real(path))
    assert loop(store, tries=1) == ["refuse"]


def test_markers_go_once_used_or_old(store, address):
    for conversation in ("chat", "never again"):
        store.note_gap(conversation)
    loop(store)
    (marker,) = address.parent.glob("*gap*")
    os.utime(marker, (0, time.time() - 2 * DAY))
    store.note_gap("later")
    assert not marker.exists()


def test_a_slow_step_holds_no_lock(store, address, monkeypatch):
    monkeypatch.setattr(_database, "_LOCK_SECONDS", 0)
    monkeypatch.setattr(_sqlite, "_QUICK_SECONDS", 0)
    monkeypatch.setattr(_sqlite, "_CONFLICT_SECONDS", 240)
    meanwhile = []

    def slow(history):
        meanwhile.append(loop(SQLiteStore(address), f"another {len(meanwhile)}"))
        if len(meanwhile) == 1:
            Guard(conversation="chat", store=SQLiteStore(address)).after(Call("ls", {}), Result("a"))
        history.results += 10
        return history.results

    assert store.update("chat", slow) == 11
    assert meanwhile == [CAUGHT, CAUGHT]


def test_a_slow_step_that_is_overtaken_again_and_again_gives_up(store, address, monkeypatch):
    monkeypatch.setattr(_sqlite, "_QUICK_SECONDS", 0)
    monkeypatch.setattr(_sqlite, "_CONFLICT_SECONDS", 0)
    with pytest.raises(OSError, match="too many workers"):
        store.update("chat", lambda history: loop(SQLiteStore(address), tries=2))
    assert loop(store) == CAUGHT
