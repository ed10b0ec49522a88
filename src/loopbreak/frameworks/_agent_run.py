"""One run of the OpenAI Agents SDK, through all its handoffs: the guardrails on its tools, and the sweep."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from agents import (
    FunctionTool,
    RunContextWrapper,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
    custom_span,
    get_current_trace,
)
from agents.tool import default_tool_error_function
from agents.tool_context import ToolContext

from loopbreak.core.events import Call, Result
from loopbreak.core.verdicts import Verdict
from loopbreak.frameworks._agent_internals import report_failures
from loopbreak.frameworks._turn import Options, Turn, field, is_from_user, refusal_text, shielded
from loopbreak.wire.content import text_of
from loopbreak.wire.fields import mapping

_NAME = "loopbreak"


class Run:
    def __init__(self, options: Options, context: RunContextWrapper[Any]) -> None:
        self._on_verdict = options.on_verdict
        self.turn = Turn(replace(options, on_verdict=self._trace), options.conversation_of(context))
        # The context of the latest request. There is none yet in a run that was restored from a saved state.
        self._context: weakref.ref[RunContextWrapper[Any]] | None = None
        self._pending: list[Any] = []
        self._tools: set[str] = set()
        self._failures: dict[str, Exception | None] = {}
        self._early: dict[str, Result] = {}
        self._handed_off = False

    @classmethod
    def of(cls, context: RunContextWrapper[Any], options: Options) -> Run:
        """The context wrapper is the one object that lasts a run, and a paused run's state takes a copy of it along."""
        run: Run | None = vars(context).get("_loopbreak")
        if run is None:
            run = vars(context)["_loopbreak"] = cls(options, context)
        return run

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # Our locks must not keep a context from being pickled or deep-copied.
        return type(None), ()

    def guarded(self, original: FunctionTool) -> FunctionTool:
        tool = copy.copy(original)
        hints = tool.mcp_annotations
        self._tools.add(tool.name)

        def gate(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
            context = data.context
            with shielded(self.turn):
                call = self._call(context, hints)
                # A person's approval outranks our prediction.
                judged = self._context and not context.is_tool_approved(context.tool_name, context.tool_call_id)
                if judged and (verdict := self.turn.gate(call)):
                    return ToolGuardrailFunctionOutput.reject_content(refusal_text(verdict), _labels(verdict))
            return ToolGuardrailFunctionOutput.allow()

        def record(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
            with shielded(self.turn):
                result = self._result(data.context, data.output)
                if self._context:
                    self.turn.record(self._call(data.context, hints), result)
                else:
                    self._early[data.context.tool_call_id] = result
            return ToolGuardrailFunctionOutput.allow()

        # The user's guardrails see every call, and we see the result before they can replace it.
        tool.tool_input_guardrails = [*(tool.tool_input_guardrails or ()), ToolInputGuardrail(gate, _NAME)]
        tool.tool_output_guardrails = [ToolOutputGuardrail(record, _NAME), *(tool.tool_output_guardrails or ())]
        with shielded():
            report_failures(tool, self._failures.__setitem__)
        return tool

    def note_reply(self, output: Sequence[Any]) -> None:
        self.turn.next_message()
        self.turn.note_compaction(output)
        self._pending = [item for item in output if _is_call(item)]

    def note_handoff(self) -> None:
        self._handed_off = True

    def sweep(self, context: RunContextWrapper[Any], items: Sequence[Any]) -> None:
        """Count what the guardrails did not see: handoffs, denied calls, unknown tools and the SDK's other tools."""
        previous, self._context = self._context, weakref.ref(context)
        pending, self._pending = self._pending, []
        # In the midst of a run, a user message at the end is a filter's work.
        in_mid_run = previous is not None and previous() is context and bool(pending)
        if items and is_from_user(items[-1]) and not (in_mid_run or self._handed_off):
            self.turn.reset()
        elif previous:
            self._count(context, pending, items, watched=True)
        else:
            self._catch_up(context, items)
        self._early.clear()
        self._handed_off = False

    def _catch_up(self, context: RunContextWrapper[Any], items: Sequence[Any]) -> None:
        """A saved state has no room for our history, so a restored run reads it off the turn's items."""
        batches: list[tuple[list[Any], list[Any]]] = []
        for item in items:
            if is_from_user(item) or field(item, "type") == "compaction":
                batches = []
            elif _is_call(item):
                if not batches or batches[-1][1]:
                    batches.append(([], []))
                batches[-1][0].append(item)
            elif batches and str(field(item, "type")).endswith("_call_output"):
                batches[-1][1].append(item)
        for batch in batches[-1:] if self.turn.is_shared else batches:
            self.turn.reminder = self.turn.stop = None
            self.turn.next_message()
            if self.turn.is_shared:
                # The store has counted some of them, under a batch whose name we no longer know.
                self.turn.batch = None
            with nullcontext() if batch is batches[-1] else self.turn.muted():
                self._count(context, *batch, watched=False)

    def _count(
        self, context: RunContextWrapper[Any], calls: Sequence[Any], items: Sequence[Any], *, watched: bool
    ) -> None:
        """`watched` says that our guardrails were in place, so that a call which they have not counted never ran."""
        outputs = {field(item, "call_id"): item for item in items if field(item, "type") == "function_call_output"}
        for item in calls:
            name, call_id = field(item, "name"), field(item, "call_id")
            if field(item, "type") != "function_call":
                self.turn.record_unseen(field(item, "type").removesuffix("_call"))
                continue
            output = text_of(field(outputs.get(call_id), "output"))
            is_transfer = self._handed_off if watched else output.startswith('{"assistant": ')
            if call_id in self._early:
                result = self._early[call_id]
            elif name not in self._tools and is_transfer:
                # The handoff's input filter may have dropped the output.
                result = Result("", False)
            elif call_id not in outputs or _hides_its_cause(context, output):
                result = Result(interrupted=True)
            else:
                result = Result(output, watched or context.is_tool_approved(name, call_id) is False or None)
            tool = _tool_name(field(item, "namespace"), name)
            self.turn.record(self.turn.call(tool, field(item, "arguments"), call_id), result)

    def _call(self, context: ToolContext[Any], hints: object) -> Call:
        tool = _tool_name(context.tool_namespace, context.tool_name)
        return self.turn.call(tool, context.tool_arguments, context.tool_call_id, hints)

    def _result(self, context: ToolContext[Any], output: object) -> Result:
        if context.tool_call_id in self._failures:
            error = self._failures.pop(context.tool_call_id)
            return Result(_as_shown(output) if error is None else error, True)
        if isinstance(output, str) and output.startswith(f"Tool '{context.tool_name}' timed out after "):
            return Result(output, True)
        return Result(_as_shown(output), interrupted=_hides_its_cause(context, output))

    def _trace(self, verdict: Verdict) -> object:
        with shielded():
            if get_current_trace():
                with custom_span(_NAME, _labels(verdict)):
                    pass
        return self._on_verdict(verdict) if self._on_verdict else None


def _is_call(item: object) -> bool:
    return str(field(item, "type")).endswith("_call")


def _as_shown(output: object) -> object:
    """A function returns any data, but an MCP tool returns a content block or a list of them."""
    blocks = output if isinstance(output, list) else [output]
    return text_of(blocks) if all(mapping(block).get("type") == "text" for block in blocks) else output


def _tool_name(namespace: str | None, name: str) -> str:
    return f"{namespace}__{name}" if namespace and namespace != name else name


def _hides_its_cause(context: RunContextWrapper[Any], output: object) -> bool:
    """The SDK's one text for every exception: two of them need not be the same error."""
    return isinstance(output, str) and output == default_tool_error_function(context, Exception())


def _labels(verdict: Verdict) -> dict[str, object]:
    return {name: getattr(verdict, name) for name in ("action", "rule", "label", "count", "enforced")}
