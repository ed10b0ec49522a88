"""Codex's command hooks. It discards a reply that has a key it does not know, and no reply can end a turn.

A call that fails has no PostToolUse, unless it is a shell command. So each call stays open in the agent's notes, as a
digest and a place in the rollout, until a later hook finds its result there.
"""

from __future__ import annotations

import time

from loopbreak.core.events import (
    Call,
    CallEnded,
    Compaction,
    JobEnded,
    JobStarted,
    Prompt,
    Result,
    UnseenChange,
    Wait,
)
from loopbreak.core.reading.fingerprints import Incomparable
from loopbreak.core.records import remember
from loopbreak.core.verdicts import ALLOW
from loopbreak.hosts.codex.profile import PROFILE
from loopbreak.hosts.codex.rollout import Rollout, ran_in, shell_result
from loopbreak.hosts.command_hooks import HookSession, as_note, overlapping_calls
from loopbreak.hosts.tail import table, text_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from loopbreak.core.verdicts import Verdict
    from loopbreak.hosts.codex.rollout import Message
    from loopbreak.stores._sqlite import SQLiteStore

EVENTS = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostCompact", "SubagentStop", "SessionEnd")

_SHELL = "Bash"
_PATCH = "apply_patch"
_MAX_OPEN = 64
_POLL_SECONDS = 5  # the least that Codex lets a poll take


def handle(event: dict[str, Any], store: SQLiteStore) -> dict[str, Any]:
    name, agent = event["hook_event_name"], event.get("agent_id")
    if name not in EVENTS or event.get("review_only"):
        return {}
    session = HookSession(store, "codex", event["session_id"], event.get("cwd"), PROFILE)
    if name in ("PreToolUse", "PostToolUse"):
        try:
            if session.mode != "off":
                use = _ToolUse(session, event)
                return use.before() if name == "PreToolUse" else use.after()
        except Incomparable:
            pass
        return session.for_the_person()
    if name == "PostCompact" or event.get("source") == "compact":
        session.handle(Compaction(agent))
    elif agent:
        session.end(agent)  # It has finished, or has been given a new task.
    elif name == "UserPromptSubmit":
        session.handle(Prompt())
        return session.for_the_person()
    elif name != "SubagentStop":
        session.end()
    return {}


class _ToolUse:
    def __init__(self, session: HookSession, event: dict[str, Any]) -> None:
        self.session = session
        self.event = event
        self.tool: str = event["tool_name"]
        # A patch that was sent through the shell is in the rollout under the shell call's id.
        self.id = str(event.get("parent_tool_use_id") or event["tool_use_id"])
        self.agent: str | None = event.get("agent_id")
        self.rollout = Rollout(event.get("transcript_path"))

    def before(self) -> dict[str, Any]:
        command = text_of(table(self.event.get("tool_input")).get("command"))
        if self.tool == _SHELL and _PATCH in command and "*** Begin Patch" in command:
            return {}  # It comes again as a patch.
        message = self.rollout.message(self.id)
        call = self._call(message.shell_options() if message and self.tool == _SHELL else {})
        opened = {"tool": self.tool, "key": self.session.describe(call).key, "began": time.time()}
        if message:
            opened.update(offset=message.offset, requests=[str(request.get("call_id")) for request in message.requests])
        earlier = self.session.update_agent(self.agent, lambda state: self._open(state, opened, message))
        call = call.but(batch=str(opened["batch"]))
        late = self._catch_up(earlier, opened)
        # With its folder, its options or its exit code in doubt, a command is judged only once it has run.
        in_doubt = self.tool == _SHELL and (not message or (message.scripted and earlier.get("hides_folders")))
        verdict = ALLOW if in_doubt else self.session.before(call)
        if verdict.action == "allow":
            return self._reply(late, {} if late.action == "allow" else {"additionalContext": as_note(late)})
        said = {"permissionDecision": "deny", "permissionDecisionReason": verdict.message}
        first_refusal = self.session.update_agent(self.agent, lambda state: self._close_refused(state, call))
        if first_refusal and message and message.may_hide_errors():
            said["additionalContext"] = verdict.message
        return self._reply(verdict, said)

    def after(self) -> dict[str, Any]:
        opened, latest_message = self.session.update_agent(self.agent, self._close)
        call, response = self._call({}).but(batch=opened["batch"]), self.event.get("tool_response")
        unhooked = set() if latest_message is None else self.rollout.unhooked(latest_message)
        self._note_unhooked(typed="typed" in unhooked)
        item = self.rollout.item(self.id, opened.get("offset", 0))
        if self.tool == _SHELL:
            result, folder = shell_result(item, response), ran_in(item, self.session.cwd)
            if "polled" in unhooked:
                self.session.update_agent(self.agent, lambda state: state.update(polls_answered=True))
            # A direct call's `workdir` is part of its digest already. A script may have computed it.
            if folder != call.cwd and opened.get("requests") != [self.id]:
                self.session.update_agent(self.agent, lambda state: state.update(hides_folders=True))
                call = call.but(cwd=folder)
                opened.pop("key", None)
        elif isinstance(response, dict) and "content" in response:
            content = [response["content"], response.get("structuredContent")]
            result = Result(text_of(content), response.get("isError") is True)
        else:
            result = Result(text_of(response), False)
        verdict = self._count(call, opened, item, result)
        return self._reply(verdict, {} if verdict.action == "allow" else {"additionalContext": as_note(verdict)})

    def _call(self, options: dict[str, Any]) -> Call:
        args = self.event.get("tool_input")
        if isinstance(args, dict):
            args = {**args, **options}
        return Call(self.tool, args, id=self.id, agent=self.agent, cwd=self.session.cwd)

    def _open(self, state: dict[str, Any], opened: dict[str, Any], message: Message | None) -> dict[str, Any]:
        """Gives the agent's notes as they were."""
        earlier = {**state, "open": dict(state.setdefault("open", {}))}
        overlap = overlapping_calls(state, answered=False)
        opened["batch"] = message.id if message else overlap
        remember(state["open"], self.id, opened, _MAX_OPEN)
        if message:
            state.update(offset=message.offset, polls_answered=False)
        return earlier

    def _close(self, state: dict[str, Any]) -> tuple[dict[str, Any], int | None]:
        """Gives the notes on the call, and the offset of the agent's latest message."""
        opened = {"batch": overlapping_calls(state, answered=True), **state.get("open", {}).pop(self.id, {})}
        return opened, state.get("offset")

    def _close_refused(self, state: dict[str, Any], call: Call) -> bool:
        """Gives whether it is the first refusal of its message."""
        state.get("open", {}).pop(self.id, None)
        first, state["refused_in"] = state.get("refused_in") != call.batch, call.batch
        return first

    def _catch_up(self, earlier: dict[str, Any], current: dict[str, Any]) -> Verdict:
        """Tell the engine what no hook has. Gives the note, if any, that those results earn."""
        verdict, running = ALLOW, []
        for call_id, opened in earlier["open"].items():
            result = self._unreported_result(call_id, opened, current) if call_id != self.id else None
            if result:
                found = self._count_late(call_id, opened, result)
                verdict = verdict if found.action == "allow" else found
            elif opened["tool"] == _SHELL and "offset" in opened and opened["batch"] != current["batch"]:
                running.append(call_id)
        unhooked = self.rollout.unhooked(earlier.get("offset", current.get("offset", 0)))
        # Polling a command to its end is part of that command, and no reason to expect that the next run will differ.
        polled = "polled" in unhooked and (bool(running) or not earlier.get("polls_answered"))
        started = [call_id for call_id in running if not earlier["open"][call_id].get("running")]
        if started:
            self.session.update_agent(self.agent, lambda state: _mark_running(state, started))
        self._note_unhooked(typed="typed" in unhooked, waited=polled or "slept" in unhooked, jobs=len(started))
        return verdict

    def _unreported_result(self, call_id: str, opened: dict[str, Any], current: dict[str, Any]) -> Result | None:
        is_shell = opened["tool"] == _SHELL
        if "offset" not in opened:
            # With no rollout, the only sign of a failure is that the same call is made again.
            return Result("", True) if not is_shell and opened["key"] == current["key"] else None
        if opened["batch"] == current["batch"]:
            # Its PostToolUse may be on its way.
            failed = not is_shell and self.rollout.item(call_id, opened["offset"]).get("status") == "failed"
            if not failed:
                return None
        return self.rollout.unreported_result(call_id, is_shell, opened["requests"], opened["offset"])

    def _count_late(self, call_id: str, opened: dict[str, Any], result: Result) -> Verdict:
        if not self.session.update_agent(self.agent, lambda state: state.get("open", {}).pop(call_id, None)):
            return ALLOW  # A parallel hook has counted it.
        if "offset" in opened:
            item, message = (
                self.rollout.item(call_id, opened["offset"]),
                self.rollout.message(call_id, opened["offset"]),
            )
            args = item.get("arguments") or ({"command": item["command"]} if "command" in item else None)
            args = args or (message.arguments() if message else {})
        else:
            item, args = {}, self.event.get("tool_input")
        call = Call(opened["tool"], args, id=call_id, agent=self.agent, batch=opened["batch"], cwd=self.session.cwd)
        # It ended when it did, not now: the agent may have waited since, or the person may have edited a file.
        call, seconds = call.but(t=opened["began"]), table(item.get("duration")).get("secs")
        result = result.but(duration=seconds if isinstance(seconds, int) else None)
        return self._count(call, opened, item, result)

    def _count(self, call: Call, opened: dict[str, Any], item: dict[str, Any], result: Result) -> Verdict:
        if opened.get("running"):
            self.session.handle(JobEnded())
        call = call.but(annotations=item if "readOnlyHint" in item else None)
        return self.session.handle(CallEnded(call, result, opened.get("key")))

    def _note_unhooked(self, *, typed: bool, waited: bool = False, jobs: int = 0) -> None:
        for event in (
            [JobStarted()] * jobs + [Wait(_POLL_SECONDS, self.agent)] * waited + [UnseenChange(self.agent)] * typed
        ):
            self.session.handle(event)

    def _reply(self, verdict: Verdict, said: dict[str, Any]) -> dict[str, Any]:
        reply = self.session.for_the_person(verdict)
        if said:
            reply["hookSpecificOutput"] = {"hookEventName": self.event["hook_event_name"], **said}
        return reply


def _mark_running(state: dict[str, Any], call_ids: list[str]) -> None:
    for call_id in call_ids:
        state.get("open", {}).get(call_id, {})["running"] = True
