"""What OpenClaw says of a call that has ended: to a hook, or in a transcript."""

from __future__ import annotations

from loopbreak.core.events import Result
from loopbreak.core.lazy import pattern
from loopbreak.wire.content import text_of
from loopbreak.wire.fields import mapping, number, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.wire.fields import Fields

_OWN_DETECTOR = "[System note: Tool-loop"
_MADE_UP = "[openclaw] missing tool result"
_NO_OUTPUT = "(no output)"
# SECURITY NOTICE: The following…\n\n<<<EXTERNAL_UNTRUSTED_CONTENT id="33ae73469c04cd30">>>
_WEB_FRAME = pattern(
    r"(?:SECURITY NOTICE: [^<\[]{0,1000})?"
    r"(?:<<<(?:END_)?EXTERNAL_UNTRUSTED_CONTENT[^<>]{0,40}>>>|\[\[(?:END_)?MARKER_SANITIZED\]\])"
)


def result_of(tool: str, event: Fields) -> Result:
    """`event` has the `result`, and either `isError` or the `error`."""
    result, error = event.get("result"), event.get("error")
    details = mapping(mapping(result).get("details"))
    status = details.get("status")
    # Early releases do not flag a tool's error.
    failed = event.get("isError") is True or bool(error) or status == "error"
    if "content" not in mapping(result):
        return Result(error or result, failed)
    if "telemetry" in details:
        # A script's report counts the calls of the whole run, which would make each of its results a new one.
        return Result({key: value for key, value in details.items() if key != "telemetry"}, failed)
    words = _words(mapping(result)["content"])
    if status == "blocked" and "deniedReason" in details:
        return Result(words, True, denied=True)
    if words.startswith(_MADE_UP):
        return Result(words, failed, interrupted=True)
    if (tool, status) in (("exec", "running"), ("sessions_spawn", "accepted")):
        return Result(words, False, background=True)
    return _shell_result(words, details, failed) if tool == "exec" else Result(words or error or details, failed)


def subagent_of(event: Fields) -> str | None:
    """The session key of the subagent that the call has started, if its report is to come."""
    details = mapping(mapping(event.get("result")).get("details"))
    reports = details.get("status") == "accepted" and details.get("expectsCompletionMessage") is True
    return text(details.get("childSessionKey")) if reports else None


def _shell_result(words: str, details: Fields, failed: bool) -> Result:
    """OpenClaw flags no error for a command that exits with a status other than 0."""
    code = number(details.get("exitCode"))
    status = None if code is None else int(code)
    if status is not None:
        words = words.removesuffix(f"(Command exited with code {status})")
    is_cancelled = details.get("status") == "approval-pending" or details.get("exitReason") == "manual-cancel"
    return Result(words.removeprefix(_NO_OUTPUT), failed or bool(status), interrupted=is_cancelled, exit_status=status)


def _words(content: object) -> str:
    if isinstance(content, list):
        content = [part for part in content if not text(mapping(part).get("text")).lstrip().startswith(_OWN_DETECTOR)]
    words = text_of(content)
    return _WEB_FRAME.sub("", words) if "_UNTRUSTED_CONTENT" in words else words
