"""The public face of the engine, for a loop of the user's own."""

from __future__ import annotations

from loopbreak._config import Config, settings_of
from loopbreak._general_profile import GENERAL
from loopbreak._watcher import Watcher
from loopbreak.core import incidents
from loopbreak.core.engine import Engine
from loopbreak.core.events import CallEnded, Compaction, Prompt, Reply, Reset
from loopbreak.stores._base import Store
from loopbreak.stores._memory import MemoryStore

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from loopbreak.core.events import Call, Result
    from loopbreak.core.verdicts import Verdict

_IS_COROUTINE = 0x80  # inspect.CO_COROUTINE, without that slow import


class Guard:
    """Watches one conversation. It is safe under threads and asyncio, and a fault inside it lets the call through.

    With a `store`, guards that name the same `conversation` share its history, across processes too.

    `on_verdict` is called with each verdict other than "allow". It may overrule one by returning "allow" (the person
    has fixed the cause, so the history is cleared) or "stop".
    """

    def __init__(
        self,
        config: Config | None = None,
        *,
        conversation: str | None = None,
        store: Store | None = None,
        on_verdict: Callable[[Verdict], object] | None = None,
    ) -> None:
        self._watcher = general_watcher(config, conversation, store, on_verdict)

    def before(self, call: Call) -> Verdict:
        """Ask before running a call: "allow", "refuse" or "stop"."""
        return self._watcher.handle(call)

    def after(self, call: Call, result: Result) -> Verdict:
        """Tell what it gave: "allow" or "remind", or "stop" for a loop of calls that never pass `before`."""
        return self._watcher.handle(CallEnded(call, result))

    def reply(
        self,
        text: str = "",
        *,
        thinking: str = "",
        tokens: int | None = None,
        cost: float | None = None,
        agent: str | None = None,
        batch: str | int | None = None,
        t: float | None = None,
    ) -> Verdict:
        """Hand over a model message, before its calls: "allow", "remind" or "stop".

        `tokens` are its input, cached input and output together, and `cost` is in US dollars.
        """
        return self._watcher.handle(Reply(text or "", thinking or "", agent, batch, t, tokens, cost))

    def automatic_prompt(self, *, agent: str | None = None, t: float | None = None) -> Verdict:
        """Ask before a turn that no person began, such as a heartbeat: "allow", "remind" or "stop"."""
        return self._watcher.handle(Prompt(agent, automatic=True, t=t))

    def reset(self, *, agent: str | None = None) -> None:
        """Clear the history, on a human prompt or to unstick; or drop that of one finished subagent."""
        self._watcher.handle(Reset(incidents.RESET, agent))

    def compacted(self, *, agent: str | None = None) -> None:
        """The agent's context was compacted, so it may read once more what it has read before."""
        self._watcher.handle(Compaction(agent))


def general_watcher(
    config: Config | None, conversation: str | None, store: Store | None, on_verdict: Callable[[Verdict], object] | None
) -> Watcher:
    """From what a user hands to `Guard` or to an adapter."""
    if config is not None and not isinstance(config, Config):
        raise TypeError(f"config must be a loopbreak.Config, not {type(config).__name__}")
    if store is not None and not isinstance(store, Store):
        raise TypeError(f"store must be one of loopbreak.stores, not {type(store).__name__}")
    flags = getattr(getattr(on_verdict, "__code__", None), "co_flags", 0)
    if on_verdict is not None and (not callable(on_verdict) or flags & _IS_COROUTINE):
        raise TypeError("on_verdict must be a plain function: the guard calls it and does not await it")
    engine = Engine(settings_of(config or Config()), GENERAL)
    return Watcher(engine, store or MemoryStore(), conversation, on_verdict=on_verdict)
