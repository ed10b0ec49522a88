"""A scripted model behind streaming Chat Completions, for a main agent and its subagents."""

import contextlib
import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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
        self._numbers = itertools.count(1)

    def _respond(self, path, request):
        messages = request["messages"]
        if not request.get("tools"):
            return self._stream("A title, or a summary")
        is_subagent = any(SUBAGENT_TASK in _text(message) for message in messages if message["role"] == "user")
        return self._stream((self.subagent if is_subagent else self.main).reply(messages))

    def _stream(self, step):
        if isinstance(step, str):
            deltas = [{"content": step}]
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


class Chanter(ThreadingHTTPServer):
    """A model that says one sentence over and over, until the host hangs up."""

    def __init__(self):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers["content-length"]))
                self.send_response(200)
                self.send_header("content-type", "text/event-stream")
                self.end_headers()
                choice = {"index": 0, "delta": {"content": "I will now check the file again. " * 5}}
                with contextlib.suppress(ConnectionError):
                    while True:
                        self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
                        time.sleep(0.05)

            def log_message(self, *args):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
