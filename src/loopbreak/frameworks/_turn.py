"""What every adapter needs between its framework and the guard.

An adapter meets a run at two points. Before a tool runs it asks `Turn.gate`. Before the next model request it hands
`Turn.record` the results that no tool hook saw, and then acts on `stop` or the reminder: only there is every call of a
message answered, so only there can a note be added or the run be ended without spoiling the history.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from loopbreak._config import Config
from loopbreak._guard import general_watcher
from loopbreak._watcher import report_fault
from loopbreak.core import incidents, saving
from loopbreak.core.events import Call, CallEnded, Compaction, Event, Reset, Result, UnseenChange
from loopbreak.core.messages import NOTE_MARK, REFUSAL_MARK
from loopbreak.core.reading import roles
from loopbreak.core.verdicts import LoopStopped, Verdict
from loopbreak.stores._base import Store
from loopbreak.stores._memory import MemoryStore

OnVerdict = Callable[[Verdict], object]
Conversation = str | Callable[[Any], str | None] | None


class RunStopped(LoopStopped):
    """`messages` is the conversation so far, in which every call has its result."""

    def __init__(self, verdict: Verdict, messages: Iterable[Any] = ()) -> None:
        super().__init__(verdict)
        self.messages = list(messages)


@dataclass(frozen=True)
class Options:
    """The user's choices, checked where they are given, so that a mistake shows at setup and not inside a run."""

    config: Config | None = None
    conversation: Conversation = None
    store: Store | None = None
    on_verdict: OnVerdict | None = None

    def __post_init__(self) -> None:
        general_watcher(self.config, None, self.store, self.on_verdict)
        if self.conversation is not None and self.store is None:
            raise ValueError("conversation names a history in a store, so it needs store= too")

    def conversation_of(self, context: object) -> str | None:
        if not callable(self.conversation):
            return self.conversation
        with shielded():
            return self.conversation(context)
        return None


class Turn:
    """One run's guard, and what it has to say before the next model request."""

    def __init__(self, options: Options, conversation: str | None = None) -> None:
        self._watcher = general_watcher(options.config, conversation, options.store, options.on_verdict)
        self._muted = False
        self.is_shared = options.store is not None and conversation is not None
        self.reminder: str | None = None
        self.stop: Verdict | None = None
        self._summary: tuple[object, object] = (None, None)
        self.next_message()

    def handle(self, event: Event) -> Verdict:
        return self._watcher.handle(event, quietly=self._muted)

    def next_message(self, batch: str | None = None) -> None:
        """The calls from here on are those of another model message."""
        self.batch: str | None = batch or os.urandom(6).hex()
        self._calls: dict[str, Call] = {}

    def call(self, tool: str, args: object, call_id: str | None, annotations: object = None) -> Call:
        """The same object for the gate and the result, because the tool may alter its arguments in between."""
        known = self._calls.get(call_id or "")
        if known and known.tool == tool:
            return known
        hints = annotations if isinstance(annotations, Mapping) else getattr(annotations, "__dict__", None)
        call = Call(tool, args, id=call_id or None, batch=self.batch, annotations=hints)
        if call_id:
            self._calls[call_id] = call
        return call

    def gate(self, call: Call) -> Verdict | None:
        """The verdict whose message the model gets in place of the result, or None if the call may run."""
        verdict = self.stop or self.handle(call)
        if verdict.action == "stop":
            self.stop = verdict
        return None if verdict.action == "allow" else verdict

    def record(self, call: Call, result: Result) -> None:
        verdict = self.handle(CallEnded(call, result))
        if verdict.action == "stop":
            self.stop = self.stop or verdict
        elif verdict.action == "remind":
            self.reminder = verdict.message

    def record_unseen(self, tool: str) -> None:
        """A call that ran out of our sight, such as a provider's own tool. Unless it only reads, it may be the fix."""
        if self._watcher.engine.describe(Call(tool)).role not in roles.HARMLESS:
            self.handle(UnseenChange())

    def note_compaction(self, parts: object, kind_key: str = "type") -> None:
        """Looks for a new summary among a reply's parts. Do so before its calls, which may read again what was lost."""
        for part in reversed(parts) if isinstance(parts, list) else ():
            if field(part, kind_key) == "compaction":
                summary = (field(part, "content"), field(part, "encrypted_content"))
                if any(summary) and summary != self._summary:
                    self._summary = summary
                    self.handle(Compaction())
                return

    def take_reminder(self) -> str | None:
        reminder, self.reminder = self.reminder, None
        return reminder

    def reset(self) -> None:
        self.handle(Reset(incidents.RESET))
        self.reminder = self.stop = None

    @contextmanager
    def muted(self) -> Iterator[None]:
        """For going over calls again whose verdicts the application has already been told."""
        was_muted, self._muted = self._muted, True
        try:
            yield
        finally:
            self._muted = was_muted

    def dumps(self) -> str:
        """For a framework that keeps a paused run itself."""
        stop = self.stop and verdict_as_dict(self.stop)
        history = self._watcher.store._update(self._watcher.conversation, saving.dumps)
        return json.dumps({"history": history, "batch": self.batch, "stop": stop})

    def loads(self, text: str) -> None:
        saved = json.loads(text)
        if isinstance(self._watcher.store, MemoryStore):
            self._watcher.store.history = saving.loads(saved["history"])
        self.batch = saved["batch"]
        self.stop = saved["stop"] and verdict_from_dict(saved["stop"])


@contextmanager
def shielded(turn: Turn | None = None) -> Iterator[None]:
    """Keeps a fault of ours from the user's run. Never put the user's tool or model inside it."""
    try:
        yield
    except Exception as error:
        report_fault(error)
        if turn:
            turn.handle(UnseenChange())


def refusal_text(verdict: Verdict) -> str:
    """A reminder that `on_verdict` made a stop must still read as a call that did not run."""
    message = verdict.message or ""
    return message if message.startswith(REFUSAL_MARK) else REFUSAL_MARK + str(LoopStopped(verdict))


def verdict_as_dict(verdict: Verdict) -> dict[str, Any]:
    return verdict.as_dict() | {"evidence": list(verdict.evidence)}


def verdict_from_dict(fields: Mapping[str, Any]) -> Verdict:
    return Verdict(**{name: fields[name] for name in Verdict.field_names if name in fields})


def field(item: object, name: str) -> Any:
    """The APIs' messages come as dicts and as objects, mixed."""
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def is_from_user(message: object) -> bool:
    """Whether a message in OpenAI's or Anthropic's shape is the person's, and neither results nor our reminder."""
    if field(message, "role") != "user":
        return False
    content = field(message, "content")
    if isinstance(content, str):
        return not content.startswith(NOTE_MARK)
    return isinstance(content, Sequence) and any(
        field(block, "type") != "tool_result" and not str(field(block, "text")).startswith(NOTE_MARK)
        for block in content
    )
