"""Sets a run's verdicts beside what the recording says came next. Nothing here flows back into the engine."""

from dataclasses import dataclass, field
from typing import NamedTuple

from loopbreak.config.files import Config
from loopbreak.core.events import Prompt
from loopbreak.core.idle_sessions import Activity
from loopbreak.core.messages import preview
from loopbreak.core.moment import AfterCall
from loopbreak.core.profile import Profile
from loopbreak.core.reading import roles
from loopbreak.core.reading.actions import Action
from loopbreak.core.reading.labels import label
from loopbreak.core.reading.outcomes import Outcome
from loopbreak.core.rules.budget import Budget
from loopbreak.core.verdicts import ALLOW, Verdict
from loopbreak.scan.after_reminder import AfterReminder
from loopbreak.scan.findings import EARLIEST_DATE, Finding, Loop, Origin, ScannedRun, Spent, StepKind
from loopbreak.scan.interventions import Interventions
from loopbreak.scan.misses import Misses
from loopbreak.scan.observation import Observation
from loopbreak.scan.replay import Replay
from loopbreak.scan.spending import Bill, Ledger
from loopbreak.scan.timeline import Timeline, kind_of
from loopbreak.transcripts.events import Intervention, Place, Recorded, RecordedCall, RecordedReply
from loopbreak.transcripts.fields import Recent

_DETAIL_LENGTH = 500
# A longer gap between two steps is a pause of the person's or the machine's, not the agent's work.
_LONGEST_GAP = 600
_SHORTEST_LOOP = 3


class ScanOptions(NamedTuple):
    config: Config
    timelines: bool = False
    details: bool = False
    why: bool = False
    by_tool: bool = False


@dataclass(slots=True)
class _AgentTrail:
    loop: Loop | None = None  # the one that it is in
    reminded: AfterReminder | None = None  # of the loop that it has not left, though it may do new things there
    walls: set[str] = field(default_factory=set)  # results that bring it no news there, whatever the call
    ended: float | None = None  # its latest call
    spoke: float | None = None  # its latest reply
    # Since its latest verdict. They were idle if the next verdict goes on counting.
    replies: Recent[Bill, None] = field(default_factory=lambda: Recent(100))


class Study:
    def __init__(self, options: ScanOptions, profile: Profile) -> None:
        self._options = options
        self._replay = Replay(options.config, profile)
        self._ledger = Ledger()
        self._live = Interventions(self._replay.engine.settings)
        self._timeline = Timeline() if options.timelines else None
        self._misses = Misses(self._replay.engine) if options.why else None
        self._observation = Observation(self._replay.engine.settings, profile) if options.by_tool else None
        self._digests: Recent[int, str] = Recent(2_000)  # by call index
        self._loops: list[Loop] = []
        self._incomplete = 0
        self._has_repeats = False
        self._ended: float | None = None
        self._place = Place(0, 0)
        self._activity = Activity()
        self._begin_turn()

    def hear(self, event: Recorded, place: Place) -> None:
        self._place = place
        if isinstance(event, RecordedCall):
            self._call(event, place)
        elif isinstance(event, RecordedReply):
            self._reply(event, place)
        elif isinstance(event, Prompt):
            self._prompt(event, place)
        elif isinstance(event, Intervention):
            (self._live.note_stop if event.action == "stop" else self._live.note_refusal)(event.agent)
        else:
            self._replay.tell(event)
        if self._observation and not isinstance(event, Intervention):
            self._observation.hear(event)

    def finish(self, origin: Origin, blind_spot: str | None, omits_refused_calls: bool) -> ScannedRun:
        spent, calls = self._ledger.close(), self._replay.calls
        # A subagent's run is named after its parent's.
        is_session = origin.cwd and not (origin.host and "/" in origin.id.removeprefix(origin.file))
        # Among calls that we cannot compare, a file may have been flipped until an edit was refused.
        if not blind_spot and omits_refused_calls and (self._has_repeats or self._incomplete >= _SHORTEST_LOOP):
            blind_spot = "leaves out refused calls, and there may have been some; scan the agent's own transcript"
        if not blind_spot and calls >= _SHORTEST_LOOP and self._incomplete * 2 > calls:
            blind_spot = "lacks the arguments or the result of most calls"
        return ScannedRun(
            origin,
            calls,
            self._incomplete,
            self._loops,
            timeline=self._timeline.steps if self._timeline and self._loops else [],
            misses=self._misses.found() if self._misses else [],
            ended=self._ended,
            refused_live=self._live.refused_calls,
            stopped_live=self._live.stopped_turns,
            blind_spot=blind_spot,
            notices=self._replay.notices,
            spent=spent,
            end=self._place,
            activity=self._activity if is_session and self._activity.began > EARLIEST_DATE else None,
            tool_counts=self._observation.counts() if self._observation else {},
        )

    def _begin_turn(self) -> None:
        self._main_agent = _AgentTrail()
        self._subagents: Recent[str, _AgentTrail] = Recent(1_000)
        self._resumable: dict[tuple[object, ...], Loop] = {}
        self._seen: Recent[tuple[object, ...], None] = Recent()
        self._expected: Recent[tuple[object, ...], str] = Recent()  # each call's result when the engine last saw it

    def _step(self, agent: str | None, t: float | None) -> _AgentTrail:
        if t is not None:
            self._ended = max(t, self._ended or t)
            self._activity.note_time(t)
        if agent is None:
            return self._main_agent
        trail = self._subagents[agent] = self._subagents.get(agent) or _AgentTrail()
        return trail

    def _prompt(self, prompt: Prompt, place: Place) -> None:
        verdict, trail = self._replay.tell(prompt), self._step(prompt.agent, prompt.t)
        self._live.note_prompt(prompt.agent)
        self._activity.note_prompt(prompt)
        if prompt.automatic:
            step = self._timeline.add_automatic_prompt() if self._timeline else 0
            if verdict is not ALLOW:
                self._note_turn_verdict(verdict, trail, place, step)
        elif not prompt.agent:
            self._begin_turn()
            if self._timeline:
                self._timeline.follows_prompt = True
            if self._misses:
                self._misses.begin_turn()

    def _reply(self, recorded: RecordedReply, place: Place) -> None:
        reply, bill = recorded.reply, self._ledger.note_reply(recorded)
        was_stopped, trail = self._replay.is_stopped(reply.agent), self._step(reply.agent, reply.t)
        verdict = self._replay.tell(recorded)
        self._live.note_reply(reply.agent, reply.text)
        self._activity.note_reply(reply)
        if not (reply.text or reply.thinking) and verdict is ALLOW:
            return
        step = self._timeline.add_reply(bill, verdict is not ALLOW) if self._timeline else 0
        if reply.t is not None:
            gap = reply.t - max(trail.spoke or 0, trail.ended or 0)
            bill.idle_seconds = (bill.idle_seconds or 0) + gap if 0 <= gap <= _LONGEST_GAP else bill.idle_seconds
            trail.spoke = reply.t
        if trail.loop and _is_idling(trail.loop.findings[-1]):
            trail.replies[bill] = None
            bill.idle_in = trail.loop if was_stopped else bill.idle_in
        if verdict is not ALLOW:
            self._note_turn_verdict(verdict, trail, place, step)

    def _note_turn_verdict(self, verdict: Verdict, trail: _AgentTrail, place: Place, step: int) -> None:
        if trail.loop and (verdict.action == "stop" or verdict.count > trail.loop.findings[-1].count):
            for bill in trail.replies:
                bill.idle_in = trail.loop
        trail.replies.clear()
        self._note_verdict(verdict, trail, Finding.of(verdict, self._replay.calls, place.position, step, place.line))

    def _call(self, recorded: RecordedCall, place: Place) -> None:
        index, trail = self._replay.calls, self._step(recorded.agent, recorded.t)
        judgement, read = self._replay.play(recorded)
        verdict, action = judgement.verdict, read.action
        moment = judgement.moment if isinstance(judgement.moment, AfterCall) else None
        counts = read.is_known and not (recorded.is_opaque or read.is_our_refusal or action.role in roles.UNCOUNTED)
        outcome = read if counts else None
        self._incomplete += recorded.is_opaque or recorded.result is None
        self._activity.note_result(read)
        self._activity.is_busy = self._activity.is_busy or recorded.is_opaque
        if read.is_our_refusal:
            self._live.note_refusal(recorded.agent, read.as_given)
        if self._misses and not recorded.is_opaque:
            was_met = verdict is not ALLOW or read.is_our_refusal or self._replay.is_stopped(recorded.agent)
            self._misses.note(index, place.line, read, moment, was_met)
        is_old = outcome is not None and self._is_old(index, outcome) and not (moment and moment.is_news)
        kind = kind_of(action, outcome, moment, is_old)
        # A reminder follows its call, so that call was spent before we stepped in.
        is_late = trail.loop is not None or verdict.action in ("refuse", "stop")
        finding = None if verdict is ALLOW else self._note_call_verdict(verdict, trail, recorded, read, outcome)
        if moment and outcome:
            self._expected[recorded.agent, action.key] = outcome.digest
        is_old = is_old or bool(outcome and outcome.digest in trail.walls)
        is_wasted = is_old and is_late and not (moment and moment.expects_change)
        bill, seconds = self._count(recorded, trail, is_wasted)
        if trail.reminded and not trail.reminded.is_over:
            if outcome and not is_wasted and kind is not StepKind.WAIT:
                trail.reminded.note_spending(bill, seconds)
            trail.reminded.note_step(verdict, outcome)
        if finding and trail.loop and verdict.rule != Budget.name:
            trail.reminded = AfterReminder(trail.loop, verdict, outcome)
        if not is_old and (outcome or recorded.is_opaque):
            trail.loop, trail.walls = None, set()
            trail.replies.clear()
        if self._timeline:
            step = self._timeline.add_call(index, label(action), kind, is_wasted, bill)
            if finding:
                finding.step = step

    def _is_old(self, index: int, outcome: Outcome) -> bool:
        """Whether this call has given this result before in the turn."""
        agent, self._digests[index] = outcome.action.call.agent, outcome.digest
        is_old = not self._seen.is_new((agent, outcome.action.key, outcome.digest), None)
        is_old_failure = outcome.failed and not self._seen.is_new((agent, outcome.digest), None)
        self._has_repeats = self._has_repeats or is_old or is_old_failure
        return is_old

    def _note_call_verdict(
        self, verdict: Verdict, trail: _AgentTrail, recorded: RecordedCall, read: Outcome, outcome: Outcome | None
    ) -> Finding:
        finding = Finding.of(verdict, self._replay.calls - 1, None, 0, recorded.line)
        finding.was_live, finding.borne_out = read.is_our_refusal, self._bears_out(verdict, read.action, outcome)
        if self._options.details:
            finding.arguments = preview(recorded.args, _DETAIL_LENGTH)
            finding.result = None if recorded.result is None else preview(recorded.result.output, _DETAIL_LENGTH)
        self._note_verdict(verdict, trail, finding)
        if verdict.rule == "dead-end":
            trail.walls |= self._results_of(verdict)
        return finding

    def _note_verdict(self, verdict: Verdict, trail: _AgentTrail, finding: Finding) -> None:
        key = (verdict.agent, verdict.rule, verdict.label)
        trail.loop = trail.loop or self._resumable.setdefault(key, Loop([], is_subagent=bool(verdict.agent)))
        if not trail.loop.findings:
            self._loops.append(trail.loop)
        trail.loop.findings.append(finding)

    def _bears_out(self, verdict: Verdict, action: Action, outcome: Outcome | None) -> bool | None:
        if verdict.action == "remind" or outcome is None or verdict.rule == Budget.name:
            return None
        if verdict.rule == "dead-end":
            return outcome.digest in self._results_of(verdict)
        expected = self._expected.get((verdict.agent, action.key))
        return None if expected is None else outcome.digest == expected

    def _results_of(self, verdict: Verdict) -> set[str]:
        return {self._digests[index] for index in map(int, verdict.evidence) if index in self._digests}

    def _count(self, recorded: RecordedCall, trail: _AgentTrail, is_wasted: bool) -> tuple[Bill, float | None]:
        """Gives the call's bill and its seconds."""
        for earlier in trail.replies if is_wasted else ():
            earlier.idle_seconds = None  # This call's time, which runs from the previous call, holds theirs.
        seconds = recorded.result.duration if recorded.result else None
        if recorded.t is not None:
            ended = recorded.t + (seconds or 0)
            since = recorded.t if trail.ended is None or recorded.t - trail.ended > _LONGEST_GAP else trail.ended
            seconds, trail.ended = max(ended - since, 0), max(ended, since)
            self._activity.note_time(ended)
        bill = self._ledger.note_call(recorded.agent, recorded.batch, seconds)
        if is_wasted and trail.loop:
            trail.loop.waste += Spent(calls=1, seconds=seconds)
            bill.wasted_in.append(trail.loop)
        return bill, seconds


def _is_idling(finding: Finding) -> bool:
    return finding.event is not None and finding.rule != Budget.name
