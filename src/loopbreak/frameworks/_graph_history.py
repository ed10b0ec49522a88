"""Works out a LangGraph thread's history from its state, so that any worker can go on with it.

Parallel tool calls cannot all write one state key. So the tool hook writes none: it judges its call on a copy of the
history, and leaves a small note in the result's `response_metadata`. Before the next model request the notes are
played into the history, which is then saved. A graph with no key to save it in plays the whole turn each time.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages

from loopbreak.core.events import Call, Compaction, Reset, Result
from loopbreak.core.incidents import RESET
from loopbreak.core.messages import NOTE_MARK
from loopbreak.core.verdicts import Verdict
from loopbreak.frameworks import _turn
from loopbreak.frameworks._turn import Options, Turn, shielded, verdict_from_dict
from loopbreak.wire.content import text_of

KEY = "loopbreak"
# HumanInTheLoopMiddleware's.
_REJECTION = "User rejected the tool call"
_EDITED_CALLS = "hitl_edited_tool_calls"


@dataclass
class _Batch:
    """A model message, and the results that it has so far."""

    key: str
    reply: AIMessage
    answers: dict[str, ToolMessage] = field(default_factory=dict)


class GraphHistory:
    def __init__(self, options: Options, state: object) -> None:
        self.turn = Turn(options)
        self._state = state
        self._prompt: str | None = None
        self._summary: str | None = None
        self._saved_summary: str | None = None
        self._batches: list[_Batch] = []
        messages = state if isinstance(state, list) else _turn.field(state, "messages")
        for position, message in enumerate(convert_to_messages(messages)):
            self._read(message, message.id or f"#{position}")
        self._unplayed = self._batches
        with shielded():
            self._restore(_turn.field(state, KEY))

    def gate(self, tool_call: Mapping[str, Any], annotations: object) -> tuple[Verdict | None, dict[str, Any]]:
        """The refusal, if any, and what the result's note is to say."""
        turn, batch = self.turn, self._batches[-1] if self._batches else None
        ids = [each["id"] for each in batch.reply.tool_calls] if batch else []
        if not batch or tool_call["id"] not in ids or self._was_approved(tool_call):
            return None, {"gated": False}
        self._replay([each for each in self._unplayed if each is not batch])
        self._note_summary()
        self._begin(batch)
        with turn.muted():
            for sibling in batch.reply.tool_calls[: ids.index(tool_call["id"])]:
                if sibling["id"] not in batch.answers and not self._was_approved(sibling):
                    turn.handle(turn.call(sibling["name"], sibling["args"], sibling["id"]))
        call = turn.call(tool_call["name"], tool_call["args"], tool_call["id"], annotations)
        verdict = turn.gate(call)
        note: dict[str, Any] = {"gated": True}
        if call.annotations:
            note["hints"] = {name: hint for name, hint in call.annotations.items() if isinstance(hint, bool)}
        if verdict and verdict.action == "stop":
            note["stop"] = _turn.verdict_as_dict(verdict)
        return verdict, note

    def sweep(self) -> dict[str, Any]:
        """Count the latest message's results, and give the state to save."""
        self._replay(self._unplayed[:-1])
        for batch in self._unplayed[-1:]:
            self._play(batch)
        self._note_summary()
        saved = self.turn.dumps()
        played = self._batches[-1].key if self._batches else None
        return {"turn": saved, "prompt": self._prompt, "summary": self._summary, "played": played}

    def _read(self, message: BaseMessage, key: str) -> None:
        if isinstance(message, AIMessage):
            self._batches.append(_Batch(key, message))
        elif isinstance(message, ToolMessage) and self._batches:
            self._batches[-1].answers[message.tool_call_id] = message
        elif isinstance(message, HumanMessage):
            if message.additional_kwargs.get("lc_source") == "summarization":
                self._summary = key
            elif not message.text.startswith(NOTE_MARK):
                self._prompt, self._batches = key, []

    def _restore(self, saved: Mapping[str, Any] | None) -> None:
        # A prompt that has been summarised away is no new prompt.
        if not saved or self._prompt not in (None, saved["prompt"]):
            return
        self.turn.loads(saved["turn"])
        keys = [batch.key for batch in self._batches]
        self._unplayed = self._batches[keys.index(saved["played"]) + 1 :] if saved["played"] in keys else self._batches
        self._prompt = saved["prompt"]
        self.turn.stop = None
        self._saved_summary = saved["summary"]

    def _note_summary(self) -> None:
        """A new summary was written after the results that are in, so they are counted first."""
        if self._summary not in (None, self._saved_summary):
            self.turn.handle(Compaction())

    def _replay(self, batches: list[_Batch]) -> None:
        with self.turn.muted():
            for batch in batches:
                self._play(batch)
                self.turn.reminder = self.turn.stop = None

    def _begin(self, batch: _Batch) -> None:
        self.turn.next_message(batch.key)
        self.turn.note_compaction(batch.reply.content)

    def _play(self, batch: _Batch) -> None:
        turn = self.turn
        self._begin(batch)
        for block in batch.reply.content_blocks:
            if block["type"] == "server_tool_call":
                turn.record_unseen(block["name"])
        requests: list[Mapping[str, Any]] = [*batch.reply.tool_calls, *batch.reply.invalid_tool_calls]
        answered = [(each, batch.answers[each["id"]]) for each in requests if each["id"] in batch.answers]
        if any(note_of(answer).get("lifted") for _, answer in answered):
            turn.handle(Reset(RESET))
        calls = [self._pass_gate(request, note_of(answer)) for request, answer in answered]
        for call, (_, answer) in zip(calls, answered, strict=True):
            note = note_of(answer)
            with turn.muted() if note.get("refused") else nullcontext():
                turn.record(call, _result(answer, note))

    def _pass_gate(self, request: Mapping[str, Any], note: Mapping[str, Any]) -> Call:
        call = self.turn.call(request["name"] or "", request["args"], request["id"], note.get("hints"))
        call = call.but(t=note.get("t"))
        if note.get("gated"):
            with self.turn.muted():
                verdict = self.turn.handle(call)
            if verdict.action != "allow" and not note.get("refused"):
                # It ran after all, and a call that counts as refused would never have its result read.
                call = call.but(id=None)
        if note.get("stop"):
            self.turn.stop = self.turn.stop or verdict_from_dict(note["stop"])
        return call

    def _was_approved(self, tool_call: Mapping[str, Any]) -> bool:
        """Whether a person has edited this call, or has let it come this far after rejecting it."""
        if tool_call["id"] in (_turn.field(self._state, _EDITED_CALLS) or ()):
            return True
        for batch in reversed(self._batches[:-1]):
            for earlier in batch.reply.tool_calls:
                if (earlier["name"], earlier["args"]) == (tool_call["name"], tool_call["args"]):
                    answer = batch.answers.get(earlier["id"] or "")
                    return answer is not None and not note_of(answer) and answer.text.startswith(_REJECTION)
        return False


def note_of(message: BaseMessage) -> Mapping[str, Any]:
    return message.response_metadata.get(KEY) or {}


def _result(answer: ToolMessage, note: Mapping[str, Any]) -> Result:
    output = text_of(answer.content)
    if answer.status == "error":
        # LangChain words a rejection and a malformed call with the call's id, which would make each a new error.
        output = output.replace(f" with id {answer.tool_call_id}", "")
    return Result(output, answer.status == "error" or None, duration=note.get("duration"))
