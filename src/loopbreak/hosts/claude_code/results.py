"""What Claude Code's two routes share: how results read, and what the person is told of a stop."""

from __future__ import annotations

from loopbreak.core.reading.fingerprints import digest_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.verdicts import Verdict

HOST = "claude-code"
_BINARY_KEYS = ("data", "base64")
_DEEPEST = 4


def text_of(content: object) -> str:
    """A text, or the texts in a list of blocks."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    return "\n".join(str(block["text"]) for block in content if isinstance(block, dict) and "text" in block)


def pictures(record: object, depth: int = _DEEPEST) -> str:
    """A digest of each picture or document in a result: two screenshots may differ in nothing else."""
    if depth and isinstance(record, list):
        return "".join(pictures(item, depth - 1) for item in record)
    if not depth or not isinstance(record, dict):
        return ""
    own = "".join(f"\n[{digest_text(record[key])}]" for key in _BINARY_KEYS if isinstance(record.get(key), str))
    return own + pictures(list(record.values()), depth)


def stop_notice(verdict: Verdict) -> str:
    return f"loopbreak stopped {'a subagent' if verdict.agent else 'the turn'}: {verdict.reason}."
