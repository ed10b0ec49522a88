"""What every format is read into."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from loopbreak.core.events import Call, Event, Reply, Result
from loopbreak.wire import usage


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


class Usage(NamedTuple):
    """The tokens of one model message. A later figure for the same message replaces an earlier one."""

    agent: str | None
    batch: str | int | None
    tokens: int


class RecordedReply(NamedTuple):
    reply: Reply
    usage: usage.Usage | None  # to price it by, where the host names no cost


class Intervention(NamedTuple):
    """What the live guard did, where the recording tells it apart from any call."""

    action: Literal["refuse", "stop"]
    agent: str | None


Recorded = RecordedCall | RecordedReply | Intervention | Event


class Place(NamedTuple):
    line: int
    position: int  # of the record among those that lie beside it, from 0


class RunHeader(NamedTuple):
    id: str | None
    format: str
    cwd: str | None
    blind_spot: str | None  # why the recording cannot show that all went well


class Listener(Protocol):
    def hear(self, event: Recorded, place: Place) -> None: ...

    def end_run(self, header: RunHeader) -> None: ...

    def refuse_run(self, line: int, cause: str) -> None: ...
