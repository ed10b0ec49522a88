"""Whose a prompt is. Claude Code writes many messages in the user's name."""

from __future__ import annotations

from loopbreak.core.events import JobEnded, Prompt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.events import Event

_NOTIFICATIONS = ("<task-notification>", "<bash-notification>", "<agent-notification>")
_AUTOMATIC = ("Stop hook feedback", "<teammate-message")


def prompt_events(words: str, prompt: Prompt) -> list[Event]:
    """`prompt` is what we take the message for, unless its opening words show it to be something else."""
    words = words.lstrip()
    if words.startswith(_NOTIFICATIONS):
        return [JobEnded()]
    return [prompt.but(automatic=True) if words.startswith(_AUTOMATIC) else prompt]
