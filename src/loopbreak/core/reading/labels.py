"""Short names for calls that are safe to store and show: never a value, a folder, a URL's path or a search text.

When we are unsure whether a word is a name or a value, the label says less.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import takewhile

from loopbreak.core.lazy import any_of, pattern
from loopbreak.core.reading import reports, roles
from loopbreak.core.reading.data import file_name, first_text
from loopbreak.core.reading.programs import PRELUDES, READ_ONLY, moves_working_tree, names, operands
from loopbreak.core.reading.secrets import HIDDEN, hide_secrets
from loopbreak.core.reading.shell import Command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from re import Match

    from loopbreak.core.reading.actions import Action

_WITH_SUBCOMMANDS = names(
    "git gh npm npx pnpm yarn bun deno pip pip3 uv poetry conda cargo go make just mvn gradle gradlew dotnet docker "
    "kubectl helm terraform apt apt-get brew systemctl bundle rails composer swift flutter python python3"
)
_SUBCOMMANDS = names(
    "add apply auth branch build check checkout ci clean clone commit compile compose deploy describe diff exec fetch "
    "fmt format generate get init install issue jest lint list log logs merge mypy pip plan pr ps publish pull push "
    "pytest rebase reset restart restore run show start stash status stop switch sync test tsc typecheck unittest "
    "update upgrade vet vitest bench checks coverage create dev docs down e2e eslint ruff serve up view watch"
)
_WELL_KNOWN = READ_ONLY | PRELUDES | _WITH_SUBCOMMANDS | _SUBCOMMANDS
_TEST_WORDS = names("test pytest jest vitest unittest")
_MOST_STEPS = 3
_RUN_SCRIPTS = names("npm pnpm yarn bun")
_SCRIPT = pattern(r"[a-z][a-z\d:_-]{0,30}")  # test:unit
_PLAIN_NAME = pattern(r"[\w.+:@ \[\]-]{1,80}\Z")  # [id].test.ts
_FILE_NAME = pattern(r"[^@]*(?:\.[A-Za-z]\w{0,9}|[a-z]file)")  # main.py or Makefile
# https://me@example.com:8080/path gives example.com
_HOST = pattern(r"[a-z]{2,10}://(?:[^/?#]{0,600}@)?([\w.-]{1,100})(?::\d{1,5})?(?:[/?#]|\Z)")

_COMMAND_READ = 1000
# The words in these brackets may be values: LIST=(a b), $(cat a) or $((a + 1))
_BRACKETED = pattern(r"(?<=[=$])\((?:[^()]|\([^()]*\))*\)")
# After any of these, we cannot tell which word is a program.
_UNCLEAR = any_of(
    r"(?<=[^\s;&|(])\(",  # a bracket that does not close
    r"\b(?:sudo|env|nice|timeout|xargs|time|exec|stdbuf)(?: -[uCn] [^-\s]\S*| \w+=\S*)*(?= -(?![uCn] [^-]))",  # sudo -r
)
_QUOTES_CLOSE = pattern(r"""(?s)(?:[^'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*""")
_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\."""
# The shell takes the rest of a value that lacks its quotes for a program. It is X in each of these.
_REST_OF_VALUE = pattern(
    rf"(?s){_QUOTED}|(?:"
    r"(?<=[^\s<>;&|)])[;&|)]+"  # login -p ab&X
    r"""|\b(?P<variable>\w{1,60})=[^\s'"\\;&|)]*[;&|)]* +(?!\w+=)"""  # PASSWORD=ab X
    rf""")(?P<word>(?:[^\s'"\\;&|()<>]|{_QUOTED})+)"""
)
_NO_PROGRAM = ":"


def label(action: Action) -> str:
    tool = _plain(action.call.tool) or "a tool"
    if action.command:
        return _command_label(action, action.command) or tool
    url = first_text(action.fields, ("url",))
    host = _HOST.match(url) if url else None
    detail = _plain(host[1]) if host else None if url else _file_label(action)
    return f"{tool} {detail}" if detail else tool


def failure_label(action: Action, output: str) -> str:
    """Of a command with several steps, it names the one that failed, or all that may have."""
    command = action.command
    steps = command.working_steps() if command else []
    text = action.text or ""
    if len(steps) < 2 or _clear_part(text[:_COMMAND_READ]) != text:
        return label(action)
    named = [step for step in steps if reports.blames(output, step.program)]
    if len(named) == 1:
        suspects = named
    elif reports.counts_failures(output):
        suspects = [step for step in steps if not _TEST_WORDS.isdisjoint(step.words)][-1:] or steps[-1:]
    else:
        suspects = [step for step in steps if not moves_working_tree(step.words)] or steps
    labels = dict.fromkeys(filter(None, (_step_label(action, step.words) for step in suspects[-_MOST_STEPS:])))
    return " && ".join(labels) or label(action)


def _file_label(action: Action) -> str | None:
    """A `path` may also be a folder's or a URL's, so the tool must be one for single files."""
    if not action.path or "://" in action.path:
        return None
    name, tool = file_name(action.path), action.call.tool.lower()
    if action.known and action.role == roles.EDIT:
        return _plain(name)
    signs = ("file", "read", "view", "open", "edit") if action.known else ("file",)
    is_for_files = "path" not in action.fields or any(sign in tool for sign in signs)
    is_search = any(sign in tool for sign in ("search", "list", "find", "grep", "glob", "dir", "files", "profile"))
    return _plain(name) if is_for_files and not is_search and _FILE_NAME.fullmatch(name) else None


def _command_label(action: Action, command: Command) -> str | None:
    text = (action.text or "")[:_COMMAND_READ]
    clear = _clear_part(text)
    if clear == action.text:
        return _step_label(action, command.main_words())
    read = Command(clear, {})
    words = read.main_words()
    lacks_main_step = any(step.program == _NO_PROGRAM for step in read.steps) and words[0] in PRELUDES
    return None if lacks_main_step else _step_label(action, words)


def _step_label(action: Action, words: list[str]) -> str | None:
    program = _plain(words[0].removeprefix("./")) if words and " " not in words[0] else None
    if not program or not any(map(str.isalnum, program)):
        return None
    # What is typed into a terminal may as well be a password.
    if "keystrokes" in action.fields and program not in _WELL_KNOWN:
        return None
    if program in _RUN_SCRIPTS and words[1:2] == ["run"] and _SCRIPT.fullmatch("".join(words[2:3])):
        return _plain(" ".join(words[:3]))
    known = takewhile(_SUBCOMMANDS.__contains__, operands(words)[:2] if program in _WITH_SUBCOMMANDS else ())
    return " ".join((program, *known))


def _clear_part(text: str) -> str:
    closed = _QUOTES_CLOSE.match(text)
    text = _BRACKETED.sub("", closed[0] if closed else "")
    unclear = _UNCLEAR.search(text)
    if unclear:
        return _clear_part(text[: unclear.end()].rstrip("("))
    return _REST_OF_VALUE.sub(_without_rest_of_value, text)


def _without_rest_of_value(found: Match[str]) -> str:
    word, variable = found["word"], found["variable"]
    if not word or word in _WELL_KNOWN or word.startswith("./"):
        return found[0]
    if variable and HIDDEN not in hide_secrets(f"{variable}=value", len(variable) + 16):
        return found[0]
    return found[0].removesuffix(word) + _NO_PROGRAM


@lru_cache(maxsize=256)
def _is_no_secret(name: str) -> bool:
    return HIDDEN not in hide_secrets(name, len(name) + 8)


def _plain(name: str) -> str | None:
    return name if _PLAIN_NAME.match(name) and _is_no_secret(name) else None
