"""What every format is read into."""

from dataclasses import dataclass
from typing import Any, Protocol

from loopbreak.core.events import Call, Event, Result


@dataclass(slots=True)
class RecordedCall:
    """`is_opaque` says that the recording hides what the call did, so that it can be compared with no other."""

    tool: str
    args: Any
    line: int = 0
    agent: str | None = None
    batch: str | int | None = None
    cwd: str | None = None
    t: float | None = None
    is_opaque: bool = False
    result: Result | None = None  # None if the recording has none

    def as_events(self, index: int) -> tuple[Call, Result]:
        """An opaque call is given arguments and a result like no other's: for all we know, it was news."""
        args = {"unrecorded": index} if self.is_opaque else self.args
        call = Call(self.tool, args, id=index, agent=self.agent, batch=self.batch, cwd=self.cwd, t=self.t)
        result = self.result or Result(interrupted=True)
        return call, Result(f"unrecorded {index}", False, duration=result.duration) if self.is_opaque else result


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens of one model message. A later figure for the same message replaces an earlier one."""

    agent: str | None
    batch: str | int | None
    tokens: int


Recorded = RecordedCall | Usage | Event


class Listener(Protocol):
    def hear(self, event: Recorded) -> None: ...

    def end_run(self, run_id: str | None, format: str) -> None: ...

    def refuse_run(self, line: int, cause: str) -> None: ...
