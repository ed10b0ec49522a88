"""The engine, made safe to put in front of every tool call."""

from __future__ import annotations

import os
import re
import sys
from functools import cache, partial

from loopbreak.core import history as writer
from loopbreak.core import incidents, open_incidents, tool_counts
from loopbreak.core.events import Call, CallEnded, Prompt, Reset, UnseenChange
from loopbreak.core.reading.actions import Action
from loopbreak.core.reading.fingerprints import Incomparable
from loopbreak.core.state import MAIN_AGENT, MAX_CALL_IDS
from loopbreak.core.verdicts import ALLOW
from loopbreak.runtime.deadlines import OutOfTime
from loopbreak.stores.base import StoreUnavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection
    from types import ModuleType

    from loopbreak.core.engine import Engine, Judgement, Reading
    from loopbreak.core.events import Event
    from loopbreak.core.incidents import Incident
    from loopbreak.core.open_incidents import Review
    from loopbreak.core.state import History
    from loopbreak.core.verdicts import Verdict
    from loopbreak.stores.base import Histories, IncidentLog

_METRICS = "opentelemetry.metrics"
_NOBODY: frozenset[str] = frozenset()


@cache
def _telemetry() -> ModuleType:
    """It loads `logging`, which a hook must not pay for."""
    from loopbreak.runtime import telemetry

    return telemetry


def report_verdict(verdict: Verdict) -> None:
    _telemetry().report(verdict)


def report_notice(notice: str) -> None:
    _telemetry().logger.warning("%s", notice)


def report_fault(error: Exception) -> None:
    _telemetry().report_fault(error, describe_fault(error))


class _Step:
    """A judgement, and what it means for the record. Most mean nothing."""

    freed: Collection[str] = ()  # the agents that are no longer stuck
    opens_incident = False
    is_first_stop = False

    def __init__(self, judgement: Judgement, review: Review | None) -> None:
        self.judgement = judgement
        self.review = review

    @property
    def is_told(self) -> bool:
        """An agent that is only observed goes on after it would have been stopped. That stop counts once."""
        verdict = self.judgement.verdict
        return verdict is not ALLOW and (verdict.enforced or verdict.action != "stop" or self.is_first_stop)


class Watcher:
    """Watches one conversation, for `Guard`, the hosts and the frameworks alike. It is safe under threads.

    Incidents and each tool's counts go to `log`. `on_recorded` gets each step that went there, and the whole incident
    as it is kept now. `report` is told of each verdict other than "allow", with the tool in the place of its label.

    `on_verdict` gets those verdicts whole, and `on_incident` an incident's first; these two may overrule it. `on_stop`
    gets an agent's first stop since a person last spoke. A fault goes to `on_fault`, and lets the call through.
    `on_notice` gets what the person must know, such as a budget that cannot be enforced.
    """

    def __init__(
        self,
        engine: Engine,
        store: Histories,
        conversation: str | None = None,
        *,
        log: IncidentLog | None = None,
        on_recorded: Callable[[Incident, Incident], object] | None = None,
        on_verdict: Callable[[Verdict], object] | None = None,
        on_incident: Callable[[Verdict], object] | None = None,
        on_stop: Callable[[Verdict], object] | None = None,
        report: Callable[[Verdict], object] = report_verdict,
        on_fault: Callable[[Exception], object] = report_fault,
        on_notice: Callable[[str], object] = report_notice,
    ) -> None:
        self.engine = engine
        self.store = store
        self._log = log
        self._on_recorded = on_recorded
        self.conversation = os.urandom(12).hex() if conversation is None else str(conversation)
        self.was_lifted = False
        self._on_verdict = on_verdict
        self._on_incident = on_incident
        self._on_stop = on_stop
        self._follows_incidents = log is not None or on_incident is not None
        self._report = report
        self._on_fault = on_fault
        self._on_notice = on_notice
        # How each running call read when it began: the tool may alter its arguments before it ends.
        self._running: dict[Call, Action] = {}

    def handle(self, event: Event, *, quietly: bool = False) -> Verdict:
        """`quietly` is for going over an event again, whose verdict has been told and recorded."""
        if self.engine.settings.mode == "off":
            return ALLOW
        try:
            reading = self._read(event)
            if reading is None:
                return ALLOW
            agent = _agent(event)
            step = self.store.update(self.conversation, partial(self._step, event, reading, agent), agent)
        except Exception as error:
            self._on_fault(error)
            if not isinstance(error, StoreUnavailable):
                self._note_missed_step()
            return ALLOW
        except OutOfTime:
            self._note_missed_step()
            raise
        if step is None:
            return ALLOW
        verdict = step.judgement.verdict
        if not quietly:
            if self._log is not None:
                self._safely(self._keep_record, self._log, event, step)
            if verdict is not ALLOW or step.judgement.notice:
                self._safely(self._report_step, event, step)
            if _METRICS in sys.modules and (step.review or _ends_call(event, step)):
                self._safely(_count_in_metrics, event, step)
            if verdict is not ALLOW:
                verdict = self._call_back(step)
        return verdict if verdict.enforced else ALLOW

    def _note_missed_step(self) -> None:
        """At once, as another process may be the one to judge the next step."""
        try:
            self.store.update(self.conversation, writer.note_missed_step)
        except StoreUnavailable as error:
            self._on_fault(error)
        except Exception:  # The history itself is broken.
            self.store.note_gap(self.conversation)

    def _read(self, event: Event) -> Reading | None:
        begun = self._running.pop(event.call, None) if isinstance(event, CallEnded) else None
        try:
            reading = self.engine.read(event, begun)
        except Incomparable:
            return UnseenChange(event.call.agent) if isinstance(event, CallEnded) else None
        if type(reading) is Action:
            self._running[reading.call] = reading
            if len(self._running) > 2 * MAX_CALL_IDS:  # Refused calls never end. Other threads may end some meanwhile.
                for call in list(self._running)[:MAX_CALL_IDS]:
                    self._running.pop(call, None)
        return reading

    def _step(self, event: Event, reading: Reading, agent: str, history: History) -> _Step | None:
        """None if nobody is to hear of it. The store may run it again, so it has no effect but on the history."""
        concerned = None if type(event) in (Reset, Prompt) else agent
        were_stuck = open_incidents.stuck_among(history, concerned) if self._follows_incidents else _NOBODY
        judgement = self.engine.judge(history, reading)
        verdict = judgement.verdict
        review = open_incidents.review(judgement) if type(event) is CallEnded else None
        if verdict is ALLOW and not (judgement.notice or self._log is not None or _METRICS in sys.modules):
            return None
        step = _Step(judgement, review)
        if were_stuck:
            step.freed = were_stuck - open_incidents.stuck_among(history, concerned)
        if verdict is not ALLOW:
            if isinstance(event, Call):
                open_incidents.await_result(judgement)
            if self._on_incident is not None:
                step.opens_incident = open_incidents.opens_incident(history, verdict, were_stuck)
            step.is_first_stop = verdict.action == "stop" and open_incidents.is_first_stop(history, verdict)
        return step

    def _keep_record(self, log: IncidentLog, event: Event, step: _Step) -> None:
        if step.review:
            log.record(open_incidents.reviewed(self.conversation, _agent(event), step.review))
        if step.freed and isinstance(event, (Reset, Prompt)):
            resolution = event.resolution if isinstance(event, Reset) else incidents.PROMPT
            log.resolve(self.conversation, resolution, agent=event.agent)
        else:
            for agent in step.freed:
                log.resolve(self.conversation, incidents.MOVED_ON, agent=agent)
        incident = incidents.describe(self.conversation, step.judgement)
        if incident:
            so_far = log.record(incident)
            if self._on_recorded:
                self._on_recorded(incident, so_far)
        tool, counts = _tool(event), _counts(event, step)
        if tool and counts:
            log.count(tool, counts)

    def _report_step(self, event: Event, step: _Step) -> None:
        if step.judgement.notice:
            self._on_notice(step.judgement.notice)
        if step.is_told:
            self._report(_without_names(step.judgement.verdict, _tool(event)))

    def _call_back(self, step: _Step) -> Verdict:
        verdict, is_first_stop = step.judgement.verdict, step.is_first_stop
        listeners = (self._on_verdict, self._on_incident if step.opens_incident else None)
        answers = [self._safely(listener, verdict) for listener in listeners if listener]
        if not verdict.enforced:
            return verdict
        choices = [answer for answer in answers if isinstance(answer, str)]
        if "stop" in choices and verdict.action != "stop":
            verdict = verdict.but(action="stop")
            is_first_stop = self._on_stop is not None and self._safely(self._note_stop, verdict) is not False
        elif "allow" in choices and "stop" not in choices:
            self.was_lifted = True
            return self.handle(Reset(incidents.RESET))
        if self._on_stop and is_first_stop:
            self._safely(self._on_stop, verdict)
        return verdict

    def _note_stop(self, verdict: Verdict) -> bool:
        def note(history: History) -> bool:
            return open_incidents.is_first_stop(history, verdict)

        return self.store.update(self.conversation, note, verdict.agent or MAIN_AGENT)

    def _safely(self, work: Callable[..., object], *arguments: object) -> object:
        try:
            return work(*arguments)
        except Exception as error:
            self._on_fault(error)
            return None


def _agent(event: Event) -> str:
    return getattr(event.call if isinstance(event, CallEnded) else event, "agent", None) or MAIN_AGENT


def _tool(event: Event) -> str | None:
    call = event.call if isinstance(event, CallEnded) else event
    return tool_counts.tool_name(call) if isinstance(call, Call) else None


def _ends_call(event: Event, step: _Step) -> bool:
    """A call is counted at its result or its refusal, as some hosts tell us of nothing before that."""
    verdict = step.judgement.verdict
    is_last_word = isinstance(event, CallEnded) or (verdict is not ALLOW and verdict.enforced)
    return is_last_word and step.judgement.moment is not None


def _count_in_metrics(event: Event, step: _Step) -> None:
    tool = _tool(event)
    if _ends_call(event, step):
        _telemetry().count_call(tool)
    if step.review:
        _telemetry().count_review(tool, step.review)


def _counts(event: Event, step: _Step) -> dict[str, int]:
    names = [tool_counts.CALLS] if _ends_call(event, step) else []
    if step.is_told:
        names.append(step.judgement.verdict.action)
    if review := step.review:
        refusal = review.refusal
        names.append(tool_counts.RIGHT if review.was_right else tool_counts.wrong(refusal.rule, refusal.count))
    return dict.fromkeys(names, 1)


def _without_names(verdict: Verdict, tool: str | None) -> Verdict:
    """For logs, which travel far. A label may hold the name of a file or a host, and a message may quote arguments."""
    reason = verdict.reason
    if reason and tool and verdict.label:
        reason = re.sub(rf"(?<!\w){re.escape(verdict.label)}(?!\w)", lambda label: tool, reason)
    return verdict.but(label=tool, reason=reason, message=None, evidence=())


def describe_fault(error: BaseException) -> str:
    """What went wrong and where. An exception's own text may quote the user's data, so it is left out."""
    if isinstance(error, StoreUnavailable):
        return str(error)
    places, frame = [], error.__traceback__
    while frame:
        places.append(f"{os.path.basename(frame.tb_frame.f_code.co_filename)}:{frame.tb_lineno}")
        frame = frame.tb_next
    return f"{error if isinstance(error, OutOfTime) else type(error).__name__} at {' > '.join(places[-6:])}"
