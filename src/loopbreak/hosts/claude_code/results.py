"""What a call gave, from the text that the model reads and the record that the tool keeps of it.

The mod has both, a classic hook has one or the other, and a transcript has the text and most often the record.
"""

from __future__ import annotations

from loopbreak.core.events import Result
from loopbreak.core.general_profile import EXIT_CODE
from loopbreak.wire.content import text_of
from loopbreak.wire.fields import mapping

BACKGROUND = (
    "Async agent launched",
    "Command running in background",
    "Command did not complete within",
    "Command was manually backgrounded",
)
UNCHANGED = ("File unchanged since", "Wasted call — file unchanged")
_INTERRUPTED = ("[Request interrupted by user", "Interrupted by user")
_DENIALS = (
    "The user doesn't want to",  # The user doesn't want to proceed with this tool use.
    "Permission to use",  # Permission to use Bash with command rm has been denied.
    "Permission for this",
    "<tool_use_error>Permission to use",
    "<tool_use_error>Permission for this",
    "Claude requested permissions",
    "This command requires approval",
)
# What follows a subagent's report, and differs each time.
_SUBAGENT_ID, _SUBAGENT_USAGE, _TRAILER = "\nagentId: ", "</usage>", 20


def result_of(content: object, record: object = None, *, failed: bool | None) -> Result:
    words, facts = text_of(content), mapping(record)
    exited = None if failed is False else EXIT_CODE.match(words)
    return Result(
        words[exited.end() :] if exited else _output(words, record),
        failed,
        exit_status=int(exited[1]) if exited else None,
        interrupted=facts.get("interrupted") is True or words.startswith(_INTERRUPTED),
        background=bool(facts.get("backgroundTaskId") or facts.get("isAsync")) or words.startswith(BACKGROUND),
        denied=failed is not False and words.startswith(_DENIALS),
        unchanged=facts.get("type") == "file_unchanged" or words.startswith(UNCHANGED),
    )


def _output(words: str, record: object) -> str:
    facts = mapping(record)
    if "handbackReport" in facts:
        return text_of([facts["handbackReport"]])
    # The blocks hold an MCP tool's pictures, and a subagent's report without the fresh ids round it.
    blocks = facts.get("content", record)
    if isinstance(blocks, list):
        return text_of(blocks)
    if words:
        return words.partition(_SUBAGENT_ID)[0] if _SUBAGENT_USAGE in words[-_TRAILER:] else words
    if "stdout" in facts:
        return f"{facts['stdout']}\n{facts.get('stderr', '')}"
    file = mapping(facts.get("file"))
    return text_of(file.get("content", [file]) if file else record)
