"""A scripted model behind the Messages, Chat Completions and Responses APIs, on loopback.

It answers 400 to what the providers' references forbid: a call without a result, a result without a call, and
anything between a message's calls and their results.
"""

import itertools
import json
from typing import NamedTuple

from support.loopback import Loopback


class Item(NamedTuple):
    """A piece of a conversation, whatever the API: "user", "note" (ours), "reply" or "result"."""

    kind: str
    text: str = ""
    ids: tuple = ()


# First in a scripted reply, it says that the provider compacted the context before the reply's calls.
COMPACTION = ("compaction", None)


class Reply(NamedTuple):
    """Of the input's tokens, `cached` were read from the cache."""

    id: str
    calls: list
    text: str
    compacted: bool
    model: str
    input: int
    cached: int
    output: int


class Rejected(Exception):
    pass


class Model(Loopback):
    def __init__(self):
        super().__init__(self._respond)
        self.scripts = {}
        self.requests = []
        self.bodies = []
        self.name = "scripted"
        self.usage = {"input": 1, "cached": 0, "output": 1}
        self.rejections = []
        self.before_reply = lambda: None
        self._threads = {}
        self._numbers = itertools.count(1)

    def script(self, prompt, replies):
        """Each reply is a (tool, arguments) pair, a text, or a list of those. After the last, the model says "done"."""
        self.scripts[prompt] = [reply if isinstance(reply, list) else [reply] for reply in replies]
        return prompt

    def _respond(self, path, body):
        read, write = next(api for name, api in _APIS.items() if name in path)
        previous = body.get("previous_response_id") or body.get("thread", {}).get("previous_message_id")
        messages = body.get("messages") or body["input"]
        opening = messages[0].get("content")
        # A client may drop what came before a summary, whose text here is its reply's id.
        if isinstance(opening, list) and opening and opening[0]["type"] == "compaction":
            previous, messages = opening[0]["content"], messages[1:]
        try:
            items = [*(self._threads[previous] if previous else ()), *read(messages)]
            check_order(items)
        except Rejected as error:
            self.rejections.append(str(error))
            return 400, {"type": "error", "error": {"type": "invalid_request_error", "message": str(error)}}
        self.requests.append(items)
        self.bodies.append(body)
        self.before_reply()
        start = max(index for index, item in enumerate(items) if item.kind == "user" and item.text in self.scripts)
        replies, step = self.scripts[items[start].text], sum(item.kind == "reply" for item in items[start:])
        reply = replies[step] if step < len(replies) else ()
        texts = [part for part in reply if isinstance(part, str)]
        calls = [(f"call_{next(self._numbers)}", *call) for call in reply if call != COMPACTION and call not in texts]
        reply_id = f"reply_{next(self._numbers)}"
        self._threads[reply_id] = [*items, Item("reply", ids=tuple(call[0] for call in calls))]
        text = "".join(texts) or ("" if calls else "done")
        return write(Reply(reply_id, calls, text, COMPACTION in reply, self.name, **self.usage), body.get("stream"))


def check_order(items):
    waiting = set()
    for item in [*items, Item("end")]:
        if item.kind == "result":
            if item.ids[0] not in waiting:
                raise Rejected(f"the result of {item.ids[0]} answers no call of the message before it")
            waiting.remove(item.ids[0])
        elif waiting:
            raise Rejected(f"{sorted(waiting)} must have results before the next {item.kind}")
        else:
            waiting = set(item.ids)


def _text(content):
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content or ())


def _said(content):
    text = _text(content)
    return Item("note" if text.startswith("[loopbreak]") else "user", text)


def _read_messages(messages):
    for message in messages:
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if not blocks:
            raise Rejected("a message must have content")
        if message["role"] == "assistant":
            yield Item("reply", ids=tuple(block["id"] for block in blocks if block["type"] == "tool_use"))
            continue
        for block in blocks:
            is_result = block["type"] == "tool_result"
            yield Item("result", _text(block.get("content")), (block["tool_use_id"],)) if is_result else _said([block])


def _read_chat(messages):
    for message in messages:
        if message["role"] == "assistant":
            yield Item("reply", ids=tuple(call["id"] for call in message.get("tool_calls") or ()))
        elif message["role"] == "tool":
            yield Item("result", _text(message["content"]), (message["tool_call_id"],))
        else:
            yield _said(message["content"])


def _read_responses(items):
    def kind_of(item):
        return "assistant" if item.get("type") == "function_call" else item.get("role") or item["type"]

    for kind, group in itertools.groupby(items, kind_of):
        if kind == "assistant":
            yield Item("reply", ids=tuple(item["call_id"] for item in group if "call_id" in item))
        elif kind == "function_call_output":
            yield from (Item("result", _text(item["output"]), (item["call_id"],)) for item in group)
        elif kind != "compaction":
            yield from (_said(item["content"]) for item in group)


def _json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _write_message(reply, stream):
    blocks = [{"type": "compaction", "content": reply.id}] if reply.compacted else []
    blocks += [{"type": "text", "text": reply.text}] if reply.text else []
    blocks += [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in reply.calls]
    ending = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": reply.input - reply.cached, "cache_read_input_tokens": reply.cached, "output_tokens": 1}
    message = {"id": reply.id, "type": "message", "role": "assistant", "model": reply.model, "usage": usage}
    usage = {**usage, "output_tokens": reply.output}
    if not stream:
        return {**message, **ending, "content": blocks, "usage": usage}
    events = [{"type": "message_start", "message": {**message, "content": []}}]
    for index, block in enumerate(blocks):
        empty, deltas = _in_pieces(block)
        events.append({"type": "content_block_start", "index": index, "content_block": {**block, **empty}})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    return [*events, {"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]


def _in_pieces(block):
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": line} for line in block["text"].splitlines(True)]
    if block["type"] == "tool_use":
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": _json(block["input"])}]
    return {"content": None}, [{**block, "type": "compaction_delta"}]


def _write_chat(reply, stream):
    assert not reply.compacted, "Chat Completions has no compaction"
    message = {"role": "assistant", "content": reply.text or None}
    if reply.calls:
        message["tool_calls"] = [
            {"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": _json(args)}}
            for index, (id, name, args) in enumerate(reply.calls)
        ]
    choice = {"index": 0, "finish_reason": "tool_calls" if reply.calls else "stop"}
    usage = {
        "prompt_tokens": reply.input,
        "prompt_tokens_details": {"cached_tokens": reply.cached},
        "completion_tokens": reply.output,
        "total_tokens": reply.input + reply.output,
    }
    head = {"id": reply.id, "created": 1, "model": reply.model}
    if not stream:
        return {**head, "object": "chat.completion", "choices": [{**choice, "message": message}], "usage": usage}
    head["object"] = "chat.completion.chunk"
    return [{**head, "choices": [{**choice, "delta": message}]}, {**head, "choices": [], "usage": usage}, "[DONE]"]


def _write_response(reply, stream):
    output = [{"type": "compaction", "id": f"cmp_{reply.id}", "encrypted_content": reply.id}] if reply.compacted else []
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append(
            {"type": "message", "id": f"msg_{reply.id}", "role": "assistant", "status": "completed", "content": content}
        )
    output += [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": _json(args)}
        for id, name, args in reply.calls
    ]
    response = {
        "id": reply.id,
        "object": "response",
        "created_at": 1,
        "model": reply.model,
        "status": "completed",
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": reply.input,
            "input_tokens_details": {"cached_tokens": reply.cached, "cache_write_tokens": 0},
            "output_tokens": reply.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.input + reply.output,
        },
    }
    return [{"type": "response.completed", "sequence_number": 0, "response": response}] if stream else response


_APIS = {
    "/messages": (_read_messages, _write_message),
    "/chat/completions": (_read_chat, _write_chat),
    "/responses": (_read_responses, _write_response),
}
