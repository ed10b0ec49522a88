"""Attaches to Anthropic's tool runner. It has no hooks, so five of its methods are wrapped, on the one object."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from loopbreak.core.events import Call, Result
from loopbreak.core.verdicts import LoopStopped
from loopbreak.frameworks._members import warn_of_missing
from loopbreak.frameworks._replies import (
    SERVER_CALLS,
    blocks_of,
    in_message,
    read_tool_use,
    server_tool_waits,
    tool_result,
)
from loopbreak.frameworks._turn import Turn, field, is_from_user, refusal_text, shielded
from loopbreak.wire.content import text_of, with_note

_PRIVATE = ("_run_tool", "_run_toolset_member", "_handle_request", "_send_pending_tool_changes")


def attach(runner: Any, turn: Turn) -> None:
    if missing := [name for name in _PRIVATE if not callable(getattr(runner, name, None))]:
        members = " and ".join(f"{type(runner).__name__}.{name}" for name in missing)
        warn_of_missing("anthropic", members, "this runner is unguarded")
        return
    hooks, is_async = _Hooks(turn), inspect.iscoroutinefunction(runner.generate_tool_call_response)
    vars(runner).update(
        _run_tool=hooks.gated(runner._run_tool, is_async),
        _run_toolset_member=hooks.gated(runner._run_toolset_member, is_async),
        generate_tool_call_response=hooks.counted(runner.generate_tool_call_response, is_async),
        _send_pending_tool_changes=hooks.reminding(runner._send_pending_tool_changes),
        _handle_request=hooks.watched(runner._handle_request, is_async),
    )


class _Hooks:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._thread: Any = None  # None before the first request
        self._answer: Any = None  # the latest message, or its stream
        self._results: Any = None  # the message that answers its calls, if the runner wrote that
        self._is_swept = False

    def gated(self, run: Callable[..., Any], is_async: bool) -> Callable[..., Any]:
        def gated(*args: Any, **kwargs: Any) -> Any:
            tool_use = _tool_use_among(*args, *kwargs.values())
            return self._refusal(tool_use) or self._recorded(tool_use, run(*args, **kwargs))

        async def gated_async(*args: Any, **kwargs: Any) -> Any:
            tool_use, off_loop = _tool_use_among(*args, *kwargs.values()), self._turn.off_loop
            refusal = await off_loop(self._refusal, tool_use)
            return refusal or await off_loop(self._recorded, tool_use, await run(*args, **kwargs))

        return gated_async if is_async else gated

    def counted(self, generate: Callable[[], Any], is_async: bool) -> Callable[[], Any]:
        async def counted_async() -> Any:
            return await self._turn.off_loop(self._count_results, await generate())

        return counted_async if is_async else lambda: self._count_results(generate())

    def reminding(self, send_tool_changes: Callable[..., None]) -> Callable[..., None]:
        """It is the first thing that a runner does for a request, and the last at which its messages may change."""

        def reminding(*args: Any, **kwargs: Any) -> None:
            with shielded():
                self._remind()
            send_tool_changes(*args, **kwargs)

        return reminding

    def watched(self, request: Callable[[Any], Any], is_async: bool) -> Callable[[Any], Any]:
        @contextmanager
        def watched(thread: Any) -> Iterator[Any]:
            self._before_request(thread)
            with self._without_tools_if_stopped(thread), request(thread) as answer:
                self._note_answer(answer)
                yield answer
                self._note_stream(answer)

        @asynccontextmanager
        async def watched_async(thread: Any) -> AsyncIterator[Any]:
            await self._turn.off_loop(self._before_request, thread)
            with self._without_tools_if_stopped(thread):
                async with request(thread) as answer:
                    await self._turn.off_loop(self._note_answer, answer)
                    yield answer
                    await self._turn.off_loop(self._note_stream, answer)

        return watched_async if is_async else watched

    def _refusal(self, tool_use: object) -> dict[str, Any] | None:
        with shielded():
            self._turn.note_compaction(self._reply_so_far().content)
        with shielded(self._turn):
            if verdict := self._turn.gate(self._turn.call(*read_tool_use(tool_use))):
                return tool_result(tool_use, refusal_text(verdict), True)
        return None

    def _recorded(self, tool_use: object, answer: Any) -> Any:
        with shielded(self._turn):
            self._turn.record(self._turn.call(*read_tool_use(tool_use)), _result(answer))
        return answer

    def _count_results(self, results: Any) -> Any:
        """Among them are the answers to unknown tools, which reach no tool."""
        self._results = results
        with shielded(self._turn):
            for tool_use, answer in _answered_calls([self._reply_so_far(), results] if results else []):
                self._recorded(tool_use, answer)
        return results

    def _remind(self) -> None:
        turn = self._turn
        reply, later = _latest_exchange(self._thread.messages if self._thread else ())
        if not reply or server_tool_waits(reply) or any(map(is_from_user, later)):
            return
        if note := turn.take_note():
            results = blocks_of(self._results, "tool_result")
            if results and turn.options.remind_in == "result":
                results[-1]["content"] = with_note(results[-1].get("content"), note)
            else:
                self._thread.append({"role": "user", "content": note})

    def _before_request(self, thread: Any) -> None:
        turn = self._turn
        with shielded(turn):
            messages, is_first = list(thread.messages), self._thread is None
            reply, later = _latest_exchange(messages)
            if any(map(is_from_user, later)):
                if is_first and turn.needs_recall:
                    turn.recall((Call(*read_tool_use(use)[:2]), _result(end)) for use, end in _answered_calls(messages))
                turn.reset()
            elif not self._is_swept:
                # The caller may have written the results.
                for tool_use, answer in _answered_calls([reply, *later]):
                    self._recorded(tool_use, answer)
            # A summary is asked for on a copy of the thread.
            self._is_swept = "compaction" in thread.params
            self._thread = self._thread if self._is_swept else thread
            self._results = None
            turn.offered = [name for tool in thread.params.get("tools", ()) if (name := field(tool, "name"))]
            turn.next_message()
        if stop := turn.must_end:
            raise LoopStopped(stop, thread.messages)

    @contextmanager
    def _without_tools_if_stopped(self, thread: Any) -> Iterator[None]:
        """The thread may be the caller's, and go on after this run."""
        if not self._turn.stop:
            yield
            return
        choice = thread.params.get("tool_choice") or {"type": "auto"}
        thread.update(tool_choice={"type": "none"})
        try:
            yield
        finally:
            thread.update(tool_choice=choice)

    def _reply_so_far(self) -> Any:
        """A streaming runner may run a call before its stream has ended."""
        return self._answer if _is_message(self._answer) else self._answer.current_message_snapshot

    def _note_answer(self, answer: object) -> None:
        self._answer = answer
        if _is_message(answer):
            self._note_reply()

    def _note_stream(self, answer: object) -> None:
        if not _is_message(answer):
            self._note_reply()

    def _note_reply(self) -> None:
        turn = self._turn
        with shielded(turn):
            reply = self._reply_so_far()
            turn.note_compaction(reply.content)
            turn.reply(*in_message(reply))
            for block in blocks_of(reply, *SERVER_CALLS):
                turn.record_unseen(field(block, "name"))


def _is_message(answer: object) -> bool:
    return hasattr(answer, "role")


def _latest_exchange(messages: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    """The model's latest message, and those after it."""
    end = max((index + 1 for index, each in enumerate(messages) if each["role"] == "assistant"), default=0)
    return messages[end - 1] if end else None, messages[end:]


def _answered_calls(messages: Sequence[object]) -> Iterator[tuple[object, object]]:
    calls = {}
    for block in (block for message in messages for block in blocks_of(message, "tool_use", "tool_result")):
        if field(block, "type") == "tool_use":
            calls[field(block, "id")] = block
        elif field(block, "tool_use_id") in calls:
            yield calls.pop(field(block, "tool_use_id")), block


def _result(answer: object) -> Result:
    return Result(text_of(field(answer, "content")), field(answer, "is_error") or None)


def _tool_use_among(*arguments: object) -> object:
    return next((each for each in arguments if field(each, "type") == "tool_use"), None)
