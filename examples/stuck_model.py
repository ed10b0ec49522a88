"""A model that calls `deploy` for ever, so that the examples run with no key and no network."""

import itertools
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

_numbers = itertools.count(1)


def start():
    """Serve it on loopback, and point this process's OpenAI and Anthropic clients at it."""
    server = HTTPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for provider in ("OPENAI", "ANTHROPIC"):
        os.environ[f"{provider}_BASE_URL"] = f"http://127.0.0.1:{server.server_port}"
        os.environ[f"{provider}_API_KEY"] = "dummy"
    os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", PYDANTIC_AI_NO_BANNER="1")


def _reply(path, request, id):
    function = {"name": "deploy", "arguments": '{"service": "web"}'}
    if any(tool.get("name") == "task" for tool in request.get("tools", ())):
        # A deep agent hands the work to its subagent, and then ends.
        if request["input"][-1].get("type") == "function_call_output":
            return {"object": "response", "created_at": 1, "output": []}
        function = {"name": "task", "arguments": '{"subagent_type": "general-purpose", "description": "Deploy web."}'}
    if "/messages" in path:
        call = {"type": "tool_use", "id": id, "name": "deploy", "input": {"service": "web"}}
        usage = {"input_tokens": 1, "output_tokens": 1}
        return {"type": "message", "role": "assistant", "content": [call], "stop_reason": "tool_use", "usage": usage}
    if "/responses" in path:
        return {"object": "response", "created_at": 1, "output": [{"type": "function_call", "call_id": id, **function}]}
    message = {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]}
    if "tools" not in request:
        message = {"role": "assistant", "content": '<code>deploy("web")</code>'}
    choice = {"index": 0, "finish_reason": "tool_calls" if "tools" in request else "stop", "message": message}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    return {"object": "chat.completion", "created": 1, "choices": [choice], "usage": usage}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        number = next(_numbers)
        reply = _reply(self.path, request, f"call_{number}")
        body = json.dumps({"id": f"reply_{number}", "model": "stuck", **reply}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass
