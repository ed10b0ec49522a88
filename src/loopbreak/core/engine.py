"""The one way in: a history and an event give a verdict. The engine itself keeps nothing."""

from __future__ import annotations

from loopbreak.core import history as writer
from loopbreak.core import retention, tickets
from loopbreak.core.escalation import Escalation
from loopbreak.core.events import (
    Call,
    CallEnded,
    Compaction,
    JobEnded,
    JobStarted,
    Prompt,
    Reply,
    Reset,
    UnseenChange,
    Wait,
)
from loopbreak.core.grades import LIKELY
from loopbreak.core.moment import AfterCall, AtCall, BetweenCalls
from loopbreak.core.probe import Probe
from loopbreak.core.reading import roles
from loopbreak.core.reading.actions import Action
from loopbreak.core.reading.fingerprints import digest_text
from loopbreak.core.reading.outcomes import Outcome
from loopbreak.core.reading.speech import Speech
from loopbreak.core.records import Frozen
from loopbreak.core.rules.stages import by_stage
from loopbreak.core.rules.table import DETECTORS, ROWS
from loopbreak.core.state import MAIN_AGENT
from loopbreak.core.verdicts import ALLOW

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.events import Event
    from loopbreak.core.profile import Profile
    from loopbreak.core.rules.counting import Row
    from loopbreak.core.rules.detector import Detector, Objection
    from loopbreak.core.rules.stages import ByStage
    from loopbreak.core.settings import Settings
    from loopbreak.core.state import Agent, Alert, Entry, History, Ticket
    from loopbreak.core.verdicts import Step, Verdict

    Reading = Action | Outcome | Speech | Event

# How often files that changed outside the agent's calls may excuse a streak: a growing log must not do so for ever.
_EXCUSES_PER_FILE = 2
_EXCUSES_PER_STREAK = 8


class Judgement:
    """The verdict, and the moment if the event was a call or a result that counted."""

    def __init__(self, verdict: Verdict, moment: AtCall | None = None, notice: str | None = None) -> None:
        self.verdict = verdict
        self.moment = moment
        self.notice = notice  # for the person, whatever the verdict

    @property
    def tool(self) -> str | None:
        return self.moment.action.call.tool if self.moment else None

    @property
    def is_news(self) -> bool | None:
        """Whether the result was new to the agent. None if the event was no result, or one that did not count."""
        return self.moment.is_news if isinstance(self.moment, AfterCall) else None


class _Veto(Frozen):
    objection: Objection
    step: Step


_NOT_COUNTED = Judgement(ALLOW)


class Engine:
    def __init__(self, settings: Settings, profile: Profile, probe: Probe | None = None) -> None:
        self.settings = settings = settings.over(profile.defaults)
        self.profile = profile
        self._probe = probe or Probe()
        self._escalation = Escalation(settings, profile)
        self._detectors = tuple(detector for detector in DETECTORS if detector.is_needed(settings, profile))
        self._rows = tuple(row for row in ROWS if settings.rules[row.rule]["enabled"])
        self._for_work, self._for_bookkeeping, self._for_background = by_stage(self._detectors, self._rows)

    def read(self, event: Event, begun: Action | None = None) -> Reading:
        """Boil an event down to digests. This is the slow part, so do it before locking the history.

        `begun` is the reading of a call that has now ended. Raises Incomparable for a value past the limits.
        """
        if isinstance(event, Call):
            return Action(event, self.profile.tools, self.profile.programs, self.settings.overrides, self._probe)
        if isinstance(event, CallEnded):
            action = begun or self.describe(event.call)
            return Outcome(event.result, action, self.profile, self.settings, self._probe, event.key)
        return Speech(event) if isinstance(event, Reply) else event

    def describe(self, call: Call) -> Action:
        """As `read`, without a look at any file."""
        return Action(call, self.profile.tools, self.profile.programs, self.settings.overrides)

    def judge(self, history: History, event: Reading) -> Judgement:
        if isinstance(event, Action):
            return self._before(history, event)
        if isinstance(event, Outcome):
            judgement = self._after(history, event)
            if event.notices:
                notice = " ".join(filter(None, (*event.notices, judgement.notice)))
                return Judgement(judgement.verdict, judgement.moment, notice)
            return judgement
        if isinstance(event, (Call, CallEnded, Reply)):
            return self.judge(history, self.read(event))
        if isinstance(event, Speech) or (isinstance(event, Prompt) and event.automatic):
            return self._between_calls(history, event)
        self._note(history, event)
        return _NOT_COUNTED

    def _between_calls(self, history: History, reading: Speech | Prompt) -> Judgement:
        event = reading.reply if isinstance(reading, Speech) else reading
        now = self._probe.now() if event.t is None else event.t
        agent = retention.agent_named(history, event.agent)
        if isinstance(reading, Speech):
            writer.note_reply(agent, now)
            if reading.is_empty:
                return _NOT_COUNTED
        else:
            writer.note_automatic_prompt(history, agent, now, self.settings.waiting["long_seconds"])
        moment = BetweenCalls(self.settings, history, agent, now, reading)
        asked = self._for_work.between_calls
        objections = [objection for detector in asked if (objection := detector.between_calls(moment))]
        return Judgement(self._escalation.remind(moment, objections), notice=" ".join(moment.notices) or None)

    def _note(self, history: History, event: Event) -> None:
        if isinstance(event, (Reset, Prompt)):
            retention.forget(history, event.agent)
            for detector in self._detectors if event.agent is not None else ():
                detector.forget_agent(history, event.agent or MAIN_AGENT)
        elif isinstance(event, Compaction):
            writer.note_compaction(retention.agent_named(history, event.agent))
        elif isinstance(event, Wait):
            writer.note_wait(retention.agent_named(history, event.agent), event.seconds)
        elif isinstance(event, UnseenChange):
            writer.note_unseen_change(history, retention.agent_named(history, event.agent))
        elif isinstance(event, JobStarted):
            writer.note_job_started(history)
        elif isinstance(event, JobEnded):
            writer.note_job_ended(history)

    def _before(self, history: History, action: Action) -> Judgement:
        if action.role in roles.UNCOUNTED:
            return _NOT_COUNTED
        now = self._probe.now() if action.call.t is None else action.call.t
        retention.forget_the_old(history, now)
        agent = retention.agent_named(history, action.call.agent)
        if action.id is not None:
            settled = tickets.settled(agent, action)
            if settled and tickets.is_offered_again(settled, action):
                return Judgement(self._escalation.refuse_again(agent, action)) if settled.refused else _NOT_COUNTED
            if tickets.is_running(agent, action):
                return _NOT_COUNTED
            tickets.unsettle(agent, action)
        call = self._begin(history, agent, action, writer.key_of(agent, action), now, began=now)
        verdict = self._verdict_before(call)
        if verdict is ALLOW or not verdict.enforced:
            tickets.open_ticket(call)
            for detector in self._detectors_for(call).let_through:
                detector.let_through(call)
        else:
            tickets.settle(agent, action, refused=True)
            agent.awaits_model = True
        return Judgement(verdict, call)

    def _verdict_before(self, call: AtCall) -> Verdict:
        if call.agent.stopped:
            may_report = call.action.reports_back or call.action.role == roles.BOOKKEEPING
            return ALLOW if may_report else self._escalation.refuse_again(call.agent, call.action)
        veto = self._veto(call)
        return self._escalation.veto(call, veto.objection, veto.step) if veto else ALLOW

    def _after(self, history: History, outcome: Outcome) -> Judgement:
        action, result = outcome.action, outcome.result
        agent = retention.agent_named(history, action.call.agent)
        if action.role in roles.UNCOUNTED:
            writer.note_uncounted_call(agent)
            if action.role == roles.QUESTION and not (result.failed or result.interrupted):
                writer.note_unseen_change(history, agent)
            return _NOT_COUNTED
        if action.id is not None:
            if tickets.settled(agent, action):
                return _NOT_COUNTED
            tickets.settle(agent, action, refused=False)
        ticket = tickets.close_ticket(agent, tickets.name_of(action, outcome.key))
        if outcome.is_our_refusal and not ticket:
            return _NOT_COUNTED
        now = self._probe.now() if action.call.t is None else action.call.t + (result.duration or 0)
        if ticket:
            return self._after_asking(history, agent, outcome, ticket, now)
        return self._after_not_asking(history, outcome, now)

    def _after_asking(self, history: History, agent: Agent, outcome: Outcome, ticket: Ticket, now: float) -> Judgement:
        action = outcome.action
        key = ticket.key if action.key_without_window else outcome.key
        call = AtCall(self.settings, history, agent, now, action, key, ticket)
        took = max(now - ticket.began, outcome.result.duration) if outcome.result.duration else now - ticket.began
        return self._judge_result(call, outcome, took, overtaken=ticket.alterations != history.alterations)

    def _after_not_asking(self, history: History, outcome: Outcome, now: float) -> Judgement:
        """For a call that ran without passing `before`."""
        action, took = outcome.action, outcome.result.duration or 0
        retention.forget_the_old(history, now)
        agent = retention.agent_named(history, action.call.agent)
        key = writer.key_of(agent, action) if outcome.key == action.key else outcome.key
        call = self._begin(history, agent, action, key, now, began=now - took)
        too_late = self._veto(call)
        for detector in self._detectors_for(call).ran_unasked:
            detector.ran_unasked(call)
        return self._judge_result(call, outcome, took, too_late=too_late)

    def _judge_result(
        self, call: AtCall, outcome: Outcome, took: float, overtaken: bool = False, too_late: _Veto | None = None
    ) -> Judgement:
        asked = self._detectors_for(call)
        for detector in asked.ended:
            detector.ended(call, outcome)
        if _tells_nothing(call, outcome):
            return _NOT_COUNTED
        if not outcome.is_known:
            after = writer.note_unknown_result(call, outcome)
            if outcome.result.interrupted:
                return _NOT_COUNTED
            return Judgement(self._verdict_after(after, self._for_background, None), call)
        after = writer.note_result(call, outcome, overtaken, took)
        verdict = self._verdict_after(after, asked, too_late)
        return Judgement(verdict, after, " ".join(after.notices) or None)

    def _verdict_after(self, call: AfterCall, asked: ByStage, too_late: _Veto | None) -> Verdict:
        objections = []
        for detector in asked.after:
            if objection := detector.after(call):
                objections.append(objection)
        objections += asked.counting.after(call)
        if call.agent.alert and call.outcome.is_known:
            self._end_alert_if_over(call, call.agent.alert)
        if not (objections or too_late):
            return ALLOW
        return self._object_after(call, objections, too_late)

    def _object_after(self, call: AfterCall, objections: list[Objection], too_late: _Veto | None) -> Verdict:
        objections = [objection for objection in objections if not call.action.is_exempt_from(objection.rule)]
        verdict = None
        if too_late and (too_late.objection.ends_turn or not call.is_news):
            verdict = self._escalation.veto_too_late(call, too_late.objection, too_late.step)
        return verdict or self._escalation.remind(call, objections)

    def _end_alert_if_over(self, call: AfterCall, alert: Alert) -> None:
        agent = call.agent
        if agent.stopped or (call.action.role == roles.BOOKKEEPING and alert.key != call.key):
            return
        speakers: list[Detector | Row] = [*self._detectors, *self._rows]
        if all(speaker.is_over(call, alert) for speaker in speakers if speaker.name == alert.detector):
            agent.alert = None

    def _begin(self, history: History, agent: Agent, action: Action, key: str, now: float, began: float) -> AtCall:
        writer.note_call(history, agent, action, began, self.settings.waiting["long_seconds"])
        return AtCall(self.settings, history, agent, now, action, key)

    def _detectors_for(self, call: AtCall) -> ByStage:
        return self._for_bookkeeping if call.action.role == roles.BOOKKEEPING else self._for_work

    def _veto(self, call: AtCall) -> _Veto | None:
        """The first that is enforced, or else the first that is observed."""
        observed, is_excused = None, False
        detectors = self._detectors_for(call).before
        if call.action.role == roles.ALLOWED:
            detectors = [detector for detector in detectors if not call.action.is_exempt_from(detector.name)]
        for detector in detectors:
            objection = detector.before(call)
            if objection is None or (objection.predicts and is_excused):
                continue
            if objection.trusts_files and not self._probe.sees_files:
                objection = objection.but(grade=LIKELY)
            step = self._escalation.veto_for(call, objection)
            if step is None:
                continue
            if objection.predicts and call.entry and self._may_have_been_fixed(call, call.entry):
                is_excused = True
            elif self._escalation.mode(call, objection) == "enforce":
                return _Veto(objection, step)
            else:
                observed = observed or _Veto(objection, step)
        return observed

    def _may_have_been_fixed(self, call: AtCall, entry: Entry) -> bool:
        """By a call that still runs, or by a person in their own editor."""
        if tickets.may_be_getting_fixed(call, entry):
            return True
        used = entry.streak.excuses
        if len(used) >= _EXCUSES_PER_STREAK:
            return False
        since = max(entry.ended, call.history.wrote_at)
        for file in map(digest_text, self._probe.touched(call.action.call.cwd, call.action.path, since)):
            if used.count(file) < _EXCUSES_PER_FILE:
                entry.streak.excuses = (*used, file)
                return True
        return False


def _tells_nothing(call: AtCall, outcome: Outcome) -> bool:
    """A call that never ran, or input that is one of several, of which only the last shows the page."""
    if outcome.is_our_refusal or (outcome.result.denied and outcome.result.interrupted):
        return True
    showed_page = call.entry is not None and call.entry.role == roles.SCREEN
    return showed_page and outcome.is_known and not (outcome.page or outcome.failed)
