"""A guard for one session of a host: configured from the user's files, and able to look at the project's."""

from __future__ import annotations

import os

from loopbreak._config import combined, layers
from loopbreak._watcher import Watcher
from loopbreak.core import incidents
from loopbreak.core.engine import Engine
from loopbreak.core.events import CallEnded, Prompt, Reset
from loopbreak.core.meter import what_is_stuck
from loopbreak.core.settings import ConfigError, Settings
from loopbreak.hosts.faults import log_fault
from loopbreak.hosts.files import LiveProbe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any, TypeVar

    from loopbreak.core.events import Call, Event, Result
    from loopbreak.core.profile import Profile
    from loopbreak.core.reading.actions import Action
    from loopbreak.core.verdicts import Verdict
    from loopbreak.stores._sqlite import SQLiteStore

    Value = TypeVar("Value")


class Session:
    """The settings are read at each human prompt and then kept, so an agent that edits the file changes nothing."""

    def __init__(self, store: SQLiteStore, host: str, session_id: str, cwd: str | None, profile: Profile) -> None:
        self.store = store
        self.conversation = f"{host}:{session_id}"
        self.cwd = cwd or os.getcwd()
        self._profile = profile
        settings, self._notice = self.update_notes(lambda notes: (notes.get("settings"), notes.get("notice")))
        if settings is None:
            self.reload()
        else:
            self._configure(settings)

    @property
    def mode(self) -> str:
        return self._watcher.engine.settings.mode

    def handle(self, event: Event) -> Verdict:
        verdict = self._watcher.handle(event)
        if isinstance(event, Prompt) and not event.automatic and event.agent is None:
            self.reload()
        return verdict

    def before(self, call: Call) -> Verdict:
        return self.handle(call)

    def after(self, call: Call, result: Result) -> Verdict:
        return self.handle(CallEnded(call, result))

    def unstick(self) -> None:
        self.handle(Reset(incidents.UNSTUCK))

    def end(self, agent: str | None = None) -> None:
        """The session has ended, or one subagent of it."""
        self.handle(Reset(incidents.ENDED, agent))

    def describe(self, call: Call) -> Action:
        return self._watcher.engine.describe(call)

    def reload(self) -> None:
        try:
            settings, problem = combined(layers(self.cwd)), None
        except ConfigError as error:
            settings, problem = {"mode": "off"}, f"loopbreak is off until this is fixed: {error}"

        def keep(notes: dict[str, Any]) -> Any:
            if problem != notes.get("problem"):
                notes["notice"] = problem
            notes.update(settings=settings, problem=problem)
            return notes.get("notice")

        self._notice = self.update_notes(keep)
        self._configure(settings)

    def take_notice(self) -> str | None:
        """What the person has yet to be told about their configuration. It is handed out once."""
        notice, self._notice = self._notice, None
        return notice and self.update_notes(lambda notes: notes.pop("notice", None))

    def update_notes(self, change: Callable[[dict[str, Any]], Value]) -> Value:
        """The adapter's own notes on the session, as JSON values. They outlast a reset."""
        return self.store._update_notes(self.conversation, change)

    def meter(self) -> list[str]:
        """A line for each agent that is stuck."""
        found = self.store._update(self.conversation, what_is_stuck) if self.mode in ("enforce", "remind") else []
        return [f"stuck{' (subagent)' if stuck.agent else ''}: {stuck.reason}" for stuck in found]

    def _configure(self, settings: Mapping[str, Any]) -> None:
        engine = Engine(Settings(settings), self._profile, LiveProbe(self.cwd))
        self._watcher = Watcher(engine, self.store, self.conversation, report=self._report, on_fault=log_fault)

    def _report(self, verdict: Verdict) -> None:
        command = self._watcher.engine.settings.notify
        if command and verdict.action == "stop" and verdict.enforced:
            _notify(command, verdict, self.conversation)


def _notify(command: str | list[str], verdict: Verdict, conversation: str) -> None:
    import subprocess

    facts = {"LOOPBREAK_REASON": verdict.reason, "LOOPBREAK_RULE": verdict.rule, "LOOPBREAK_SESSION": conversation}
    subprocess.Popen(
        command,
        shell=isinstance(command, str),
        env={**os.environ, **{name: value or "" for name, value in facts.items()}},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
