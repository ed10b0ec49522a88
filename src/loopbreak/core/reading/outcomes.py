"""A result as the rules see it: its digests, and whether it failed."""

from __future__ import annotations

import json

from loopbreak.core.lazy import pattern
from loopbreak.core.messages import NOTE_MARK, REFUSAL_MARK
from loopbreak.core.reading import data, edits, errors, noise, reports, roles, status
from loopbreak.core.reading.fingerprints import MAX_SIZE, TOO_LARGE, Incomparable, canonical, digest_text
from loopbreak.core.reading.likeness import Likeness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.events import Result
    from loopbreak.core.probe import Probe
    from loopbreak.core.profile import Profile
    from loopbreak.core.reading.actions import Action
    from loopbreak.core.settings import Settings

_LONGEST_PREFIX = 120  # the most that a host puts before our refusal
_LONGEST_RECEIPT = 1000
_LONGEST_PROSE, _LEAST_PROSE_WORDS = 600, 4
_LEAST_SCREEN_LINES = 3
_SEARCH_KEYS = frozenset({"query", "q", "pattern", "keywords", "search", "question"})
# <note>Some:Event hook added context: [loopbreak] npm test failed…, and the closing tag if one was opened
_OWN_NOTE = pattern(
    r"\s{0,4}(?:<([\w-]{1,30})>\s{0,2})?(?:\w{1,24}(?::\w{1,80})? hook [a-z ]{1,24}: )?\[loopbreak\] .*(?:\n</\1>)?"
)


class Outcome:
    """It refers to the output, so it never goes into the history. It is not changed once it is made."""

    def __init__(
        self, result: Result, action: Action, profile: Profile, settings: Settings, probe: Probe, key: str | None = None
    ) -> None:
        """`key` is the call's, from a host that no longer has all of its arguments."""
        self.key = key or action.key
        self.action, self._probe = action, probe
        self.notices: list[str] = []  # for the person
        self._bare_lines: list[bytes] | None = None
        given, says_failed = "" if action.role in roles.UNCOUNTED else result.output, None
        if action.overrides:
            given, says_failed = _as_the_user_reads(given, result, action)
        self.as_given = text = given if type(given) is str else as_text(given)
        if len(text) > MAX_SIZE:
            raise Incomparable(TOO_LARGE)
        may_be_marked = "[" in text  # One character is far quicker to find than either mark.
        self.is_our_refusal = may_be_marked and REFUSAL_MARK in text[:_LONGEST_PREFIX]
        without_notes = _OWN_NOTE.sub("", text) if may_be_marked and NOTE_MARK in text else text
        if result.output is not without_notes:
            result = result.but(output=without_notes)
        for unframe in profile.frames:
            result = unframe(result, str(result.output), action)
        self.result = result
        self.text = str(result.output).strip()
        self._data = data.parsed(given if result.output is text else self.text)
        self.exit_status = self._exit_status()
        self.failed = self._has_failed() if says_failed is None else bool(says_failed)
        self.is_exact = action.is_exact
        # An interrupted call, or one that goes on in the background, counts neither way.
        self.is_known = not result.interrupted and (self.failed or not (result.background or action.in_background))
        self.likeness = self._likeness(self.text, settings)
        self.digest = self._digest(settings)
        # For input: the digest of the page that it shows, if it shows one.
        self.page = self.likeness.page(action.echoes()) if action.role == roles.INPUT and not self.failed else None
        # The state of the file that it edited, where we can read it.
        self.file_after = edits.current_state(action.edited_file, probe) if action.edited_file else None
        moves_first = action.command is not None and action.command.restores and action.command.moves_first()
        self.has_moved = moves_first and not (result.denied or reports.blames(self.text, "git"))

    def terminal_screen(self) -> str | None:
        """The digest of what a terminal showed after something was typed into it."""
        is_typed = bool(self.action.fields.get("keystrokes")) or self.action.role == roles.INPUT
        return self.digest if is_typed and self.line_count >= _LEAST_SCREEN_LINES else None

    def prose(self) -> str:
        """The call and its result, if the call is a sentence or two and no command or edit."""
        action = self.action
        if self.failed or action.command or action.path or action.gist.count(" ") < _LEAST_PROSE_WORDS - 1:
            return ""
        return f"{action.gist} {self.text}" if len(action.gist) + len(self.text) <= _LONGEST_PROSE else ""

    @property
    def is_empty_search(self) -> bool:
        """A search by words or a pattern. To look up many ids in vain is ordinary work."""
        action = self.action
        if action.role not in roles.READING:
            return False
        is_search = action.command.ends_in_search() if action.command else not _SEARCH_KEYS.isdisjoint(action.fields)
        return is_search and (not self.text or status.is_nothing_found(self.text))

    @property
    def bare_lines(self) -> list[bytes]:
        """Its lines, less whatever repeats the call."""
        if self._bare_lines is None:
            self._bare_lines = self.likeness.without_echoes(self._echoes())
        return self._bare_lines

    @property
    def bare_result(self) -> str:
        """Equal for different calls that got the same result, but for what it repeats of each."""
        return self.likeness.digest_of(self.bare_lines)

    @property
    def finds_fault(self) -> bool:
        """Whether it is a check that did not pass. A script that exits with 0 may still print the wrong answer."""
        action = self.action
        if self.failed:
            return action.role != roles.EDIT
        if action.command is None or action.role != roles.WRITE or action.command.edits or action.command.restores:
            return False
        return not reports.tells_success(self.text)

    @property
    def is_cut(self) -> bool:
        """Whether a closing `head` or `tail` may have left some of the output out."""
        window = self.action.command and self.action.command.window
        # A host may trim blank lines at either end.
        return bool(window and self.line_count + 3 >= window.lines)

    @property
    def line_count(self) -> int:
        return self.text.count("\n") + 1

    def counts_in_full(self) -> bool:
        """Whether it is nothing but noise, as from a clock, or from a queue that gives only the next id."""
        return not (self.failed or self.action.ignored_fields) and noise.is_only_noise(
            self.likeness.quiet, is_data=bool(self._data)
        )

    def error_class(self) -> str | None:
        if not self.failed or self.result.denied:
            return errors.DETERMINISTIC if self.failed else None
        command, result = self.action.command, self.result
        exited = command is not None and (
            result.failed is not None or self.exit_status is not None or command.hides_status
        )
        return errors.classify(self.text, self.exit_status, command, exited or self.action.role == roles.EDIT)

    def is_denial(self) -> bool:
        return self.failed and (self.result.denied or errors.is_denial(self.text))

    def says_under_way(self) -> bool:
        if self.action.role in (roles.EDIT, roles.SEND, roles.BOOKKEEPING) or self.result.denied:
            return False
        if self.failed:
            return status.is_failure_under_way(self.text) and not reports.counts_failures(self.text)
        return status.is_under_way(self.text, from_file=bool(self.action.path))

    def says_finished(self) -> bool:
        return self.exit_status is not None or status.is_finished(self.text)

    def has_echo(self) -> bool:
        return any(map(self.text.__contains__, self._echoes()))

    def _echoes(self) -> list[str]:
        action = self.action
        if self.failed:
            echoes = action.echoes()
            given = " ".join(echoes)
            # An error may name the tool, or one part of an argument, such as a column of a query.
            return [action.call.tool, *echoes, *(name for name in errors.quoted_names(self.text) if name in given)]
        # Records that differ only in the id that was asked for are different answers, so only free text goes.
        return [text for text in action.texts() if " " in text] + (action.command.echoed if action.command else [])

    def _exit_status(self) -> int | None:
        command, told = self.action.command, self.result.exit_status
        echoed = reports.echoed_status(self.text) if command and command.echoes_status and not told else None
        return told if echoed is None else echoed

    def _has_failed(self) -> bool:
        result, action, command = self.result, self.action, self.action.command
        if result.denied:
            return True
        if result.failed or self.exit_status:
            is_search = command.ends_in_search() if command else action.role == roles.READ
            if not is_search or self.exit_status not in (1, None):
                return True
            return not (status.is_no_match(self.text) or (command is not None and self.text in ("", "0")))
        if self._data is not None:
            # A file may hold any data, but {"error": ...} alone is how the Vercel AI SDK tells of an exception.
            is_exception = result.failed is None and isinstance(self._data, dict) and self._data.keys() == {"error"}
            is_file = action.shows_file and not is_exception
            return not is_file and data.reports_failure(self._data) and not status.is_under_way(self.text, False)
        if command and command.hides_status and reports.tells_failure(self.text):
            return True
        if result.failed is None and self.exit_status is None:
            return errors.looks_like_error(self.text, from_program=action.role not in (roles.READ, roles.EDIT))
        return not action.shows_file and errors.is_bare_http_error(self.text)

    def _likeness(self, text: str, settings: Settings) -> Likeness:
        if self._data:
            noisy_keys = data.NOISE_IN_FAILURE if self.failed else data.NOISE_IN_SUCCESS
            text = "\n".join(
                data.as_lines(self._data, self.action.ignored_fields, None if self.is_exact else noisy_keys)
            )
        if self.is_exact:
            return Likeness(text, None, None)
        if settings.noise:
            text = self._probe.without_noise(text, settings.noise, self.notices)
        failure = (self.exit_status or 0) if self.failed else None
        return Likeness(text, self._masks(), failure)

    def _masks(self) -> noise.Masks:
        if self.failed:
            return noise.IN_FAILURES
        # A time in a file is the file's, and not about the call.
        return noise.IN_FRAMES if self.action.shows_only_files else noise.IN_SUCCESSES

    def _digest(self, settings: Settings) -> str:
        """Equal for the same result."""
        if self.result.denied:
            return digest_text("denied")  # A person gives another reason each time.
        if self.is_exact:
            return digest_text(f"{self.failed} {self.exit_status} {self.likeness.same}")
        if self.failed:
            listed = reports.closing_list(self.text) if self.is_cut else None
            return self._likeness(listed, settings).same if listed else self.likeness.same
        may_be_receipt = self.action.role == roles.SEND and len(self.text) <= _LONGEST_RECEIPT
        if may_be_receipt and (self._data is not None or status.is_receipt(self.text)):
            return digest_text("sent")
        return digest_text(f"ok {self.text}") if self.counts_in_full() else self.likeness.same


def _as_the_user_reads(given: object, result: Result, action: Action) -> tuple[object, object]:
    """What to compare, and whether it failed, by the user's functions. They are for what the tool itself returns."""
    says_failed = None
    if not (result.interrupted or result.failed or (isinstance(given, str) and REFUSAL_MARK in given)):
        for override in action.overrides:
            says_failed = override.failed(result.output) if override.failed else says_failed
            given = override.compare(result.output) if override.compare else given
    return given, says_failed


def as_text(output: object) -> str:
    if output is None:
        return ""
    if isinstance(output, str):
        return str.__str__(output)
    if isinstance(output, BaseException):
        return f"{type(output).__name__}: {output}"
    if isinstance(output, bytes):
        return output.decode("utf-8", "surrogateescape")
    checked = canonical(output)
    try:
        return json.dumps(output, sort_keys=True, ensure_ascii=False)
    except (TypeError, ValueError):
        return repr(checked)
