"""`loopbreak scan`."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

import click

from loopbreak import Config
from loopbreak.cli._filters import lies_in, project_option, since_option
from loopbreak.config.files import MODE_VARIABLE, combined, layers, read_file, settings_of
from loopbreak.core.messages import printable
from loopbreak.core.settings import ConfigError
from loopbreak.hosts import registry
from loopbreak.report.by_tool import tool_json, tool_lines, tool_rows
from loopbreak.report.lines import json_line
from loopbreak.report.summary import Summary
from loopbreak.report.wording import counted, short_path
from loopbreak.scan import discovery
from loopbreak.scan.files import Source
from loopbreak.scan.findings import STEPS, ScannedRun
from loopbreak.scan.idle_sessions import with_idle_sessions
from loopbreak.scan.pool import scan_all
from loopbreak.scan.selection import Selection, each_once
from loopbreak.scan.study import ScanOptions
from loopbreak.transcripts.problems import Problem

_FOUND_LOOPS, _COULD_NOT_READ = 1, 2
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_WARNINGS_SHOWN = 10


class _Failure(click.ClickException):
    exit_code = _COULD_NOT_READ


@click.command()
@click.argument("paths", nargs=-1)
@click.option("--config", "config_file", metavar="FILE", help="Use the settings in this file alone.")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each run.")
@click.option("--html", "page_file", metavar="FILE", help="Also write a page with timelines.")
@click.option("--details", is_flag=True, help="Show arguments and results, with likely secrets masked.")
@click.option("--all", "everything", is_flag=True, help="List every loop and warning, not just the first.")
@since_option
@project_option
@click.option("--why", is_flag=True, help="Explain calls that were repeated with no verdict.")
@click.option("--by", type=click.Choice(["tool"]), help="Show each tool's calls, verdicts and wrong refusals instead.")
@click.option("--fail-on", type=click.Choice(STEPS), help="Exit with 1 on this verdict or a stronger one.")
def scan(
    paths: tuple[str, ...],
    config_file: str | None,
    as_json: bool,
    page_file: str | None,
    details: bool,
    everything: bool,
    since: float | None,
    project: Path | None,
    why: bool,
    by: str | None,
    fail_on: str | None,
) -> None:
    """Replay recorded runs, and show what the guard would have done. It only reads.

    PATHS are files, folders, or - for standard input. With none, it scans the transcripts that coding agents keep on
    this machine.
    """
    if by and why:
        raise click.UsageError("--by shows a table in the place of the runs, so it takes no --why")
    _spare_the_collector()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    options = ScanOptions(
        _config(config_file), timelines=page_file is not None, details=details, why=why, by_tool=bool(by)
    )
    sources = discovery.named(paths) if paths else discovery.on_this_machine()
    if page_file is not None:
        _check_page_file(page_file, sources)
    if not sources:
        folders = dict.fromkeys(short_path(str(folder)) for folder, _ in registry.transcript_places())
        _tell(f"No transcripts in {', '.join(folders)}. Name a file or folder to scan.")
    selection = Selection(since, partial(lies_in, project=project) if project else None)
    wanted = [source for source in sources if isinstance(source, Problem) or selection.may_hold(source)]
    summary = Summary(fail_on)
    problems = _scan(wanted, options, selection, summary, as_json)
    _tell_problems(problems, summary, everything or as_json)
    if selection.without_folder:
        _tell(f"--project left out {counted(selection.without_folder, 'run')} whose recording names no folder.")
    has_result = summary.runs or (sources and not summary.failures)
    if has_result and by:
        rows = tool_rows(summary.tool_counts)
        click.echo(tool_json(rows) if as_json else "\n".join(tool_lines(rows)))
    elif has_result and not as_json:
        _show(summary, why, everything)
    if page_file is not None and (summary.runs or not summary.failures):
        _write_page(page_file, summary, details)
    if summary.failures:
        sys.exit(_COULD_NOT_READ)
    if summary.fails:
        sys.exit(_FOUND_LOOPS)
    # A recording that shows no call at all is no use, and one that may hide a loop must not pass a check.
    if any(fail_on or (paths and not run.calls) for run in summary.unsure):
        sys.exit(_COULD_NOT_READ)


def _spare_the_collector() -> None:
    """A scan makes little cyclic garbage. Python would look for it all the time, and several times more at the exit."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def _config(file: str | None) -> Config:
    """A scan asks what the guard would do, so a mode that switches it off or hides it is not taken over."""
    try:
        if file is None:
            sources = layers(os.getcwd())
        else:
            sources = [] if file == os.devnull else [(file, read_file(file, trusted=True))]
        settings = combined(sources)
        only_reminds = file is not None and settings.get("mode") == "remind"
        config = Config(**{**settings, "mode": "remind" if only_reminds else "enforce"})
    except ConfigError as error:
        raise _Failure(printable(str(error))) from None
    files = [name for name, values in sources if name != MODE_VARIABLE and values.keys() - {"mode"}]
    if files and file is None:
        _tell(f"Using the settings in {' and '.join(map(short_path, files))}.")
    return config


def _scan(
    sources: Sequence[Source | Problem], options: ScanOptions, selection: Selection, summary: Summary, as_json: bool
) -> list[Problem]:
    problems: list[Problem] = []
    sizes = [source.size for source in sources if isinstance(source, Source)]
    size = None if None in sizes else sum(filter(None, sizes))
    # Lines of JSON on the same terminal would run into the bar.
    has_bar = sys.stderr.isatty() and not (as_json and sys.stdout.isatty())
    with _progress_bar(len(sizes), size) if has_bar else nullcontext() as advance:
        runs = _runs_among(scan_all(sources, options, advance or (lambda count: None)), problems)
        runs = with_idle_sessions(each_once(runs) if len(sources) > 1 else runs, settings_of(options.config))
        for run in filter(selection.keeps, runs):
            summary.add(run, keep=options.timelines or not (as_json or options.by_tool))
            if as_json and not options.by_tool:
                click.echo(json_line(run, options.why))
    summary.failures = sum(problem.is_error for problem in problems)
    return problems


def _progress_bar(files: int, size: int | None) -> AbstractContextManager[Callable[[int], None]]:
    from rich.console import Console  # Rich is slow to load, and a script that asks for JSON needs none of it.

    from loopbreak.report import terminal

    return terminal.progress_bar(Console(stderr=True), files, size)


def _show(summary: Summary, why: bool, everything: bool) -> None:
    from rich.console import Console

    from loopbreak.report import terminal

    console = Console(highlight=False)
    if why:
        terminal.show_misses(console, summary.misses, everything)
    terminal.show(console, summary, everything)


def _runs_among(found: Iterable[ScannedRun | Problem], problems: list[Problem]) -> Iterator[ScannedRun]:
    for each in found:
        if isinstance(each, Problem):
            problems.append(each)
        else:
            yield each


def _tell_problems(problems: list[Problem], summary: Summary, everything: bool) -> None:
    unsure = dict.fromkeys(
        f"{run.origin.file}: may hide a loop: the recording {run.blind_spot}" for run in summary.unsure
    )
    warnings = [*summary.notices, *unsure, *(str(problem) for problem in problems if not problem.is_error)]
    shown = warnings if everything else warnings[:_WARNINGS_SHOWN]
    for warning in shown:
        _tell(f"{click.style('warning:', fg='yellow')} {short_path(warning)}")
    if len(shown) < len(warnings):
        _tell(f"… and {counted(len(warnings) - len(shown), 'more warning')}; --all lists them.")
    for error in (problem for problem in problems if problem.is_error):
        _tell(f"{click.style('error:', fg='red', bold=True)} {short_path(str(error))}")


def _check_page_file(file: str, sources: Sequence[Source | Problem]) -> None:
    """Before the scan, which may take a while."""
    if not file or os.path.isdir(file) or not os.path.isdir(os.path.dirname(file) or "."):
        raise _Failure(f"--html {printable(file)}: name a file in a folder that exists")
    is_input = os.path.exists(file) and any(
        isinstance(source, Source) and source.size and os.path.samefile(source.path, file) for source in sources
    )
    # `scan --html a.jsonl b.jsonl` is an easy slip.
    if is_input or (os.path.isfile(file) and discovery.is_named_like_transcript(file)):
        raise _Failure(
            f"--html {printable(file)}: the page would overwrite a transcript; name a file such as report.html"
        )


def _write_page(file: str, summary: Summary, details: bool) -> None:
    from loopbreak.report.page import write_page

    try:
        with open(file, "w", encoding="utf-8", newline="\n", opener=_open_private if details else None) as out:
            write_page(summary, details, out)
    except OSError as error:
        raise _Failure(f"--html {printable(file)}: {error.strerror}") from None
    _tell(f"Wrote {short_path(file)}")


def _open_private(file: str, flags: int) -> int:
    """Also if an earlier page of that name was for all to read."""
    descriptor = os.open(file, flags, 0o600)
    if os.path.isfile(file):
        os.chmod(file, 0o600)
    return descriptor


def _tell(message: str) -> None:
    click.echo(message, err=True)
