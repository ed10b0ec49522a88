"""Turns a rule's objection into a verdict: remind, refuse, and after enough refusals, stop."""

from __future__ import annotations

from loopbreak.core import history as writer
from loopbreak.core import messages
from loopbreak.core.moment import Aftermath, Moment
from loopbreak.core.reading import roles
from loopbreak.core.reading.labels import label
from loopbreak.core.state import Alert
from loopbreak.core.verdicts import ALLOW, Verdict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import Occasion
    from loopbreak.core.profile import Profile
    from loopbreak.core.reading.actions import Action
    from loopbreak.core.rules.rule import Objection
    from loopbreak.core.settings import Settings
    from loopbreak.core.state import Agent
    from loopbreak.core.verdicts import Step


class Escalation:
    def __init__(self, settings: Settings, profile: Profile) -> None:
        self._settings = settings
        self._profile = profile

    def remind(self, moment: Moment, objection: Objection) -> Verdict:
        if moment.agent.reminded_in_message == moment.message:
            return ALLOW
        writer.note_reminder(moment)
        return self._raise_alert(moment, objection, "remind", objection.text)

    def refuse(self, moment: Moment, objection: Objection) -> Verdict:
        return self._stop_if_due(moment, objection) or self._raise_alert(moment, objection, "refuse", objection.text)

    def object_too_late(self, moment: Moment, objection: Objection) -> Verdict:
        """For a call that we would have refused, had the host asked: it counts towards a stop all the same."""
        return self._stop_if_due(moment, objection) or self.remind(moment, objection)

    def object_afterwards(self, moment: Occasion, objection: Objection) -> Verdict:
        """To a result, a reply or an automatic prompt."""
        if objection.stops and self._profile.has_turns and self._settings.mode != "remind":
            return self._stop(moment, objection)
        if isinstance(moment, Moment):
            return self.remind(moment, objection)
        return self._raise_alert(moment, objection, "remind", objection.text)

    def refuse_again(self, agent: Agent, action: Action) -> Verdict:
        """The latest refusal, not counted anew: for a stopped subagent, or a call that is offered twice."""
        return self._verdict("refuse", agent.alert, action.call.agent, action) if agent.alert else ALLOW

    def _stop_if_due(self, moment: Moment, objection: Objection) -> Verdict | None:
        if objection.may_stop:
            writer.note_refusal(moment)
        is_due = objection.stops or moment.agent.refused_messages >= self._settings.stop_at
        return self._stop(moment, objection) if is_due and self._profile.has_turns else None

    def _stop(self, moment: Occasion, objection: Objection) -> Verdict:
        is_subagent = bool(moment.agent_name)
        writer.note_stop(moment.agent, stays_stopped=is_subagent and self._settings.mode == "enforce")
        return self._raise_alert(moment, objection, "stop", "stop-subagent" if is_subagent else "stop")

    def _raise_alert(self, moment: Occasion, objection: Objection, step: Step, text: str) -> Verdict:
        action = moment.action if isinstance(moment, Moment) else None
        name, key = (label(action), action.key) if action else (messages.NO_CALL, "")
        reason = objection.reason.format(label=name, count=objection.count)
        error_class, is_denied = _error_of(moment)
        alert = Alert(objection.rule, key, name, reason, objection.count, text, objection.evidence, error_class)
        writer.set_alert(moment.agent, alert)
        if step == "refuse" and objection.may_stop and self._is_last_chance(moment):
            return self._verdict(
                step, alert, moment.agent_name, action, ending=" " + self._settings.texts["last-chance"]
            )
        is_final = objection.is_final or is_denied or (action is not None and action.role == roles.SEND)
        offered = action.call.offered if action and action.call.offered is not None else self._profile.offered
        way_on = messages.way_on(action.call.tool if action else "", offered, is_final)
        return self._verdict(step, alert, moment.agent_name, action, way_on)

    def _is_last_chance(self, moment: Occasion) -> bool:
        return self._profile.has_turns and moment.agent.refused_messages == self._settings.stop_at - 1

    def _verdict(
        self, step: Step, alert: Alert, agent: str | None, action: Action | None, way_on: str = "", ending: str = ""
    ) -> Verdict:
        template = self._settings.texts[alert.text].removesuffix(" {way_on}" if ending else "") + ending
        shown = messages.preview(action.args, self._settings.preview) if action and "{arguments}" in template else ""
        fields = {"reason": alert.reason, "label": alert.label, "count": alert.count, "lift": self._profile.lift}
        fields.update(
            way_on=way_on, tool=action.call.tool if action else messages.NO_CALL, arguments=shown and f" ({shown})"
        )
        mark = messages.REFUSAL_MARK if action and step != "remind" else messages.NOTE_MARK
        return Verdict(
            step,
            alert.rule,
            mark + messages.render(template, fields),
            reason=alert.reason,
            label=alert.label,
            count=alert.count,
            evidence=tuple(alert.evidence),
            agent=agent,
            enforced=self._settings.mode != "observe",
            error_class=alert.error_class,
        )


def _error_of(moment: Occasion) -> tuple[str | None, bool]:
    """The class of the call's latest error, and whether that error was a denial."""
    if isinstance(moment, Aftermath):
        return moment.outcome.error_class(), moment.outcome.is_denial()
    entry = moment.entry if isinstance(moment, Moment) else None
    return (entry.error_class, entry.denied) if entry and entry.failed else (None, False)
