"""Gemini CLI: command hooks in the user's `settings.json`."""

from collections.abc import Iterator
from pathlib import Path

from loopbreak.hosts.gemini import profile
from loopbreak.hosts.gemini.live import EVENTS
from loopbreak.installers.base import Diagnosis
from loopbreak.installers.command_hooks import TIMEOUT_SECONDS, CommandHooks, Hook
from loopbreak.installers.settings_file import HostSettings, setting
from loopbreak.installers.trial import Payload

_HOOK_NAME = "loopbreak"


class Gemini(CommandHooks):
    name = "gemini"
    title = "Gemini CLI"
    program = "gemini"
    events = EVENTS
    file_name = "settings.json"
    allows_comments = True
    prompt_event = "BeforeAgent"

    @property
    def folder(self) -> Path:
        return Path(profile.folder())

    def options(self, event: str) -> Hook:
        return {"name": _HOOK_NAME, "timeout": TIMEOUT_SECONDS * 1000}

    def test_call(self, call_id: str) -> Payload:
        return {"hook_event_name": "BeforeTool", "tool_name": "run_shell_command", "tool_input": {"command": "make"}}

    def test_failure(self) -> Payload:
        return {"hook_event_name": "AfterTool", "tool_response": {"llmContent": "Output: No rule\nExit Code: 2"}}

    def obstacles(self, settings: HostSettings) -> Iterator[Diagnosis]:
        if setting(settings, "hooksConfig", "enabled") is False:
            yield Diagnosis("broken", "Hooks are switched off.", f"Set hooksConfig.enabled to true in {self.file}.")
        disabled = setting(settings, "hooksConfig", "disabled")
        if isinstance(disabled, list) and _HOOK_NAME in disabled:
            yield Diagnosis("broken", "The hooks are disabled.", f"In Gemini CLI, run: /hooks enable {_HOOK_NAME}")


INSTALLER = Gemini()
