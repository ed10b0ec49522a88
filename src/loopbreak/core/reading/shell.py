"""What a shell command does, read from its text. Whatever we cannot read may write."""

from __future__ import annotations

import re
from functools import lru_cache

from loopbreak.core.lazy import pattern
from loopbreak.core.reading import programs, roles
from loopbreak.core.records import Frozen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# Past this a command is a script or a file's content, and only its beginning is read.
_READ_LIMIT = 8000
_QUOTED = r"""'[^']*'|"[^"\\]*(?:\\.[^"\\]*)*"|\\."""  # 'a b', "a \" b" or \;
_HARMLESS_REDIRECT = r">&[\d-]|&?>>? ?/dev/\w+"  # 2>&1 or > /dev/null
_PLAIN = r"""[^'"\\;&|()\n#>]*"""
_SPECIAL = rf"""(?=['"\\#>]|&>)(?:{_QUOTED}|(?<=\S)#|{_HARMLESS_REDIRECT}|(?P<redirect>&?>))"""
# A comment, or one program with its arguments: make all > log &
_STEP = pattern(
    rf"(?:#[^\n]*|(?=[^\s;&|()]|&>)(?P<text>{_PLAIN}(?:{_SPECIAL}{_PLAIN})*)(?P<then>&&?|\|[|&]?)?)[\s;]*", re.S | re.A
)
# A redirect, which is left out, or a word: > log, or "a b"c
_WORD = pattern(
    rf"""(?:(?=[0-9&<>])\d?(?:{_HARMLESS_REDIRECT}|(?:&?>>?|<<?) ?\S*)|((?:[^\s'"\\<>]+|{_QUOTED})+))\s*""", re.S | re.A
)
_QUOTES_OR_REDIRECTS = pattern(r"""['"\\<>]""")
# sleep .5, sleep 5m, Start-Sleep -Milliseconds 500, time.sleep(delay), usleep 500 or timeout /t 5
_SLEEP = pattern(
    r"(?i)(?:(?<![a-z])(?P<micro>u)?sleep(?: -(?P<flag>[sm])\w{0,12})?|\btimeout /t|\bread -\w?t)"
    r"(?:[ (]{1,3}[\"']?(?:(?P<amount>\d{0,9}\.?\d{1,9})(?P<unit>[smhd]?)|[$`]|infinity)|\(\w)"
)
# setTimeout(go, 500) or ping -n 6 127.0.0.1
_OTHER_PAUSE = pattern(r"set[tT]imeout\(|waitForTimeout\(|\bping -[nc] \d{1,4} (?:127\.0\.0\.1|localhost) ?>")
_CUES_OF_SLEEP = ("sleep", "timeout /", "timeout(", "read -", "ping -")  # far quicker to find than those two
_UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86400}
# | tail -20 or | head -n 40, at the end
_WINDOW = pattern(r"\| ?(?:tail|head)(?: -(?:n ?|-lines[ =])?(\d{1,6}))?\s{0,4}\Z")
_DEFAULT_WINDOW = 10
# python3 -c "print('ready')", also as a here-document
_PRINTS_A_CONSTANT = pattern(
    r"""(?:python[\d.]{0,5}|node)(?: -| -[ce])? ?(?:<< ?['"]?\w{1,20}['"]?\n|['"])"""
    r"""(?:\s{0,8}(?:print|console\.log)\((?:\\?'[^'\n]{0,200}'|\\?"[^"\n]{0,200}"|\d{0,9})\);?){1,5}"""
    r"""(?:\n\w{1,20}|['"])\s{0,4}"""
)
_WAITS = frozenset({"wait", "watch", "--wait", "--watch", "wait-process", "wait-job"})
_UNKNOWN_SLEEP = 1.0
_PASSES_OUTPUT_ON = programs.names("tee exit")
_NOTE_WRITERS = programs.names("echo printf cat date cd")


class Step:
    """One program with its arguments. It has no words if it only sets variables. It is not changed once it is made."""

    def __init__(self, text: str, redirect: str, then: str) -> None:
        words = [*filter(None, _WORD.findall(text))] if _QUOTES_OR_REDIRECTS.search(text) else text.split()
        self.words = words = programs.unwrapped(words)
        self.program = words[0] if words else ""
        self.writes_to_file = bool(redirect)
        self.then = then  # the operator after it, other than ; or a new line
        self.role = programs.role_of(words) if words else roles.READ
        self.waits = not _WAITS.isdisjoint(words)
        self.edits_files = self.role == roles.WRITE and programs.edits_files(words)
        self.moves_working_tree = self.program == "git" and programs.moves_working_tree(words)
        self.uses_network = self.program in programs.MAY_USE_NETWORK and programs.uses_network(words)


# Different commands share many of their steps, such as `cd app` and `tail -20`.
_step = lru_cache(maxsize=512)(Step)


class Window(Frozen):
    """The lines that a closing `head` or `tail` lets through."""

    lines: int
    command: str  # the whole command without that number


class Command:
    def __init__(self, text: str, own_programs: Mapping[str, str]) -> None:
        """`own_programs` gives the roles of programs that only this agent's shell has."""
        self._text = text
        self.role = roles.READ
        self.edits = False  # it rewrites a file
        self.restores = False  # it moves the working tree or the shell itself, even with an answer seen before
        self.directory: str | None = None  # where its last `cd` goes
        self.background = self.uses_network = self.echoes_status = False
        self.hides_status = False  # the exit status is a reader's, and not that of the last program that does something
        self.window: Window | None = None
        self.echoed: list[str] = []  # what its `echo` steps print
        self._waits = self._next_step_hides_status = False
        head = _without_file_content(text[:_READ_LIMIT], own_programs)
        self.steps: list[Step] = []
        self._programs: set[str] = set()
        for parts in _STEP.findall(head):
            if parts[0]:
                self._add(_step(*parts), own_programs)
        if self.hides_status:
            last = self.steps[-1]
            self.echoes_status = last.program == "echo" and any("$?" in word for word in last.words)
            self.window = _window(text)
        if len(head) < len(text) or "`" in head or ("$(" in head and '"' in head):
            self._may_write()
        if self.steps and self._programs <= programs.SHELL_STATE:
            self.restores = True
        self.sleep = _seconds_asleep(head if self.edits else text) or (_UNKNOWN_SLEEP if self._waits else 0)

    def main_words(self) -> list[str]:
        """Those of the step that a person would name the command by."""
        main = [step for step in self.steps if step.program not in programs.PRELUDES] or self.steps
        return main[0].words if main else []

    def working_steps(self) -> list[Step]:
        """Those that may write. The others only prepare for them, or pass their output on."""
        return [
            step
            for step in self.steps
            if step.program not in programs.PRELUDES | _PASSES_OUTPUT_ON and step.role == roles.WRITE
        ]

    def moves_first(self) -> bool:
        """Whether it plainly moves the state before another step, as `git checkout HEAD~1 && npm test` does."""
        moves = [at for at, step in enumerate(self.steps) if step.moves_working_tree]
        return bool(moves) and moves[0] < len(self.steps) - 1

    def may_write_first(self) -> bool:
        """Whether the step that failed may have followed one that did something, as a test follows a build."""
        working = self.working_steps()
        if len(working) > 1 or (self.edits and len(self.steps) > 1):
            return True
        return bool(working) and working[0].then == "&&" and self.steps[-1].program not in programs.INERT

    def only_appends(self) -> bool:
        return ">>" in self._text and all(step.program in _NOTE_WRITERS for step in self.steps)

    def does_nothing(self) -> bool:
        only_echoes = self.role == roles.READ and self._programs <= programs.INERT and "$" not in self._text
        is_script = self._text.startswith(("python", "node"))
        return only_echoes or (is_script and bool(_PRINTS_A_CONSTANT.fullmatch(self._text)))

    def ends_in_search(self) -> bool:
        """Then an exit status of 1 means "no match"."""
        return bool(self.steps) and self.steps[-1].program in programs.SEARCHES

    def _add(self, step: Step, own_programs: Mapping[str, str]) -> None:
        role = own_programs.get(step.program) or step.role
        self._programs.add(step.program)
        if step.words:
            self.steps.append(step)
            self.uses_network = self.uses_network or step.uses_network
            self.hides_status, self._waits = self._next_step_hides_status, self._waits or step.waits
        if step.program in ("cd", "pushd", "popd"):
            self.directory = " ".join(step.words)
        elif step.program == "echo":
            self.echoed += [word.strip("'\"") for word in step.words[1:]]
        elif role == roles.WRITE:
            if step.program not in _PASSES_OUTPUT_ON:
                self.hides_status, self._next_step_hides_status = False, step.then not in ("&&", "&")
            self._may_write()
            self.edits, self.restores = self.edits or step.edits_files, self.restores or step.moves_working_tree
        elif role != roles.READ and (role != roles.OPEN or self.role == roles.READ):
            self.role = role
        if step.then == "&":
            self.background = True
        if step.writes_to_file:
            self._may_write()
            self.edits = self.edits or step.program in programs.PRINTERS

    def _may_write(self) -> None:
        if self.role in (roles.READ, roles.OPEN):
            self.role = roles.WRITE


def _seconds_asleep(text: str) -> float:
    lowered = text.lower()
    for cue in _CUES_OF_SLEEP:
        if cue in lowered:
            return sum(map(_seconds, _SLEEP.finditer(text))) or (_UNKNOWN_SLEEP if _OTHER_PAUSE.search(text) else 0)
    return 0


def _seconds(sleep: re.Match[str]) -> float:
    if not sleep["amount"]:
        return _UNKNOWN_SLEEP
    unit = 1e-6 if sleep["micro"] else 1e-3 if sleep["flag"] in ("m", "M") else _UNIT_SECONDS.get(sleep["unit"], 1)
    return float(sleep["amount"]) * unit


def _window(text: str) -> Window | None:
    found = _WINDOW.search(text, max(len(text) - 40, 0))
    return Window(int(found[1] or _DEFAULT_WINDOW), text[: found.start()].rstrip()) if found else None


def _without_file_content(text: str, own_programs: Mapping[str, str]) -> str:
    """What follows the line of a here-document, or of an editing program, is a file's content."""
    if "<<" not in text and not (own_programs and own_programs.get(text.partition(" ")[0]) == roles.EDIT):
        return text
    line_end = text.find("\n", text.find("<<") + 1)
    return text[:line_end] if line_end > 0 else text
