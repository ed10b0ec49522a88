"""What the adapters of Codex and Gemini CLI share. Each event is a new process, so their state is in the notes."""

from __future__ import annotations

from loopbreak.core.events import Prompt, Reset
from loopbreak.core.messages import NOTE_MARK, REFUSAL_MARK
from loopbreak.hosts.session import Session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    from loopbreak.core.events import Event
    from loopbreak.core.verdicts import Verdict

    Value = TypeVar("Value")


class HookSession(Session):
    def handle(self, event: Event) -> Verdict:
        verdict = super().handle(event)
        if isinstance(event, Reset) or (isinstance(event, Prompt) and not event.automatic):
            agent = event.agent
            self.update_notes(
                lambda notes: notes.get("agents", {}).pop(agent, None) if agent else notes.pop("agents", None)
            )
        return verdict

    def update_agent(self, agent: str | None, change: Callable[[dict[str, Any]], Value]) -> Value:
        """The notes on one agent. They last as long as its history."""
        return self.update_notes(lambda notes: change(notes.setdefault("agents", {}).setdefault(agent or "", {})))

    def for_the_person(self, verdict: Verdict | None = None) -> dict[str, Any]:
        lines = [self.take_notice()]
        if verdict and verdict.action == "refuse":
            lines.append(f"loopbreak refused a call: {verdict.reason}. A new message lifts this.")
        elif verdict and verdict.action == "stop":
            lines.append(f"loopbreak told {'a subagent' if verdict.agent else 'the agent'} to stop: {verdict.reason}.")
        return {"systemMessage": "\n".join(filter(None, lines))} if any(lines) else {}


def overlapping_calls(state: dict[str, Any], answered: bool) -> str:
    """A stand-in for the model message: the calls that begin with no result in between.

    It takes refused calls in a row for one message, and so errs towards not stopping.
    """
    state["round"] = state.get("round", 0) + (state.get("answered", False) and not answered)
    state["answered"] = answered
    return f"round {state['round']}"


def as_note(verdict: Verdict) -> str:
    """The message for a call that did run."""
    return (verdict.message or "").replace(REFUSAL_MARK, NOTE_MARK, 1)
