"""A guard for one session of a host: configured from the user's files, and able to look at the project's.

Each module costs every hook a fraction of a millisecond, so those that few steps need are imported where they are used.
"""

from __future__ import annotations

import json
import os
from functools import cached_property, lru_cache

from loopbreak.config.paths import state_folder_problem
from loopbreak.core import incidents, spending
from loopbreak.core.engine import Engine
from loopbreak.core.events import CallEnded, Event, Prompt, Reply, Reset
from loopbreak.core.reading import roles
from loopbreak.core.settings import ConfigError, Settings, merged
from loopbreak.core.verdicts import ALLOW
from loopbreak.hooks.faults import log_fault
from loopbreak.hooks.files import LiveProbe
from loopbreak.hooks.incident_log import SessionLog
from loopbreak.hooks.ledgers import Ledgers
from loopbreak.hooks.notes import AgentNotes, Notebook, Notes
from loopbreak.hooks.stops import Stops
from loopbreak.runtime.deadlines import slow_patterns
from loopbreak.runtime.watcher import Watcher
from loopbreak.stores.base import StoreUnavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from loopbreak.core.events import Call, Result
    from loopbreak.core.incidents import Incident
    from loopbreak.core.meter import Stuck
    from loopbreak.core.profile import Profile
    from loopbreak.core.reading.actions import Action
    from loopbreak.core.verdicts import Verdict
    from loopbreak.hooks.budgets import Budgets
    from loopbreak.stores.sqlite.store import SQLiteStore
    from loopbreak.wire.usage import Usage

_STEPS = ("allow", "remind", "refuse", "stop")


class BilledReply(Event):
    """A reply with the model's name and its usage, as the host has them."""

    reply: Reply
    usage: Usage


class _SessionNotes(Notes):
    settings: dict[str, Any] | None = None
    project: str | None = None  # `loopbreak status` reads this one
    paused: bool = False
    notice: str | None = None  # what the person has yet to be told
    problem: str | None = None  # why a configuration file cannot be used
    folder_problem: str | None = None


class Session:
    """The settings are read at each human prompt and then kept, so an agent that edits the file changes nothing."""

    def __init__(
        self,
        store: SQLiteStore,
        host: str,
        session_id: str,
        cwd: str | None,
        profile: Profile,
        transcript: str | None = None,
        overrides: dict[str, Any] | None = None,
    ) -> None:
        """`overrides` are settings from the host, which lie over those of the files."""
        self.store = store
        self.conversation = f"{host}:{session_id}"
        self.cwd = self.project = cwd or os.getcwd()
        self.transcript = transcript
        self.notes = Notebook(store, self.conversation, self._go_without_store)
        self.stops = Stops(self.notes)
        self.ledgers = Ledgers(self.conversation, self.project, transcript)
        self._profile = profile
        self._overrides = overrides or {}
        self._store_problem: str | None = None

        kept = self.notes.read(_SessionNotes)
        self.problem = kept.problem
        self.is_paused = kept.paused
        self._notice = kept.notice
        self._given = kept.settings or {}
        try:
            if kept.settings is None:
                self.reload()
            else:
                self._configure()
        except ConfigError as error:  # The saved settings are damaged.
            log_fault(error)
            self.reload()

    @property
    def settings(self) -> Settings:
        return self._watcher.engine.settings

    @property
    def mode(self) -> str:
        return self.settings.mode

    @property
    def is_off(self) -> bool:
        """Then nothing needs its events. The cap of a `loopbreak run` holds in every mode."""
        return self.mode == "off" and not self.ledgers

    @cached_property
    def budgets(self) -> Budgets:
        from loopbreak.hooks.budgets import Budgets

        return Budgets(self)

    def handle(self, event: Event) -> Verdict:
        """Every event of every host passes through here."""
        if isinstance(event, BilledReply):
            return self.reply(event.reply, event.usage)
        verdict = self._watcher.handle(event)
        if isinstance(event, (Prompt, Reset)) and verdict.action != "stop":
            self.stops.lift(event.agent)
        if isinstance(event, Prompt) and not event.automatic and event.agent is None:
            self._begin_turn()
        is_billed = isinstance(event, Reply) and bool(event.tokens or event.cost) and self.mode != "off"
        if is_billed or (spending.longer_limits(self.settings) and not isinstance(event, Reset)):
            verdict = self.budgets.judge(event, verdict)
        return self.ledgers.report(event, verdict, self._watcher.engine)

    def handle_all(self, events: Iterable[Event]) -> Verdict:
        return strongest([self.handle(event) for event in events])

    def reply(self, reply: Reply, usage: Usage) -> Verdict:
        reply = reply.but(tokens=usage.tokens or None)
        if reply.tokens and reply.cost is None and not self.is_off:
            reply = self.budgets.priced(reply, usage)
        return self.handle(reply)

    def before(self, call: Call) -> Verdict:
        """For a hook that fires as soon as the model has written the call."""
        self._note_end_of_message(call)
        verdict = self.handle(call)
        if call.agent and verdict.action == "allow" and self.stops.is_stopped(call.agent):
            action = self.describe(call)
            if not action.reports_back and action.role != roles.BOOKKEEPING:
                self.stops.lift(call.agent)  # `loopbreak unstick` has cleared the history.
        return verdict

    def after(self, call: Call, result: Result) -> Verdict:
        return self.handle(CallEnded(call, result))

    def unstick(self) -> None:
        self.handle(Reset(incidents.UNSTUCK))

    def end(self, agent: str | None = None) -> None:
        """The session has ended, or one subagent of it."""
        self.handle(Reset(incidents.ENDED, agent))
        self.notes.forget(agent)
        # A history that was held in memory, or that has aged, no longer knows of all its incidents.
        try:
            if agent is None and not all(one["resolution"] for one in self.store.incidents(self.conversation)):
                self.store.resolve(self.conversation, incidents.ENDED)
        except StoreUnavailable as error:
            log_fault(error)

    def pause(self) -> None:
        """Switch the guard off in this session alone. What it misses meanwhile would make its history wrong."""
        self.unstick()
        self._set_paused(True)

    def resume(self) -> None:
        self._set_paused(False)

    def describe(self, call: Call) -> Action:
        return self._watcher.engine.describe(call)

    def reload(self) -> None:
        from loopbreak.config.files import usable_settings

        given, self.problem = usable_settings(self.cwd)
        self._given = merged(given, self._overrides)
        folder_problem = state_folder_problem()
        earlier = self.notes.put(
            _SessionNotes,
            settings=self._given,
            project=self.project,
            problem=self.problem,
            folder_problem=folder_problem,
        )
        for problem in (self.problem, folder_problem):
            if problem and problem not in (earlier.problem, earlier.folder_problem):
                self.tell(problem)
        self._configure()

    def tell(self, notice: str) -> None:
        """Keep something for the person, until a hook can show it."""

        def add(notes: _SessionNotes) -> str:
            waiting = (notes.notice or self._notice or "").splitlines()
            notes.notice = "\n".join(dict.fromkeys([*waiting, notice]))
            return notes.notice

        self._notice = self.notes.update(_SessionNotes, add)
        self.ledgers.tell(notice)

    def take_notice(self) -> str | None:
        """What the person has yet to be told. It is handed out once."""
        notice, self._notice = self._notice, None
        if notice is None or self.notes.has_failed:
            return notice
        return self.notes.put(_SessionNotes, notice=None).notice

    def stuck(self) -> list[Stuck]:
        from loopbreak.core.meter import what_is_stuck

        return what_is_stuck(self.store.history(self.conversation)) if self.mode in ("enforce", "remind") else []

    def meter(self) -> list[str]:
        """A line for each agent that is stuck."""
        return [f"stuck{' (subagent)' if stuck.agent else ''}: {stuck.reason}" for stuck in self.stuck()]

    def _begin_turn(self) -> None:
        self.notes.begin_turn()
        self.reload()
        if self._store_problem:
            self.tell(self._store_problem)

    def _note_end_of_message(self, call: Call) -> None:
        """The time up to the first call of a message was the model's own, and so no wait."""
        if call.batch is None:
            return
        message = str(call.batch)
        if self.notes.put(AgentNotes, call.agent, latest_message=message).latest_message != message:
            self._watcher.handle(Reply(agent=call.agent, batch=call.batch, t=call.t), quietly=True)

    def notify_once(self, step: Incident, so_far: Incident) -> None:
        if step.get("stopped") and not self.stops.begin(step["agent"]):
            return
        command, notify_on = self.settings.notify, self.settings.notify_on
        if command and 0 < incidents.steps(step, notify_on) == incidents.steps(so_far, notify_on):
            from loopbreak.hooks.notify import notify

            notify(command, step)

    def _on_notice(self, notice: str) -> None:
        self.tell(notice)
        patterns = self._given.get("noise", ())
        if slow_patterns.intersection(patterns):
            # Or the next hook would run into it again. The next prompt brings it back.
            self._given["noise"] = [pattern for pattern in patterns if pattern not in slow_patterns]
            self.notes.put(_SessionNotes, settings=self._given)

    def _go_without_store(self, error: StoreUnavailable) -> None:
        log_fault(error)
        self._store_problem = f"loopbreak lets every call through, because {error}"
        self._given = {}
        self._configure()

    def _set_paused(self, is_paused: bool) -> None:
        self.is_paused = is_paused
        self.notes.put(_SessionNotes, paused=is_paused)
        self._configure()

    def _configure(self) -> None:
        given = {**self._given, "mode": "off"} if self._store_problem or self.is_paused else self._given
        self._watcher = Watcher(
            Engine(_settings_of(json.dumps(given)), self._profile, LiveProbe(self.cwd)),
            self.store,
            self.conversation,
            log=SessionLog(self),
            on_recorded=self.notify_once,
            report=lambda verdict: None,
            on_fault=log_fault,
            on_notice=self._on_notice,
        )


@lru_cache(maxsize=8)  # A process that stays meets the same settings at each event.
def _settings_of(text: str) -> Settings:
    return Settings(json.loads(text))


def strongest(verdicts: list[Verdict]) -> Verdict:
    """Of equally strong ones, the latest."""
    return max(reversed(verdicts), key=lambda verdict: _STEPS.index(verdict.action), default=ALLOW)
