"""Message lists: OpenAI's, Anthropic's and the frameworks'. They look alike until the first call, and may be mixed."""

from loopbreak.core.events import Compaction, Prompt, Reply
from loopbreak.scan.dialects import ANY_AGENT
from loopbreak.scan.formats import langchain, prompts, pydantic_ai
from loopbreak.transcripts import responses
from loopbreak.transcripts.events import RecordedCall
from loopbreak.transcripts.fields import moment
from loopbreak.transcripts.reader import Reader
from loopbreak.transcripts.recording import Recording
from loopbreak.wire import anthropic, chat
from loopbreak.wire.content import text_of
from loopbreak.wire.fields import Fields, mapping, number, text
from loopbreak.wire.tools import ToolUse
from loopbreak.wire.usage import usage_of

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


class Messages(Reader):
    title = "OpenAI, Anthropic, LangChain and Pydantic AI message lists"
    format = "messages"
    profile = ANY_AGENT

    def __init__(self, recording: Recording, header: Fields) -> None:
        super().__init__(recording, header)
        self._items = responses.Items(recording)

    @staticmethod
    def recognises(record: Fields) -> bool:
        has_body = not record.keys().isdisjoint(("content", "tool_calls", "function_call"))
        is_frameworks = langchain.is_message(record) or pydantic_ai.is_message(record)
        return (has_body and record.get("role") in _ROLES) or responses.is_item(record) or is_frameworks

    def read(self, record: Fields) -> None:
        if langchain.is_message(record):
            self._read_message(langchain.as_chat(record))
            self.format = "langchain"
        elif pydantic_ai.is_message(record):
            for message in pydantic_ai.as_chat(record):
                self._read_message(message)
            self.format = "pydantic-ai"
        else:
            self._read_message(record)

    def _read_message(self, record: Fields) -> None:
        role, t = record.get("role"), moment(record.get("timestamp"))
        if role is None:
            if responses.is_item(record):
                self.format = "openai-responses"
            self._items.read(record, t)
        elif role == "assistant":
            self._assistant(record, t)
        elif role in ("tool", "function"):
            call_id = text(record.get("tool_call_id")) or self.recording.first_awaited_id()
            self.recording.answer(call_id, chat.result_of(record), t=t)
        elif role == "user":
            self._user(record, t)
        elif role not in _ROLES:
            self.recording.skip(text(role))

    def _assistant(self, message: Fields, t: float | None) -> None:
        self._items.batch += 1
        usage, model = mapping(message.get("usage")), text(message.get("model") or self.header.get("model"))
        thinking = anthropic.thinking(message) or chat.thinking(message)
        reply = Reply(anthropic.said(message), thinking, None, self._items.batch, t, cost=number(usage.get("cost")))
        self.recording.reply(reply, usage_of(usage, model or None))
        if anthropic.compacts(message):
            self.recording.add(Compaction())
        for use in chat.calls(message):
            self._ask("openai-chat", use, t)
        if function := mapping(message.get("function_call")):
            self._ask("openai-chat", chat.call_of({"function": function}), t)
        for block in anthropic.uses(message):
            self._ask("anthropic", anthropic.call_of(block), t)
        self._answers(message, t)

    def _ask(self, format: str, use: ToolUse, t: float | None) -> None:
        self.format = format
        self.recording.ask(use.id, RecordedCall(use.tool, use.args, batch=self._items.batch, t=t))

    def _user(self, message: Fields, t: float | None) -> None:
        self._items.end_message()
        if self._answers(message, t):
            return
        # Context may stand in front of a person's words, as a block of its own.
        content = message.get("content")
        words = [text_of([block]) for block in content] if isinstance(content, list) and content else [text_of(content)]
        event = next(filter(None, (prompts.event_of(part, None, t) for part in words)), None)
        if event:
            self.recording.add(Prompt(automatic=True, t=t) if message.get("automatic") is True else event)

    def _answers(self, message: Fields, t: float | None) -> bool:
        blocks = anthropic.results(message)
        for block in blocks:
            self.recording.answer(text(block.get("tool_use_id")), anthropic.result_of(block), t=t)
        return bool(blocks)
