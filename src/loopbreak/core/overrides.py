"""The user's word on some tools: the entries of `[[tools]]`."""

from __future__ import annotations

from functools import cached_property

from loopbreak.core.reading.fingerprints import digest_text
from loopbreak.core.records import Frozen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence


LIMIT_RULES = ("budget", "call-limit")  # They enforce the user's own word, and detect nothing.


class Override(Frozen):
    """It applies to the calls that match `Tool` or `Tool(subject)`, where `*` stands for anything."""

    match: str
    role: str | None = None
    mode: str | None = None
    refuse_at: int | None = None
    max_identical: int | None = None
    max_calls: int | None = None
    per: str = "turn"
    ignore_args: Sequence[str] = ()
    ignore_fields: Sequence[str] = ()
    exact: bool = False
    failed: Callable[[object], bool | None] | None = None
    compare: Callable[[object], object] | None = None
    why: str = ""
    keeps_limits: bool = False  # its mode, or the role "allow", leaves the LIMIT_RULES as they are

    @cached_property
    def key(self) -> str:
        """Names its counts in the history. Its pattern may hold an argument's value."""
        return digest_text(f"{self.match} {self.max_identical} {self.max_calls}")[:8]

    def matches(self, tool: str, is_shell: bool, subject: str | None) -> bool:
        name, bracket, rest = self.match.partition("(")
        # One project file serves every agent, so `Bash` stands for each one's shell.
        if not (_glob(name, tool) or (is_shell and name == "Bash")):
            return False
        if not bracket or subject is None:
            return not bracket
        # A pattern that was copied from a web page may have spaces that do not break.
        wanted, subject = rest[:-1].replace("\xa0", " "), subject.replace("\xa0", " ")
        return _glob(wanted, subject) or wanted == f"{subject} *"


def _glob(pattern: str, text: str) -> bool:
    if "*" not in pattern:
        return pattern == text
    first, *middle, last = pattern.split("*")
    position = len(first)
    for part in middle:
        position = text.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return text.startswith(first) and text.endswith(last) and position <= len(text) - len(last)
