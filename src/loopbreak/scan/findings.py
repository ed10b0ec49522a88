"""What a scan found. Unless details were asked for, it holds no argument and no output."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from loopbreak.core.idle_sessions import Activity
from loopbreak.core.spending import UNPRICED, Amounts
from loopbreak.core.verdicts import Verdict
from loopbreak.transcripts.events import Place

STEPS = ("remind", "refuse", "stop")
EARLIEST_DATE = 1e9  # Times before 2001 count from the start of their run.


class StepKind(Enum):
    NEWS = "news"
    CHANGE = "change"
    WAIT = "wait"
    REPEAT = "repeat"
    FAILURE = "failure"
    UNJUDGED = "not judged"
    REPLY = "reply"
    AUTOMATIC = "automatic prompt"
    SESSION = "idle session"


@dataclass(slots=True)
class Finding:
    """A verdict other than "allow"."""

    call: int  # for one on a reply or an automatic prompt, the number of calls before it
    event: int | None  # the position of that reply or prompt; None for a verdict on a call
    step: int  # its place in the timeline, if there is one
    line: int
    action: str
    rule: str
    label: str
    reason: str
    count: int
    evidence: tuple[int, ...]
    grade: str | None = None
    was_live: bool = False  # the guard was there, and did refuse the call
    borne_out: bool | None = None  # None for a reminder, and where the recording cannot tell
    arguments: str | None = None
    result: str | None = None

    @classmethod
    def of(cls, verdict: Verdict, call: int, event: int | None, step: int, line: int) -> "Finding":
        words = (verdict.action, verdict.rule or "", verdict.label or "", verdict.reason or "")
        return cls(call, event, step, line, *words, verdict.count, tuple(map(int, verdict.evidence)), verdict.grade)


@dataclass(slots=True)
class Spent:
    """By a run, or by a part of it. None stands for "not recorded"."""

    calls: int = 0
    replies: int = 0  # those that made no call
    seconds: float | None = None
    tokens: float | None = None
    cost: float | None = None  # in dollars, of the tokens whose price is known
    is_fully_priced: bool = True

    @classmethod
    def of(cls, amounts: Amounts) -> "Spent":
        figures = (amounts.get("seconds"), amounts.get("tokens"), amounts.get("cost"))
        return cls(int(amounts.get("calls", 0)), 0, *figures, is_fully_priced=not amounts.get(UNPRICED))

    def __sub__(self, part: "Spent") -> "Spent":
        figures = (_less(self.seconds, part.seconds), _less(self.tokens, part.tokens), _less(self.cost, part.cost))
        return Spent(self.calls - part.calls, max(self.replies - part.replies, 0), *figures, self.is_fully_priced)

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(
            self.calls + other.calls,
            self.replies + other.replies,
            _sum(self.seconds, other.seconds),
            _sum(self.tokens, other.tokens),
            _sum(self.cost, other.cost),
            self.is_fully_priced and other.is_fully_priced,
        )

    @property
    def has_usage(self) -> bool:
        return self.tokens is not None or self.cost is not None

    @property
    def is_nothing(self) -> bool:
        return not (self.steps or self.tokens or self.cost)

    @property
    def steps(self) -> int:
        return self.calls + self.replies


def _sum(one: float | None, other: float | None) -> float | None:
    return other if one is None else one + (other or 0)


def _less(whole: float | None, part: float | None) -> float | None:
    return None if whole is None else max(whole - (part or 0), 0)


@dataclass(slots=True)
class Loop:
    """Verdicts on one agent with no news in between, and what was spent from the first of them on."""

    findings: list[Finding]
    is_subagent: bool
    waste: Spent = field(default_factory=Spent)  # on repeats, which a refusal or a stop would have saved
    went_on: Spent = field(default_factory=Spent)  # on other steps after a reminder, while the loop went on
    sessions: int = 0  # in a row, for a loop that is made of whole sessions

    @property
    def action(self) -> str:
        return max((finding.action for finding in self.findings), key=STEPS.index)

    @property
    def refusals(self) -> list[Finding]:
        """Of calls, stops included."""
        return [finding for finding in self.findings if finding.action != "remind" and finding.event is None]

    @property
    def headline(self) -> Finding:
        return next((finding for finding in self.findings if finding.action != "remind"), self.findings[-1])

    @property
    def weight(self) -> tuple[float, ...]:
        spent = self.waste + self.went_on
        return spent.steps, STEPS.index(self.action), spent.tokens or 0, spent.seconds or 0


@dataclass(slots=True)
class TimelineStep:
    """A call, a reply that made none, an automatic prompt, or a whole session in a loop of sessions."""

    kind: StepKind
    label: str
    call: int | None
    follows_prompt: bool
    is_wasted: bool = False
    tokens: float | None = None  # its share of its message's


@dataclass(slots=True)
class Miss:
    """A call that was repeated and met no verdict."""

    call: int  # the first of them
    line: int
    label: str
    tries: int
    cause: str
    setting: str  # the TOML that would catch it


class Origin(NamedTuple):
    id: str
    file: str
    format: str
    unit: str  # what its file is made of: "line" or "row"
    host: str | None  # None for a format that any agent may write
    cwd: str | None


@dataclass(slots=True)
class ScannedRun:
    origin: Origin
    calls: int
    incomplete: int  # calls whose arguments or result the recording lacks
    loops: list[Loop]
    timeline: list[TimelineStep]  # empty unless asked for
    misses: list[Miss]  # likewise
    ended: float | None  # the latest time that it names
    refused_live: int  # calls that the guard refused when the run was recorded
    stopped_live: int  # turns that it ended
    blind_spot: str | None  # why the recording cannot show that all went well
    notices: list[str]
    spent: Spent  # in all
    end: Place
    activity: Activity | None  # of a main agent's session whose times are dates
    tool_counts: dict[str, dict[str, int]] = field(default_factory=dict)  # empty unless asked for

    @property
    def findings(self) -> list[Finding]:
        findings = (finding for loop in self.loops for finding in loop.findings)
        return sorted(findings, key=lambda found: (found.call, found.event is None, found.event or 0))

    @property
    def waste(self) -> Spent:
        return sum((loop.waste for loop in self.loops), Spent())

    @property
    def went_on(self) -> Spent:
        return sum((loop.went_on for loop in self.loops), Spent())
