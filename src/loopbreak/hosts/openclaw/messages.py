"""What OpenClaw's messages say. The plugin is handed the same ones that OpenClaw stores."""

from __future__ import annotations

from loopbreak.core import incidents
from loopbreak.core.events import JobEnded, Prompt, Reply, Reset
from loopbreak.wire.content import text_of
from loopbreak.wire.fields import mapping, mappings, number, text, total
from loopbreak.wire.usage import Usage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.events import Event
    from loopbreak.wire.fields import Fields

# Where a message in the user's name comes from. Of several that one run answers, the first in this list counts.
ORIGINS = PERSON, JOB, TIMER, OTHER = "person", "job", "timer", "other"

_SOURCE_TOOLS = {
    **dict.fromkeys(("heartbeat", "cron"), TIMER),
    **dict.fromkeys(("exec", "exec_approval_followup", "subagent_announce", "subagent_settle"), JOB),
}
# For messages that name no source, as in old transcripts and other formats.
BEGINNINGS = {
    TIMER: ("[OpenClaw heartbeat", "[OpenClaw cron", "[cron:", "Read HEARTBEAT.md"),
    JOB: ("[OpenClaw exec", "[System Message]", "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT"),
    OTHER: ("[OpenClaw ", "[Inter-session message]", "Pre-compaction memory flush"),
}
_SCHEDULE_SECONDS = 60


def origin_of(message: Fields) -> str:
    provenance = mapping(message.get("provenance"))
    if provenance.get("kind") not in (None, "external_user"):
        return _SOURCE_TOOLS.get(text(provenance.get("sourceTool")), OTHER)
    words = text_of(message.get("content")).lstrip()
    return next((origin for origin, beginnings in BEGINNINGS.items() if words.startswith(beginnings)), PERSON)


def prompt_events(origin: str, prompt: Prompt, seconds_idle: float) -> list[Event]:
    """A session may live on heartbeats for weeks, so one that follows a pause gets a budget of its own."""
    prompt = prompt.but(automatic=origin != PERSON)
    if origin == TIMER and seconds_idle >= _SCHEDULE_SECONDS:
        return [Reset(incidents.PROMPT, prompt.agent), prompt]
    return [JobEnded(), prompt] if origin == JOB else [prompt]


def report_of(message: Fields) -> tuple[str, str]:
    """A subagent's session key and last words, from the message that tells its parent of its end."""
    words = text_of(message.get("content")).partition("<prompt-data>")[2].partition("</prompt-data>")[0]
    return text(mapping(message.get("provenance")).get("sourceSessionKey")), words.strip()


def is_from_model(message: Fields) -> bool:
    """OpenClaw also writes in the assistant's name, such as a copy of what it has delivered."""
    return message.get("role") == "assistant" and message.get("provider") != "openclaw"


def calls_in(message: Fields) -> list[Fields]:
    return [
        part for part in mappings(message.get("content")) if part.get("type") in ("toolCall", "toolUse", "tool_use")
    ]


def reply_of(message: Fields, agent: str | None, batch: str | int | None) -> Reply:
    content = message.get("content")
    words, thinking = (
        "\n".join(text(part.get(kind)) for part in mappings(content) if part.get("type") == kind)
        for kind in ("text", "thinking")
    )
    # The cost is 0 for a model whose price OpenClaw does not know.
    cost = number(mapping(mapping(message.get("usage")).get("cost")).get("total")) or 0
    return Reply(words or text(content), thinking, agent, batch, cost=cost if cost > 0 else None)


def usage_of(message: Fields) -> Usage:
    counts = mapping(message.get("usage"))
    fresh, read, written, output = (total(counts, key) for key in ("input", "cacheRead", "cacheWrite", "output"))
    model, provider = text(message.get("model")) or None, text(message.get("provider")) or None
    return Usage(model, fresh, read, written, output, provider=provider)
