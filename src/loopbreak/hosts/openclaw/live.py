"""OpenClaw, through the plugin in plugins/openclaw.

A message is `{hook, event, ctx, workspace, config, epoch}`: a hook's name ("tool_result" stands for the result
middleware) and its two arguments, the agent's folder, the plugin's settings, and a value that changes whenever the
plugin may have lost an event. An answer has any of these keys:

- `block`: refuse the call, with this text for the model;
- `note`: add this to the tool's result;
- `abort`: end the run, and give the model this text at its next turn;
- `tell`: a line for the person.
"""

from __future__ import annotations

from functools import cache

from loopbreak.core.events import Compaction, Prompt, Reset
from loopbreak.core.incidents import RESET
from loopbreak.core.messages import NOTE_MARK
from loopbreak.core.records import remember
from loopbreak.hosts.openclaw.profile import PROFILE
from loopbreak.hosts.openclaw.run import Run
from loopbreak.hosts.session import Session
from loopbreak.stores._resident import ResidentStore
from loopbreak.stores._sqlite import SQLiteStore

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from loopbreak.core.verdicts import Verdict

_BEFORE, _MIDDLEWARE, _AFTER = "before_tool_call", "tool_result", "after_tool_call"
_MAX_RUNS = 256
_REFUSED = "loopbreak refused a call: {reason}. A new message lifts this."
_ENDED = "loopbreak ended this run: {reason}. Reply to have the agent fix the arguments, skip the step or abort."
_HANDOVER = NOTE_MARK + (
    "Your previous turn was ended because {reason}. Unless the user has now said how to go on, "
    "tell them what failed and offer to fix the arguments, skip the step or abort."
)

_runs: dict[str, Run] = {}


def handle(message: dict[str, Any], store: SQLiteStore) -> dict[str, Any]:
    hook, event = message["hook"], message.get("event") or {}
    ids = {**event, **{name: value for name, value in (message.get("ctx") or {}).items() if value}}
    if hook not in (_BEFORE, _MIDDLEWARE, _AFTER, "model_call_started"):
        _on_lifecycle(hook, ids)
        return {}
    run = _run(ids)
    if run is None:
        return {}
    if hook == "model_call_started":
        run.message = event.get("callId")
        return {}
    # Only the middleware tells the folder, which need not be the agent's workspace.
    run.cwd = event.get("cwd") or run.cwd or message.get("workspace")
    session = _session(run, _on_disk() if isinstance(store, ResidentStore) else store, message.get("epoch"))
    if hook == _BEFORE:
        verdict = run.before(session, event)
        answer: dict[str, Any] = {"block": verdict.message}
    elif hook == _MIDDLEWARE:
        verdict, note = run.result(session, event)
        answer = {"note": note}
    else:
        verdict, answer = run.after(session, event), {}
    may_abort = (message.get("config") or {}).get("abort", True)
    answer.update(_for_the_person(verdict, may_abort, hook) or {"tell": session.take_notice()})
    return {key: value for key, value in answer.items() if value}


@cache
def _on_disk() -> SQLiteStore:
    """`loopbreak status` and `loopbreak unstick` must reach the history, so this host keeps none in memory."""
    return SQLiteStore()


def _run(ids: dict[str, Any]) -> Run | None:
    session_id = ids.get("sessionId") or ids.get("sessionKey")
    if not session_id:
        return None
    key = f"{session_id} {ids.get('runId')}"
    run = _runs.get(key) or Run(session_id, ids.get("sessionKey"), ids.get("runId"))
    remember(_runs, key, run, _MAX_RUNS)
    return run


def _session(run: Run, store: SQLiteStore, epoch: str | None) -> Session:
    """Each user turn is a run of its own, so the first call of a run clears the history."""
    if run.session and run.epoch == epoch:
        return run.session

    def swap(notes: dict[str, Any]) -> Any:
        earlier, notes["run"] = notes.get("run"), [run.id, epoch]
        return earlier

    session = Session(store, "openclaw", run.session_id, run.cwd, PROFILE)
    earlier = session.update_notes(swap)
    if earlier and earlier[0] != run.id:
        session.handle(Prompt())
    elif earlier and earlier[1] != epoch:
        session.handle(Reset(RESET))  # The lost event may have been the fix.
    run.session, run.epoch = session, epoch
    return session


def _on_lifecycle(hook: str, ids: dict[str, Any]) -> None:
    # A chat message names its session by the key alone.
    field, name = ("session_id", ids["sessionId"]) if ids.get("sessionId") else ("session_key", ids.get("sessionKey"))
    run = next((run for run in reversed(_runs.values()) if run.session and name and getattr(run, field) == name), None)
    if run is None or run.session is None:
        return
    if hook == "message_received":
        run.session.handle(Prompt())
    elif hook == "after_compaction" and ids.get("compactedCount") != 0:
        run.session.handle(Compaction(run.agent))
    elif hook == "session_end" and ids.get("reason") != "compaction":
        run.session.end()


def _for_the_person(verdict: Verdict, may_abort: bool, hook: str) -> dict[str, Any] | None:
    # A subagent whose calls can be refused is left running, to report back.
    if verdict.action == "stop" and may_abort and not (verdict.agent and hook == _BEFORE):
        return {"abort": _HANDOVER.format(reason=verdict.reason), "tell": _ENDED.format(reason=verdict.reason)}
    if verdict.message and hook == _BEFORE:
        return {"tell": _REFUSED.format(reason=verdict.reason)}
    if verdict.action == "stop":
        return {"tell": f"loopbreak would end this run, but its abort setting is off: {verdict.reason}."}
    return None
