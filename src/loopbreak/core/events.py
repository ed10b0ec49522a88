"""All that can happen in a conversation. Live hosts, frameworks and transcripts tell the engine in these terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from loopbreak.core.records import Frozen, set_attribute


class Event(Frozen):
    """In each event, `agent` names a subagent, and None is the main agent."""


class Call(Event):
    """A tool call that a model asked for.

    `args` is a mapping, or the raw text that the model sent. `id` makes sure that the call counts once. `agent` names
    a subagent. `batch` is equal for the calls of one model message. `t` is the second at which the call was issued.
    `cwd` is the working directory, which is part of the call. `annotations` are the tool's MCP annotations. `offered`
    names the tools that the model may call. It is read-only.

        Call("get_order", {"number": 7}, id="call_1")
    """

    tool: str
    args: object
    id: str | int | None
    agent: str | None
    batch: str | int | None
    cwd: str | None
    t: float | None
    annotations: Mapping[str, object] | None
    offered: Sequence[str] | None

    def __init__(
        self,
        tool: str,
        args: object = None,
        *,
        id: str | int | None = None,
        agent: str | None = None,
        batch: str | int | None = None,
        cwd: str | None = None,
        t: float | None = None,
        annotations: Mapping[str, object] | None = None,
        offered: Sequence[str] | None = None,
    ) -> None:
        fields = {
            "tool": tool,
            "args": args,
            "id": id,
            "agent": agent,
            "batch": batch,
            "cwd": cwd,
            "t": t,
            "annotations": annotations,
            "offered": offered,
        }
        set_attribute(self, "__dict__", fields)

    def __repr__(self) -> str:
        return f"Call({self.tool!r}, id={self.id!r}, agent={self.agent!r})"


class Result(Frozen):
    """What a call gave. `failed` is None where the host gives no flag; the output then decides.

    `exit_status` is a command's. `background` says that the call goes on, and that its real result comes some other
    way. `unchanged` says that the output is only a notice that the call would have given what it gave last time.
    `denied` says that a person or a policy did not let the call run. `interrupted` says that it counts neither way.
    `duration` is in seconds, and `output` is text, data or an exception. It is read-only.

        Result("order 7 not found", failed=True)
    """

    output: object
    failed: bool | None
    interrupted: bool
    duration: float | None
    exit_status: int | None
    background: bool
    unchanged: bool
    denied: bool

    def __init__(
        self,
        output: object = "",
        failed: bool | None = None,
        *,
        interrupted: bool = False,
        duration: float | None = None,
        exit_status: int | None = None,
        background: bool = False,
        unchanged: bool = False,
        denied: bool = False,
    ) -> None:
        fields = {
            "output": output,
            "failed": failed,
            "interrupted": interrupted,
            "duration": duration,
            "exit_status": exit_status,
            "background": background,
            "unchanged": unchanged,
            "denied": denied,
        }
        set_attribute(self, "__dict__", fields)

    def __repr__(self) -> str:
        return f"Result(failed={self.failed!r}, interrupted={self.interrupted!r})"


class CallEnded(Event):
    """`key` is the fingerprint that the call began with, from a host that no longer has all of its arguments."""

    call: Call
    result: Result
    key: str | None

    def __init__(self, call: Call, result: Result, key: str | None = None) -> None:
        set_attribute(self, "__dict__", {"call": call, "result": result, "key": key})


class Prompt(Event):
    """A person's message, or a new task for a subagent. An automatic one was written by a hook, a timer or an agent.

    `text` is what an automatic one says, where the host shows it.
    """

    agent: str | None = None
    automatic: bool = False
    t: float | None = None
    text: str | None = None


class Reply(Event):
    """A model message, told before its calls. `tokens` are its input, cached input and output; `cost` is in dollars."""

    text: str = ""
    thinking: str = ""
    agent: str | None = None
    batch: str | int | None = None
    t: float | None = None
    tokens: int | None = None
    cost: float | None = None
    why_unpriced: str | None = None  # for the person, where we have looked for its price in vain


class Compaction(Event):
    """The agent's context was summarised, so it has lost what it had read."""

    agent: str | None = None


class JobStarted(Event):
    """A call that has no result yet has been left running while the agent goes on."""


class JobEnded(Event):
    """The host says that a background job or a subagent has reported."""


class Wait(Event):
    """The agent waited in a way that was no call, such as a timer in a script."""

    seconds: float
    agent: str | None = None


class UnseenChange(Event):
    """Something happened that we cannot look into, and it may have changed anything."""

    agent: str | None = None


class Reset(Event):
    """Forget the conversation, or one subagent of it. `resolution` is what its open incidents will say."""

    resolution: str
    agent: str | None = None
