"""A history as JSON text, and back."""

from __future__ import annotations

import json
from collections.abc import MutableMapping

from loopbreak.core import rules  # noqa: F401 (their notes are stored records too)
from loopbreak.core.state import Agent, Entry, History, Settled, Stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any

VERSION = 2
_KIND = "@"
_NO_DEFAULT = object()
_LONG_TABLES = {"entries": Entry, "settled": Settled}


def dumps(history: History) -> str:
    return _text({"version": VERSION, "history": history})


def loads(text: str | bytes | None) -> History:
    """A history that cannot be read starts over, or it would switch the guard off for good."""
    try:
        saved = _value(text)
        # Version 1 has no number. A 0.1.0 that shares the store writes its fields beside ours, and is then the later.
        if "agents" in saved:
            from loopbreak.core.upgrade import from_version_1

            return from_version_1(saved)
        history = saved["history"]
    except (ValueError, TypeError, AttributeError, LookupError):
        return History()
    return history if isinstance(history, History) else History()


def dumps_apart(history: History) -> tuple[str, dict[str, str]]:
    """The history with its agents in outline, and by name each agent that we have in full."""
    outlines, texts = dict(history.agents), {}
    for name, agent in history.agents.items():
        if not agent.is_outline:
            outlines[name] = agent.outline()
            texts[name] = _text(agent.but(**{table: _packed(getattr(agent, table)) for table in _LONG_TABLES}))
    return dumps(history.but(agents=outlines)), texts


def fill_in(history: History, name: str, text: str | bytes | None) -> None:
    """Put the agent in the place of its outline. One that cannot be read starts over."""
    if name in history.agents and history.agents[name].is_outline:
        agent = _value(text)
        agent = agent if isinstance(agent, Agent) else Agent()
        tables = {table: _PackedTable(getattr(agent, table), kind) for table, kind in _LONG_TABLES.items()}
        history.agents[name] = agent.but(**tables)


class _PackedTable(MutableMapping):  # type: ignore[type-arg]
    """Its records stay JSON text until they are used. A step uses one or two of several hundred."""

    def __init__(self, rows: dict[str, Any], kind: type[Stored]) -> None:
        self.rows, self._kind = rows, kind

    def __getitem__(self, key: str) -> Any:
        if isinstance(self.rows[key], str):
            self.rows[key] = _value(self.rows[key])
        if not isinstance(self.rows[key], self._kind):
            self.rows[key] = self._kind()
        return self.rows[key]

    def __setitem__(self, key: str, record: Stored) -> None:
        self.rows[key] = record

    def __delitem__(self, key: str) -> None:
        del self.rows[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def values(self) -> Any:
        return dict(self).values()  # Unlike the usual view, it can be reversed.

    def __len__(self) -> int:
        return len(self.rows)


def _packed(table: Mapping[str, Stored]) -> dict[str, str]:
    rows = table.rows if isinstance(table, _PackedTable) else table
    return {key: row if isinstance(row, str) else _text(row) for key, row in rows.items()}


def _text(value: object) -> str:
    return json.dumps(value, default=_as_json, separators=(",", ":"))


def _value(text: str | bytes | None) -> Any:
    """None if it cannot be read."""
    try:
        return json.loads(text or "null", object_hook=_as_record)
    except (ValueError, TypeError):
        return None


def _as_json(record: Stored | _PackedTable) -> dict[str, Any]:
    if isinstance(record, _PackedTable):
        return dict(record)
    kind = type(record)
    fields = {name: value for name, value in vars(record).items() if value != getattr(kind, name, _NO_DEFAULT)}
    return {_KIND: kind.__name__, **fields}


def _as_record(fields: dict[str, Any]) -> object:
    name = fields.get(_KIND)
    if not isinstance(name, str) or name not in Stored.kinds:
        return fields
    del fields[_KIND]
    return Stored.kinds[name](**fields)
