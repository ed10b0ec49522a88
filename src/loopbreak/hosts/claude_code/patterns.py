"""The pattern that `/loopbreak allow` writes for a refused call."""

from __future__ import annotations

import os
import re

from loopbreak.core.reading.secrets import HIDDEN, hide_secrets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.reading.actions import Action

_LONGEST_SUBJECT = 200
_PLUMBING = re.compile(r"\s(?:\|(?!\|)|\d?>)")  # the start of | tail -5, or of 2>&1
_OPERAND = re.compile(r"[/.]")  # tests/test_a.py, before which options may stand


def pattern_for(action: Action, project: str) -> str:
    """It has `*` for a command's options, and for what must not go into a file that the team shares."""
    subject = action.subject()
    if subject is None:
        return action.call.tool
    if subject == action.path and subject.startswith(project + os.sep):
        subject = "*" + subject[len(project) :]
    shown = re.sub("…$", "*", hide_secrets(subject, _LONGEST_SUBJECT).replace(HIDDEN, "*"))
    return f"{action.call.tool}({_with_any_options(shown) if action.command else shown})"


def _with_any_options(command: str) -> str:
    pattern, *rest = re.split(r"(\s+)", _PLUMBING.split(command)[0].strip())
    first_space = ""  # of the options that we are passing over
    for space, word in zip(rest[::2], rest[1::2]):
        if word.startswith("-") or word == "*":
            first_space = first_space or space
        else:
            pattern += f"{first_space or space}{'*' if first_space or _OPERAND.search(word) else ''}{word}"
            first_space = ""
    # "npm test *" stands for a bare "npm test" too, but only in a pattern with no other star.
    return f"{pattern.rstrip('*')}*" if "*" in pattern else f"{pattern} *"
