"""What Codex says of a call that has ended: to a hook, in its own record of the call, or to the model."""

from __future__ import annotations

from loopbreak.core.events import Result
from loopbreak.core.lazy import pattern
from loopbreak.wire.content import text_of
from loopbreak.wire.fields import flag, mapping, number, parsed, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.reading.actions import Action
    from loopbreak.wire.fields import Fields

_FRAME = pattern(
    r"(?:Chunk ID: \w{1,40}\n)?"  # Chunk ID: 4dfd17
    r"(?:Exit code: (?P<code>-?\d{1,10})\n)?"  # Exit code: 1
    r"(?:Script (?P<script>completed|failed|running)[^\n]{0,80}\n)?"  # Script running with cell ID 4
    r"Wall time:? [^\n]{0,40}\n"  # Wall time: 0.1 seconds
    r"(?:Process exited with code (?P<status>-?\d{1,10})\n)?"  # Process exited with code 1
    r"(?:Process running with session ID (?P<session>\d{1,12})\n)?"  # Process running with session ID 7
    r"(?:(?:Original token count|Total output lines): \d{1,12}\n)?"  # Original token count: 2
    r"(?:Output:\n?)?"
)
# exec_command failed: CreateProcess
_NEVER_RAN = pattern(
    r"apply_patch verification failed|failed to parse function arguments|unsupported (?:custom tool )?call"
    r"|\w{1,80} failed:|Command blocked by|execution error|failed in sandbox|unable to locate"
)
_PRINTED_SESSION = pattern(r'"session_id": ?(\d{1,12})')  # {"chunk_id":"589ee9","session_id":7}
_SCRIPT_ERROR = "Script error:"


def from_hook(response: object) -> Result:
    """For any tool but the shell, whose exit status is only in its item."""
    fields = mapping(response)
    if "content" not in fields:
        return from_output(response).but(failed=False)
    output = text_of(fields["content"]), text_of(fields.get("structuredContent") or fields.get("structured_content"))
    return Result("\n".join(filter(None, output)), fields.get("isError") is True)


def from_item(item: Fields) -> Result:
    """An item is Codex's own record of a command, a patch or an MCP call."""
    failed = item.get("status") in ("failed", "declined")
    if error := item.get("error"):
        return Result(text_of(mapping(error).get("message", error)), True)
    if item.get("result"):
        result = from_hook(item["result"])
        return result.but(failed=failed or result.failed)
    output = text(item.get("aggregated_output")) or text(item.get("stdout")) + text(item.get("stderr"))
    status = _status(item.get("exit_code"))
    return Result(output, failed or bool(status), exit_status=status)


def from_output(output: object) -> Result:
    """What the model got. Early releases wrap it in JSON, and later ones put a few lines before it."""
    wrapper = parsed(output) if not isinstance(output, str) or '"metadata"' in output else {}
    if (status := _status(mapping(wrapper.get("metadata")).get("exit_code"))) is not None:
        return Result(text_of(wrapper.get("output")), bool(status), exit_status=status)
    if "content" in wrapper and (success := flag(wrapper.get("success"))) is not None:
        return from_output(text_of(wrapper["content"])).but(failed=not success)
    words = text_of(output)
    frame = _FRAME.match(words)
    if not frame:
        aborted = words.startswith("aborted") or words.endswith(("aborted by user", "rejected by user"))
        return Result(words, True if _NEVER_RAN.match(words) else None, interrupted=aborted)
    words = words[frame.end() :]
    if frame["session"] or frame["script"] == "running":
        return Result(words, False, background=True)
    if frame["script"]:
        return Result(words.rpartition(_SCRIPT_ERROR)[2].strip(), frame["script"] == "failed")
    status = _status(frame["code"] or frame["status"])
    failed = None if status is None else bool(status)
    return Result(words, failed, interrupted=words.startswith("aborted by user"), exit_status=status)


def sessions_in(output: object) -> list[str]:
    """The terminal sessions that an output says are still running. A script may have printed several."""
    words = text_of(output)
    frame = _FRAME.match(words)
    if frame and frame["script"]:
        return _PRINTED_SESSION.findall(words)
    return [frame["session"]] if frame and frame["session"] else []


def subagent_in(tool: str, output: object) -> str | None:
    """The name of the subagent that a call has started."""
    receipt = parsed(output) if tool.endswith("spawn_agent") else {}
    return text(receipt.get("task_name") or receipt.get("agent_id")) or None


def unframe(result: Result, words: str, action: Action) -> Result:
    """For a recording of Codex in another format, which keeps the outputs as the model got them."""
    if result.exit_status is not None or result.background:
        return result
    read = from_output(words)
    failed = read.failed if result.failed is None else result.failed
    background = read.background and action.command is not None
    return result.but(output=read.output, failed=failed, exit_status=read.exit_status, background=background)


def _status(value: object) -> int | None:
    status = number(value)
    return None if status is None else int(status)
