"""The real opencode in a sandbox, talking to a scripted model."""

import json

from support.chat_model import SUBAGENT_TASK, ChatModel, Script
from support.sandbox import installed

DELEGATE = ("task", {"subagent_type": "general", "description": "Help", "prompt": SUBAGENT_TASK})
_SWITCHES = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE")


def shell(command, **args):
    return ("bash", {"command": command, **args})


class Opencode:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.folder = sandbox.home / ".config/opencode"
        self.database = sandbox.home / ".local/share/opencode/opencode.db"
        self.model = ChatModel()
        self.env = {f"OPENCODE_DISABLE_{name}": "1" for name in _SWITCHES}
        sandbox.offer("opencode", installed("opencode/node_modules/.bin/opencode"))
        self.spare_a_download(self.folder)
        self.configure()

    def spare_a_download(self, folder):
        """At each start, opencode would try to install its plugin library into each folder of settings."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "node_modules").mkdir()
        for name in ("package.json", "package-lock.json"):
            (folder / name).write_bytes(installed(f"opencode/{name}").read_bytes())

    def configure(self, **settings):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"},
            "models": {"m": {"name": "m", "cost": {"input": 1000, "output": 1000}}},
        }
        quiet = {"autoupdate": False, "share": "disabled", "snapshot": False}
        models = {"model": "mock/m", "enabled_providers": ["mock"], "provider": {"mock": provider}}
        (self.folder / "opencode.json").write_text(json.dumps({**quiet, **models, **settings}))

    def command(self, *words):
        return self.sandbox.run("opencode", *words, env=self.env, timeout=400)

    def run(self, *steps, options=()):
        """One headless turn."""
        self.model.main = Script(*steps)
        self.process = self.command("run", "--title", "A test", *options, "Do it.")
        assert self.model.main.replies, self.process.stdout + self.process.stderr
        return self.model.main

    def close(self):
        self.model.close()
