"""The two edits to `loopbreak.toml` that plugins make too, and so without a TOML library. Comments are kept."""

from __future__ import annotations

import json
import os
import re

from loopbreak._config import parse, read_text
from loopbreak._paths import user_config_file
from loopbreak.core.reading import roles
from loopbreak.core.settings import ConfigError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def allow(file: str, pattern: str, why: str) -> bool:
    """Record a false alarm. False if the file already allows the pattern."""
    text, settings = _current(file)
    tools = settings.get("tools", [])
    if any(tool["match"] == pattern and tool.get("role") == roles.ALLOWED for tool in tools):
        return False
    entry = {"match": pattern, "role": roles.ALLOWED, "why": why}
    lines = ["[[tools]]", *(f"{key} = {_quoted(value)}" for key, value in entry.items()), ""]
    newline = line_ending(text)
    gap = "" if not text else newline if text.endswith("\n") else newline * 2
    save(file, text + gap + newline.join(lines), {**settings, "tools": [*tools, entry]})
    return True


def set_mode(file: str, mode: str) -> None:
    text, settings = _current(file)
    if "mode" in settings:
        text = re.sub(r"""(?m)^([ \t]*mode[ \t]*=[ \t]*)["']\w+["']""", lambda at: at[1] + _quoted(mode), text, count=1)
    else:
        text = f"mode = {_quoted(mode)}{line_ending(text)}{text}"
    save(file, text, {**settings, "mode": mode})


def replace_file(file: str, text: str) -> None:
    """All at once or not at all, through a link if it is one, and with the permissions that it had."""
    target = os.path.realpath(file)
    draft = f"{target}.{os.getpid()}.tmp"
    os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        with open(draft, "w", encoding="utf-8", newline="") as stream:
            if os.path.exists(target):
                os.chmod(draft, os.stat(target).st_mode)
            stream.write(text)
        os.replace(draft, target)
    finally:
        if os.path.exists(draft):
            os.remove(draft)


def _current(file: str) -> tuple[str, dict[str, Any]]:
    text = read_text(file) if os.path.exists(file) else ""
    return text, parse(text, file, trusted=file == user_config_file())


def save(file: str, text: str, meant: dict[str, Any]) -> None:
    if parse(text, f"{file} was left as it is, because it would become wrong", trusted=True) != meant:
        raise ConfigError(f"{file}: its layout is unusual, so make this change by hand")
    try:
        replace_file(file, text)
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}") from None


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def line_ending(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
