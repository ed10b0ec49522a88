"""Gemini CLI's command hooks. They name no call, message or agent, so those come from the transcripts."""

from __future__ import annotations

from loopbreak.core.events import (
    Call,
    Prompt,
    Result,
)
from loopbreak.core.lazy import pattern
from loopbreak.core.reading.fingerprints import Incomparable
from loopbreak.hosts.command_hooks import HookSession, as_note, overlapping_calls
from loopbreak.hosts.gemini.chats import DELEGATE, error_of, makers
from loopbreak.hosts.gemini.profile import PROFILE
from loopbreak.hosts.tail import table, text_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from loopbreak.core.verdicts import Verdict
    from loopbreak.stores._sqlite import SQLiteStore

# Not PreCompress: it fires before every request to the model, and a compression spares the running turn.
EVENTS = ("SessionStart", "BeforeAgent", "BeforeTool", "AfterTool", "SessionEnd")

_SHELL = "run_shell_command"
_SHELL_TRAILER = pattern(
    r"(?:\nExit Code: (-?\d{1,10}))?(?:\nSignal: (\w{1,20}))?(?:\nBackground PIDs: [\d, ]*)?"
    r"(?:\nProcess Group PGID: \d{1,10})?\Z"
)
_LONGEST_TRAILER = 400
# Gemini acts on these errors by their type, which an answer that adds our note would replace.
_NOT_TO_BE_REPLACED = ("no_space_left", "stop_execution")
_ASKS_FOR_LEAVE = "sandbox_expansion_required"
_SOME_SUBAGENT = "subagent"
_MAX_OPEN = 64


def handle(event: dict[str, Any], store: SQLiteStore) -> dict[str, Any]:
    name = event["hook_event_name"]
    if name not in EVENTS:
        return {}
    session = HookSession(store, "gemini", event["session_id"], event.get("cwd"), PROFILE)
    if name in ("SessionStart", "SessionEnd"):
        session.end()
        return {}
    if name == "BeforeAgent":
        session.handle(Prompt())
    elif session.mode != "off":
        try:
            use = _ToolUse(session, event)
            return use.before() if name == "BeforeTool" else use.after()
        except Incomparable:
            pass
    return session.for_the_person()


class _ToolUse:
    def __init__(self, session: HookSession, event: dict[str, Any]) -> None:
        self.session = session
        self.event = event
        self.call = call = Call(event["tool_name"], event.get("tool_input"), cwd=session.cwd)
        self.key = session.describe(call).key
        chats = makers(event.get("transcript_path"), event["session_id"], call.tool, call.args)
        self.chat = chats[0] if len(chats) == 1 else None
        self.is_placed = len(chats) < 2
        if self.chat:
            self.call = call.but(agent=self.chat.agent)
        elif not chats and call.tool != DELEGATE:
            # A subagent's calls fall between the two events of the call that started it.
            subagents = session.update_agent(None, lambda state: state.get("subagents", 0))
            self.call, self.is_placed = call.but(agent=_SOME_SUBAGENT if subagents else None), subagents < 2

    def before(self) -> dict[str, Any]:
        if not self.is_placed:
            return {}
        self._catch_up(self.session.update_agent(self.call.agent, self._open))
        verdict = self.session.before(self.call)
        if verdict.action == "allow":
            return self.session.for_the_person()
        self.session.update_agent(self.call.agent, self._close)
        return self._stop(verdict) or {
            "decision": "deny",
            "reason": verdict.message,
            **self.session.for_the_person(verdict),
        }

    def after(self) -> dict[str, Any]:
        response = self.event["tool_response"]
        error = table(response.get("error"))
        if not self.is_placed:
            # It counts neither way, but it may have been the fix.
            self.session.after(self.call, Result(interrupted=True))
            return {}

        def close(state: dict[str, Any]) -> bool:
            self._close(state)
            self.call = self.call.but(batch=self._batch(state, answered=True))
            return self.call.tool == DELEGATE and not self.call.agent and not state["subagents"]

        subagents_are_done = self.session.update_agent(self.call.agent, close)
        verdict = self.session.after(self.call, _result(self.call.tool, response))
        if subagents_are_done:
            for agent in self.session.update_notes(lambda notes: list(filter(None, notes.get("agents", ())))):
                self.session.end(agent)
        reply = self._stop(verdict)
        if reply:
            return reply
        reply = self.session.for_the_person(verdict)
        if verdict.action != "allow" and not error:
            reply["hookSpecificOutput"] = {"hookEventName": "AfterTool", "additionalContext": as_note(verdict)}
        elif verdict.action != "allow" and error.get("type") not in _NOT_TO_BE_REPLACED:
            # Added context is lost on an error, but the error's text can be replaced.
            reply.update(decision="block", reason=f"{text_of(error.get('message'))}\n\n{as_note(verdict)}")
        return reply

    def _batch(self, state: dict[str, Any], answered: bool) -> str:
        overlap = overlapping_calls(state, answered)
        return self.chat.message if self.chat else overlap

    def _open(self, state: dict[str, Any]) -> dict[str, Any]:
        """Gives the notes on the agent's previous message, if this call is the first of a new one."""
        self.call = self.call.but(batch=self._batch(state, answered=False))
        previous = {}
        if self.chat and state.get("message") != self.chat.message:
            previous = dict(state)
            state.update(message=self.chat.message, offset=self.chat.size, open=[], subagents=0)
        state["open"] = [*state.get("open", ())[-_MAX_OPEN:], self.key]
        state["subagents"] = state.get("subagents", 0) + (self.call.tool == DELEGATE)
        return previous

    def _close(self, state: dict[str, Any]) -> None:
        if self.key in state.get("open", ()):
            state["open"].remove(self.key)
        state["subagents"] = max(state.get("subagents", 0) - (self.call.tool == DELEGATE), 0)

    def _catch_up(self, previous: dict[str, Any]) -> None:
        """A call that a policy denied, or that the person cancelled, has no AfterTool."""
        if not self.chat or "message" not in previous or not previous["open"]:
            return
        for ended in self.chat.ended_calls(previous["message"], previous["offset"]):
            call = Call(text_of(ended.get("name")), ended.get("args"), agent=self.call.agent, cwd=self.call.cwd)
            call, key = call.but(batch=previous["message"]), self.session.describe(call).key
            if key in previous["open"]:
                previous["open"].remove(key)
                self.session.after(call, Result(error_of(ended), True, interrupted=ended.get("status") != "error"))

    def _stop(self, verdict: Verdict) -> dict[str, Any]:
        """A subagent would carry on after this answer, so its calls are refused instead."""
        return (
            {"continue": False, "stopReason": verdict.message} if verdict.action == "stop" and not verdict.agent else {}
        )


def _result(tool: str, response: dict[str, Any]) -> Result:
    error = table(response.get("error"))
    if error:
        return Result(text_of(error.get("message")), True, interrupted=error.get("type") == _ASKS_FOR_LEAVE)
    text = (
        text_of(response.get("llmContent")).removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
    )
    if tool != _SHELL:
        return Result(text, False)
    if text.startswith("Command was cancelled by user"):
        return Result(interrupted=True)
    if text.startswith(("Command moved to background", "Command is running in background")):
        return Result("Command running in background", False)
    trailer = _SHELL_TRAILER.search(text, max(len(text) - _LONGEST_TRAILER, 0))
    if not trailer or not text.startswith("Output: "):
        return Result(text, text.startswith("Command was automatically cancelled") or None)
    output = text[len("Output: ") : trailer.start()]
    status = int(trailer[1] or 0)
    return Result(f"Exit code {status}\n{'' if output == '(empty)' else output}", bool(status or trailer[2]))
