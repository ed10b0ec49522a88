"""Works out a LangGraph thread's history from its state, so that any worker can go on with it.

Parallel tool calls cannot all write one state key. So a call is judged on a copy of the history, and leaves a small
note in its result's `response_metadata`. Before the next model request the notes are played into the history, which is
then saved. A graph with no key to save it in plays the whole turn each time.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages

from loopbreak.core.events import Call, Compaction, Reset, Result
from loopbreak.core.incidents import RESET
from loopbreak.core.messages import NOTE_MARK
from loopbreak.frameworks import _turn
from loopbreak.frameworks._options import Options
from loopbreak.frameworks._turn import Turn, refusal_text, shielded, verdict_from_dict
from loopbreak.wire.content import text_of
from loopbreak.wire.usage import Usage

KEY = "loopbreak"
_REJECTION = "User rejected the tool call"  # HumanInTheLoopMiddleware's
_RETRY_ADVICE = " Please try again."  # ToolRetryMiddleware adds it to every error, transient or not

# What became of a call at the gate, as plain data for the checkpointer.
Note = dict[str, Any]


@dataclass
class _Batch:
    """A model message, and the results that it has so far."""

    key: str
    reply: AIMessage
    answers: dict[str, ToolMessage] = field(default_factory=dict)

    def answered(self) -> list[tuple[Mapping[str, Any], ToolMessage]]:
        requests: list[Mapping[str, Any]] = [*self.reply.tool_calls, *self.reply.invalid_tool_calls]
        return [(each, self.answers[each["id"]]) for each in requests if each["id"] in self.answers]


class GraphHistory:
    def __init__(self, options: Options, state: object, runtime: object) -> None:
        self._prompt: str | None = None
        self._summary: str | None = None
        self._saved_summary: str | None = None
        self._batches: list[_Batch] = []
        self._earlier_turns: list[_Batch] = []
        messages = state if isinstance(state, list) else _turn.field(state, "messages")
        for position, message in enumerate(convert_to_messages(messages)):
            self._read(message, message.id or f"#{position}")
        thread = _turn.field(_turn.field(runtime, "execution_info"), "thread_id")
        conversation = options.conversation_of(runtime) or thread or self._prompt
        self.turn = Turn(options, conversation, runtime, keeps_history=True)
        self.saved: Mapping[str, Any] = _turn.field(state, KEY) or {}
        self._unplayed = self._batches
        with shielded():
            self._restore()

    def gate(self, tool_call: Mapping[str, Any], annotations: object) -> Note:
        """Judge one call of the latest message, as it is about to run."""
        turn, batch = self.turn, self._batches[-1] if self._batches else None
        ids = [each["id"] for each in batch.reply.tool_calls] if batch else []
        if not batch or tool_call["id"] not in ids:
            return {"gated": False, "t": time.time()}
        self._replay([each for each in self._unplayed if each is not batch])
        self._note_summary()
        siblings = batch.reply.tool_calls[: ids.index(tool_call["id"])]
        with self._muted_if(bool(siblings)):
            self.begin(batch.key, batch.reply)
            for sibling in siblings:
                if sibling["id"] not in batch.answers:
                    turn.handle(turn.call(sibling["name"], sibling["args"], sibling["id"]))
        return self.judge(tool_call, annotations)

    def begin(self, key: str, reply: AIMessage) -> None:
        self.turn.next_message(key)
        self.turn.note_compaction(reply.content)
        thinking = [str(block.get("reasoning", "")) for block in reply.content_blocks if block["type"] == "reasoning"]
        cost = _turn.field(reply.response_metadata.get("token_usage"), "cost")
        self.turn.reply(str(reply.text), "\n".join(thinking), _usage(reply), cost)

    def judge(self, tool_call: Mapping[str, Any], annotations: object) -> Note:
        call = self.turn.call(tool_call["name"], tool_call["args"], tool_call["id"], annotations)
        verdict = self.turn.gate(call)
        note: Note = {"gated": True, "t": time.time()}
        if call.annotations:
            note["hints"] = {name: hint for name, hint in call.annotations.items() if isinstance(hint, bool)}
        if self.turn.take_lift():
            # The callback's "allow" has cleared only this copy of the history.
            note["lifted"] = True
        if verdict:
            note["refused"] = refusal_text(verdict)
        if verdict and verdict.action == "stop":
            note["stop"] = verdict.to_dict()
        return note

    def sweep(self) -> dict[str, Any]:
        """Count the latest message's results, and give the state to save."""
        if not self.saved and len(self._batches) <= 1:
            with shielded():
                self.turn.close_incidents()
        self._replay(self._unplayed[:-1])
        for batch in self._unplayed[-1:]:
            self._play(batch)
        self._note_summary()
        self.turn.take_lift()
        played = next((batch.key for batch in reversed(self._batches or self._earlier_turns)), None)
        return {"turn": self.turn.dumps(), "prompt": self._prompt, "summary": self._summary, "played": played}

    def has_run(self, tool: str) -> bool:
        return any(call["name"] == tool for batch in self._batches for call, _ in batch.answered())

    def _read(self, message: BaseMessage, key: str) -> None:
        if isinstance(message, AIMessage):
            self._batches.append(_Batch(key, message))
        elif isinstance(message, ToolMessage) and self._batches:
            self._batches[-1].answers[message.tool_call_id] = message
        elif isinstance(message, HumanMessage):
            if message.additional_kwargs.get("lc_source") == "summarization":
                self._summary = key
            elif not message.text.startswith(NOTE_MARK):
                self._earlier_turns += self._batches
                self._prompt, self._batches = key, []

    def _restore(self) -> None:
        turn, saved = self.turn, self.saved
        if saved:
            turn.loads(saved["turn"])
            turn.stop = None
        # A prompt that has been summarised away is no new prompt.
        if saved and self._prompt in (None, saved["prompt"]):
            self._unplayed = _after(saved["played"], self._batches)
            self._prompt, self._saved_summary = saved["prompt"], saved["summary"]
            return
        if turn.needs_recall:
            turn.recall(_finished_calls(_after(saved.get("played"), self._earlier_turns)))
        with self._muted_if(not saved):
            turn.reset()

    def _note_summary(self) -> None:
        """A new summary was written after the results that are in, so they are counted first."""
        if self._summary not in (None, self._saved_summary):
            self.turn.handle(Compaction())

    def _muted_if(self, was_told: bool) -> AbstractContextManager[None]:
        return self.turn.muted() if was_told else nullcontext()

    def _replay(self, batches: list[_Batch]) -> None:
        with self.turn.muted():
            for batch in batches:
                self._play(batch)
                self.turn.reminder = self.turn.stop = None

    def _play(self, batch: _Batch) -> None:
        turn, answered = self.turn, batch.answered()
        was_judged = self.saved.get("judged") == batch.key
        notes = [note_of(answer) or (self._early_note(request) if was_judged else {}) for request, answer in answered]
        with self._muted_if(was_judged or any(notes)):
            self.begin(batch.key, batch.reply)
        for block in batch.reply.content_blocks:
            if block["type"] == "server_tool_call":
                turn.record_unseen(block["name"])
        if any(note.get("lifted") for note in notes):
            with turn.muted():
                turn.handle(Reset(RESET))
            turn.stop = turn.reminder = None
        calls = [self._pass_gate(request, note) for (request, _), note in zip(answered, notes, strict=True)]
        for call, (_, answer), note in zip(calls, answered, notes, strict=True):
            with self._muted_if(bool(note.get("refused"))):
                turn.record(call, _result(answer, note))

    def _early_note(self, request: Mapping[str, Any]) -> Note:
        """For a call that a person answered in the tool's place. The time that they took was no wait for anything."""
        note = self.saved["notes"].get(request["id"])
        return {**note, "duration": time.time() - note["t"]} if note else {}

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


def note_of(message: BaseMessage) -> Mapping[str, Any]:
    return message.response_metadata.get(KEY) or {}


def _after(key: str | None, batches: list[_Batch]) -> list[_Batch]:
    keys = [batch.key for batch in batches]
    return batches[keys.index(key) + 1 :] if key in keys else batches


def _finished_calls(batches: list[_Batch]) -> Iterator[tuple[Call, Result]]:
    for batch in batches:
        for request, answer in batch.answered():
            yield Call(request["name"] or "", request["args"]), _result(answer, {})


def _result(answer: ToolMessage, note: Mapping[str, Any]) -> Result:
    output, failed = text_of(answer.content), answer.status == "error"
    if failed:
        # LangChain words a malformed call's error with the call's id, which would make each a new error.
        output = output.replace(f" with id {answer.tool_call_id}", "").removesuffix(_RETRY_ADVICE)
    denied = failed and output.startswith(_REJECTION)
    return Result(output, failed or None, duration=note.get("duration"), denied=denied)


def _usage(reply: AIMessage) -> Usage | None:
    if not (usage := reply.usage_metadata):
        return None
    details = usage.get("input_token_details", {})
    read, written = details.get("cache_read") or 0, details.get("cache_creation") or 0
    model = reply.response_metadata.get("model_name")
    return Usage(model, max(usage["input_tokens"] - read - written, 0), read, written, usage["output_tokens"])
