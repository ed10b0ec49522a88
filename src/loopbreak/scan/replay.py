"""Replay is the live path, one call after another."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from loopbreak._config import Config, settings_of
from loopbreak.core.engine import Engine, Judgement
from loopbreak.core.events import CallEnded, Event, Prompt
from loopbreak.core.probe import Probe
from loopbreak.core.profile import Profile
from loopbreak.core.reading.outcomes import Outcome
from loopbreak.core.state import History
from loopbreak.core.verdicts import ALLOW, Verdict
from loopbreak.scan.formats.trace import Trace, trace_event
from loopbreak.transcripts.events import RecordedCall


class _RecordedClock(Probe):
    """Stands at the latest time that the recording named."""

    time = 0.0

    def now(self) -> float:
        return self.time


class Replay:
    """One run. A call's id is its index, so that is what a verdict's evidence holds."""

    def __init__(self, config: Config, profile: Profile) -> None:
        self._clock, self._history = _RecordedClock(), History()
        self._engine = Engine(settings_of(config), profile, self._clock)
        self._stopped: set[str | None] = set()
        self.calls = 0

    def note(self, event: Event) -> None:
        self._engine.judge(self._history, event)
        if isinstance(event, Prompt):
            self._stopped = self._stopped - {event.agent} if event.agent else set()

    def play(self, recorded: RecordedCall) -> tuple[Judgement, Outcome]:
        """Gives the recorded result too, which the engine sees only if it let the call run.

        Raises Incomparable for a value past the limits.
        """
        engine, (call, result) = self._engine, recorded.as_events(self.calls)
        self.calls += 1
        action = engine.describe(call)
        outcome = engine.read(CallEnded(call, result), action)
        assert isinstance(outcome, Outcome)
        if call.agent in self._stopped:
            return Judgement(ALLOW), outcome
        if call.t is not None:
            self._clock.time = call.t
        judgement = Judgement(ALLOW) if recorded.is_opaque else engine.judge(self._history, action)
        if judgement.verdict is ALLOW:
            judgement = engine.judge(self._history, outcome)
        if judgement.verdict.action == "stop" and engine.profile.can_end_turn:
            self._stopped.add(call.agent)
        return judgement, outcome


def replay(events: Iterable[Mapping[str, Any]], config: Config) -> Iterator[tuple[int, Verdict]]:
    """Each verdict other than "allow" on events of the trace format, with the index of its call."""
    run = Replay(config, Trace.profile)
    for event in map(trace_event, events):
        if isinstance(event, RecordedCall):
            verdict = run.play(event)[0].verdict
            if verdict is not ALLOW:
                yield run.calls - 1, verdict
        elif isinstance(event, Event):
            run.note(event)
