"""What a scan found. Unless details were asked for, it holds no argument and no output."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

STEPS = ("remind", "refuse", "stop")


class CallKind(IntEnum):
    NEWS = 0
    CHANGE = 1
    WAIT = 2
    REPEAT = 3
    FAILURE = 4
    UNJUDGED = 5


@dataclass(slots=True)
class Finding:
    """A verdict other than "allow"."""

    call: int
    line: int
    action: str
    rule: str
    label: str
    reason: str
    count: int
    evidence: tuple[int, ...]
    borne_out: bool | None  # None for a reminder, and where the recording cannot tell
    arguments: str | None = None
    result: str | None = None


@dataclass(slots=True)
class Loop:
    """Verdicts on one rut, and what went on repeats from the first of them on. None stands for "not recorded"."""

    findings: list[Finding]
    is_subagent: bool
    calls: int = 0
    seconds: float | None = None
    tokens: float | None = None

    @property
    def action(self) -> str:
        return max((finding.action for finding in self.findings), key=STEPS.index)

    @property
    def refusals(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.action != "remind"]

    @property
    def headline(self) -> Finding:
        return next(iter(self.refusals), self.findings[-1])

    @property
    def weight(self) -> tuple[float, ...]:
        return self.calls, STEPS.index(self.action), self.tokens or 0, self.seconds or 0


@dataclass(slots=True)
class Timeline:
    """An entry for each call."""

    kinds: bytearray = field(default_factory=bytearray)
    wasted: bytearray = field(default_factory=bytearray)
    labels: list[str] = field(default_factory=list)
    prompts: set[int] = field(default_factory=set)  # the calls that follow one


@dataclass(slots=True)
class ScannedRun:
    id: str
    file: str
    format: str
    unit: str  # what its file is made of: "line" or "row"
    calls: int
    incomplete: int  # calls whose arguments or result the recording lacks
    loops: Sequence[Loop]
    timeline: Timeline | None

    @property
    def findings(self) -> list[Finding]:
        return sorted((finding for loop in self.loops for finding in loop.findings), key=lambda finding: finding.call)
