"""Turns a detector's objection into a verdict, as far as its grade and the user's mode allow."""

from __future__ import annotations

from loopbreak.core import messages
from loopbreak.core.grades import LIKELY, ONCE, POWERS, PROVEN, SUSPECTED, UNTIL_A_CHANGE, is_due
from loopbreak.core.history import note_old_step
from loopbreak.core.moment import AfterCall, AtCall
from loopbreak.core.reading import roles
from loopbreak.core.reading.tools import described
from loopbreak.core.state import Alert
from loopbreak.core.texts import RUNS_IF_MEANT
from loopbreak.core.verdicts import ALLOW, Verdict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from loopbreak.core.moment import Moment
    from loopbreak.core.profile import Profile
    from loopbreak.core.reading.actions import Action
    from loopbreak.core.rules.detector import Objection
    from loopbreak.core.settings import Settings
    from loopbreak.core.state import Agent
    from loopbreak.core.verdicts import Step

_REFUSED_CALLS_KEPT = 8
_SAFE_ROLES = (roles.READ, roles.LOOKUP, roles.QUESTION)


class Escalation:
    def __init__(self, settings: Settings, profile: Profile) -> None:
        self._settings = settings
        self._profile = profile

    def mode(self, moment: Moment, objection: Objection) -> str:
        return self._settings.mode_of(objection.rule, moment.action.overrides if isinstance(moment, AtCall) else ())

    def veto_for(self, call: AtCall, objection: Objection) -> Step | None:
        """What the objection may do to a call that is about to run: "refuse", "stop" or nothing. It writes nothing."""
        if self.mode(call, objection) not in ("enforce", "observe"):
            return None
        powers = POWERS[objection.grade]
        if powers.refuses == ONCE and not objection.needs_check and _was_promised_to_run(call):
            return None
        lasted = objection.lasted
        if powers.refuses == UNTIL_A_CHANGE:
            lasted = _refused_messages(call)
        if self._profile.has_turns and (objection.ends_turn or lasted >= powers.stop_at(self._settings)):
            return "stop"
        if powers.refuses == UNTIL_A_CHANGE or objection.needs_check:
            return "refuse"
        return "refuse" if powers.refuses == ONCE and _is_refusal_due(call, objection) else None

    def veto(self, call: AtCall, objection: Objection, step: Step) -> Verdict:
        if step == "stop":
            return self._stop(call, objection)
        agent, is_first_of_message = call.agent, call.agent.refused_in_message != call.message
        self._note_refusal(call, objection)
        if objection.grade == LIKELY and is_first_of_message:
            if agent.old_steps:
                agent.old_steps.refused_at = agent.old_steps.count
            if call.entry and self.mode(call, objection) == "enforce":
                note_old_step(call)
        return self._raise_alert(call, objection, "refuse", objection.text)

    def veto_too_late(self, call: AfterCall, objection: Objection, step: Step) -> Verdict | None:
        """For a call that we would have refused, had the host asked: it counts towards a stop all the same."""
        if step == "stop":
            return self._stop(call, objection)
        if objection.grade != PROVEN:
            return None
        self._note_refusal(call, objection)
        return self.remind(call, [objection])

    def remind(self, moment: Moment, objections: Sequence[Objection]) -> Verdict:
        """For objections to a result, a reply or an automatic prompt. One of them speaks for all."""
        heard = [objection for objection in objections if self._is_heard(moment, objection)]
        if not heard:
            return ALLOW
        objection = max(heard, key=lambda each: (self.mode(moment, each) != "observe", each.ends_turn))
        may_stop = self._profile.has_turns and self.mode(moment, objection) != "remind"
        if objection.ends_turn and may_stop:
            return self._stop(moment, objection)
        if isinstance(moment, AtCall):
            if moment.agent.reminded_in_message == moment.message:
                return ALLOW
            moment.agent.reminded_in_message = moment.message
        for each in heard:
            if each.tally:
                each.tally.reminders += 1
                each.tally.reminded_at = each.tally.count
        ignored_at = self._settings.stop_ignored_at
        if may_stop and ignored_at and objection.tally and objection.tally.reminders >= ignored_at:
            return self._stop(moment, objection)
        return self._raise_alert(moment, objection, "remind", objection.text)

    def refuse_again(self, agent: Agent, action: Action) -> Verdict:
        """The latest refusal, not counted anew: for a stopped subagent, or a call that is offered twice."""
        return self._verdict("refuse", agent.alert, action.call.agent, action) if agent.alert else ALLOW

    def _is_heard(self, moment: Moment, objection: Objection) -> bool:
        """One loop often arouses several suspicions. While one of them stands, the others would only nag."""
        alert = moment.agent.alert
        if alert and alert.key and alert.grade == objection.grade == SUSPECTED and isinstance(moment, AtCall):
            is_told = self._settings.mode_of(alert.rule) != "observe"
            if is_told and alert.detector != objection.detector:
                return False
        return self.mode(moment, objection) != "off"

    def _note_refusal(self, call: AtCall, objection: Objection) -> None:
        agent = call.agent
        # What a rule that is only observed would have refused must not bring another rule's stop nearer.
        counts = self.mode(call, objection) == "enforce" or not self._settings.enforces_anything
        if objection.grade == PROVEN and counts:
            earlier = agent.refused_calls if agent.refused_messages else ()
            agent.refused_messages, agent.news_at_refusal = _refused_messages(call), agent.news
            agent.refused_calls = [*dict.fromkeys((*earlier, call.key))][-_REFUSED_CALLS_KEPT:]
        if counts:
            agent.refused_in_message = call.message
        if objection.tally:
            objection.tally.refused_at = objection.tally.count
        if call.entry and objection.grade == LIKELY and not objection.needs_check:
            call.entry.was_refused = True

    def _stop(self, moment: Moment, objection: Objection) -> Verdict:
        agent, is_subagent = moment.agent, bool(moment.agent_name)
        agent.refused_messages = 0
        agent.stopped = is_subagent and self.mode(moment, objection) == "enforce"
        if objection.grade not in (PROVEN, LIKELY) and objection.tally and objection.lasted:
            objection.tally.count //= 2  # An agent that is woken again gets time to show that it is free.
        return self._raise_alert(moment, objection, "stop", "stop-subagent" if is_subagent else "stop")

    def _raise_alert(self, moment: Moment, objection: Objection, step: Step, text: str) -> Verdict:
        action, key = (moment.action, moment.key) if isinstance(moment, AtCall) else (None, "")
        name = objection.label or _label_of(moment)
        error_class, is_denied = _error_of(moment)
        alert = moment.agent.alert = Alert(
            rule=objection.rule,
            key=key,
            label=name,
            reason=objection.reason.format(label=name, count=objection.count),
            count=objection.count,
            text=text,
            evidence=objection.evidence,
            error_class=error_class,
            grade=objection.grade,
            detector=objection.detector,
            enforced_at_news=moment.agent.news if self.mode(moment, objection) == "enforce" else None,
        )
        if step == "refuse" and objection.grade == PROVEN and self._is_last_chance(moment):
            return self._verdict(step, alert, moment.agent_name, action, last_words=self._settings.texts["last-chance"])
        is_final = objection.is_final or is_denied or (action is not None and action.role == roles.SEND)
        way_on = messages.way_on(self._tools_to_suggest(action, objection) if action else (), is_final)
        return self._verdict(step, alert, moment.agent_name, action, way_on)

    def _tools_to_suggest(self, action: Action, objection: Objection) -> list[str]:
        """A builder's tools may refund or delete, so of those we name only the ones that read or ask the person."""
        is_coding_agent = bool(self._profile.offered)
        # Any of them may be one of the calls that go round. And a model that has its answer needs no other read.
        if objection.rule == "no-progress" or (objection.rule == "repeated-result" and not is_coding_agent):
            return []
        offered = action.call.offered
        only_safe = not is_coding_agent or objection.rule in ("flip-flop", "fruitless-edits")
        names = [str(name) for name in (self._profile.offered if offered is None else offered)]
        return [name for name in names if name != action.call.tool and (not only_safe or self._is_safe(name))]

    def _is_safe(self, tool: str) -> bool:
        said = [entry.role for entry in self._settings.overrides if entry.role and entry.matches(tool, False, None)]
        return (said[-1] if said else described(tool, self._profile.tools).role) in _SAFE_ROLES

    def _is_last_chance(self, moment: Moment) -> bool:
        return self._profile.has_turns and moment.agent.refused_messages == self._settings.stop_at - 1

    def _verdict(
        self, step: Step, alert: Alert, agent: str | None, action: Action | None, way_on: str = "", last_words: str = ""
    ) -> Verdict:
        template = self._settings.texts[alert.text]
        if not way_on:
            template = template.replace(" {way_on}", "")
        if last_words:
            template = f"{template} {last_words}"
        shown = messages.preview(action.args, self._settings.preview) if action and "{arguments}" in template else ""
        runs_if_meant = alert.grade == LIKELY and alert.text.startswith("refuse-") and alert.text != "refuse-flip"
        fields = {
            "reason": alert.reason,
            "label": alert.label,
            "count": alert.count,
            "tool": action.call.tool if action else messages.NO_CALL,
            "arguments": shown and f" ({shown})",
            "lift": f"{RUNS_IF_MEANT} {self._profile.lift}" if runs_if_meant else self._profile.lift,
            "way_on": way_on,
        }
        mark = messages.REFUSAL_MARK if action and step != "remind" else messages.NOTE_MARK
        if alert.text.startswith("stop"):
            mark += messages.STOP_TAG
        return Verdict(
            step,
            alert.rule,
            mark + messages.render(template, fields),
            reason=alert.reason,
            label=alert.label,
            count=alert.count,
            evidence=tuple(alert.evidence),
            agent=agent,
            enforced=self._settings.mode_of(alert.rule, action.overrides if action else ()) != "observe",
            error_class=alert.error_class,
            grade=alert.grade,
        )


def _refused_messages(call: AtCall) -> int:
    """With this one. After a new failure another call is another loop, but to come back to a refused one is not."""
    agent = call.agent
    if not agent.refused_messages or (agent.news != agent.news_at_refusal and call.key not in agent.refused_calls):
        return 1 + _has_ignored_a_warning(call)
    return agent.refused_messages + (agent.refused_in_message != call.message)


def _has_ignored_a_warning(call: AtCall) -> bool:
    """That of a likely loop, with no news since. It counts as a refusal, unless the user has said how many to give."""
    agent, alert = call.agent, call.agent.alert
    if not alert or alert.grade != LIKELY or not agent.old_steps or "stop_at" in call.settings.given:
        return False
    has_read_it = call.message not in (agent.reminded_in_message, agent.refused_in_message)
    return has_read_it and alert.enforced_at_news == agent.news


def _was_promised_to_run(call: AtCall) -> bool:
    return call.entry is not None and call.entry.was_refused and call.agent.refused_in_message != call.message


def _is_refusal_due(call: AtCall, objection: Objection) -> bool:
    """A likely loop is refused in one message. Sent again it runs, and the count to the next refusal doubles."""
    agent = call.agent
    if agent.refused_in_message == call.message:
        return True
    if agent.refused_in_message and agent.refused_in_message == call.message - 1:
        return False
    tallies = [tally for tally in (objection.tally, agent.old_steps) if tally]
    return all(is_due(tally.count, 0, tally.refused_at) for tally in tallies)


def _label_of(moment: Moment) -> str:
    if isinstance(moment, AfterCall) and moment.outcome.failed:
        return moment.label(moment.outcome.text)
    return moment.label() if isinstance(moment, AtCall) else messages.NO_CALL


def _error_of(moment: Moment) -> tuple[str | None, bool]:
    """The class of the call's latest error, and whether that error was a denial."""
    if isinstance(moment, AfterCall):
        return moment.outcome.error_class(), moment.outcome.is_denial()
    entry = moment.entry if isinstance(moment, AtCall) else None
    return (entry.error_class, entry.denied) if entry and entry.failed else (None, False)
