"""The state of a file, and the state in which an edit would leave it. None stands for "cannot tell"."""

from __future__ import annotations

import json

from loopbreak.core.reading.data import first_text
from loopbreak.core.reading.fingerprints import digest_text
from loopbreak.core.records import Frozen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from loopbreak.core.probe import Probe

_OLD_KEYS = ("old_string", "old_str", "oldText", "oldString", "old_text", "search")
_NEW_KEYS = ("new_string", "new_str", "newText", "newString", "new_text", "replace")
_CONTENT_KEYS = ("content", "file_text", "contents")
_ALL_KEYS = ("replace_all", "replaceAll", "allow_multiple")


class FileStates(Frozen):
    before: str
    after: str | None


def foresee(path: str, args: dict[str, Any], probe: Probe) -> FileStates | None:
    """For an edit that is about to run."""
    text = probe.read(path)
    return None if text is None else FileStates(_state(path, text), _predicted(path, args, text))


def current_state(path: str, probe: Probe) -> str | None:
    """For an edit that has run."""
    text = probe.read(path)
    return None if text is None else _state(path, text)


def _state(path: str, text: str) -> str:
    """Line endings do not count, nor does a notebook's formatting: hosts rewrite both as they please."""
    cells = _cells(text) if path.endswith(".ipynb") else None
    return digest_text(_unix(text)) if cells is None else _notebook_state(cells)


def stated(args: dict[str, Any], previous: str | None) -> tuple[str | None, str | None]:
    """The states before and after, from the arguments alone. A write replaces whatever was there: `previous`."""
    swaps = _swaps(args)
    if swaps:
        taken, put = (digest_text("\0".join(sorted(side))) for side in zip(*swaps))
        return taken, put
    content = first_text(args, _CONTENT_KEYS)
    if content is not None:
        return previous, digest_text(_unix(content))
    source = first_text(args, ("new_source",))
    if source is not None and args.get("edit_mode", "replace") == "replace":
        return previous, digest_text(f"{args.get('cell_id')}\0{source}")
    return None, None


def _predicted(path: str, args: dict[str, Any], text: str) -> str | None:
    if "new_source" in args:
        return _predicted_notebook(args, text)
    swaps = _swaps(args)
    if not swaps:
        content = first_text(args, _CONTENT_KEYS)
        return None if content is None else _state(path, content)
    text = _unix(text)
    everywhere = any(args.get(key) for key in _ALL_KEYS)
    for old, new in swaps:
        text = text.replace(old, new, -1 if everywhere else 1)
    return _state(path, text)


def _swaps(args: dict[str, Any]) -> list[tuple[str, str]]:
    swaps = []
    for edit in args["edits"] if isinstance(args.get("edits"), list) else [args]:
        old, new = (first_text(edit, keys) if isinstance(edit, dict) else None for keys in (_OLD_KEYS, _NEW_KEYS))
        if old is None or new is None:
            return []
        swaps.append((_unix(old), _unix(new)))
    return swaps


def _cells(text: str) -> list[list[Any]] | None:
    try:
        return [[cell.get("id"), cell["cell_type"], "".join(cell["source"])] for cell in json.loads(text)["cells"]]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _notebook_state(cells: list[list[Any]]) -> str:
    # A cell that is inserted again gets a new id.
    return digest_text(json.dumps([cell[1:] for cell in cells]))


def _predicted_notebook(args: dict[str, Any], text: str) -> str | None:
    cells = _cells(text) or []
    wanted = args.get("cell_id")
    for index, cell in enumerate(cells):
        if wanted is not None and wanted in (cell[0], f"cell-{index}"):
            written = [None, args.get("cell_type") or cell[1], args["new_source"]]
            mode = args.get("edit_mode")
            cells[index : index + 1] = [] if mode == "delete" else [cell, written] if mode == "insert" else [written]
            return _notebook_state(cells)
    return None


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n") if "\r" in text else text
