"""Which files to scan: those that were named, those in a folder, or the agents' own."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path

from loopbreak.hosts import registry
from loopbreak.scan.files import STDIN, Source
from loopbreak.scan.formats import DATABASE_READERS, READERS
from loopbreak.transcripts.problems import Problem

# run.jsonl, run.json.gz, or a session that was set aside: run.jsonl.reset.2026-01-02
_TRANSCRIPT = re.compile(
    r"\.(jsonl?|ndjson|sqlite3?|db|txt|log)(?:\.(?:reset|deleted)\..+)?(?:\.(?:gz|xz|zst))?$", re.I
)
_MAY_BE_ANYTHING = ("txt", "log", "db")
_READERS = (*READERS, *DATABASE_READERS)
_PASSED_OVER = {".git", "node_modules", "._*", *(name for reader in _READERS for name in reader.companions)}


def on_this_machine() -> list[Source]:
    files = [file for folder, pattern in registry.transcript_places() for file in sorted(folder.glob(pattern))]
    return [Source(str(file), size, "warn") for file in files if _extension(file) and (size := _size(file))]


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
        folders[:] = sorted(name for name in folders if not _is_passed_over(name))
        for name in sorted(names):
            extension, file = _extension(Path(folder, name)), os.path.join(folder, name)
            if extension and (size := _size(file)) is not None:
                yield Source(file, size, "pass" if extension in _MAY_BE_ANYTHING else "fail" if size else "warn")
    yield from (Problem(error.filename, None, error.strerror or "cannot be read", is_error=True) for error in failures)


def _extension(file: Path) -> str | None:
    """None for a file that is no transcript, or only a copy of one."""
    found = _TRANSCRIPT.search(file.name)
    if not found or _is_passed_over(file.name) or any(reader.is_copy(file) for reader in _READERS):
        return None
    return found[1].lower()


def _is_passed_over(name: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in _PASSED_OVER)


def _size(file: str | Path) -> int | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None
