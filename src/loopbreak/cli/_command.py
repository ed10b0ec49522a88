"""The command under `loopbreak run`. It shares our input, output, terminal and process group."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import psutil

_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_PASSED_ON = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_SECONDS_TO_EXIT = 10
_POLL_SECONDS = 0.1


class Command:
    def __init__(self, words: Sequence[str], variables: Mapping[str, str]) -> None:
        self._signals: list[signal.Signals] = []
        for number in signal.Signals:
            # One that we were started to ignore, as by nohup, stays ignored for the command.
            if number.name in _PASSED_ON and signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda number, frame: self._signals.append(signal.Signals(number)))
        self._process = subprocess.Popen(words, env={**os.environ, **variables}, close_fds=False)

    @property
    def status(self) -> int:
        """Negative for a signal."""
        return self._process.wait()

    def is_running(self) -> bool:
        """Waits a moment, and passes on the signals that have come."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_POLL_SECONDS)
        while self._signals:
            number = self._signals.pop(0)
            if number.name not in _FROM_KEYBOARD or not _has_keyboard():
                self._process.send_signal(number)
        return self._process.returncode is None

    def end(self) -> None:
        """Ask it and all that it has started to exit, and kill what does not."""
        family = _frozen([psutil.Process(self._process.pid)])
        _each(psutil.Process.terminate, family)
        _each(psutil.Process.resume, family)
        deadline = time.monotonic() + _SECONDS_TO_EXIT
        while (family := _with_descendants(family)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        _each(psutil.Process.kill, _frozen(family))


def _frozen(processes: list[psutil.Process]) -> list[psutil.Process]:
    """With their descendants, all suspended. A loop that ran on could start one more, which would then escape."""
    suspended: set[psutil.Process] = set()
    while running := [one for one in _with_descendants(processes) if one not in suspended]:
        _each(psutil.Process.suspend, running)
        suspended.update(running)
    return list(suspended)


def _each(action: Callable[[psutil.Process], None], processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            action(process)


def _with_descendants(processes: list[psutil.Process]) -> list[psutil.Process]:
    """Those that still run. Agents start their tools in process groups of their own, so no group holds them all."""
    found: dict[psutil.Process, None] = {}
    for process in processes:
        with suppress(psutil.Error):
            if process not in found and process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found |= dict.fromkeys([process, *process.children(recursive=True)])
    return list(found)


def _has_keyboard() -> bool:
    """Then the terminal has sent its signal to the command too, and a second one would mean more."""
    if os.name == "nt":
        return True
    for stream in range(3):
        with suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False
