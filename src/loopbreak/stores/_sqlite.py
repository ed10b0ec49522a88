"""History and incidents in an SQLite file, for the processes of one machine."""

from __future__ import annotations

import json
import os
import time

from loopbreak.core import saving
from loopbreak.core.incidents import continued
from loopbreak.stores._base import (
    HISTORY_SECONDS,
    INCIDENT_SECONDS,
    Store,
    check_limit,
    escaped,
    history_from,
    is_incident,
    json_from,
    unescaped,
)
from loopbreak.stores._database import Database

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from sqlite3 import Connection
    from typing import Any, TypeVar

    from loopbreak.core.incidents import Incident
    from loopbreak.core.state import History

    Value = TypeVar("Value")


class SQLiteStore(Store):
    """`path` defaults to the file that the hooks use, in the user's state folder. Threads may share one store."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        file = None if path is None else os.fsdecode(path)
        if file in ("", ":memory:"):
            raise ValueError(f"path must name a file, not {file!r}; a Guard with no store keeps its history in memory")
        self._database = Database(file and os.path.abspath(os.path.expanduser(file)))

    def incidents(self, conversation: str | None = None, *, limit: int = 100) -> list[Incident]:
        """The latest incidents, newest first: of one conversation, or of all."""
        check_limit(limit)
        where, values = _matching(conversation=conversation)
        query = f"SELECT record FROM incidents WHERE {where} AND state != 'draft' ORDER BY last DESC LIMIT ?"
        return list(filter(is_incident, (json_from(text, dict) for (text,) in self._rows(query, *values, limit))))

    def _update(self, conversation: str, change: Callable[[History], Value]) -> Value:
        def update(database: Connection) -> Value:
            before, known_miss = _load(database, conversation, "history, missed")
            miss = self._database.last_miss()
            history = history_from(before, before is not None and miss != known_miss)
            value = change(history)
            after = saving.dumps(history)
            if after != before:
                _save(database, conversation, history=after, missed=miss)
            return value

        return self._database.transact(update)

    def _update_notes(self, conversation: str, change: Callable[[dict[str, Any]], Value]) -> Value:
        """A host adapter's own notes on the conversation, which outlast a reset."""

        def update(database: Connection) -> Value:
            (before,) = _load(database, conversation, "notes")
            notes = json_from(before, dict)
            value = change(notes)
            after = json.dumps(notes)
            if after != before:
                _save(database, conversation, notes=after)
            return value

        return self._database.transact(update)

    def _notes(self, conversation: str) -> dict[str, Any]:
        rows = self._rows("SELECT notes FROM conversations WHERE id = ?", escaped(conversation))
        return json_from(rows[0][0] if rows else None, dict)

    def _histories(self, since: float) -> dict[str, History]:
        """The conversations that were active after `since`, the latest first."""
        query = "SELECT id, history FROM conversations WHERE updated > ? ORDER BY updated DESC"
        return {unescaped(str(name)): history_from(text) for name, text in self._rows(query, since)}

    def _record(self, incident: Incident) -> Incident:
        where, key = _matching(
            **{name: incident.get(name) or "" for name in ("conversation", "agent", "rule", "label")}
        )

        def record(database: Connection) -> Incident:
            _clean_up(database)
            unresolved = f"FROM incidents WHERE {where} AND state != 'closed'"
            row = database.execute(f"SELECT record {unresolved}", key).fetchone()
            earlier = json_from(row and row[0], dict)
            latest = continued(earlier, incident) if is_incident(earlier) else incident
            values = (*key, "open" if latest["action"] else "draft", latest["last"], json.dumps(latest))
            database.execute(f"DELETE {unresolved}", key)
            database.execute("INSERT INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?)", values)
            return latest

        return self._database.transact(record)

    def _resolve(self, conversation: str, resolution: str, *, agent: str | None = None) -> int:
        where, key = _matching(conversation=conversation, agent=agent)

        def resolve(database: Connection) -> int:
            database.execute(f"DELETE FROM incidents WHERE {where} AND state = 'draft'", key)
            query = f"SELECT rowid, record FROM incidents WHERE {where} AND state = 'open'"
            rows = database.execute(query, key).fetchall()
            for row, text in rows:
                closed = json.dumps({**json_from(text, dict), "resolution": resolution})
                database.execute("UPDATE incidents SET state = 'closed', record = ? WHERE rowid = ?", (closed, row))
            return len(rows)

        return self._database.transact(resolve)

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self._database.transact(lambda database: database.execute(query, values).fetchall(), writes=False)


def _matching(**columns: object) -> tuple[str, list[str]]:
    """A condition and its values. None matches anything."""
    given = {column: escaped(str(value)) for column, value in columns.items() if value is not None}
    return " AND ".join(f"{column} = ?" for column in given) or "1", list(given.values())


def _load(database: Connection, conversation: str, columns: str) -> Any:
    query, name = f"SELECT {columns} FROM conversations WHERE id = ?", escaped(conversation)
    row = database.execute(query, (name,)).fetchone()
    if row is None:
        _clean_up(database)
        database.execute("INSERT INTO conversations (id, updated) VALUES (?, ?)", (name, time.time()))
        row = database.execute(query, (name,)).fetchone()
    return row


def _save(database: Connection, conversation: str, **columns: object) -> None:
    query = f"UPDATE conversations SET {' = ?, '.join(columns)} = ?, updated = ? WHERE id = ?"
    database.execute(query, (*columns.values(), time.time(), escaped(conversation)))


def _clean_up(database: Connection) -> None:
    now = time.time()
    database.execute("DELETE FROM conversations WHERE updated < ?", (now - HISTORY_SECONDS,))
    database.execute("DELETE FROM incidents WHERE state = 'draft' AND last < ?", (now - HISTORY_SECONDS,))
    database.execute("DELETE FROM incidents WHERE state IN ('open', 'closed') AND last < ?", (now - INCIDENT_SECONDS,))
