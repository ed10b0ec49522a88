"""The Anthropic SDK: `guard` for its tool runner, and `MessagesLoop` for a hand-written loop."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, final

from anthropic.lib.tools import (
    BetaAsyncStreamingToolRunner,
    BetaAsyncToolRunner,
    BetaStreamingToolRunner,
    BetaToolRunner,
)

from loopbreak._config import Config
from loopbreak.core.events import Call, Result
from loopbreak.frameworks._loop import HandWrittenLoop, as_content
from loopbreak.frameworks._turn import (
    OnVerdict,
    Options,
    RunStopped,
    Turn,
    field,
    is_from_user,
    refusal_text,
    shielded,
)
from loopbreak.stores._base import Store
from loopbreak.wire.content import text_of

__all__ = ["guard", "MessagesLoop"]

_RUNNERS = (BetaToolRunner, BetaStreamingToolRunner, BetaAsyncToolRunner, BetaAsyncStreamingToolRunner)
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")

_Runner = TypeVar(
    "_Runner",
    bound=BetaToolRunner[Any]
    | BetaStreamingToolRunner[Any]
    | BetaAsyncToolRunner[Any]
    | BetaAsyncStreamingToolRunner[Any],
)


def guard(
    runner: _Runner,
    config: Config | None = None,
    *,
    conversation: str | None = None,
    store: Store | None = None,
    on_verdict: OnVerdict | None = None,
) -> _Runner:
    """Guard a runner from `client.beta.messages.tool_runner(...)`, and return it.

    A stop raises `LoopStopped` from the iteration, in place of the next request.
    """
    if not isinstance(runner, _RUNNERS):
        raise TypeError(f"runner must come from client.beta.messages.tool_runner(), not be a {type(runner).__name__}")
    if "_run_tool" in vars(runner):
        raise ValueError("this runner is already guarded")
    turn = Turn(Options(config, conversation, store, on_verdict), conversation)
    with shielded():
        _RunnerHooks(runner, turn)
    return runner


@final
class MessagesLoop(HandWrittenLoop):
    """Runs the `tool_use` blocks of a message, for one conversation."""

    def _requests(self, reply: Any) -> list[Any]:
        if field(reply, "role") != "assistant":
            raise TypeError(f"reply must be a finished assistant message, not {type(reply).__name__}")
        # A message that was cut short may end in half a call.
        return _blocks(reply, "tool_use") if field(reply, "stop_reason") not in ("max_tokens", "refusal") else []

    def _read(self, request: Any) -> tuple[str, object, str | None]:
        return _read(request)

    def _answer(self, request: Any, result: Result) -> dict[str, Any]:
        return _answer(request, result)

    def _is_from_model(self, message: Any) -> bool:
        return bool(field(message, "role") == "assistant")

    def _as_messages(self, answers: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [{"role": "user", "content": answers}] if answers else []

    def _unseen_tools(self, reply: Any) -> list[str]:
        return [field(block, "name") for block in _blocks(reply, *_SERVER_CALLS)]

    def _may_remind(self, reply: Any) -> bool:
        return _may_remind(reply)


class _RunnerHooks:
    """The runner has no hooks, so three of its methods are wrapped, on this one object."""

    def __init__(self, runner: Any, turn: Turn) -> None:
        self._turn, self._runner, self._thread = turn, runner, runner._thread
        self._swept: object = None
        send_tool_changes = runner._send_pending_tool_changes

        # It is the first thing that each of the four runners does for a request, once the results are in the thread.
        def before_request(*args: Any, **kwargs: Any) -> None:
            self._before_request()
            send_tool_changes(*args, **kwargs)

        vars(runner).update(
            _run_tool=self._gated(runner._run_tool),
            _run_toolset_member=self._gated(runner._run_toolset_member),
            _send_pending_tool_changes=before_request,
        )

    def _gated(self, run: Callable[..., Any]) -> Callable[..., Any]:
        def gated(*args: Any, **kwargs: Any) -> Any:
            tool_use = _tool_use_among(*args, *kwargs.values())
            return self._refusal(tool_use) or self._recorded(tool_use, run(*args, **kwargs))

        async def gated_async(*args: Any, **kwargs: Any) -> Any:
            tool_use = _tool_use_among(*args, *kwargs.values())
            return self._refusal(tool_use) or self._recorded(tool_use, await run(*args, **kwargs))

        return gated_async if inspect.iscoroutinefunction(run) else gated

    def _call(self, tool_use: object) -> Call:
        return self._turn.call(*_read(tool_use))

    def _reply_so_far(self) -> Any:
        """A streaming runner keeps only a method of its stream, and may run a call before that has ended."""
        reply = self._runner._last_message
        return reply.__self__.current_message_snapshot if callable(reply) else reply

    def _refusal(self, tool_use: object) -> dict[str, Any] | None:
        with shielded():
            self._turn.note_compaction(self._reply_so_far().content)
        with shielded(self._turn):
            if verdict := self._turn.gate(self._call(tool_use)):
                return _answer(tool_use, Result(refusal_text(verdict), True))
        return None

    def _recorded(self, tool_use: object, answer: object) -> object:
        with shielded(self._turn):
            result = Result(text_of(field(answer, "content")), field(answer, "is_error") or None)
            self._turn.record(self._call(tool_use), result)
        return answer

    def _before_request(self) -> None:
        turn = self._turn
        with shielded(turn):
            messages = list(self._thread.messages)
            end = max((index + 1 for index, each in enumerate(messages) if each["role"] == "assistant"), default=0)
            reply = messages[end - 1] if end else None
            if any(map(is_from_user, messages[end:])):
                turn.reset()
            elif self._swept != (end, reply):
                self._sweep(reply, messages[end:])
            self._swept = (end, reply)
            reminder = turn.take_reminder()
            if reminder and not turn.stop and _may_remind(reply):
                self._thread.append({"role": "user", "content": reminder})
            turn.next_message()
        if turn.stop:
            raise RunStopped(turn.stop, self._thread.messages)

    def _sweep(self, reply: object, later: Sequence[object]) -> None:
        answers = {field(block, "tool_use_id"): block for each in later for block in _blocks(each, "tool_result")}
        for tool_use in _blocks(reply, "tool_use"):
            if answer := answers.get(field(tool_use, "id")):
                self._recorded(tool_use, answer)
        for block in _blocks(reply, *_SERVER_CALLS):
            self._turn.record_unseen(field(block, "name"))
        self._turn.note_compaction(field(reply, "content"))


def _blocks(message: object, *kinds: str) -> list[Any]:
    content = field(message, "content") or ()
    return [] if isinstance(content, str) else [block for block in content if field(block, "type") in kinds]


def _tool_use_among(*arguments: object) -> object:
    return next((each for each in arguments if field(each, "type") == "tool_use"), None)


def _read(tool_use: object) -> tuple[str, object, str | None]:
    toolset, name = field(tool_use, "toolset_name"), field(tool_use, "name")
    if not isinstance(name, str):
        raise TypeError("not a tool_use block")
    return f"{toolset}__{name}" if toolset else name, field(tool_use, "input"), field(tool_use, "id")


def _answer(tool_use: object, result: Result) -> dict[str, Any]:
    answer = {"type": "tool_result", "tool_use_id": field(tool_use, "id")}
    if result.output is not None:
        answer["content"] = as_content(result.output)
    if toolset := field(tool_use, "toolset_name"):
        answer["toolset_name"] = toolset
    if result.failed:
        answer["is_error"] = True
    return answer


def _may_remind(reply: object) -> bool:
    """While a server tool or the model's own code is waiting for results, the API takes nothing but results."""
    callers = {field(field(block, "caller"), "type") for block in _blocks(reply, "tool_use")}
    answered = {field(block, "tool_use_id") for block in field(reply, "content") or ()}
    waiting = any(field(block, "id") not in answered for block in _blocks(reply, *_SERVER_CALLS))
    return not waiting and callers <= {None, "direct"}
