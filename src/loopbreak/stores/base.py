"""What the guard needs of a store: a place for histories, and a log of incidents."""

from __future__ import annotations

import json
from codecs import unicode_escape_encode
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from loopbreak.core.incidents import Incident
from loopbreak.core.state import History

Value = TypeVar("Value")

DAY = 24 * 3600
HISTORY_SECONDS = DAY
LIMITS_SECONDS = 90 * DAY  # for a history that counts towards a limit of the user's
INCIDENT_SECONDS = 90 * DAY
TOO_MANY_WRITERS = "too many workers write to one conversation"
_FIELDS_IN_USE = {"conversation", "agent", "rule", "label", "action", "first", "last", "resolution"}


class StoreUnavailable(OSError):
    """The store cannot be used just now. The text names the cause and holds none of the user's data."""

    def __init__(self, cause: str, already_reported: bool = False) -> None:
        super().__init__(cause)
        self.already_reported = already_reported


class Histories:
    """Where conversations' histories are kept."""

    def update(self, conversation: str, change: Callable[[History], Value], agent: str = "") -> Value:
        """Run `change` on the history and save it, as one atomic step. Gives what `change` gave.

        `change` is run again if another worker came first, so it must have no other effect. It is a step of `agent`
        ("" is the main one): the other agents' entries, settled ids and notes may look empty, and are not saved.
        """
        raise NotImplementedError

    def note_gap(self, conversation: str) -> None:
        """A step has been missed, so no worker may go by what came before. Never raises, and waits for no lock.

        `update` does this by itself when it raises StoreUnavailable.
        """
        raise NotImplementedError


class IncidentLog:
    """Where incidents are written down, and the calls of each tool are counted."""

    def record(self, incident: Incident) -> Incident:
        """Add it, or continue the open one of the same conversation, agent, rule and label. Gives what is kept."""
        raise NotImplementedError

    def resolve(self, conversation: str, resolution: str, *, agent: str | None = None) -> int:
        """Close the open incidents, or those of one agent ("" is the main one). Gives how many."""
        raise NotImplementedError

    def count(self, tool: str, counts: Mapping[str, int]) -> None:
        """Add to today's counts of this tool, such as {"calls": 1}. A log may leave them out."""


class Store(Histories, IncidentLog):
    """What `SQLiteStore` and `RedisStore` have in common. In a `with` statement, it is closed at the end."""

    def incidents(self, conversation: str | None = None, *, limit: int = 100) -> list[Incident]:
        """The latest `limit` incidents, newest first: of one conversation, or of all.

        Raises OSError if the store cannot be read.
        """
        raise NotImplementedError

    def histories(self, since: float) -> dict[str, History]:
        """By name, the conversations that were active after `since`, in seconds since 1970. The latest comes first.

        Those that had no incident may be left out.
        """
        raise NotImplementedError

    def counts(self, since: float = 0) -> dict[str, dict[str, int]]:
        """By tool, what has been counted from the day (UTC) of `since` on, a time in seconds since 1970."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of connections, threads and what is held in memory. Nothing is lost, and the next use reopens it."""

    def __enter__(self: AnyStore) -> AnyStore:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


# After its class: to name that in quotes would start Python's compiler, which takes a hook half a millisecond.
AnyStore = TypeVar("AnyStore", bound=Store)


def newer_format(version: int) -> str:
    return f"a newer loopbreak wrote it (format {version}); upgrade this one"


def check_limit(limit: int) -> None:
    if type(limit) is not int or limit < 0:
        raise ValueError(f"limit must be an integer of 0 or more, not {limit!r}")


def escaped(name: str) -> str:
    """Printable ASCII, different for different names: drivers reject lone surrogates, and may stop at a NUL."""
    return unicode_escape_encode(name)[0].decode()


def unescaped(name: str) -> str:
    return name.encode().decode("unicode_escape", "replace")


def json_from(text: str | bytes | None, kind: type[Value]) -> Value:
    """An empty `kind` for whatever is not one."""
    try:
        value = json.loads(text or "null")
    except (ValueError, TypeError):
        return kind()
    return value if isinstance(value, kind) else kind()


def is_incident(record: Any) -> bool:
    return isinstance(record, dict) and record.keys() >= _FIELDS_IN_USE
