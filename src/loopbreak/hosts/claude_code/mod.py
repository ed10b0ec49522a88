"""The requests of the plugin's mod, `plugins/claude-code/hooks/register.js`."""

from __future__ import annotations

from loopbreak.core.events import Call, Compaction, Prompt
from loopbreak.hosts.claude_code.live import stop_notice
from loopbreak.hosts.claude_code.profile import HOST, PROFILE
from loopbreak.hosts.claude_code.prompts import prompt_events
from loopbreak.hosts.claude_code.results import result_of
from loopbreak.hosts.session import Session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from loopbreak.core.verdicts import Verdict
    from loopbreak.stores._sqlite import SQLiteStore

_PROFILE = PROFILE.but(lift="The user can lift this with /unstick.")
_HUMAN_ORIGINS = ("composer", "bridge", "sdk")
_NO_SUCH_TOOL = "No such tool"

# A held child serves one session at a time, and keeps it from one request to the next.
_latest: dict[tuple[object, ...], Session] = {}


def handle_request(request: dict[str, Any], store: SQLiteStore) -> dict[str, Any]:
    key = (store, request["session"], request["root"])
    session = _latest.get(key)
    if session is None:
        _latest.clear()
        session = _latest[key] = Session(store, HOST, request["session"], request["root"], _PROFILE)
    reply = _act(session, request["op"], request)
    return {"notice": session.take_notice() if "notice" not in reply else None, **reply, "meter": session.meter()}


def _act(session: Session, op: str, request: dict[str, Any]) -> dict[str, Any]:
    if op == "before":
        return _reply(session.before(_call(request)), "deny")
    if op == "after" or (op == "unraised" and _NO_SUCH_TOOL in request["result"]["text"]):
        ran = request["result"]
        result = result_of(ran.get("text"), ran.get("record"), failed=ran["failed"])
        return _reply(session.after(_call(request, bool(ran.get("readOnly"))), result), "note")
    if op == "prompt":
        is_human = request["origin"] in _HUMAN_ORIGINS
        for event in prompt_events(request.get("opening", ""), Prompt(automatic=not is_human)):
            session.handle(event)
        return {"stop": None} if is_human else {}
    if op == "compacted":
        session.handle(Compaction(request.get("agent")))
    elif op == "end":
        session.end(request.get("agent"))
    elif op == "unstick":
        session.unstick()
        return {"text": "History cleared: refused calls may run again.", "stop": None}
    elif op == "command":
        from loopbreak.hosts.claude_code.slash_command import run

        return {"text": run(session, request["words"], _call(request) if request.get("call") else None)}
    return {}


def _call(request: dict[str, Any], read_only: bool = False) -> Call:
    call = request["call"]
    # For an MCP tool, the host's flag comes from its annotations.
    annotations = {"readOnlyHint": True} if read_only and call["tool"].startswith("mcp__") else None
    keywords = {name: call.get(name) for name in ("id", "agent", "batch", "cwd")}
    return Call(call["tool"], call["args"], annotations=annotations, **keywords)


def _reply(verdict: Verdict, message_key: str) -> dict[str, Any]:
    if verdict.action == "allow":
        return {}
    if verdict.action != "stop":
        return {message_key: verdict.message}
    return {message_key: verdict.message, "notice" if verdict.agent else "stop": stop_notice(verdict)}
