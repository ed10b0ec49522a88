"""Scans many files on all cores, and gives their runs in the order of the files."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from loopbreak.scan.files import Source, scan_file
from loopbreak.scan.findings import Run
from loopbreak.scan.study import Options
from loopbreak.transcripts.problems import Problem

# Below this many bytes, starting processes costs more than it saves.
_WORTH_A_POOL = 2**20
_FILES_AHEAD = 1024
_PROGRESS_EVERY = 0.1
_MOST_WORKERS = 61  # the limit on Windows

_Findings = list[Run | Problem]
_worker: tuple[Options, Any, Any]


def scan_all(
    sources: Sequence[Source | Problem], options: Options, progress: Callable[[int], None]
) -> Iterator[Run | Problem]:
    """`progress` is called with each further number of bytes read."""
    sizes = [source.size for source in sources if isinstance(source, Source) and source.size]
    workers = min(_cores(), len(sizes), _MOST_WORKERS)
    if workers > 1 and sum(sizes) >= _WORTH_A_POOL and _has_locks():
        yield from _in_pool(sources, options, progress, workers)
    else:
        for source in sources:
            yield from _here(source, options, progress)


def _here(source: Source | Problem, options: Options, progress: Callable[[int], None]) -> Iterator[Run | Problem]:
    return scan_file(source, options, progress) if isinstance(source, Source) else iter([source])


def _in_pool(
    sources: Sequence[Source | Problem], options: Options, progress: Callable[[int], None], workers: int
) -> Iterator[Run | Problem]:
    read, abandoned = multiprocessing.Value("q", 0), multiprocessing.RawValue("b", False)
    reported = 0
    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(options, read, abandoned))
    ahead: deque[Future[_Findings] | Source | Problem] = deque()
    waiting = deque(sources)
    try:
        while waiting or ahead:
            while waiting and len(ahead) < _FILES_AHEAD:
                source = waiting.popleft()
                # A pipe can be read only in this process.
                ahead.append(pool.submit(_work, source) if isinstance(source, Source) and source.size else source)
            first = ahead.popleft()
            if not isinstance(first, Future):
                yield from _here(first, options, progress)
                continue
            done = False
            while not done:
                done = bool(wait([first], _PROGRESS_EVERY).done)
                so_far = read.value
                progress(so_far - reported)
                reported = so_far
            yield from first.result()
    except BrokenProcessPool:
        yield Problem("scan", None, "a worker process was killed, so the remaining files were not scanned", True)
    finally:
        abandoned.value = True
        pool.shutdown(cancel_futures=True)


def _has_locks() -> bool:
    """Some containers and sandboxes allow none between processes."""
    try:
        multiprocessing.Lock()
    except (ImportError, OSError):
        return False
    return True


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start_worker(*shared: Any) -> None:
    global _worker
    _worker = shared
    # On Ctrl-C the parent tells us to stop, which spares the user a traceback from each worker.
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _work(source: Source) -> _Findings:
    options, read, abandoned = _worker

    def progress(count: int) -> None:
        if abandoned.value:
            raise KeyboardInterrupt
        with read.get_lock():
            read.value += count

    return list(scan_file(source, options, progress))
