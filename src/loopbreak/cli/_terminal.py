"""Printing. Whatever comes from a user's files stays text: it is never markup, and never a control sequence."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click
from rich.console import Console
from rich.text import Text

from loopbreak.core.settings import ConfigError

_TAG_WIDTH = 11


def plain(value: object, style: str = "") -> Text:
    shown = (sign if sign.isprintable() else sign.encode("unicode_escape").decode() for sign in str(value))
    return Text("".join(shown), style)


def say(*parts: str | Text) -> None:
    """One line, never folded, so that a command in it can be copied."""
    line = Text.assemble(*(part if isinstance(part, Text) else plain(part) for part in parts))
    _console().print(line, soft_wrap=True)


def _console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal has the sign ×.
    return Console()


def tagged(tag: str, style: str, text: str) -> None:
    say("  ", plain(tag.ljust(_TAG_WIDTH), style), text)


def explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, UnicodeEncodeError):
        return "an argument is not valid Unicode text"
    return str(error)


@contextmanager
def as_click_errors() -> Iterator[None]:
    """Bad settings and files end the command with their cause, not a traceback."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (ConfigError, OSError, UnicodeEncodeError) as error:
        raise click.ClickException(plain(explain(error)).plain) from None
