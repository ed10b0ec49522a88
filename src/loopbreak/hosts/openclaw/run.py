"""One user turn of OpenClaw: pairs its calls with their results, so that each call counts once.

A result comes to the middleware and then to the after hook, or to the after hook alone. A wrapper (`tool_call`, or a
script in code mode) fires the hooks for itself and again for each call inside it; only the inner calls count, and only
the wrapper's result can carry a note. All this holds argument values, so it stays in memory, out of the store.
"""

from __future__ import annotations

from loopbreak.core.events import (
    Call,
    Wait,
)
from loopbreak.core.messages import REFUSAL_MARK
from loopbreak.core.reading.fingerprints import digest_text
from loopbreak.core.reading.outcomes import as_text
from loopbreak.core.records import remember
from loopbreak.core.state import MAX_CALL_IDS
from loopbreak.core.verdicts import ALLOW
from loopbreak.hosts.openclaw import results as payloads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from loopbreak.core.verdicts import Verdict
    from loopbreak.hosts.session import Session


class _Wrapper:
    def __init__(self) -> None:
        self.results: dict[str, str] = {}  # the latest of each call inside it, as digests
        self.note: str | None = None


class Run:
    def __init__(self, session_id: str, session_key: str | None, run_id: str | None) -> None:
        self.session_id = session_id
        self.session_key = session_key
        self.id = run_id
        self.agent = "subagent" if ":subagent:" in (session_key or "") else None
        self.session: Session | None = None
        self.epoch: str | None = None
        self.cwd: str | None = None
        self.message: str | None = None  # the model's latest
        self._open: dict[str, Call] = {}
        self._settled: dict[str, bool] = {}  # refused or counted, with the after hook still to come
        self._wrappers: dict[str, _Wrapper] = {}  # those that have called something

    def before(self, session: Session, event: Mapping[str, Any]) -> Verdict:
        call = self._call(event)
        call_id, wrapper = str(call.id), self._wrapper_of(call)
        self._settled.pop(call_id, False)
        if payloads.unwrapped(call.tool, call.args):
            self._wrappers.pop(payloads.spelled_inside(call_id), None)
            self._note_pause(session, payloads.pause(call.args))
            return ALLOW
        # A script's own retries cost no model turn, and may be paced in ways that we cannot see.
        verdict = ALLOW if wrapper and _signature(call) in wrapper.results else session.before(call)
        if verdict.message:
            remember(self._settled, call_id, True, MAX_CALL_IDS)
            if wrapper:
                wrapper.note = verdict.message
        else:
            remember(self._open, call_id, call, MAX_CALL_IDS)
        return verdict

    def result(self, session: Session, event: Mapping[str, Any]) -> tuple[Verdict, str | None]:
        """The middleware's event. Gives the note for this result too."""
        call_id = str(event.get("toolCallId"))
        remember(self._settled, call_id, True, MAX_CALL_IDS)
        wrapper = self._wrappers.pop(payloads.spelled_inside(call_id), None)
        if wrapper:
            # A script may pass a refusal on, or swallow it.
            return ALLOW, None if REFUSAL_MARK in as_text(event.get("result")) else wrapper.note
        verdict = self._count(session, event)
        return verdict, verdict.message

    def after(self, session: Session, event: Mapping[str, Any]) -> Verdict:
        call_id = str(event.get("toolCallId"))
        wrapper = self._wrappers.pop(payloads.spelled_inside(call_id), None)
        return ALLOW if self._settled.pop(call_id, False) or wrapper else self._count(session, event)

    def _count(self, session: Session, event: Mapping[str, Any]) -> Verdict:
        # As it was asked for: OpenClaw and other plugins may have rewritten the arguments since.
        call = self._open.pop(str(event.get("toolCallId")), None) or self._call(event)
        result, wrapper = payloads.read_result(call.tool, event), self._wrapper_of(call)
        if call.tool == "wait" and not result.failed:
            return ALLOW  # It only resumes a script.
        tool, args = payloads.unwrapped(call.tool, call.args) or (call.tool, call.args)
        if wrapper:
            signature, gave = _signature(call), digest_text(as_text(result.output))
            if wrapper.results.get(signature) == gave:
                return ALLOW
            remember(wrapper.results, signature, gave, MAX_CALL_IDS)
        verdict = session.after(Call(tool, args, id=call.id, agent=self.agent, batch=call.batch, cwd=self.cwd), result)
        if wrapper:
            wrapper.note = verdict.message or wrapper.note
        return verdict

    def _call(self, event: Mapping[str, Any]) -> Call:
        args, call_id = event.get("params", event.get("args")), event.get("toolCallId")
        return Call(event["toolName"], args, id=call_id, agent=self.agent, batch=self.message, cwd=self.cwd)

    def _wrapper_of(self, call: Call) -> _Wrapper | None:
        outer = payloads.outer_id(str(call.id))
        if outer and outer not in self._wrappers:
            remember(self._wrappers, outer, _Wrapper(), MAX_CALL_IDS)
        return self._wrappers[outer] if outer else None

    def _note_pause(self, session: Session, seconds: float) -> None:
        """No hook fires for a script's timer, but what follows one is waiting."""
        if seconds:
            session.handle(Wait(seconds, self.agent))


def _signature(call: Call) -> str:
    return digest_text(repr((call.tool, call.args)))
