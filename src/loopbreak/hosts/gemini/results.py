"""What Gemini CLI says of a call that has ended: to a hook, or in a transcript."""

from __future__ import annotations

from loopbreak.core.events import Result
from loopbreak.core.lazy import pattern
from loopbreak.wire.content import text_of
from loopbreak.wire.fields import mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.wire.fields import Fields

_SHELL = "run_shell_command"
_SHELL_TRAILER = pattern(
    r"(?:\nExit Code: (?:(-?\d{1,10})|\(none\)))?"  # Exit Code: 3
    r"(?:\nSignal: (?:(\w{1,20})|\(none\)))?"  # Signal: 9
    r"(?:\nBackground PIDs: [^\n]{0,300})?"  # Background PIDs: 7, 8
    r"(?:\nProcess Group PGID: [^\n]{0,10})?\Z"  # Process Group PGID: 28492
)
_LONGEST_TRAILER = 400


def from_hook(tool: str, response: Fields) -> Result:
    error = mapping(response.get("error"))
    if error:
        asks_for_leave = error.get("type") == "sandbox_expansion_required"
        return Result(text_of(error.get("message")), True, interrupted=asks_for_leave)
    return _from_output(tool, text_of(response.get("llmContent")))


def from_record(call: Fields) -> Result:
    """`call` is one of a message's `toolCalls`."""
    texts, failed = [], call.get("status") == "error"
    for part in _own_parts(call):
        answer = mapping(mapping(part).get("functionResponse"))
        response = mapping(answer.get("response"))
        failed = failed or bool(response.get("error"))
        texts.append(text_of((response.get("error") or response.get("output", response)) if answer else [part]))
        if answer.get("parts"):
            texts.append(text_of(answer["parts"]))
    # What a hook added, such as our own reminder, is no part of the result.
    words = "\n".join(texts).partition("\n\n<hook_context>")[0]
    result = Result(words, True) if failed else _from_output(call.get("name"), words)
    return result.but(interrupted=True) if call.get("status") == "cancelled" else result


def _own_parts(call: Fields) -> list[object]:
    """When the host syncs its history, it gives each call of a message the results of all of them."""
    parts = call["result"] if isinstance(call.get("result"), list) else [call.get("result")]
    owners = [mapping(mapping(part).get("functionResponse")).get("id") for part in parts]
    if call.get("id") is None or call["id"] not in owners:
        return parts
    return [part for part, owner in zip(parts, owners) if owner in (call["id"], None)]


def _from_output(tool: object, words: str) -> Result:
    words = words.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
    if tool != _SHELL:
        return Result(words, False)
    if words.startswith("Command was cancelled by user"):
        return Result(interrupted=True)
    if words.startswith(("Command moved to background", "Command is running in background")):
        return Result(words, False, background=True)
    # Early releases begin with the command and its folder.
    start = words.find("\nOutput: ") + 1 if words.startswith("Command: ") else 0
    trailer = _SHELL_TRAILER.search(words, max(len(words) - _LONGEST_TRAILER, 0))
    if not trailer or not words.startswith("Output: ", start):
        return Result(words, words.startswith("Command was automatically cancelled") or None)
    output, status = words[start + len("Output: ") : trailer.start()], int(trailer[1] or 0)
    output = output.removesuffix("\nError: (none)")
    return Result("" if output == "(empty)" else output, bool(status or trailer[2]), exit_status=status)
