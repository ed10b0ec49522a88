"""The skill's state file. skills/loop-circuit-breaker/state.schema.json describes it."""

from __future__ import annotations

import json
import os
import sys
import time
from contextlib import contextmanager

from loopbreak.core.state import MAX_AGE
from loopbreak.hosts.openclaw import profile
from loopbreak.stores._base import INCIDENT_SECONDS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    Record = dict[str, Any]

VERSION = 1
_MAX_CALLS = 200
_MAX_INCIDENTS = 100
_NUMBER = (int, float)
_CALL = {"tool": str, "arguments": str, "error": str, "count": int, "last": _NUMBER, "history": str}
_INCIDENT = {"call": str, "tool": str, "count": int, "last": _NUMBER, "resolution": (str, type(None))}
_STATE = {"session": str, "threshold": (int, type(None)), "calls": dict, "incidents": list}


class State:
    def __init__(self, stored: Record) -> None:
        self.session: str = stored.get("session", "default")
        self.threshold: int | None = stored.get("threshold")
        self.calls: dict[str, Record] = stored.get("calls", {})
        self.incidents: list[Record] = stored.get("incidents", [])

    def open_incident(self, key: str) -> Record | None:
        return next((item for item in self.incidents if item["call"] == key and item["resolution"] is None), None)

    def close(self, key: str, resolution: str) -> None:
        incident = self.open_incident(key)
        if incident:
            incident["resolution"] = resolution

    def forget(self, wanted: Callable[[Record], bool], resolution: str) -> int:
        """Drop these calls and close their incidents. Gives how many calls that was."""
        keys = [key for key, call in self.calls.items() if wanted(call)]
        for key in keys:
            del self.calls[key]
            self.close(key, resolution)
        return len(keys)

    def prune(self, now: float) -> None:
        newest_first = sorted((call["last"] for call in self.calls.values()), reverse=True)
        oldest = max([now - MAX_AGE, *newest_first[_MAX_CALLS : _MAX_CALLS + 1]])
        self.forget(lambda call: call["last"] <= oldest, "expired")
        self.incidents = [item for item in self.incidents[-_MAX_INCIDENTS:] if now - item["last"] < INCIDENT_SECONDS]


def state_file() -> str:
    return os.path.join(profile.folder(), "skill-state", "loop-circuit-breaker", "state.json")


@contextmanager
def editing() -> Iterator[State]:
    """The state, locked against other runs, and saved at the end unless there was an error."""
    file = state_file()
    os.makedirs(os.path.dirname(file), 0o700, exist_ok=True)
    with open(f"{file}.lock", "a") as lock:
        _hold(lock.fileno())
        state = State(_load(file))
        state.prune(time.time())
        yield state
        draft = f"{file}.new"
        with open(draft, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
            json.dump({"version": VERSION, **vars(state)}, stream, indent=2)
        os.replace(draft, file)


def _hold(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_LOCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX)


def _load(file: str) -> Record:
    try:
        with open(file, "rb") as stream:
            stored: Record = json.loads(stream.read())
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError) as error:
        return _set_aside(file, f"is not JSON ({error})")
    if not _has(stored, {"version": int}):
        return _set_aside(file, "has no version")
    if stored["version"] > VERSION:
        raise OSError(f"a newer loopbreak wrote {file} (format {stored['version']}); upgrade this one")
    sound = (
        _has(stored, _STATE)
        and all(_has(call, _CALL) for call in stored["calls"].values())
        and all(_has(incident, _INCIDENT) for incident in stored["incidents"])
    )
    return stored if sound else _set_aside(file, "does not follow state.schema.json")


def _has(record: object, fields: Record) -> bool:
    return isinstance(record, dict) and all(isinstance(record.get(name, ...), kind) for name, kind in fields.items())


def _set_aside(file: str, fault: str) -> Record:
    kept = f"{file}.corrupt-{time.time_ns()}"
    os.replace(file, kept)
    print(f"{file} {fault}. It is kept as {kept}, and the state starts over.", file=sys.stderr)
    return {}
