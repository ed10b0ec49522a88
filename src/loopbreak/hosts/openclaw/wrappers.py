"""Calls that only make other calls: `tool_call`, and a script in code mode. The inner calls are those that count."""

from __future__ import annotations

from loopbreak.core.lazy import pattern
from loopbreak.core.reading.fingerprints import digest_text
from loopbreak.core.reading.outcomes import as_text
from loopbreak.core.records import remember
from loopbreak.core.state import MAX_CALL_IDS
from loopbreak.wire.fields import mapping, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.events import Result

RESUME = "wait"  # goes on with a script, and so is a call of its own only if it fails

_INNER_ID = pattern(r"tool_search_code:(.+):[^:]+:\d+\Z")  # tool_search_code:call_7:web_fetch:1
_UNSAFE_IN_ID = pattern(r"[^A-Za-z0-9_.:-]+")  # |
_LONGEST_OUTER_ID = 120
_TIMER = pattern(r"\bsetTimeout\b(?:\([^,]{1,80},\s{0,4}(\d[\d_]{0,11})\s{0,4}\))?")  # setTimeout(done, 15_000)


class Wrapper:
    """One that has called something. A script's own retries cost no model turn, and may be paced in unseen ways."""

    def __init__(self) -> None:
        self.note: str | None = None  # for the model, which sees only the wrapper's result
        self._results: dict[str, str] = {}  # the latest of each inner call, as digests

    def has_called(self, tool: str, args: object) -> bool:
        return digest_text(repr((tool, args))) in self._results

    def counts(self, tool: str, args: object, result: Result) -> bool:
        """Takes note of an inner call. False for a retry that gave the same."""
        call, gave = digest_text(repr((tool, args))), digest_text(f"{result.exit_status} {as_text(result.output)}")
        is_new = self._results.get(call) != gave
        remember(self._results, call, gave, MAX_CALL_IDS)
        return is_new


def outer_id(call_id: str) -> str | None:
    """For a call that a wrapper made, the wrapper's id as `spelled_inside` gives it."""
    inner = _INNER_ID.match(call_id)
    return inner[1] if inner else None


def spelled_inside(call_id: str) -> str:
    return _UNSAFE_IN_ID.sub("_", call_id.strip())[:_LONGEST_OUTER_ID]


def unwrapped(tool: str, args: object) -> tuple[str, object] | None:
    """For a wrapper, the tool and arguments that it stands for if it calls nothing. None for any other tool."""
    fields = mapping(args)
    if tool == "tool_call" and isinstance(fields.get("id"), str):
        return fields["id"].rpartition(":")[2], fields.get("args")
    if tool in ("exec", "tool_search_code") and isinstance(fields.get("code"), str):
        return "script", {"code": fields["code"]}
    return (tool, args) if tool == RESUME else None


def pause(args: object) -> float:
    """The seconds that a script's timer waits: one where that takes computing, none without a timer."""
    timer = _TIMER.search(text(mapping(args).get("code")))
    if not timer:
        return 0
    return int(timer[1].replace("_", "")) / 1000 if timer[1] else 1
