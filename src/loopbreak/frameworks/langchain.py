"""LangChain and LangGraph: `create_agent(..., middleware=[LoopbreakMiddleware()])`, or its hooks in your own graph."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Any, NotRequired, final

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import MessagesState
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from loopbreak._config import Config
from loopbreak.core.verdicts import LoopStopped, Verdict
from loopbreak.frameworks._graph_history import KEY, GraphHistory, note_of
from loopbreak.frameworks._turn import (
    OnVerdict,
    Options,
    field,
    refusal_text,
    shielded,
    verdict_as_dict,
    verdict_from_dict,
)

__all__ = ["LoopbreakMiddleware", "LoopbreakState", "stop_verdict"]

_ToolOutput = ToolMessage | Command[Any]


class LoopbreakState(MessagesState):
    """`MessagesState` with room for the history, for a graph that trims its messages or has very long turns."""

    loopbreak: NotRequired[dict[str, Any]]


class _State(AgentState[Any]):
    loopbreak: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


@final
class LoopbreakMiddleware(AgentMiddleware[Any, Any, Any]):
    """Keeps its history in the graph's state, and none in itself. Put it first in the list.

    A stop ends the run with an `AIMessage` that says why; `stop_verdict` reads it.
    """

    state_schema = _State

    def __init__(self, config: Config | None = None, *, on_verdict: OnVerdict | None = None) -> None:
        super().__init__()
        self._options = Options(config, on_verdict=on_verdict)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolOutput]
    ) -> _ToolOutput:
        """Also the hook for `ToolNode(tools, wrap_tool_call=...)`."""
        refusal, note = self._gate(request)
        return _noted(refusal or handler(request), request, note)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolOutput]]
    ) -> _ToolOutput:
        """Also the hook for `ToolNode(tools, awrap_tool_call=...)`."""
        refusal, note = self._gate(request)
        return _noted(refusal or await handler(request), request, note)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        stop, reminders, update = self._sweep(request)
        response = _ending(stop) if stop else handler(request.override(messages=[*request.messages, *reminders]))
        return _extended(response, reminders, update)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ExtendedModelResponse[Any]:
        stop, reminders, update = self._sweep(request)
        response = _ending(stop) if stop else await handler(request.override(messages=[*request.messages, *reminders]))
        return _extended(response, reminders, update)

    # It has no type for its state, as LangGraph would then pass it only the keys of that type.
    def after_tools(self, state: Any) -> Any:
        """A node for your own graph, between the `ToolNode` and the model. It reminds, or raises `LoopStopped`."""
        stop, reminders, update = self._sweep(state)
        if stop:
            raise LoopStopped(stop)
        return reminders if isinstance(state, list) else {"messages": reminders, **update}

    def _gate(self, request: ToolCallRequest) -> tuple[ToolMessage | None, dict[str, Any]]:
        choices = []

        def on_verdict(verdict: Verdict) -> object:
            choice = self._options.on_verdict(verdict) if self._options.on_verdict else None
            choices.append(choice if verdict.enforced and isinstance(choice, str) else None)
            return choice

        with shielded():
            call, metadata = request.tool_call, request.tool and request.tool.metadata
            hints = field(field(field(metadata, "mcp"), "tool"), "annotations")
            verdict, note = GraphHistory(replace(self._options, on_verdict=on_verdict), request.state).gate(call, hints)
            note["t"] = time.time()
            if "allow" in choices:
                note["lifted"] = True
            if not verdict:
                return None, note
            refusal = ToolMessage(refusal_text(verdict), tool_call_id=call["id"], name=call["name"], status="error")
            return refusal, {**note, "refused": True}
        return None, {}

    def _sweep(self, state: object) -> tuple[Verdict | None, list[HumanMessage], dict[str, Any]]:
        with shielded():
            if isinstance(state, ModelRequest):
                state = {**state.state, "messages": _all_messages(state)}
            history = GraphHistory(self._options, state)
            update, turn = {KEY: history.sweep()}, history.turn
            # A SystemMessage this late is an error for some providers.
            return turn.stop, [HumanMessage(turn.reminder)] if turn.reminder and not turn.stop else [], update
        return None, [], {}


def stop_verdict(result: object) -> Verdict | None:
    """Why an agent's run was stopped, or None if it was not. It takes what `invoke` returned, or a thread's state."""
    messages = field(getattr(result, "value", result), "messages")
    last = messages[-1] if messages else None
    stop = note_of(last).get("stop") if isinstance(last, AIMessage) else None
    return verdict_from_dict(stop) if stop else None


def _all_messages(request: ModelRequest[Any]) -> list[Any]:
    """The state's, which other middleware has not trimmed, and the answers to malformed calls, which it lacks yet."""
    messages = request.state["messages"]
    answered = {each.tool_call_id for each in messages if isinstance(each, ToolMessage)}
    added = [each for each in request.messages if isinstance(each, ToolMessage) and each.tool_call_id not in answered]
    return [*messages, *added]


def _noted(output: _ToolOutput, request: ToolCallRequest, note: dict[str, Any]) -> _ToolOutput:
    with shielded():
        note = {**note, "duration": time.time() - note["t"]} if note else {}
        for part in output if isinstance(output, list) else [output]:
            messages = field(part.update, "messages") if isinstance(part, Command) else [part]
            for message in messages or ():
                if isinstance(message, ToolMessage) and message.tool_call_id == request.tool_call["id"]:
                    message.response_metadata = {**message.response_metadata, KEY: note}
    return output


def _ending(stop: Verdict) -> ModelResponse[Any]:
    return ModelResponse([AIMessage(str(LoopStopped(stop)), response_metadata={KEY: {"stop": verdict_as_dict(stop)}})])


def _extended(
    response: ModelResponse[Any], reminders: list[HumanMessage], update: dict[str, Any]
) -> ExtendedModelResponse[Any]:
    kept = replace(response, result=[*reminders, *response.result])
    return ExtendedModelResponse(kept, Command(update=update) if update else None)
