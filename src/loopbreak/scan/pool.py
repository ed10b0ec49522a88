"""Scans many files on all cores, and gives their runs in the order of the files."""

import gc
import multiprocessing
import os
import signal
import threading
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import partial
from itertools import accumulate

from loopbreak.scan.files import Source, scan_file
from loopbreak.scan.findings import ScannedRun
from loopbreak.scan.study import ScanOptions
from loopbreak.transcripts.problems import Problem

# A worker loads the prices and compiles the patterns, which takes as long as to scan this many bytes.
_WORTH_A_WORKER = 4 * 2**20
_MOST_WORKERS = 61  # the limit on Windows
# Small files go to a worker together, about this many bytes at a time.
_PORTION = 2**20


def scan_all(
    sources: Sequence[Source | Problem], options: ScanOptions, progress: Callable[[int], None]
) -> Iterator[ScannedRun | Problem]:
    """`progress` is called with each further number of bytes read."""
    # The first portion is scanned here, so that workers which are forked start with all that it has loaded.
    first = bisect(list(accumulate(map(_size, sources))), _PORTION)
    yield from _scan_each(sources[:first], 1, options, progress)
    sizes = list(filter(None, map(_size, sources[first:])))
    workers = min(len(sizes), sum(sizes) // _WORTH_A_WORKER, _cores(), _MOST_WORKERS)
    yield from _scan_each(sources[first:], workers, options, progress)


def _scan_each(
    sources: Sequence[Source | Problem], workers: int, options: ScanOptions, progress: Callable[[int], None]
) -> Iterator[ScannedRun | Problem]:
    # A pipe has no size, and can be read only in this process.
    files = [source for source in sources if isinstance(source, Source) and source.size]
    pool = _pool(workers) if workers > 1 else None
    try:
        together = len(files) * _PORTION // (sum(map(_size, files)) or 1)
        scanned = pool and pool.map(partial(_scan_whole, options), files, chunksize=max(together, 1))
        for source in sources:
            if isinstance(source, Problem):
                yield source
            elif scanned and source.size:
                yield from next(scanned)
                progress(source.size)
            else:
                yield from scan_file(source, options, progress)
    except BrokenProcessPool:
        yield Problem("scan", None, "a worker process was killed, so the remaining files were not scanned", True)
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)


def _cores() -> int:
    """Those that this process may use. A container may have two of a large machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _size(source: Source | Problem) -> int:
    return source.size or 0 if isinstance(source, Source) else 0


def _pool(workers: int) -> ProcessPoolExecutor | None:
    gc.freeze()  # Or each forked worker would copy all that is loaded, only to look for garbage in it.
    try:
        return ProcessPoolExecutor(workers, initializer=_end_with_the_scan)
    except (NotImplementedError, OSError):  # some sandboxes allow no locks between processes
        return None


def _end_with_the_scan() -> None:
    """At Ctrl-C a worker ends with no traceback. If the scan is killed, it does not wait for work for ever."""

    def exit_after_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=exit_after_parent, daemon=True).start()


def _scan_whole(options: ScanOptions, source: Source) -> list[ScannedRun | Problem]:
    return list(scan_file(source, options, lambda count: None))
