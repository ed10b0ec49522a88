"""A result as the rules see it: its digest, and whether it failed."""

from __future__ import annotations

import json
from hashlib import sha256

from loopbreak.core.lazy import pattern
from loopbreak.core.messages import NOTE_MARK, REFUSAL_MARK
from loopbreak.core.reading import errors, noise, roles, status
from loopbreak.core.reading.fingerprints import DIGEST_LENGTH, MAX_SIZE, TOO_LARGE, Incomparable, canonical, digest_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.events import Result
    from loopbreak.core.profile import Profile
    from loopbreak.core.reading.actions import Action
    from loopbreak.core.settings import Settings

_LONGEST_PREFIX = 120  # the most that a host puts before our refusal
# <note>Some:Event hook added context: [loopbreak] npm test failed…, and the closing tag if one was opened
_OWN_NOTE = pattern(
    r"\s{0,4}(?:<([\w-]{1,30})>\s{0,2})?(?:\w{1,24}(?::\w{1,80})? hook [a-z ]{1,24}: )?\[loopbreak\] .*(?:\n</\1>)?"
)


class Outcome:
    """It refers to the output, so it never goes into the history."""

    def __init__(self, result: Result, action: Action, profile: Profile, settings: Settings) -> None:
        text = "" if action.role in roles.UNCOUNTED else as_text(result.output)
        if len(text) > MAX_SIZE:
            raise Incomparable(TOO_LARGE)
        self.as_given = text
        self.is_our_refusal = REFUSAL_MARK in text[:_LONGEST_PREFIX]
        result = result.but(output=_OWN_NOTE.sub("", text) if NOTE_MARK in text else text)
        for unframe in profile.frames:
            result = unframe(result, str(result.output), action)
        self.action = action
        self.result = result
        self.text = str(result.output).strip()
        self.failed = self._has_failed()
        # An interrupted call, or one that goes on in the background, counts neither way.
        self.is_known = not result.interrupted and (self.failed or not (result.background or action.in_background))
        self.digest = self._digest(action, settings)
        self.file_after: str | None = None  # the state of the file that it edited, where we can read it

    def error_class(self) -> str | None:
        if not self.failed:
            return None
        command, result = self.action.command, self.result
        exited = command is not None and bool(result.failed or result.exit_status)
        programs = [step.program for step in command.steps] if command else []
        return errors.classify(self.text, result.exit_status, programs, exited or self.action.role == roles.EDIT)

    def says_under_way(self) -> bool:
        is_status = not self.failed and self.action.role not in (roles.EDIT, roles.SEND)
        return is_status and status.is_under_way(self.text, from_file=bool(self.action.path))

    def says_finished(self) -> bool:
        return self.result.exit_status is not None or status.is_finished(self.text)

    def _has_failed(self) -> bool:
        result, role, command = self.result, self.action.role, self.action.command
        if result.failed is None and result.exit_status is None:
            return errors.looks_like_error(self.text, from_program=role not in (roles.READ, roles.EDIT))
        if not (result.failed or result.exit_status):
            return False
        is_search = command.ends_in_search() if command else role == roles.READ
        has_no_match = status.is_no_match(self.text) or (command is not None and self.text in ("", "0"))
        return not (is_search and has_no_match and result.exit_status in (1, None))

    def _digest(self, action: Action, settings: Settings) -> str:
        text = self.text
        for extra in settings.noise:
            text = extra.sub("\0", text)
        if self.failed:
            hasher, masks = sha256(b"failed %d " % (self.result.exit_status or 0)), noise.IN_FAILURES
        else:
            hasher, masks = sha256(b"ok "), noise.IN_RECEIPTS if action.role == roles.SEND else noise.IN_ANY_RESULT
        is_clock = not self.failed  # a success that is nothing but noise, which then counts in full
        for block in noise.blocks(text):
            data = block.encode("utf-8", "surrogatepass")
            quiet = noise.masked(data, masks)
            is_clock = is_clock and quiet is not data and noise.is_only_noise(quiet)
            hasher.update(quiet)
        return digest_text(f"ok {text}") if is_clock else hasher.hexdigest()[:DIGEST_LENGTH]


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
