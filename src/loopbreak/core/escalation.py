"""Turns a rule's objection into a verdict: remind, refuse, and after enough refusals, stop."""

from __future__ import annotations

from loopbreak.core import history as writer
from loopbreak.core import messages
from loopbreak.core.reading.labels import label
from loopbreak.core.state import Alert
from loopbreak.core.verdicts import ALLOW, Verdict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import Moment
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

    def refuse_again(self, agent: Agent, action: Action) -> Verdict:
        """The latest refusal, not counted anew: for a stopped subagent, or a call that is offered twice."""
        return self._verdict("refuse", agent.alert, action) if agent.alert else ALLOW

    def _stop_if_due(self, moment: Moment, objection: Objection) -> Verdict | None:
        if objection.may_stop:
            writer.note_refusal(moment)
        is_due = objection.stops or moment.agent.refused_messages >= self._settings.stop_at
        if not is_due or not self._profile.has_turns:
            return None
        is_subagent = bool(moment.action.call.agent)
        writer.note_stop(moment.agent, stays_stopped=is_subagent and self._settings.mode == "enforce")
        return self._raise_alert(moment, objection, "stop", "stop-subagent" if is_subagent else "stop")

    def _raise_alert(self, moment: Moment, objection: Objection, step: Step, text: str) -> Verdict:
        name = label(moment.action)
        reason = objection.reason.format(label=name, count=objection.count)
        alert = Alert(objection.rule, moment.action.key, name, reason, objection.count, text, objection.evidence)
        writer.set_alert(moment.agent, alert)
        return self._verdict(step, alert, moment.action)

    def _verdict(self, step: Step, alert: Alert, action: Action) -> Verdict:
        template = self._settings.texts[alert.text]
        shown = messages.preview(action.args, self._settings.preview) if "{arguments}" in template else ""
        fields = {"reason": alert.reason, "label": alert.label, "count": alert.count, "lift": self._profile.lift}
        message = messages.render(template, {**fields, "tool": action.call.tool, "arguments": shown and f" ({shown})"})
        return Verdict(
            step,
            alert.rule,
            (messages.NOTE_MARK if step == "remind" else messages.REFUSAL_MARK) + message,
            reason=alert.reason,
            label=alert.label,
            count=alert.count,
            evidence=tuple(alert.evidence),
            agent=action.call.agent,
            enforced=self._settings.mode != "observe",
        )
