"""OpenClaw's session events, as JSON Lines, in an export, or as rows of its database."""

from pathlib import Path

from loopbreak.core.events import Compaction, Prompt, Result
from loopbreak.hosts.openclaw.profile import PROFILE, folder
from loopbreak.transcripts.events import RecordedCall, Usage
from loopbreak.transcripts.fields import moment
from loopbreak.transcripts.reader import STILL_RUNNING, Reader
from loopbreak.transcripts.recording import Recording
from loopbreak.wire.content import text_of
from loopbreak.wire.fields import Fields, mapping, mappings, number, text, total

_QUIET = (
    "model_change", "thinking_level_change", "custom", "custom_message", "label", "leaf", "session_info",
    "branch_summary",
)  # fmt: skip
# What the host itself writes in the user's name.
_NO_PROMPTS = (
    "[OpenClaw ", "[Inter-session message]", "[cron:", "[System Message]", "Read HEARTBEAT.md",
    "Pre-compaction memory flush", "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT",
)  # fmt: skip
_HOST_NOTE = "[System note: Tool-loop warning"
_SCRIPT_TOOL = "code_mode"
# What an export puts in place of all that is past its size limit.
_CUT = "[Truncated]"


class OpenClaw(Reader):
    title = "OpenClaw sessions"
    format = "openclaw"
    profile = PROFILE

    def __init__(self, recording: Recording, header: Fields) -> None:
        super().__init__(recording, header)
        self._batch = 0
        self._replaced: set[str] = set()  # scripts that stand aside for the calls that they made

    @staticmethod
    def recognises(record: Fields) -> bool:
        kind = record.get("type")
        if record.get("traceSchema") == "openclaw-trajectory":
            return True
        if kind == "message":
            return "role" in mapping(record.get("message"))
        return "id" in record and (
            (kind == "session" and "timestamp" in record) or (kind in _QUIET and "parentId" in record)
        )

    def read(self, record: Fields) -> None:
        kind = text(record.get("type"))
        if "traceSchema" in record:
            self._exported(kind, record)
        elif kind == "session":
            self.begin_run(text(record.get("id")))
        elif kind == "message":
            message = mapping(record.get("message"))
            self._message(message, moment(record.get("timestamp") or message.get("timestamp")))
        elif kind == "compaction":
            self.recording.add(Compaction())
        elif kind == "reset":
            self.recording.add(Prompt())
        elif kind not in _QUIET:
            self.recording.skip(kind)

    def finish(self) -> None:
        self.run_id = self.run_id or text(mapping(self.header.get("header")).get("id"))
        super().finish()

    def _exported(self, kind: str, event: Fields) -> None:
        """An export's `events.jsonl` tells of each call several times. Only the messages are read."""
        self.begin_run(text(event.get("sessionId")))
        if event.get("source") == "transcript":
            if kind == "session.compaction":
                self.recording.add(Compaction())
            elif kind == "session.reset":
                self.recording.add(Prompt())
            else:
                self._message(mapping(mapping(event.get("data")).get("message")), moment(event.get("ts")))

    def _message(self, message: Fields, t: float | None) -> None:
        role = message.get("role")
        if role == "assistant":
            self._assistant(message, t)
        elif role == "toolResult":
            self._answer(message, t)
        elif role == "user":
            is_external = mapping(message.get("provenance")).get("kind") in (None, "external_user")
            if is_external and not text_of(message.get("content")).lstrip().startswith(_NO_PROMPTS):
                self.recording.add(Prompt())
        elif text(message.get("customType")).startswith("openclaw.nested-tool"):
            self._inner_call(mapping(message.get("details")))

    def _assistant(self, message: Fields, t: float | None) -> None:
        self._batch += 1
        if tokens := total(mapping(message.get("usage")), "input", "output", "cacheRead", "cacheWrite"):
            self.recording.add(Usage(None, self._batch, tokens))
        for block in mappings(message.get("content")):
            if block.get("type") in ("toolCall", "toolUse", "tool_use"):
                name, args = text(block.get("name")), block.get("arguments", block.get("input"))
                if name == "tool_call" and (wrapped := text(mapping(args).get("id"))):
                    name, args = wrapped.rpartition(":")[2], mapping(args).get("args")
                elif name == "exec" and "code" in mapping(args):
                    name = _SCRIPT_TOOL
                call = RecordedCall(name, args, batch=self._batch, t=t, is_opaque=_CUT in repr(args))
                self.recording.ask(text(block.get("id")), call)

    def _answer(self, message: Fields, t: float | None) -> None:
        call_id = text(message.get("toolCallId"))
        if call_id in self._replaced:
            self._replaced.remove(call_id)
            return
        output, failed = _result(text(message.get("toolName")), message, message)
        made_up = output.startswith("[openclaw] missing tool result")
        if _CUT in output.splitlines():
            self.recording.lacks_result()
            self.recording.answer(call_id, None)
        else:
            self.recording.answer(call_id, Result(output, failed, interrupted=made_up), t=t)

    def _inner_call(self, details: Fields) -> None:
        outer_id = text(details.get("parentToolCallId"))
        outer = self.recording.awaited(outer_id)
        if outer and outer.tool == _SCRIPT_TOOL:
            self.recording.withdraw(outer_id)
            self._replaced.add(outer_id)
        # Any other outer call is a mere wrapper, which was counted as the call that it wraps.
        if outer_id in self._replaced:
            name, began, ended = text(details.get("toolName")), details.get("startedAt"), details.get("timestamp")
            call = RecordedCall(name, details.get("input"), batch=self._batch, t=moment(began))
            seconds = call.t and max((moment(ended) or 0) - call.t, 0)
            call.result = Result(*_result(name, mapping(details.get("result")), details), duration=seconds)
            self.recording.add(call)


def _result(tool: str, result: Fields, flags: Fields) -> tuple[str, bool]:
    details, content = mapping(result.get("details")), result.get("content")
    if tool == "exec" and details.get("status") == "running":
        return STILL_RUNNING, False
    if isinstance(content, list):
        content = [block for block in content if not text(mapping(block).get("text")).lstrip().startswith(_HOST_NOTE)]
    # The host's own flag misses a command that exits non-zero, and in early releases a tool's error too.
    exited_badly = tool == "exec" and bool(number(details.get("exitCode")))
    return text_of(content), flags.get("isError") is True or exited_badly or details.get("status") == "error"


READERS = (OpenClaw,)


def places() -> list[tuple[Path, str]]:
    return [(Path(folder(), "agents"), files) for files in ("*/sessions/*.jsonl*", "*/agent/openclaw-agent.sqlite")]
