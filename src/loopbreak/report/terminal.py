"""A scan in the terminal. All text goes in as `Text`, which Rich never reads as markup."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.padding import Padding
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from loopbreak.report import wording
from loopbreak.report.summary import Summary, Waste
from loopbreak.report.wording import counted, printable
from loopbreak.scan.findings import Loop, ScannedRun

LOOPS_SHOWN = 20
_REDRAW_EVERY = 0.1
_INDENT = 9
_BADGES = {"remind": "bold black on yellow", "refuse": "bold white on red", "stop": "bold white on magenta"}
_PROOFS = {
    True: ("borne out", "green", "did bring the same result again"),
    False: ("not borne out", "bold red", "brought another result"),
    None: ("unknown", "yellow", "cannot be checked against the recording"),
}


@contextmanager
def progress_bar(console: Console, files: int, size: int | None) -> Iterator[Callable[[int], None]]:
    columns = (TextColumn(f"Scanning {counted(files, 'file')}"), BarColumn(), DownloadColumn(), TimeRemainingColumn())
    # No thread redraws it, as the workers may be forked from this process.
    with Progress(*columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False) as bar:
        task, drawn = bar.add_task("", total=size), time.monotonic()

        def advance(count: int) -> None:
            nonlocal drawn
            bar.advance(task, count)
            if time.monotonic() - drawn >= _REDRAW_EVERY:
                drawn = time.monotonic()
                bar.refresh()

        yield advance


def short_path(path: str) -> str:
    home = os.path.expanduser("~") + os.sep
    return printable(f"~{os.sep}{path.removeprefix(home)}" if path.startswith(home) else path)


def show(console: Console, summary: Summary, everything: bool) -> None:
    loops = summary.loops()
    scanned = f"{counted(summary.runs, 'run')} ({counted(summary.calls, 'call')})"
    if not loops:
        unsure = (
            f" The recording lacks the arguments or result of {summary.incomplete:,}." if summary.incomplete else ""
        )
        console.print(Text.assemble((f"No loops in {scanned}.", "bold green"), unsure), soft_wrap=True)
        return
    for run, loop in loops if everything else loops[:LOOPS_SHOWN]:
        _show_loop(console, run, loop)
    if len(loops) > LOOPS_SHOWN and not everything:
        console.print(Text(f"… and {counted(len(loops) - LOOPS_SHOWN, 'smaller loop')}; --all lists them.\n", "dim"))
    console.print(Text(f"{counted(len(loops), 'loop')} in {len(summary.looping):,} of {scanned}", "bold"))
    console.print(Padding.indent(_totals(summary), 2))


def _show_loop(console: Console, run: ScannedRun, loop: Loop) -> None:
    headline, first = loop.headline, loop.findings[0]
    badge = Text(loop.action.upper().center(_INDENT - 1), _BADGES[loop.action])
    console.print(Text.assemble(badge, " ", (printable(headline.reason), "bold")), soft_wrap=True)
    # On one line, however long, so that a terminal can make a link of it.
    console.print(Text(f"{' ' * _INDENT}{short_path(run.file)}:{first.line}", "dim"), soft_wrap=True)
    rows = _grid()
    name = wording.run_name(run)
    if name and name.rpartition("/")[2] not in run.file:
        rows.add_row("run", Text(name))
    about = "" if headline.label in headline.reason else f", at {printable(headline.label)}"
    rows.add_row("rule", Text.assemble((headline.rule, "cyan"), about))
    steps = f"at call {first.call + 1:,} of {run.calls:,}" + (", in a subagent" if loop.is_subagent else "")
    stop = next((finding for finding in loop.findings if finding.action == "stop"), None)
    rows.add_row("steps in", Text(steps + (f"; stops it at call {stop.call + 1:,}" if stop else "")))
    rows.add_row("spent after", Text(wording.spent(Waste.of([loop])), "bold") if loop.calls else Text("nothing"))
    for borne_out, (heading, style, words) in _PROOFS.items():
        if calls := [finding.call for finding in loop.refusals if finding.borne_out is borne_out]:
            rows.add_row(Text(heading, f"not dim {style}"), Text(f"refused {wording.call_numbers(calls)} {words}"))
    for heading, detail in (("arguments", headline.arguments), ("result", headline.result)):
        if detail is not None:
            rows.add_row(heading, Text("\n".join(map(printable, detail.splitlines()))))
    console.print(Padding.indent(rows, _INDENT))
    console.print()


def _totals(summary: Summary) -> Table:
    rows, waste = _grid(), summary.waste()
    nouns = {"remind": "reminder", "refuse": "refusal", "stop": "stop"}
    rows.add_row("verdicts", ", ".join(counted(summary.actions[action], noun) for action, noun in nouns.items()))
    share = f" ({waste.calls / summary.calls:.1%} of all calls)"
    rows.add_row("spent after", Text.assemble((wording.spent(waste), "bold"), share))
    spenders = [loop for _, loop in summary.loops() if loop.calls]
    if len({(loop.seconds is None, loop.tokens is None) for loop in spenders}) > 1:
        rows.add_row("", Text("time and tokens only where the log records them", "dim"))
    if summary.borne_out:
        rows.add_row("borne out", wording.track_record(summary.borne_out))
    if summary.incomplete:
        rows.add_row("incomplete", f"{counted(summary.incomplete, 'call')} without arguments or result")
    if summary.failures:
        rows.add_row("left out", f"{summary.failures:,} that could not be read; see the errors")
    return rows


def _grid() -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True, min_width=len("not borne out"))
    grid.add_column(overflow="fold")
    return grid
