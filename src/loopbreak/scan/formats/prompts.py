"""Tells what a person wrote from what a harness wrote in their name, where the format does not say."""

from loopbreak.core.events import Compaction, Event, JobEnded, Prompt
from loopbreak.core.messages import NOTE_MARK

_CONTEXT = ("<environment_context>", "<system-reminder>", NOTE_MARK)
_SUMMARY = "This session is being continued from"
_JOB_ENDED = "<task-notification>"
_AUTOMATIC = (
    "Stop hook feedback", "<hook_prompt", "<goal_context", "<heartbeat", "<teammate-message", "<subagent_notification",
    "[cron:", "[Inter-session message]", "Read HEARTBEAT.md",
)  # fmt: skip


def event_of(words: str, agent: str | None, t: float | None) -> Event | None:
    """For a message in the user's name. None for one that only adds context."""
    words = words.lstrip()
    if words.startswith(_SUMMARY):
        return Compaction(agent)
    if words.startswith(_JOB_ENDED):
        return JobEnded()
    return None if words.startswith(_CONTEXT) else Prompt(agent, automatic=words.startswith(_AUTOMATIC), t=t)
