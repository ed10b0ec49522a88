"""The process of a hook or a plugin.

It hands one JSON event from standard input to that host's `handle(event, store)` and prints the answer. With `serve`
it does so for each line until the input ends, echoes each event's `id`, and keeps the history in memory.

It always exits 0, and after a fault or past its deadline it has no opinion: several hosts block the call when a
hook fails.
"""

from __future__ import annotations

import gc
import json
import os
import sys

from loopbreak.hosts.finder import OwnModuleFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    from loopbreak.stores.sqlite.store import SQLiteStore


def answer(host: str, data: bytes, store: SQLiteStore) -> tuple[object, dict[str, Any]]:
    """The event's id, and the answer to it."""
    from loopbreak.hooks.faults import or_no_opinion

    request_id = None

    def handle() -> Any:
        nonlocal request_id
        event = json.loads(data.decode("utf-8", "replace").removeprefix("\ufeff"))
        request_id = event.get("id")
        return __import__(f"loopbreak.hosts.{host.replace('-', '_')}.live", fromlist=["handle"]).handle(event, store)

    reply = or_no_opinion(handle)
    return request_id, reply or {}


def main(host: str, *options: str) -> None:
    if "serve" in options:
        from loopbreak.stores.resident import ResidentStore

        store = ResidentStore()
        for line in sys.stdin.buffer:
            if line.isspace():
                continue
            request_id, reply = answer(host, line, store)
            print(json.dumps({**reply, "id": request_id}), flush=True)
    else:
        from loopbreak.hooks.faults import or_no_opinion
        from loopbreak.stores.sqlite.store import SQLiteStore

        # A host that has given up on us may never close the input.
        data = or_no_opinion(sys.stdin.buffer.read)
        if data is not None and (reply := answer(host, data, SQLiteStore())[1]):
            print(json.dumps(reply), flush=True)


def for_project(host: str) -> None:
    """What a project's hooks run. If the user's own get this payload too, it must count only there."""
    from loopbreak.hooks.faults import or_no_opinion
    from loopbreak.hosts import registry

    if or_no_opinion(lambda: registry.has_own_hooks(host)):
        or_no_opinion(sys.stdin.buffer.read)
    else:
        main(host)


def as_whole_process(work: Callable[..., None], *words: str) -> NoReturn:
    try:
        if os.name == "nt":
            from loopbreak.runtime.programs import print_utf8

            print_utf8()
            # Or Windows would take a git.exe in the agent's project for git.
            os.environ["NODEFAULTCURRENTDIRECTORYINEXEPATH"] = "1"
        if "serve" in words:
            gc.enable()
        else:
            gc.disable()  # It would only go through the modules that we load, again and again.
        sys.meta_path.insert(0, OwnModuleFinder())
        work(*words)
    finally:
        os._exit(0)
