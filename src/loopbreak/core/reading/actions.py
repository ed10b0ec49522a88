"""A call as the rules see it: its fingerprint, and what it does."""

from __future__ import annotations

import json
import os.path
from itertools import islice

from loopbreak.core.lazy import pattern
from loopbreak.core.overrides import LIMIT_RULES
from loopbreak.core.reading import edits, roles
from loopbreak.core.reading.data import file_name, first_text
from loopbreak.core.reading.fingerprints import MAX_SIZE, digest_text, fingerprint, short_id, with_whole_numbers
from loopbreak.core.reading.patches import as_edit
from loopbreak.core.reading.programs import is_reading_query
from loopbreak.core.reading.shell import Command
from loopbreak.core.reading.tools import annotated, described, role_of_action

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from loopbreak.core.events import Call
    from loopbreak.core.overrides import Override
    from loopbreak.core.probe import Probe
    from loopbreak.core.reading.shell import Window
    from loopbreak.core.reading.tools import Tool

_COMMAND_KEYS = ("command", "cmd", "keystrokes")
_PATH_KEYS = ("file_path", "path", "filePath", "notebook_path", "absolute_path", "target_file", "filename")
_QUERY_KEYS = ("sql", "query", "statement", "sql_query")
_PATCH_KEYS = ("input", "patch", "patchText", "command")
_BACKGROUND_KEYS = frozenset({"run_in_background", "is_background", "background"})
_NONE: frozenset[str] = frozenset()
_SHELLS = ("sh", "bash", "zsh")
_SHORT_MESSAGE = 300
_LONGEST_GIST, _GIST_ITEMS, _GIST_DEPTH = 400, 8, 3
_NOTE_FILE = pattern(r"(?i)(?:notes?|progress|status|journal|log|scratch\w*|memory)\.(?:md|txt|log)\Z")
_SHORTEST_ECHO, _LONGEST_ECHO = 3, 2000


class Action:
    """It refers to the call's arguments, so it never goes into the history. It is not changed once it is made."""

    def __init__(
        self,
        call: Call,
        tools: Mapping[str, Tool],
        programs: Mapping[str, str],
        overrides: Sequence[Override],
        probe: Probe | None = None,
    ) -> None:
        """With a `probe`, it also reads the file that the call is about to edit."""
        self.call = call
        self._tool = tool = described(call.tool, tools)
        self.id = None if call.id is None else short_id(call.id)
        self.batch = None if call.batch is None else str(short_id(call.batch))
        self.args = args = call.args if type(call.args) is dict else _parsed(call.args)
        # The arguments by name; for a patch, those of the edit that it stands for.
        self.fields: dict[str, Any] = args if isinstance(args, dict) else {}
        given, ignored = self.fields, tool.captions
        self.role = tool.role
        # These are for the few calls that have them.
        self.task: str | None = None  # the digest of what it asks of a subagent: its longest text
        self.text: str | None = None  # the shell command
        self.command: Command | None = None
        self.path: str | None = None
        self.place: str | None = None  # the directory or open file that it moves to
        self.sleep, self.does_nothing, self.key_without_window = 0.0, False, ""
        self.file: edits.FileStates | None = None
        # What the user has set for this call.
        self.overrides: Sequence[Override] = ()
        self.refuse_at: int | None = None
        self.always_waits = self.has_limit = self.is_exact = False
        self.ignored_fields = _NONE
        if tool.delegates and (texts := self.texts()):
            self.task = digest_text(" ".join(max(texts, key=len).lower().split()))
        self.in_background = not _BACKGROUND_KEYS.isdisjoint(given) and any(
            given.get(key) is True for key in _BACKGROUND_KEYS
        )
        if tool.role == roles.SHELL:
            self._read_command(programs)
        else:
            self._read_arguments(tool)
        if overrides:
            subject = self.subject()
            self.overrides = [each for each in overrides if each.matches(call.tool, self.text is not None, subject)]
            ignored = ignored.union(*(each.ignore_args for each in self.overrides))
        if not ignored.isdisjoint(given):
            args = {key: value for key, value in given.items() if key not in ignored}
        self.key = self.limit_key = fingerprint(call.tool, call.cwd, args)
        if self.command and self.command.window:
            self.key_without_window = self._key_without(self.command.window, args)
        self.gist = _gist(args)  # the start of each argument
        self.is_brief = len(self.gist) < _LONGEST_GIST
        if self.role == roles.OPEN:
            self.role, self.place = roles.READ, self.path or self.text or str(args)
        if self.overrides:
            self._apply_overrides(args)
        self.edited_file = self.path if self.role == roles.EDIT else None
        if probe and self.edited_file:
            self.file = edits.foresee(self.edited_file, self.fields, probe)

    @property
    def known(self) -> bool:
        return not self._tool.guessed

    @property
    def reports_back(self) -> bool:
        return self._tool.reports_back

    @property
    def is_check(self) -> bool:
        """Whether it may try the work out, unlike an edit or a look at files."""
        if self.role == roles.READ:
            return self.command is not None and self.command.uses_network
        return not self.edits_files and self.role != roles.BOOKKEEPING

    @property
    def is_file_read(self) -> bool:
        """By a host's own tool, whose result depends on nothing but files."""
        names_files = self.path is not None or "pattern" in self.fields
        return self.known and self.role == roles.READ and self.command is None and names_files

    @property
    def shows_only_files(self) -> bool:
        if self.command:
            return self.role == roles.READ and not self.command.uses_network
        return self.is_file_read or self.role == roles.EDIT

    @property
    def adds_note(self) -> bool:
        if self.command:
            return self.command.only_appends()
        if not self.edited_file or not self.edited_file[-4:].lower().endswith((".md", ".txt", ".log")):
            return False
        return bool(_NOTE_FILE.search(file_name(self.edited_file)))

    @property
    def edits_files(self) -> bool:
        return self.role == roles.EDIT or bool(self.command and self.command.edits)

    @property
    def runs_a_process(self) -> bool:
        """Then its result may tell an exit status."""
        return self.command is not None or self.role == roles.POLL

    @property
    def shows_file(self) -> bool:
        """Then an error in its output is the file's, and not the call's."""
        if self.command:
            return self.role == roles.READ and not self.command.uses_network
        return self.role in roles.READING and (self.path or "").endswith((".json", ".jsonl", ".log", ".txt"))

    def is_exempt_from(self, rule: str) -> bool:
        keeps_limits = any(each.keeps_limits and each.role == roles.ALLOWED for each in self.overrides)
        return self.role == roles.ALLOWED and not (keeps_limits and rule in LIMIT_RULES)

    def echoes(self) -> list[str]:
        """The parts of its arguments that a result may repeat."""
        words = self.possible_paths() if self.command else []
        values = [str(value) for value in self.fields.values() if isinstance(value, str) or _is_small_number(value)]
        return [echo for echo in {self.path or "", *values, *words} if _SHORTEST_ECHO <= len(echo) <= _LONGEST_ECHO]

    def is_short_message(self) -> bool:
        return self._tool.talks and sum(map(len, self.texts())) < _SHORT_MESSAGE

    def texts(self) -> list[str]:
        return [value for value in (self.fields.values() or [self.args]) if isinstance(value, str)]

    def possible_paths(self) -> list[str]:
        if self.command:
            return [word.strip("'\"") for step in self.command.steps for word in step.words]
        return [self.path] if self.path else []

    def subject(self) -> str | None:
        """What the brackets of a pattern such as `Bash(npm *)` are compared with."""
        if self.text is None:
            return self.path or first_text(self.fields, ("url",))
        first, separator, rest = self.text.strip().partition("&&")
        return rest.strip() if separator and first.startswith("cd ") else self.text.strip()

    def _read_arguments(self, tool: Tool) -> None:
        call, fields = self.call, self.fields
        choice = fields.get(tool.switch or "")
        if choice is None or isinstance(choice, str):
            self.role = tool.cases.get(str(choice), self.role)
        if tool.guessed:
            is_query = self.role in (roles.WRITE, roles.LOOKUP) and is_reading_query(
                first_text(fields, _QUERY_KEYS) or ""
            )
            self.role = role_of_action(fields) or (roles.READ if is_query else self.role)
        if tool.guessed and call.annotations:
            self.role = annotated(self.role, call.annotations)
        self.path = first_text(fields, _PATH_KEYS)
        if self.role == roles.EDIT and not self.path:
            self.fields = as_edit(self.args if isinstance(self.args, str) else first_text(fields, _PATCH_KEYS) or "")
            self.path = self.fields.get("file_path")
        if self.path and call.cwd:
            self.path = os.path.normpath(os.path.join(call.cwd, self.path))

    def _read_command(self, programs: Mapping[str, str]) -> None:
        text = self.args if isinstance(self.args, str) else first_text(self.fields, _COMMAND_KEYS)
        self.text = text = _joined(self.fields.get("command")) if text is None else text
        if text is None:
            self.role = roles.WRITE
        elif not text.strip():
            self.role = roles.POLL
        elif self.fields.get("is_input") in (True, "true"):
            self.role, self.text = roles.INPUT, None
        else:
            self.command = command = Command(text, programs)
            self.role, self.sleep, self.place = command.role, command.sleep, command.directory
            self.does_nothing = command.does_nothing()

    def _key_without(self, window: Window, args: object) -> str:
        others = {key: value for key, value in args.items() if value != self.text} if isinstance(args, dict) else {}
        return fingerprint(self.call.tool, self.call.cwd, [window.command, others])

    def _apply_overrides(self, args: object) -> None:
        for override in self.overrides:
            self.refuse_at = override.refuse_at or self.refuse_at
            # A question is transparent already, and its answer must still end the streaks.
            if (self.role, override.role) != (roles.QUESTION, roles.TRANSPARENT):
                self.role = override.role or self.role
            self.always_waits = self.role == roles.POLL and (self.always_waits or bool(override.role))
            self.is_exact = self.is_exact or override.exact
            self.ignored_fields = self.ignored_fields.union(override.ignore_fields)
            self.has_limit = self.has_limit or bool(override.max_identical or override.max_calls)
        if self.has_limit:  # To a limit, a refund of 10.0 is a refund of 10.
            self.limit_key = fingerprint(self.call.tool, self.call.cwd, with_whole_numbers(args))


def _gist(value: object, depth: int = _GIST_DEPTH) -> str:
    if isinstance(value, str):
        return value[:_LONGEST_GIST]
    if depth and isinstance(value, (dict, list)):
        parts = []
        for item in islice(value.values() if isinstance(value, dict) else value, _GIST_ITEMS):
            parts.append(item[:_LONGEST_GIST] if type(item) is str else _gist(item, depth - 1))
        return " ".join(parts)
    return str(value) if _is_small_number(value) or isinstance(value, (bool, float)) else ""


def _is_small_number(value: object) -> bool:
    return type(value) is int and value.bit_length() <= 64


def _parsed(args: object) -> object:
    if args is None:
        return {}
    if isinstance(args, str) and len(args) <= MAX_SIZE and args.lstrip().startswith("{"):
        try:
            return json.loads(args)
        except (ValueError, RecursionError):
            return args
    return args


def _joined(argv: object) -> str | None:
    if not isinstance(argv, list) or not argv or not all(isinstance(word, str) for word in argv):
        return None
    return str(argv[2]) if len(argv) == 3 and argv[0].rpartition("/")[2] in _SHELLS else " ".join(argv)
