"""The sums of a scan. Runs without findings are only counted, so that any number of them fits in memory."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from loopbreak.scan.findings import Loop, ScannedRun


@dataclass(frozen=True, slots=True)
class Waste:
    calls: int
    seconds: float | None
    tokens: float | None

    @classmethod
    def of(cls, loops: Iterable[Loop]) -> "Waste":
        loops = list(loops)
        seconds = [loop.seconds for loop in loops if loop.seconds is not None]
        tokens = [loop.tokens for loop in loops if loop.tokens is not None]
        return cls(
            sum(loop.calls for loop in loops), sum(seconds) if seconds else None, sum(tokens) if tokens else None
        )


@dataclass
class Summary:
    runs: int = 0
    calls: int = 0
    incomplete: int = 0
    failures: int = 0  # files or runs that could not be scanned
    looping: list[ScannedRun] = field(default_factory=list)
    actions: Counter[str] = field(default_factory=Counter)
    borne_out: Counter[bool | None] = field(default_factory=Counter)  # of the refusals, stops included

    def add(self, run: ScannedRun, keep: bool) -> None:
        self.runs += 1
        self.calls += run.calls
        self.incomplete += run.incomplete
        for loop in run.loops:
            self.actions.update(finding.action for finding in loop.findings)
            self.borne_out.update(finding.borne_out for finding in loop.refusals)
        if run.loops and keep:
            self.looping.append(run)

    def loops(self) -> list[tuple[ScannedRun, Loop]]:
        """The worst first."""
        loops = [(run, loop) for run in self.looping for loop in run.loops]
        return sorted(loops, key=lambda pair: pair[1].weight, reverse=True)

    def waste(self) -> Waste:
        return Waste.of(loop for run in self.looping for loop in run.loops)
