"""The test loop of `loopbreak doctor`. It has a store and settings of its own, so it leaves no trace in the user's."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopbreak.config.paths import CONFIG_NAME, project_config_file, user_config_file
from loopbreak.core.messages import REFUSAL_MARK
from loopbreak.installers.base import Diagnosis, last_line

Payload = dict[str, Any]
SESSION = "loopbreak-doctor"
AFTER_PROMPT = "again"  # the id of the try that follows the second prompt
_MOST_TRIES = 5
_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Script:
    """One failing call in a host's own words. `before` and `after` take the id of the try."""

    before: Callable[[str], Payload]
    after: Callable[[str], Payload]
    prompt: Payload
    # The command line that the host would run for an event.
    command: Callable[[Payload], Sequence[str]]


class _Failed(Exception):
    pass


def run(what: str, script: Script, remedy: str, variables: Mapping[str, str] | None = None) -> Diagnosis:
    """Whether the call is let through at first, refused once it repeats, and let through again after a prompt."""
    with tempfile.TemporaryDirectory(prefix="loopbreak-doctor-") as scratch:
        trial = _Trial(script, Path(scratch), variables or {})
        try:
            tries = trial.tries_until_refused()
            trial.send(script.prompt)
            if trial.is_refused(AFTER_PROMPT):
                raise _Failed("the refusal outlasted a new prompt")
        except _Failed as failure:
            return Diagnosis("broken", f"A test loop through {what} failed: {failure}{trial.clue()}", remedy)
    return Diagnosis("ok", f"A test loop through {what} was refused at try {tries}, and a new prompt lifted that.")


class _Trial:
    def __init__(self, script: Script, scratch: Path, variables: Mapping[str, str]) -> None:
        self._script = script
        self._scratch = scratch
        self._project = scratch / "project"
        (self._project / ".git").mkdir(parents=True)
        if any(file and os.path.exists(file) for file in (user_config_file(), project_config_file(os.getcwd()))):
            # An old Python cannot read TOML, which matters only to those who have a file.
            (self._project / CONFIG_NAME).touch()
        folders = dict.fromkeys(("XDG_STATE_HOME", "XDG_CONFIG_HOME", "CLAUDE_PLUGIN_DATA"), str(scratch))
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("LOOPBREAK_")}
        claude_code = {"CLAUDE_PROJECT_DIR": str(self._project), "CLAUDE_CODE_SESSION_ID": SESSION}
        self._environment = {**inherited, **folders, **claude_code, **variables}
        self._said = ""

    def tries_until_refused(self) -> int:
        self.send(self._script.prompt)
        for attempt in range(1, _MOST_TRIES + 1):
            if self.is_refused(str(attempt)):
                if attempt == 1:
                    raise _Failed("the very first call was refused")
                return attempt
            self.send(self._script.after(str(attempt)))
        raise _Failed(f"the same failing call was let through {_MOST_TRIES} times")

    def is_refused(self, call_id: str) -> bool:
        return REFUSAL_MARK in self.send(self._script.before(call_id))

    def send(self, event: Payload) -> str:
        command = self._script.command(event)
        try:
            finished = subprocess.run(
                command,
                input=json.dumps({"cwd": str(self._project), **event}),
                cwd=self._project,
                env=self._environment,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_PATIENCE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise _Failed(f"no answer came in {_PATIENCE_SECONDS} s") from None
        except OSError as error:
            raise _Failed(f"{error.filename or command[0]}: {error.strerror}") from None
        self._said = last_line(finished.stderr) or last_line(finished.stdout) or self._said
        if finished.returncode:
            raise _Failed(f"it exited with status {finished.returncode}, which can block the agent's calls")
        return finished.stdout

    def clue(self) -> str:
        faults = (log.read_text(errors="replace") for log in self._scratch.glob("*/faults.log"))
        said = last_line(next(faults, "")) or self._said
        return f". Its last words: {said}" if said else "."
