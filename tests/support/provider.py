"""A scripted provider for a gateway to stand before. It streams piece by piece, and reports its usage."""

import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.model_apis import _APIS, check_order

# As a reply's only part, a text that goes on until the stream is closed.
CHANT = "I will now check the configuration once more. "
INPUT_TOKENS, OUTPUT_TOKENS = 900, 100
_MAX_CHANTS = 3000


class Provider:
    def __init__(self):
        self.script([])
        self._numbers = itertools.count(1)
        provider = self

        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_POST(self):
                answer = provider._respond(self.path, json.loads(self.rfile.read(int(self.headers["content-length"]))))
                is_whole = isinstance(answer, dict)
                self.send_response(400 if is_whole and answer.get("type") == "error" else 200)
                self.send_header("content-type", "application/json" if is_whole else "text/event-stream")
                self.end_headers()
                try:
                    for piece in [json.dumps(answer)] if is_whole else map(_frame, answer):
                        self.wfile.write(piece.encode())
                except ConnectionError:
                    provider.was_cut_off.set()

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def script(self, replies):
        """Each reply is a text, a (tool, arguments) pair, a list of those, or None for an error. Then comes "done"."""
        self._replies = iter(replies)
        self.bodies, self.requests, self.rejections = [], [], []
        self.was_cut_off, self.failed = threading.Event(), False

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _respond(self, path, body):
        self.bodies.append(body)
        if "previous_response_id" not in body:
            try:
                read = next(readers[0] for name, readers in _APIS.items() if name in path)
                self.requests.append(list(read(body.get("messages") or _text_first(body["input"]))))
                check_order(self.requests[-1])
            except Exception as error:
                self.rejections.append(repr(error))
        reply = "done" if body.get("tool_choice") == "none" else next(self._replies, "done")
        if reply is None or self.rejections:
            self.failed = True
            return {"type": "error", "error": {"type": "invalid_request_error", "message": "rejected"}}
        parts = [
            part if isinstance(part, str) else (f"call_{next(self._numbers)}", *part)
            for part in (reply if isinstance(reply, list) else [reply])
        ]
        whole, events = next(writers for name, writers in _WRITERS.items() if name in path)
        reply = whole(f"reply_{next(self._numbers)}", body["model"], parts)
        return events(reply) if body.get("stream") else reply


def _text_first(items):
    """The Responses API also takes a reply's text after its calls, which is where LiteLLM puts it."""
    runs = itertools.groupby(items, lambda item: item.get("role") == "assistant" or item.get("type") == "function_call")
    return [item for _, run in runs for item in sorted(run, key=lambda item: item.get("type") == "function_call")]


def _frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"


def _pieces(text):
    if text != CHANT:
        yield from (text[:3], text[3:])
        return
    for _ in range(_MAX_CHANTS):
        time.sleep(0.01)  # Or the whole chant would fit into the socket's buffers before it is cut.
        yield text


def _chat(reply_id, model, parts):
    calls = [
        {"id": part[0], "type": "function", "function": {"name": part[1], "arguments": json.dumps(part[2])}}
        for part in parts
        if not isinstance(part, str)
    ]
    message = {"role": "assistant", "content": "".join(part for part in parts if isinstance(part, str)) or None}
    choice = {"index": 0, "message": {**message, "tool_calls": calls or None}}
    return {
        "id": reply_id,
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{**choice, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": 1000},
    }


def _chat_events(reply):
    head = {key: reply[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    choice = reply["choices"][0]

    def chunk(finish_reason=None, **delta):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    yield chunk(role="assistant")
    if text := choice["message"]["content"]:
        yield from (chunk(content=piece) for piece in _pieces(text))
    for index, call in enumerate(choice["message"]["tool_calls"] or ()):
        yield chunk(tool_calls=[{**call, "index": index, "function": {**call["function"], "arguments": ""}}])
        for piece in _pieces(call["function"]["arguments"]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield from (chunk(choice["finish_reason"]), {**head, "choices": [], "usage": reply["usage"]}, "[DONE]")


def _message(reply_id, model, parts):
    blocks = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "tool_use", "id": part[0], "name": part[1], "input": part[2]}
        for part in parts
    ]
    return {
        "id": reply_id,
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": blocks,
        "stop_reason": "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
    }


def _message_events(reply):
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    yield {"type": "message_start", "message": {**reply, "content": [], "stop_reason": None, "usage": usage}}
    for index, block in enumerate(reply["content"]):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, ({"type": "text_delta", "text": piece} for piece in _pieces(block["text"]))
        else:
            pieces = _pieces(json.dumps(block["input"]))
            empty, deltas = {"input": {}}, ({"type": "input_json_delta", "partial_json": piece} for piece in pieces)
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield {"type": "message_stop"}


def _response(reply_id, model, parts):
    def item(part):
        if isinstance(part, str):
            content = [{"type": "output_text", "text": part, "annotations": []}]
            return {"type": "message", "id": f"msg_{reply_id}", "role": "assistant", "content": content}
        call_id, name, arguments = part
        fields = {"call_id": call_id, "name": name, "arguments": json.dumps(arguments)}
        return {"type": "function_call", "id": f"fc_{call_id}", **fields}

    return {
        "id": f"resp_{reply_id}",
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "completed",
        "output": [{**item(part), "status": "completed"} for part in parts],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": 1000},
    }


def _response_events(reply):
    def events():
        yield "created", {"response": {**reply, "status": "in_progress", "output": [], "usage": None}}
        for index, item in enumerate(reply["output"]):
            place = {"output_index": index, "item_id": item["id"]}
            if item["type"] == "message":
                part, place = item["content"][0], {**place, "content_index": 0}
                yield "output_item.added", {"output_index": index, "item": {**item, "content": []}}
                yield "content_part.added", {**place, "part": {**part, "text": ""}}
                yield from (("output_text.delta", {**place, "delta": piece}) for piece in _pieces(part["text"]))
                yield "output_text.done", {**place, "text": part["text"]}
                yield "content_part.done", {**place, "part": part}
            else:
                yield "output_item.added", {"output_index": index, "item": {**item, "arguments": ""}}
                for piece in _pieces(item["arguments"]):
                    yield "function_call_arguments.delta", {**place, "delta": piece}
                yield "function_call_arguments.done", {**place, "arguments": item["arguments"]}
            yield "output_item.done", {"output_index": index, "item": item}
        yield "completed", {"response": reply}

    for number, (kind, fields) in enumerate(events()):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


_WRITERS = {
    "/chat/completions": (_chat, _chat_events),
    "/messages": (_message, _message_events),
    "/responses": (_response, _response_events),
}
