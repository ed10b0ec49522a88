"""Subagents that are started again and again for nothing."""

from __future__ import annotations

from loopbreak.core.rules.counting import ONE_MORE, Sighting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import AfterCall

# A shorter report, such as "No problems found.", may well answer many different tasks.
_LEAST_REPORT = 40


def task(call: AfterCall) -> Sighting:
    return Sighting(call.action.task or "")


def ending(call: AfterCall) -> Sighting:
    """The error at which the subagent stood, as a model words each report anew. Failing that, the report."""
    outcome = call.outcome
    if call.familiar.subagent_error:
        return Sighting(call.familiar.subagent_error)
    is_telling = outcome.failed or len(outcome.text) >= _LEAST_REPORT
    return Sighting(outcome.digest if is_telling else call.key)


def offspring(call: AfterCall) -> Sighting | None:
    return ONE_MORE if call.agent_name else None


def is_work(call: AfterCall) -> bool:
    return call.familiar.is_new_work


def is_edit(call: AfterCall) -> bool:
    return call.familiar.is_new_work and call.action.edits_files
