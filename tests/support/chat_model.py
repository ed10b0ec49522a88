"""A scripted model behind streaming Chat Completions, for a main agent and its subagents."""

import itertools
import json

from support.loopback import Loopback

SUBAGENT_TASK = "This is a task for a subagent."
TOKENS = 110  # of each reply


class Script:
    """One agent's part. A step is a (tool, arguments) pair, a list of them for one message, or a text."""

    def __init__(self, *steps):
        self.steps = list(steps)
        self.results = []
        self.prompts = []
        self.replies = 0

    def reply(self, messages):
        self.results = [_text(message) for message in messages if message["role"] == "tool"]
        self.prompts = [_text(message) for message in messages if message["role"] == "user"]
        self.replies += 1
        return self.steps.pop(0) if self.steps else "Finished."


class ChatModel(Loopback):
    def __init__(self):
        super().__init__(self._respond)
        self.main, self.subagent = Script(), Script()
        self.offered = []
        self._numbers = itertools.count(1)

    def _respond(self, path, request):
        messages = request["messages"]
        if not request.get("tools"):
            return self._stream("A title, or a summary")
        self.offered = [tool["function"]["name"] for tool in request["tools"]]
        is_subagent = any(SUBAGENT_TASK in _text(message) for message in messages if message["role"] == "user")
        return self._stream((self.subagent if is_subagent else self.main).reply(messages))

    def _stream(self, step):
        if isinstance(step, str):
            deltas = [{"content": step[start : start + 500]} for start in range(0, len(step), 500)]
        else:
            calls = step if isinstance(step, list) else [step]
            deltas = [{"tool_calls": [self._call(index, *call) for index, call in enumerate(calls)]}]
        chunk = {"id": f"reply{next(self._numbers)}", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        ending = {"index": 0, "delta": {}, "finish_reason": "stop" if isinstance(step, str) else "tool_calls"}
        usage = {"prompt_tokens": TOKENS - 10, "completion_tokens": 10, "total_tokens": TOKENS}
        return [
            *({**chunk, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]} for delta in deltas),
            {**chunk, "choices": [ending], "usage": usage},
            "[DONE]",
        ]

    def _call(self, index, tool, args):
        function = {"name": tool, "arguments": args if isinstance(args, str) else json.dumps(args)}
        return {"index": index, "id": f"call{next(self._numbers)}", "type": "function", "function": function}


def _text(message):
    content = message["content"] or ""
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)
