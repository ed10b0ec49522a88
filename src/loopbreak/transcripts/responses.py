"""The items of OpenAI's Responses API, which Codex's rollouts hold too."""

import re

from loopbreak.core.events import Compaction, Result
from loopbreak.transcripts.events import RecordedCall
from loopbreak.transcripts.reader import STILL_RUNNING
from loopbreak.transcripts.recording import Recording
from loopbreak.wire.content import text_of
from loopbreak.wire.fields import Fields, flag, mapping, mappings, number, parsed, text

# Calls that the provider runs. It keeps their results to itself.
_HOSTED = ("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call")
_QUIET = ("reasoning", "ghost_snapshot", "item_reference", "mcp_list_tools", "agent_message", "additional_tools")
_ARGUMENT_KEYS = ("arguments", "input", "action", "actions", "operation")
_NEVER_RAN = re.compile(
    r"apply_patch verification failed|failed to parse function arguments|unsupported (?:custom tool )?call"
    r"|\w+ failed:|Command blocked by|execution error|failed in sandbox|unable to locate"
)
_RUNNING = re.compile(r"(?:Chunk ID: \w+\n)?Wall time: [^\n]+\nProcess running with session ID")


def is_item(item: Fields) -> bool:
    kind = text(item.get("type"))
    return (kind.endswith(("_call", "_call_output")) and "call_id" in item) or kind in _HOSTED


class Items:
    """Items name no message: the calls between one result and the next are taken for one."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._is_answered = True
        self.batch = 0
        self.agent: str | None = None
        self.cwd: str | None = None

    def read(self, item: Fields, t: float | None = None) -> None:
        kind = text(item.get("type"))
        if kind.endswith("_output"):
            self._answer(item, t)
        elif kind.endswith("_call"):
            self._call(kind, item, t)
        elif kind in ("compaction", "compaction_summary"):
            self._recording.add(Compaction(self.agent))
        elif kind not in _QUIET:
            self._recording.skip(kind)

    def end_message(self) -> None:
        self._is_answered = True

    def _call(self, kind: str, item: Fields, t: float | None) -> None:
        self.batch += self._is_answered
        self._is_answered = False
        name, space = text(item.get("name")) or kind.removesuffix("_call"), text(item.get("namespace"))
        if space.startswith("mcp__") and not space.endswith("__"):
            space += "__"
        args = next((item[key] for key in _ARGUMENT_KEYS if key in item), None)
        call = RecordedCall(space + name, args, agent=self.agent, batch=self.batch, cwd=self.cwd, t=t)
        if kind == "mcp_call":
            call.result = Result(text_of(item.get("error") or item.get("output")), bool(item.get("error")))
        call.is_opaque = kind in _HOSTED
        if call.is_opaque or kind == "mcp_call":
            self._recording.add(call)
        else:
            self._recording.ask(text(item.get("call_id") or item.get("id")), call)

    def _answer(self, item: Fields, t: float | None) -> None:
        self.end_message()
        call_id = text(item.get("call_id") or item.get("id"))
        output, failed = unframed(item.get("output", item.get("tools")))
        call = self._recording.awaited(call_id, self.agent)
        if call and call.tool == "exec_command" and _RUNNING.match(output):
            output = STILL_RUNNING
        aborted = output.startswith("aborted") or output.endswith(("aborted by user", "rejected by user"))
        failed = True if item.get("status") == "failed" else failed
        self._recording.answer(call_id, Result(output, failed, interrupted=aborted), agent=self.agent, t=t)


def unframed(output: object) -> tuple[str, bool | None]:
    """The text, and whether it tells of a failure. Earlier Codex releases wrap it in JSON, with a duration."""
    frame = parsed(output) if not isinstance(output, str) or '"metadata"' in output else {}
    status = number(mapping(frame.get("metadata")).get("exit_code"))
    if status is not None:
        return with_status(text_of(frame.get("output")), status)
    if "content" in frame and (success := flag(frame.get("success"))) is not None:
        return unframed(text_of(frame["content"]))[0], not success
    if commands := [part for part in mappings(output) if "outcome" in part]:
        words = "".join(text(part.get("stdout")) + text(part.get("stderr")) for part in commands)
        return with_status(words, number(mapping(commands[-1]["outcome"]).get("exit_code")))
    words = text_of(output)
    return words, True if _NEVER_RAN.match(words) else None


def with_status(output: str, status: float | None) -> tuple[str, bool | None]:
    """A command's output, with its exit status where the engine looks for it."""
    if status is None:
        return output, None
    return (f"Exit code {int(status)}\n{output}", True) if status else (output, False)
