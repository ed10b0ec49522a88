"""Runs an MCP server as a child, and carries lines between its standard streams and ours."""

from __future__ import annotations

import os
import queue
import signal
import subprocess
import threading
from contextlib import suppress
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from loopbreak.hosts.mcp.inspector import Inspector

_SECONDS_TO_FINISH = 5
_SECONDS_TO_OBEY = 2
_SECONDS_OF_SILENCE = 2
_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGHUP") if hasattr(signal, name)]
_HUNG_UP, _EXITED = -1, -2


class Relay:
    """Starts the server, or raises OSError. With no inspector it only carries."""

    def __init__(self, command: Sequence[str], inspector: Inspector | None) -> None:
        self._inspector = inspector
        self._events: queue.SimpleQueue[int] = queue.SimpleQueue()  # signals, _HUNG_UP and _EXITED
        self._writing = threading.Lock()
        self._carrying = False
        self._carried = 0
        for number in _SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda number, frame: self._events.put(number))
        # It stays in our process group, where a client that kills the group finds it.
        self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def run(self) -> int:
        """The server's exit status, as a shell would give it."""
        _start(self._carry_requests, self._server.stdin)
        responses = _start(self._carry_responses, self._server.stdout)
        _start(self._await_exit)
        event = self._events.get()
        if event == _HUNG_UP:
            event = self._next_event(_SECONDS_TO_FINISH) or signal.SIGTERM
        if event != _EXITED:
            self._server.send_signal(event)
            if self._next_event(_SECONDS_TO_OBEY) != _EXITED:
                self._server.kill()
        status = self._server.wait()
        self._drain(responses, patient=event == _EXITED)
        if self._inspector:
            self._inspector.end()
        return status if status >= 0 else 128 - status

    def _next_event(self, seconds: float) -> int | None:
        with suppress(queue.Empty):
            while True:
                event = self._events.get(timeout=seconds)
                if event != _HUNG_UP:
                    return event
        return None

    def _drain(self, responses: threading.Thread, patient: bool) -> None:
        """A slow client gets the server's last words. But a child of the server may keep the pipe open for ever."""
        while True:
            carried = self._carried
            responses.join(_SECONDS_OF_SILENCE)
            flowing = responses.is_alive() and (self._carrying or carried != self._carried)
            if not (patient and flowing) or self._next_event(0):
                return

    def _await_exit(self) -> None:
        self._server.wait()
        self._events.put(_EXITED)

    def _carry_requests(self, server: IO[bytes]) -> None:
        # Not sys.stdin, whose lock the interpreter needs in order to exit.
        with suppress(OSError), server, open(0, "rb", closefd=False) as client:
            for line in client:
                answer = self._inspector.from_client(line) if self._inspector else None
                if answer:
                    self._tell_client(answer)
                else:
                    server.write(line)
                    server.flush()
        self._events.put(_HUNG_UP)

    def _carry_responses(self, server: IO[bytes]) -> None:
        with suppress(OSError), server:
            for line in server:
                self._carrying = True
                self._tell_client(self._inspector.from_server(line) if self._inspector else line)
                self._carried += 1
                self._carrying = False
        self._events.put(_HUNG_UP)

    def _tell_client(self, line: bytes) -> None:
        with self._writing:
            left = memoryview(line)
            while left:
                left = left[os.write(1, left) :]


def _start(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
