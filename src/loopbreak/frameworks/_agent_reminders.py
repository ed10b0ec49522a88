"""Keeps reminders in their places in the requests of the OpenAI Agents SDK, which builds each one anew.

A reminder that came and went would change the prefix that prompt caches and signed thinking rest on. The SDK has no
place to keep one, so we know each by a digest of all the calls and outputs before it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from hashlib import sha256
from threading import Lock
from typing import Any, NamedTuple

from loopbreak.core.records import remember
from loopbreak.frameworks._options import RemindIn
from loopbreak.frameworks._turn import field
from loopbreak.wire.content import with_note

_MOST_KEPT = 10_000


class _Place(NamedTuple):
    position: int  # of an output
    key: str


class Reminders:
    """Those of all the runs of one guarded agent, as a later run sends the earlier turns again."""

    def __init__(self, remind_in: RemindIn) -> None:
        self._in_result = remind_in == "result"
        self._notes: dict[str, str] = {}
        self._lock = Lock()

    def put_in(self, items: list[Any], note: str | None) -> None:
        """Add the earlier reminders to a request's items, and this new one."""
        places = list(_places(items)) if note or self._notes else []
        if note and places and not any(map(_is_from_model, items[places[-1].position + 1 :])):
            self._keep(places[-1].key, note)
        elif note:
            items.append({"role": "user", "content": note})
        for position, key in reversed(places):
            if text := self._notes.get(key):
                self._keep(key, text)
                item = items[position]
                if self._in_result and field(item, "type") == "function_call_output":
                    items[position] = {**item, "output": with_note(item["output"], text, "input_text")}
                else:
                    items.insert(position + 1, {"role": "user", "content": text})

    def restore(self, items: Sequence[Any], note: str) -> None:
        """Take note of one that another process sent after these items."""
        for _, key in list(_places(items))[-1:]:
            self._keep(key, self._notes.get(key, note))

    def _keep(self, key: str, note: str) -> None:
        with self._lock:
            remember(self._notes, key, note, _MOST_KEPT)


def _places(items: Sequence[Any]) -> Iterator[_Place]:
    digest = sha256()
    for position, item in enumerate(items):
        if field(item, "call_id"):
            digest.update(ascii([field(item, name) for name in ("call_id", "name", "arguments", "output")]).encode())
            if str(field(item, "type")).endswith("_output"):
                yield _Place(position, digest.hexdigest())


def _is_from_model(item: object) -> bool:
    return field(item, "role") not in ("user", "system", "developer")
