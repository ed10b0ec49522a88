"""The `--since` option."""

import re
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 24 * 3600, "w": 7 * 24 * 3600}
_AGE = re.compile(r"(\d{1,9}(?:\.\d+)?)([smhdw])")  # 12h


def since_option(help: str) -> Callable[[Any], Any]:
    """Passes `since` as seconds since 1970, or None."""
    return click.option("--since", metavar="WHEN", callback=lambda context, option, text: _moment(text), help=help)


def _moment(text: str | None) -> float | None:
    if text is None:
        return None
    if age := _AGE.fullmatch(text):
        return time.time() - float(age[1]) * _SECONDS[age[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise click.BadParameter("give an age such as 30m, 12h or 7d, or a date such as 2026-01-31T18:00") from None
