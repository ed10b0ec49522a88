"""An `apply_patch` text for one file, as the arguments of an ordinary edit, so that we can follow that file."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def as_edit(patch: str) -> dict[str, Any]:
    """Nothing for a patch that touches several files, or that moves or deletes one."""
    lines = patch.replace("\r\n", "\n").split("\n")
    headers = [line for line in lines if line.startswith("*** ") and ": " in line]
    if len(headers) != 1:
        return {}
    kind, _, path = headers[0].partition(": ")
    hunks: list[list[str]] = [[]]
    for line in lines[lines.index(headers[0]) + 1 :]:
        if line.startswith("@@"):
            hunks.append([])
        elif line.startswith(("+", "-", " ")):
            hunks[-1].append(line)
    if kind == "*** Add File":
        return {"file_path": path.strip(), "content": _side(hunks[0], "+") + "\n"}
    if kind == "*** Update File":
        edits = [{"old_string": _side(hunk, " -"), "new_string": _side(hunk, " +")} for hunk in hunks if hunk]
        return {"file_path": path.strip(), "edits": edits}
    return {}


def _side(hunk: list[str], marks: str) -> str:
    return "\n".join(line[1:] for line in hunk if line[0] in marks)
