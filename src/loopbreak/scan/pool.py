"""Scans many files on all cores, and gives their runs in the order of the files."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import partial

from loopbreak.scan.files import Source, scan_file
from loopbreak.scan.findings import ScannedRun
from loopbreak.scan.study import ScanOptions
from loopbreak.transcripts.problems import Problem

# Below this many bytes, starting processes costs more than it saves.
_WORTH_A_POOL = 2**20
_MOST_WORKERS = 61  # the limit on Windows


def scan_all(
    sources: Sequence[Source | Problem], options: ScanOptions, progress: Callable[[int], None]
) -> Iterator[ScannedRun | Problem]:
    """`progress` is called with each further number of bytes read."""
    # A pipe has no size, and can be read only in this process.
    files = [source for source in sources if isinstance(source, Source) and source.size]
    workers = min(len(files), os.cpu_count() or 1, _MOST_WORKERS)
    pool = _pool(workers) if workers > 1 and sum(file.size or 0 for file in files) >= _WORTH_A_POOL else None
    try:
        scanned = pool and pool.map(partial(_scan_whole, options), files)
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


def _pool(workers: int) -> ProcessPoolExecutor | None:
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
