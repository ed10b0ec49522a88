"""Tells the application's logs and OpenTelemetry what the guard did. Loaded on first use."""

from __future__ import annotations

import logging
import sys
from functools import cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from loopbreak.core.open_incidents import Review
    from loopbreak.core.verdicts import Verdict

    Facts = dict[str, str | int | bool]

logger = logging.getLogger("loopbreak")

# The rest take too many values for a metric.
_COUNTED_BY = ("action", "rule", "enforced", "grade", "tool")
_FACTS = (*_COUNTED_BY, "label", "count", "agent")


def report(verdict: Verdict, about: Mapping[str, str] | None = None) -> None:
    """`verdict` is as a `Watcher` reports it, with the tool for its label.

    `about` says where it happened, such as in which request. It goes to the log alone.
    """
    facts = {name: getattr(verdict, "label" if name == "tool" else name) for name in _FACTS}
    level = logging.INFO if verdict.action == "remind" or not verdict.enforced else logging.WARNING
    action = verdict.action if verdict.enforced else f"would {verdict.action}"
    extra = {f"loopbreak_{name}": value for name, value in {**facts, **(about or {})}.items()}
    place = "".join(f" {name}={value!r}" for name, value in (about or {}).items())
    logger.log(level, "%s (%s): %s%s", action, verdict.rule, verdict.reason, place, extra=extra)
    attributes = {f"loopbreak.{name}": value for name, value in facts.items() if value is not None}
    counted = {f"loopbreak.{name}": facts[name] for name in _COUNTED_BY if facts[name] is not None}
    _emitter("verdict", "Reminders, refusals and stops.")(attributes, counted)


def count_call(tool: str) -> None:
    _emitter("call", "Tool calls that the guard judged.")(None, {"loopbreak.tool": tool})


def count_review(tool: str, review: Review) -> None:
    facts: Facts = {"loopbreak.tool": tool, "loopbreak.rule": review.refusal.rule, "loopbreak.right": review.was_right}
    _emitter("review", "Refusals that observe mode held back, by whether they would have been right.")(facts, facts)


def report_fault(error: BaseException, description: str) -> None:
    """A store that stays unavailable is logged once, and counted every time."""
    if not getattr(error, "already_reported", False):
        logger.warning("letting calls through after a fault: %s", description)
    attributes: Facts = {"error.type": type(error).__name__}
    try:
        _emitter("fault", "Steps that the guard could not take, after a fault of its own.")(attributes, attributes)
    except Exception:
        pass  # This is where faults end up, so it must not raise one.


def _emitter(name: str, description: str) -> Callable[[Facts | None, Facts], None]:
    """An application that listens has loaded the API. No other is to pay for loading it."""
    is_loaded = "opentelemetry.metrics" in sys.modules or "opentelemetry.trace" in sys.modules
    return _emitter_to_api(name, description) if is_loaded else lambda attributes, counted: None


@cache
def _emitter_to_api(name: str, description: str) -> Callable[[Facts | None, Facts], None]:
    """Adds one to a counter, and any event to the current span. The API forwards both to an SDK set up later."""
    from opentelemetry import metrics, trace

    from loopbreak import __version__

    counter = metrics.get_meter("loopbreak", __version__).create_counter(
        f"loopbreak.{name}s", f"{{{name}}}", description
    )

    def emit(attributes: Facts | None, counted: Facts) -> None:
        counter.add(1, counted)
        if attributes is None:
            return
        span = trace.get_current_span()
        # OpenInference makes none of LangChain's spans current, and has a function of its own that finds it.
        instrumentation = sys.modules.get("openinference.instrumentation.langchain")
        if instrumentation and not span.is_recording():
            span = instrumentation.get_current_span() or span
        span.add_event(f"loopbreak.{name}", attributes)

    return emit
