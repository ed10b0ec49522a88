"""A history as JSON text, and back."""

from __future__ import annotations

import json

from loopbreak.core import rules  # noqa: F401 (their notes are stored records too)
from loopbreak.core.state import Agent, History, Stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSION = 2
_KIND = "@"


def dumps(history: History) -> str:
    return _text({"version": VERSION, "history": history})


def dumps_apart(history: History) -> tuple[str, dict[str, str]]:
    """The history with its agents in outline, and by name each agent that we have in full."""
    whole = {name: agent for name, agent in history.agents.items() if not agent.is_outline}
    outlines = {**history.agents, **{name: agent.outline() for name, agent in whole.items()}}
    return dumps(history.but(agents=outlines)), {name: _text(agent) for name, agent in whole.items()}


def fill_in(history: History, name: str, text: str | bytes | None) -> None:
    """Put the agent in the place of its outline. One that cannot be read starts over."""
    if name in history.agents and history.agents[name].is_outline:
        try:
            agent = json.loads(text or "{}", object_hook=_as_record)
        except (ValueError, TypeError):
            agent = None
        history.agents[name] = agent if isinstance(agent, Agent) else Agent()


def loads(text: str | bytes | None) -> History:
    """A history that cannot be read starts over, or it would switch the guard off for good."""
    try:
        saved = json.loads(text or "{}", object_hook=_as_record)
        # Version 1 has no number. A 0.1.0 that shares the store writes its fields beside ours, and is then the later.
        if "agents" in saved:
            from loopbreak.core.upgrade import from_version_1

            return from_version_1(saved)
        history = saved["history"]
    except (ValueError, TypeError, AttributeError, LookupError):
        return History()
    return history if isinstance(history, History) else History()


def _text(value: object) -> str:
    return json.dumps(value, default=_as_json, separators=(",", ":"), check_circular=False)


def _as_json(record: Stored) -> dict[str, Any]:
    return {_KIND: type(record).__name__, **{name: value for name, value in vars(record).items() if value != {}}}


def _as_record(fields: dict[str, Any]) -> object:
    name = fields.get(_KIND)
    if not isinstance(name, str) or name not in Stored.kinds:
        return fields
    del fields[_KIND]
    return Stored.kinds[name](**fields)
