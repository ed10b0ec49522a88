"""The real GitHub Copilot CLI in a sandbox, in its offline mode, talking to a scripted model."""

from support.chat_model import SUBAGENT_TASK, ChatModel, Script
from support.sandbox import installed

DELEGATE = ("task", {"agent_type": "general-purpose", "name": "helper", "description": "Help", "prompt": SUBAGENT_TASK})


def shell(command, **args):
    return ("bash", {"command": command, "description": "Run it", **args})


class Copilot:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.folder = sandbox.home / ".copilot"
        self.model = ChatModel()
        self.env = {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1",
            "COPILOT_PROVIDER_API_KEY": "dummy",
            "COPILOT_MODEL": "m",
        }
        sandbox.offer("node", installed("node/bin/node"))
        sandbox.offer("copilot", installed("copilot/node_modules/.bin/copilot"))

    def run(self, *steps, options=()):
        """One headless turn."""
        self.model.main = Script(*steps)
        command = ("copilot", "--allow-all-tools", *options, "--prompt", "Do it.")
        self.process = self.sandbox.run(*command, env=self.env, timeout=400)
        assert self.model.main.replies, self.process.stdout + self.process.stderr
        return self.model.main

    def transcripts(self):
        return sorted(self.folder.glob("session-state/*/events.jsonl"))

    def close(self):
        self.model.close()
