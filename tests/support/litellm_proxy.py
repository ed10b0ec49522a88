"""The real LiteLLM proxy on loopback, and agents on the official SDKs that know nothing of loopbreak."""

import functools
import json
import shutil
import socket
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import anthropic
import openai

from support.sandbox import ROOT, Sandbox, installed

KEY = "sk-dummy-key-for-a-proxy-on-loopback"
EXAMPLE = ROOT / "examples/gateway/litellm.yaml"
MODELS = {"gpt": "openai/gpt-4o", "claude": "anthropic/claude-sonnet-4-5", "unpriced": "openai/home-grown"}


def configuration(guardrails):
    """Each guardrail, by name, with its parameters. A request chooses among those that are not on by default."""
    ours = {"guardrail": "loopbreak.frameworks.litellm.LoopbreakGuardrail", "mode": ["pre_call", "post_call"]}
    return {
        "model_list": [{"model_name": name, "litellm_params": {"model": model}} for name, model in MODELS.items()],
        "guardrails": [{"guardrail_name": name, "litellm_params": ours | own} for name, own in guardrails.items()],
    }


class Proxy:
    def __init__(self, folder, provider, config):
        """`config` is a file, or the settings themselves."""
        sandbox = Sandbox(folder)
        self.folder = sandbox.project
        shutil.copy(Path(__file__).with_name("litellm_callback.py"), self.folder)
        (self.folder / "litellm.yaml").write_text(
            config.read_text() if isinstance(config, Path) else json.dumps(config)
        )
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        env = {
            **sandbox.env,
            "PYTHONPATH": str(ROOT / "src"),
            "PYTHONUNBUFFERED": "1",
            "LITELLM_MASTER_KEY": KEY,
            "LITELLM_MODE": "PRODUCTION",  # or it looks for a .env file
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
            "LITELLM_LOCAL_BLOG_POSTS": "True",
            "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
            "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
            "HF_HUB_OFFLINE": "1",
            "OPENAI_API_KEY": "dummy",
            "OPENAI_BASE_URL": f"{provider.url}/v1",
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_API_BASE": provider.url,
        }
        options = ["--config", "litellm.yaml", "--host", "127.0.0.1", "--port", str(self._port)]
        with (self.folder / "log.txt").open("w") as log:
            command = [installed("litellm/bin/litellm"), *options]
            self._process = subprocess.Popen(command, cwd=self.folder, env=env, stdout=log, stderr=log)

    def __enter__(self):
        try:
            wait_until(self._is_listening, 600)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()

    def _is_listening(self):
        assert self._process.poll() is None, self.log()[-4000:]
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

    def log(self):
        return (self.folder / "log.txt").read_text()

    def bills(self, tag):
        file = self.folder / "bills.txt"
        lines = file.read_text().splitlines() if file.exists() else []
        return [cost for tags, cost in map(json.loads, lines) if tag in tags]

    @functools.cached_property
    def openai(self):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=KEY, max_retries=0, timeout=300)

    @functools.cached_property
    def anthropic(self):
        return anthropic.Anthropic(base_url=self.url, api_key=KEY, max_retries=0, timeout=300)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)


TOOLS = ("deploy", "read_file", "repair")
_SCHEMA = {"type": "object", "properties": {}}


class Step(NamedTuple):
    text: str
    calls: list  # of (id, tool, arguments)
    ended_normally: bool


class Agent:
    """Takes its proxies in turn, as a load balancer would. `extra` goes into each request's body."""

    def __init__(self, proxies, stream=False, model=None, **extra):
        self.proxies, self.stream, self.extra = proxies, stream, extra
        self.model = model or self.model
        self.history, self.ran = [], []
        self._requests = 0

    def tool(self, name, arguments):
        self.ran.append(name)
        return "Error: config.yaml not found" if name == "deploy" else f"{name} gave {arguments}"

    def run(self, prompt="Go."):
        self.history.append({"role": "user", "content": prompt})
        return self.go_on()

    def go_on(self):
        while True:
            step = self.ask(self.proxies[self._requests % len(self.proxies)])
            self._requests += 1
            if not step.calls:
                assert step.ended_normally
                return step.text
            self.answer({call_id: self.tool(name, arguments) for call_id, name, arguments in step.calls})


class Chat(Agent):
    model = "gpt"

    def ask(self, proxy):
        tools = [{"type": "function", "function": {"name": name, "parameters": _SCHEMA}} for name in TOOLS]
        request = {"model": self.model, "messages": self.history, "tools": tools, "extra_body": self.extra}
        if self.stream:
            with proxy.openai.chat.completions.stream(**request) as stream:
                choice = stream.get_final_completion().choices[0]
        else:
            choice = proxy.openai.chat.completions.create(**request).choices[0]
        text = choice.message.content
        calls = [(call.id, call.function.name, call.function.arguments) for call in choice.message.tool_calls or ()]
        self.add_reply(text, calls)
        return Step(text, calls, choice.finish_reason == "stop")

    def add_reply(self, text, calls):
        entries = [{"id": id, "type": "function", "function": {"name": n, "arguments": a}} for id, n, a in calls]
        self.history.append({"role": "assistant", "content": text, **({"tool_calls": entries} if calls else {})})

    def answer(self, results):
        self.history += [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results.items()]


class Responses(Agent):
    model = "gpt"

    def create(self, proxy, **request):
        tools = [{"type": "function", "name": name, "parameters": _SCHEMA} for name in TOOLS]
        request |= {"model": self.model, "tools": tools, "extra_body": self.extra}
        if not self.stream:
            return proxy.openai.responses.create(**request)
        with proxy.openai.responses.stream(**request) as stream:
            events = list(stream)
            reply = stream.get_final_response()
        # Some clients go by the items and the deltas, and others by the last event.
        assert [event.item.id for event in events if event.type == "response.output_item.done"] == [
            item.id for item in reply.output
        ]
        assert "".join(each.delta for each in events if each.type == "response.output_text.delta") == reply.output_text
        return reply

    def ask(self, proxy):
        reply = self.create(proxy, input=self.history, store=False)
        step = self.step(reply)
        self.add_reply(step.text, step.calls)
        return step

    def step(self, reply):
        calls = [(item.call_id, item.name, item.arguments) for item in reply.output if item.type == "function_call"]
        return Step(reply.output_text, calls, reply.status == "completed")

    def add_reply(self, text, calls):
        self.history += [{"role": "assistant", "content": text}] if text else []
        self.history += [{"type": "function_call", "call_id": id, "name": n, "arguments": a} for id, n, a in calls]

    def answer(self, results):
        self.history += [{"type": "function_call_output", "call_id": id, "output": out} for id, out in results.items()]


class StoredResponses(Responses):
    """It leaves the conversation with the provider."""

    previous = None

    def ask(self, proxy):
        reply = self.create(proxy, input=self.history, previous_response_id=self.previous)
        self.previous, self.history = reply.id, []
        return self.step(reply)


class Messages(Agent):
    model = "claude"

    def ask(self, proxy):
        tools = [{"name": name, "input_schema": _SCHEMA} for name in TOOLS]
        request = {"model": self.model, "max_tokens": 1000, "messages": self.history, "tools": tools}
        if self.stream:
            with proxy.anthropic.messages.stream(**request, extra_body=self.extra) as stream:
                reply = stream.get_final_message()
        else:
            reply = proxy.anthropic.messages.create(**request, extra_body=self.extra)
        text = "".join(block.text for block in reply.content if block.type == "text")
        calls = [(block.id, block.name, json.dumps(block.input)) for block in reply.content if block.type == "tool_use"]
        self.add_reply(text, calls)
        return Step(text, calls, reply.stop_reason == "end_turn")

    def add_reply(self, text, calls):
        blocks = [{"type": "tool_use", "id": id, "name": name, "input": json.loads(args)} for id, name, args in calls]
        self.history.append(
            {"role": "assistant", "content": ([{"type": "text", "text": text}] if text else []) + blocks}
        )

    def answer(self, results):
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in results.items()]
        self.history.append({"role": "user", "content": blocks})
