"""The step of a hand-written loop that runs a reply's tool calls. Each API's module gives its shapes."""

from __future__ import annotations

import asyncio
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import dropwhile, takewhile
from typing import Any

from loopbreak._config import Config
from loopbreak.core.events import Call, Result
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


class HandWrittenLoop(ABC):
    def __init__(
        self,
        config: Config | None = None,
        *,
        conversation: str | None = None,
        store: Store | None = None,
        on_verdict: OnVerdict | None = None,
    ) -> None:
        self._turn = Turn(Options(config, conversation, store, on_verdict), conversation)

    def run_tools(self, reply: Any, run_tool: Callable[[Any], object], messages: list[Any]) -> bool:
        """Answer the reply's calls one after another, and say whether there were any.

        `run_tool` gets the API's own call object and returns the result's content, or a `Result` to flag a failure.
        The results, and then any reminder, are appended to `messages`, which should already end with the reply.
        A stop raises `LoopStopped` once every call has its result.
        """
        if inspect.iscoroutinefunction(run_tool):
            raise TypeError("run_tool is async, so use `await loop.arun_tools(...)`")
        requests = self._open(reply, messages)
        answers = []
        try:
            for request in requests:
                call, result = self._gate(request)
                if result is None:
                    try:
                        result = self._record(call, run_tool(request))
                    except BaseException as error:
                        self._record(call, Result(error, True, interrupted=not isinstance(error, Exception)))
                        raise
                answers.append(self._answer(request, result))
        finally:
            # Also when a tool raises: the calls before it have run, and must not be run again.
            messages.extend(self._as_messages(answers))
        return self._close(reply, requests, messages)

    async def arun_tools(self, reply: Any, run_tool: Callable[[Any], object], messages: list[Any]) -> bool:
        """As `run_tools`, for an async `run_tool`. The calls run concurrently, and their results keep their order."""

        async def answer(request: object, call: Call | None, result: Result | None) -> dict[str, Any]:
            if result is None:
                try:
                    output = run_tool(request)
                    result = self._record(call, await output if inspect.isawaitable(output) else output)
                except BaseException as error:
                    self._record(call, Result(error, True, interrupted=not isinstance(error, Exception)))
                    raise
            return self._answer(request, result)

        requests = self._open(reply, messages)
        outcomes = await asyncio.gather(*[answer(each, *self._gate(each)) for each in requests], return_exceptions=True)
        messages.extend(self._as_messages([each for each in outcomes if not isinstance(each, BaseException)]))
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        return self._close(reply, requests, messages)

    def reset(self) -> None:
        """Clear the history. Needed only for a user message that `messages` does not show."""
        self._turn.reset()

    def _open(self, reply: Any, messages: list[Any]) -> list[Any]:
        if not isinstance(messages, list):
            raise TypeError(f"messages must be a list to append the results to, not {type(messages).__name__}")
        requests, turn = self._requests(reply), self._turn
        with shielded(turn):
            before_reply = dropwhile(self._is_from_model, reversed(messages))
            prompt = takewhile(lambda message: not self._is_from_model(message), before_reply)
            unseen = self._unseen_tools(reply)
            # A stop or a reply with no call ends the turn, which tells where the server keeps the messages.
            if turn.stop or not (requests or unseen) or any(map(is_from_user, prompt)):
                turn.reset()
            turn.next_message()
            turn.note_compaction(field(reply, "output") or field(reply, "content"))
            for tool in unseen:
                turn.record_unseen(tool)
        return requests

    def _gate(self, request: object) -> tuple[Call | None, Result | None]:
        """The call, and its refusal if it may not run."""
        with shielded(self._turn):
            call = self._turn.call(*self._read(request))
            verdict = self._turn.gate(call)
            return call, Result(refusal_text(verdict), True) if verdict else None
        return None, None

    def _record(self, call: Call | None, output: object) -> Result:
        result = output if isinstance(output, Result) else Result(output)
        with shielded(self._turn):
            if call:
                is_blocks = isinstance(result.output, list)
                self._turn.record(call, result.but(output=text_of(result.output)) if is_blocks else result)
        return result

    def _close(self, reply: Any, requests: list[Any], messages: list[Any]) -> bool:
        if self._turn.stop:
            raise RunStopped(self._turn.stop, messages)
        with shielded():
            reminder = self._turn.take_reminder()
            if reminder and self._may_remind(reply):
                messages.append({"role": "user", "content": reminder})
        return bool(requests)

    @abstractmethod
    def _requests(self, reply: Any) -> list[Any]:
        """The reply's calls that the application is to answer."""

    @abstractmethod
    def _read(self, request: Any) -> tuple[str, object, str | None]:
        """A call's tool, arguments and id."""

    @abstractmethod
    def _answer(self, request: Any, result: Result) -> dict[str, Any]: ...

    @abstractmethod
    def _is_from_model(self, message: Any) -> bool: ...

    def _as_messages(self, answers: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return answers

    def _unseen_tools(self, reply: Any) -> list[str]:
        """The names of the reply's other calls."""
        return []

    def _may_remind(self, reply: Any) -> bool:
        return True


def as_content(output: object) -> object:
    """A result's content as it was given, but for an exception, which no API can carry."""
    return f"{type(output).__name__}: {output}" if isinstance(output, BaseException) else output
