"""Codex's rollouts. Early ones are a header and bare items; later ones wrap each record in a type and a time."""

from pathlib import Path

from loopbreak.core.events import Compaction, Prompt, Result
from loopbreak.core.messages import NOTE_MARK
from loopbreak.hosts.codex.profile import PROFILE, folder
from loopbreak.hosts.codex.transcripts_exec import CodexExec
from loopbreak.hosts.codex.transcripts_items import call_of, result_of
from loopbreak.transcripts.events import RecordedCall, Usage
from loopbreak.transcripts.fields import moment
from loopbreak.transcripts.reader import Reader
from loopbreak.transcripts.recording import Recording
from loopbreak.transcripts.responses import Items
from loopbreak.wire.content import text_of
from loopbreak.wire.fields import Fields, mapping, number, text, total

_WRAPPED = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_QUIET = ("world_state", "token_usage_record", "session_state", "inter_agent_communication", "state")
# What the host itself writes in the user's name.
_NO_PROMPTS = (
    "<environment_context", "<user_instructions", "# AGENTS.md instructions", "<turn_aborted", "<skill>",
    "<subagent_notification", "<hook_prompt", "<goal_context", "<codex_internal_context", "<heartbeat",
    "Warning: apply_patch was requested", "Warning: The maximum number of unified exec", NOTE_MARK,
)  # fmt: skip
_SCRIPT_TOOL = "code_mode"


class CodexRollout(Reader):
    title = "Codex rollouts"
    format = "codex"
    profile = PROFILE

    def __init__(self, recording: Recording, header: Fields) -> None:
        super().__init__(recording, header)
        self._items = Items(recording)
        self._has_header = False
        self._has_new_calls = False  # since the latest count of tokens
        self._script: str | None = None  # the id of the latest call in code mode

    @staticmethod
    def recognises(record: Fields) -> bool:
        return ("payload" in record and record.get("type") in _WRAPPED) or _is_early_header(record)

    def read(self, record: Fields) -> None:
        kind, payload = text(record.get("type") or record.get("record_type")), mapping(record.get("payload"))
        t = moment(record.get("timestamp"))
        if kind == "session_meta" or _is_early_header(record):
            self._session(payload or record)
        elif kind == "turn_context":
            self._items.cwd = text(payload.get("cwd")) or None
        elif kind == "compacted":
            self.recording.add(Compaction(self._items.agent))
        elif kind == "event_msg":
            self._event(payload, t)
        elif kind == "response_item" or not (payload or kind in _QUIET):
            self._item(payload or record, t)
        elif kind not in _QUIET:
            self.recording.skip(kind)

    def _session(self, meta: Fields) -> None:
        # A fork's own header is followed by a copy of its parent's.
        if self._has_header and not self.recording.calls:
            return
        self._has_header = True
        self.begin_run(text(meta.get("id")))
        self._items.cwd = text(meta.get("cwd")) or None
        self._items.agent = self.run_id if "subagent" in mapping(meta.get("source")) else None

    def _item(self, item: Fields, t: float | None) -> None:
        kind, call_id = text(item.get("type")), text(item.get("call_id"))
        if kind == "message":
            if item.get("role") == "user" and not text_of(item.get("content")).lstrip().startswith(_NO_PROMPTS):
                self._items.end_message()
                self.recording.add(Prompt())
            return
        self._has_new_calls |= kind.endswith("_call")
        if kind == "custom_tool_call" and item.get("name") == "exec":
            self._script, item = call_id, {**item, "name": _SCRIPT_TOOL}
        elif kind == "custom_tool_call_output" and call_id == self._script:
            self._script_ended(call_id, text_of(item.get("output")), t)
            return
        self._items.read(item, t)

    def _script_ended(self, call_id: str, output: str, t: float | None) -> None:
        self._items.end_message()
        script = self.recording.awaited(call_id, self._items.agent)
        if script:
            # With no item of its own, all we know of a script is an error: it may have been polling, say.
            failed = output.startswith("Script failed")
            script.is_opaque = not failed
            if script.is_opaque:
                self.recording.warn("the recording lacks the calls that this script made", script.line)
            self.recording.answer(call_id, Result(output.partition("Output:")[2], failed), agent=script.agent, t=t)

    def _event(self, event: Fields, t: float | None) -> None:
        kind, item = event.get("type"), mapping(event.get("item"))
        if kind == "token_count" and self._has_new_calls:
            usage = mapping(mapping(event.get("info")).get("last_token_usage")) or event
            if tokens := total(usage, "input_tokens", "output_tokens"):
                self._has_new_calls = False
                self.recording.add(Usage(self._items.agent, self._items.batch, tokens))
        elif kind == "item_completed" and text(item.get("id")).startswith("exec-") and (call := call_of(item)):
            self._inner_call(call, item, t)

    def _inner_call(self, call: RecordedCall, item: Fields, t: float | None) -> None:
        """In code mode the model sends a script. The calls that it makes are what the guard sees, so they count."""
        call.agent, call.batch = self._items.agent, self._items.batch
        self.recording.withdraw(self._script or "", call.agent)
        took = mapping(item.get("duration"))
        seconds = (number(took.get("secs")) or 0) + (number(took.get("nanos")) or 0) / 1e9
        call.t, call.result = t and t - seconds, Result(*result_of(item), duration=seconds)
        self.recording.add(call)


def _is_early_header(record: Fields) -> bool:
    return {"id", "timestamp"} <= record.keys() <= {"id", "timestamp", "instructions", "git", "cwd"}


READERS = (CodexRollout, CodexExec)


def places() -> list[tuple[Path, str]]:
    return [(Path(folder(), name), "**/rollout-*") for name in ("sessions", "archived_sessions")]
