"""Sets a run's verdicts beside what the recording says came next. Nothing here flows back into the engine."""

import sys
from collections import Counter
from dataclasses import dataclass, field

from loopbreak import Config, Verdict
from loopbreak.core.events import Prompt
from loopbreak.core.messages import preview
from loopbreak.core.moment import Aftermath
from loopbreak.core.profile import Profile
from loopbreak.core.reading import roles
from loopbreak.core.reading.actions import Action
from loopbreak.core.reading.labels import label
from loopbreak.core.reading.outcomes import Outcome
from loopbreak.core.rules.budget import Budget
from loopbreak.core.rules.dead_end import DeadEnd
from loopbreak.core.verdicts import ALLOW
from loopbreak.scan.findings import CallKind, Finding, Loop, Timeline
from loopbreak.scan.replay import Replay
from loopbreak.transcripts.events import Recorded, RecordedCall, Usage
from loopbreak.transcripts.fields import Recent

_DETAIL_LENGTH = 500
_OPEN_MESSAGES = 256
# A longer gap between two calls is a pause of the person's or the machine's, not the agent's work.
_LONGEST_GAP = 600


@dataclass(frozen=True, slots=True)
class ScanOptions:
    config: Config
    timelines: bool = False
    details: bool = False


@dataclass(slots=True)
class _Message:
    """Its tokens may be recorded before or after its calls, and are shared evenly among them."""

    tokens: int | None = None
    calls: int = 0
    wasted: Counter[int] = field(default_factory=Counter)  # by the index of the loop


@dataclass(slots=True)
class _Agent:
    loop: int | None = None  # the one that it is in
    walls: set[str] = field(default_factory=set)  # results that bring it no news there, whatever the call
    ended: float | None = None


class Study:
    def __init__(self, options: ScanOptions, profile: Profile) -> None:
        self._options = options
        self._replay = Replay(options.config, profile)
        self._messages: dict[tuple[object, ...], _Message] = {}
        self._digests: Recent[int, str] = Recent(2_000)  # by call index
        self._begin_turn()
        self.loops: list[Loop] = []
        self.timeline = Timeline() if options.timelines else None
        self.incomplete = 0

    @property
    def calls(self) -> int:
        return self._replay.calls

    def hear(self, event: Recorded) -> None:
        if isinstance(event, RecordedCall):
            self._call(event)
        elif isinstance(event, Usage):
            self._message(event.agent, event.batch).tokens = event.tokens
        else:
            self._replay.note(event)
            if isinstance(event, Prompt) and not (event.agent or event.automatic):
                self._begin_turn()
                if self.timeline:
                    self.timeline.prompts.add(self.calls)

    def finish(self) -> None:
        for message in self._messages.values():
            self._charge(message)

    def _begin_turn(self) -> None:
        self._agents: Recent[str | None, _Agent] = Recent(1_000)
        self._ruts: dict[tuple[object, ...], int] = {}
        self._seen: Recent[tuple[object, ...], None] = Recent()
        self._expected: Recent[tuple[object, ...], str] = Recent()  # each call's result when the engine last saw it

    def _call(self, recorded: RecordedCall) -> None:
        index = self.calls
        judgement, read = self._replay.play(recorded)
        verdict, action = judgement.verdict, read.action
        moment = judgement.moment if isinstance(judgement.moment, Aftermath) else None
        counts = read.is_known and not (recorded.is_opaque or read.is_our_refusal or action.role in roles.UNCOUNTED)
        outcome = read if counts else None
        agent = self._agents[recorded.agent] = self._agents.get(recorded.agent) or _Agent()
        self.incomplete += recorded.is_opaque or recorded.result is None
        is_old = False
        if outcome:
            self._digests[index] = outcome.digest
            is_old = not self._seen.is_new((recorded.agent, action.key, outcome.digest), None)
            is_old = is_old and not (moment and moment.is_news)
        kind = _kind(action, outcome, moment, is_old)
        was_in_loop = agent.loop is not None
        if verdict is not ALLOW:
            self._note_verdict(recorded, index, verdict, agent, self._bears_out(verdict, action, outcome))
        if moment and outcome:
            self._expected[recorded.agent, action.key] = outcome.digest
        is_old = is_old or bool(outcome and outcome.digest in agent.walls)
        # A reminder follows its call, so that call was spent before we stepped in.
        is_late = was_in_loop or verdict.action in ("refuse", "stop")
        is_wasted = is_old and is_late and not (moment and moment.expects_change)
        self._count(recorded, agent, is_wasted)
        if not is_old and (outcome or recorded.is_opaque):
            agent.loop, agent.walls = None, set()
        if self.timeline:
            self.timeline.kinds.append(kind)
            self.timeline.wasted.append(is_wasted)
            self.timeline.labels.append(sys.intern(label(action)))

    def _bears_out(self, verdict: Verdict, action: Action, outcome: Outcome | None) -> bool | None:
        if verdict.action == "remind" or outcome is None or verdict.rule == Budget.name:
            return None
        if verdict.rule == DeadEnd.name:
            return outcome.digest in self._results_of(verdict)
        expected = self._expected.get((verdict.agent, action.key))
        return None if expected is None else outcome.digest == expected

    def _results_of(self, verdict: Verdict) -> set[str]:
        return {self._digests[index] for index in _evidence(verdict) if index in self._digests}

    def _note_verdict(
        self, recorded: RecordedCall, index: int, verdict: Verdict, agent: _Agent, borne_out: bool | None
    ) -> None:
        words = (verdict.action, verdict.rule or "", verdict.label or "", verdict.reason or "")
        finding = Finding(index, recorded.line, *words, verdict.count, _evidence(verdict), borne_out)
        if self._options.details:
            finding.arguments = preview(recorded.args, _DETAIL_LENGTH)
            finding.result = None if recorded.result is None else preview(recorded.result.output, _DETAIL_LENGTH)
        if agent.loop is None:
            agent.loop = self._ruts.setdefault((recorded.agent, verdict.rule, verdict.label), len(self.loops))
        if agent.loop == len(self.loops):
            self.loops.append(Loop([], is_subagent=bool(recorded.agent)))
        self.loops[agent.loop].findings.append(finding)
        if verdict.rule == DeadEnd.name:
            agent.walls |= self._results_of(verdict)

    def _count(self, recorded: RecordedCall, agent: _Agent, is_wasted: bool) -> None:
        message = self._message(recorded.agent, recorded.batch)
        message.calls += 1
        seconds = recorded.result.duration if recorded.result else None
        if recorded.t is not None:
            ended = recorded.t + (seconds or 0)
            since = recorded.t if agent.ended is None or recorded.t - agent.ended > _LONGEST_GAP else agent.ended
            seconds, agent.ended = max(ended - since, 0), max(ended, since)
        if is_wasted and agent.loop is not None:
            loop = self.loops[agent.loop]
            loop.calls += 1
            message.wasted[agent.loop] += 1
            if seconds is not None:
                loop.seconds = (loop.seconds or 0) + seconds

    def _message(self, agent: str | None, batch: str | int | None) -> _Message:
        if (agent, batch) not in self._messages:
            if len(self._messages) >= _OPEN_MESSAGES:
                self._charge(self._messages.pop(next(iter(self._messages))))
            self._messages[agent, batch] = _Message()
        return self._messages[agent, batch]

    def _charge(self, message: _Message) -> None:
        if message.tokens is not None:
            for index, calls in message.wasted.items():
                loop = self.loops[index]
                loop.tokens = (loop.tokens or 0) + message.tokens * calls / message.calls


def _evidence(verdict: Verdict) -> tuple[int, ...]:
    return tuple(map(int, verdict.evidence))


def _kind(action: Action, outcome: Outcome | None, moment: Aftermath | None, is_old: bool) -> CallKind:
    if outcome is None:
        return CallKind.UNJUDGED
    if is_old and (moment.expects_change if moment else action.role == roles.POLL or bool(action.sleep)):
        return CallKind.WAIT
    if outcome.failed:
        return CallKind.FAILURE
    if is_old:
        return CallKind.REPEAT
    return CallKind.CHANGE if (moment.is_change if moment else action.role not in roles.HARMLESS) else CallKind.NEWS
