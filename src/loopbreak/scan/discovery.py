"""Which files to scan: those that were named, those in a folder, or the agents' own."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path

from loopbreak.hosts import registry
from loopbreak.scan.files import STDIN, Source
from loopbreak.transcripts.problems import Problem

# OpenClaw keeps a session that was reset under its old name and a date.
_TRANSCRIPT = re.compile(
    r"\.(jsonl?|ndjson|sqlite3?|db|txt|log)(?:\.(?:reset|deleted)\..+)?(?:\.(?:gz|xz|zst))?$", re.I
)
_MAY_BE_ANYTHING = ("txt", "log", "db")
# What the agents keep beside their transcripts.
_COMPANIONS = ("sessions-index.json", "*.meta.json", "sessions.json", "logs.json", "*.trajectory.jsonl",
               "*.trajectory-path.json", "*.checkpoint.*.jsonl", "._*")  # fmt: skip
_PASSED_OVER = (".git", "node_modules", "tool-results", "tool-outputs")
# The files of an OpenClaw export all tell of one session. Only the first of these has all of it.
_EXPORT = ("events.jsonl", "session-branch.json")


def on_this_machine() -> list[Source]:
    files = [file for folder, pattern in registry.transcript_places() for file in sorted(folder.glob(pattern))]
    wanted = (file for file in files if _extension(file.name) and not _was_converted(file))
    return [Source(str(file), size, "warn") for file in wanted if (size := _size(file))]


def named(paths: Iterable[str]) -> list[Source | Problem]:
    found: list[Source | Problem] = []
    for path in paths:
        if path == STDIN or not os.path.isdir(path):
            found.append(Source(path, None if path == STDIN else _size(path)))
        else:
            found += list(_in_folder(path)) or [Problem(path, None, "this folder holds no transcripts", is_error=True)]
    return found


def is_named_like_transcript(file: str) -> bool:
    return bool(_TRANSCRIPT.search(file))


def _in_folder(top: str) -> Iterator[Source | Problem]:
    failures: list[OSError] = []
    for folder, folders, names in os.walk(top, onerror=failures.append):
        folders[:] = sorted(name for name in folders if name not in _PASSED_OVER)
        for name in [name for name in _EXPORT if name in names][:1] if _EXPORT[1] in names else sorted(names):
            extension, file = _extension(name), os.path.join(folder, name)
            if extension and (size := _size(file)) is not None:
                yield Source(file, size, "pass" if extension in _MAY_BE_ANYTHING else "fail" if size else "warn")
    yield from (Problem(error.filename, None, error.strerror or "cannot be read", is_error=True) for error in failures)


def _extension(name: str) -> str | None:
    found = _TRANSCRIPT.search(name)
    return found[1].lower() if found and not any(fnmatch(name, pattern) for pattern in _COMPANIONS) else None


def _was_converted(file: Path) -> bool:
    """Gemini CLI copies a JSON chat into JSON Lines when it is resumed."""
    return file.suffix == ".json" and file.with_suffix(".jsonl").exists()


def _size(file: str | Path) -> int | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None
