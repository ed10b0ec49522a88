"""The real Gemini CLI in a sandbox, talking to a scripted model."""

import json

from support.loopback import Loopback
from support.sandbox import installed

SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "tools": {"useRipgrep": False},
}


def tool(name, **args):
    return {"functionCall": {"name": name, "args": args}}


def say(text):
    return {"text": text}


def shell(command, **args):
    return tool("run_shell_command", command=command, **args)


class Agent:
    """One agent's part in a turn. A step is a call, a list of calls for one message, or a function of the results."""

    def __init__(self, *steps):
        self.steps = list(steps)
        self.results = []
        self.prompts = []

    def reply(self, conversation):
        parts = [part for message in conversation if message["role"] == "user" for part in message["parts"]]
        responses = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
        self.results = [response.get("error") or response["output"] for response in responses]
        self.prompts = [part["text"] for part in parts if "text" in part]
        if not self.steps:
            return [{"text": "Finished."}]
        step = self.steps.pop(0)
        step = step(self.results) if callable(step) else step
        return step if isinstance(step, list) else [step]


class Gemini:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.settings_file = sandbox.home / ".gemini/settings.json"
        self.main, self.subagent = Agent(), Agent()
        self._model = Loopback(self._respond)
        self.env = {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": self._model.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }
        sandbox.offer("node", installed("node/bin/node"))
        sandbox.offer("gemini", installed("gemini/node_modules/.bin/gemini"))
        self.settings_file.parent.mkdir()
        self.settings_file.write_text(json.dumps(SETTINGS))

    def run(self, *steps, options=(), approval="yolo"):
        """One headless turn."""
        self.main = Agent(*steps)
        self.process = self.sandbox.run(
            "gemini", "--model", "gemini-2.5-pro", "--approval-mode", approval, *options, "--prompt", "Do it.",
            env=self.env, timeout=400,
        )  # fmt: skip
        assert self.process.returncode == 0, self.process.stdout + self.process.stderr
        return self.main

    def transcripts(self):
        """The main agent's."""
        return sorted(self.sandbox.home.glob(".gemini/tmp/*/chats/session-*.jsonl"))

    def close(self):
        self._model.close()

    def _respond(self, path, request):
        offered = [entry["name"] for group in request.get("tools", ()) for entry in group["functionDeclarations"]]
        agent = Agent() if not offered else self.subagent if "complete_task" in offered else self.main
        parts = agent.reply(request["contents"])
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
        answer = {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": usage,
        }
        return [answer] if "stream" in path else answer
