"""A history as JSON text, and back."""

from __future__ import annotations

import json

from loopbreak.core import rules  # noqa: F401 (their notes are stored records too)
from loopbreak.core.state import History, Stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSION = 2
_KIND = "@"


def dumps(history: History) -> str:
    return json.dumps({"version": VERSION, "history": history}, default=_as_json, separators=(",", ":"))


def loads(text: str | bytes | None) -> History:
    """A history that cannot be read starts over, or it would switch the guard off for good."""
    try:
        saved = json.loads(text or "{}", object_hook=_as_record)
        # Version 1 has no number. A 0.1.0 that shares the store writes its fields beside ours, and is then the later.
        if "agents" in saved:
            from loopbreak.core.upgrade import from_version_1

            return from_version_1(saved)
        history = saved["history"]
    except (ValueError, TypeError, AttributeError, LookupError):
        return History()
    return history if isinstance(history, History) else History()


def _as_json(record: Stored) -> dict[str, Any]:
    return {_KIND: type(record).__name__, **{name: value for name, value in vars(record).items() if value != {}}}


def _as_record(fields: dict[str, Any]) -> object:
    name = fields.get(_KIND)
    if not isinstance(name, str) or name not in Stored.kinds:
        return fields
    del fields[_KIND]
    return Stored.kinds[name](**fields)
