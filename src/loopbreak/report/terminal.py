"""A scan in the terminal. All text goes in as `Text`, which Rich never reads as markup."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.padding import Padding
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from loopbreak.core.messages import printable
from loopbreak.report import wording
from loopbreak.report.summary import Summary
from loopbreak.report.wording import counted, short_path
from loopbreak.scan.findings import Loop, Miss, ScannedRun, Spent

LOOPS_SHOWN = 20
_COSTLIEST_SHOWN = 5
_REDRAW_EVERY = 0.1
_INDENT = 9
_HEADING_WIDTH = 13
_BADGES = {"remind": "bold black on yellow", "refuse": "bold white on red", "stop": "bold white on magenta"}
_PROOFS = {
    True: ("right", "green", "did bring the same result again"),
    False: ("wrong", "bold red", "brought another result"),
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


def show(console: Console, summary: Summary, everything: bool) -> None:
    loops, calls = summary.loops(), counted(summary.calls, "call")
    for run, loop in loops if everything else loops[:LOOPS_SHOWN]:
        _show_loop(console, run, loop)
    if len(loops) > LOOPS_SHOWN and not everything:
        console.print(Text(f"… and {counted(len(loops) - LOOPS_SHOWN, 'smaller loop')}; --all lists them.\n", "dim"))
    for run in summary.guarded:
        if not run.loops:
            _show_heading(console, "guarded", wording.interventions(run), short_path(run.origin.file))
            console.print()
    _show_costliest(console, summary.costliest(), everything)
    if summary.is_all_clear:
        lacks = f" The recording lacks the arguments or result of {summary.incomplete:,}." if summary.incomplete else ""
        console.print(
            Text.assemble((f"{wording.without_loops(summary)} ({calls}).", "bold green"), lacks), soft_wrap=True
        )
        if summary.spent.has_usage:
            console.print(Text(f"Spent in all: {wording.spent(summary.spent)}."), soft_wrap=True)
        return
    found = f"{counted(len(loops), 'loop')} in {len(summary.looping):,} of {counted(summary.runs, 'run')}"
    console.print(Text(f"{found if loops else wording.without_loops(summary)} ({calls})", "bold"))
    console.print(Padding.indent(_totals(summary), 2))


def show_misses(console: Console, misses: list[tuple[ScannedRun, Miss]], everything: bool) -> None:
    misses = sorted(misses, key=lambda pair: pair[1].tries, reverse=True)
    for run, miss in misses if everything else misses[:LOOPS_SHOWN]:
        headline = f"{miss.label} ran {miss.tries:,}× from call {miss.call + 1:,} with no verdict"
        _show_heading(console, "silent", headline, f"{short_path(run.origin.file)}:{miss.line}")
        rows = _grid()
        rows.add_row("because", Text(printable(miss.cause)))
        rows.add_row("to catch it", "add this to loopbreak.toml:")
        console.print(Padding.indent(rows, _INDENT))
        for line in miss.setting.split("\n"):  # never wrapped, so that it can be copied
            console.print(Text(" " * (_INDENT + 4) + printable(line), "cyan"), soft_wrap=True)
        console.print()
    if len(misses) > LOOPS_SHOWN and not everything:
        console.print(Text(f"… and {counted(len(misses) - LOOPS_SHOWN, 'shorter repeat')}; --all lists them.\n", "dim"))
    if not misses:
        console.print("No call was made three times in one turn without a verdict.")


def _show_costliest(console: Console, runs: list[ScannedRun], everything: bool) -> None:
    if len(runs) < 2:
        return
    console.print(Text("Runs by cost", "bold"))
    for run in runs if everything else runs[:_COSTLIEST_SHOWN]:
        used = "" if run.spent.tokens is None else f"{wording.tokens(run.spent.tokens)} tokens"
        figures = f"{wording.money(run.spent) or 'price unknown':>13}  {used:>13}  "
        place = "  ".join(filter(None, (short_path(run.origin.file), _own_name(run))))
        console.print(Text.assemble(figures, (place, "dim")), soft_wrap=True)
    if len(runs) > _COSTLIEST_SHOWN and not everything:
        console.print(Text(f"… and {counted(len(runs) - _COSTLIEST_SHOWN, 'cheaper run')}; --all lists them.", "dim"))
    console.print()


def _own_name(run: ScannedRun) -> str | None:
    """None if the name of its file says the same."""
    name = wording.run_name(run)
    return name if name and name.rpartition("/")[2] not in run.origin.file else None


def _show_heading(console: Console, badge: str, headline: str, place: str) -> None:
    sign = Text(badge.upper().center(_INDENT - 1), _BADGES.get(badge, "bold reverse"))
    console.print(Text.assemble(sign, " ", (printable(headline), "bold")), soft_wrap=True)
    # On one line, however long, so that a terminal can make a link of it.
    console.print(Text(" " * _INDENT + place, "dim"), soft_wrap=True)


def _show_loop(console: Console, run: ScannedRun, loop: Loop) -> None:
    headline, first = loop.headline, loop.findings[0]
    _show_heading(console, loop.action, headline.reason, f"{short_path(run.origin.file)}:{first.line}")
    rows = _grid()
    if name := _own_name(run):
        rows.add_row("run", Text(name))
    is_named = headline.label in headline.reason or headline.event is not None
    rows.add_row(
        "rule", Text.assemble((headline.rule, "cyan"), "" if is_named else f", at {printable(headline.label)}")
    )
    rows.add_row("steps in", Text(_when(run, loop)))
    _add_losses(rows, loop.waste, loop.went_on)
    if run.spent.has_usage:
        rows.add_row("whole run", Text(wording.spent(run.spent)))
    if live := [finding.call for finding in loop.refusals if finding.was_live]:
        rows.add_row("guarded", f"loopbreak was there, and refused {wording.call_numbers(live)}")
    for borne_out, (heading, style, words) in _PROOFS.items():
        if calls := [found.call for found in loop.refusals if found.borne_out is borne_out and not found.was_live]:
            rows.add_row(Text(heading, f"not dim {style}"), Text(f"refused {wording.call_numbers(calls)} {words}"))
    for heading, detail in (("arguments", headline.arguments), ("result", headline.result)):
        if detail is not None:
            rows.add_row(heading, Text("\n".join(map(printable, detail.splitlines()))))
    console.print(Padding.indent(rows, _INDENT))
    console.print()


def _when(run: ScannedRun, loop: Loop) -> str:
    first = loop.findings[0]
    if loop.sessions:
        return f"after this session, number {first.count:,} of {loop.sessions:,} such in a row"
    words = wording.moment(first) + (f" of {run.calls:,}" if first.event is None or first.call else "")
    words += ", in a subagent" if loop.is_subagent else ""
    stop = next((finding for finding in loop.findings if finding.action == "stop"), None)
    if stop:
        words += f"; stops it {wording.moment(stop) if stop.event is None else f'at {run.origin.unit} {stop.line}'}"
    return words


def _add_losses(rows: Table, waste: Spent, went_on: Spent) -> None:
    if not waste.is_nothing:
        rows.add_row("spent after", Text(wording.spent(waste), "bold"))
    if not went_on.is_nothing:
        rows.add_row("went on for", Text(wording.spent(went_on), "bold"))
    elif waste.is_nothing:
        rows.add_row("spent after", "nothing")


def _totals(summary: Summary) -> Table:
    rows, waste, went_on = _grid(), summary.waste(), summary.went_on()
    if summary.looping:
        nouns = {"remind": "reminder", "refuse": "refusal", "stop": "stop"}
        rows.add_row("verdicts", ", ".join(counted(summary.actions[action], noun) for action, noun in nouns.items()))
        _add_losses(rows, waste, went_on)
        if lost := waste.calls + went_on.calls:
            rows.add_row("", f"{lost / summary.calls:.1%} of all calls")
    spenders = [loop.waste for _, loop in summary.loops() if loop.waste.steps]
    if len({(spent.seconds is None, spent.tokens is None) for spent in spenders}) > 1:
        rows.add_row("", Text("time and tokens only where the log records them", "dim"))
    if summary.spent.has_usage:
        rows.add_row("spent in all", wording.spent(summary.spent))
    if summary.guarded:
        rows.add_row("guarded", f"{wording.interventions(summary)}, in {counted(len(summary.guarded), 'run')}")
    if summary.unsure:
        rows.add_row("unsure", f"{counted(len(summary.unsure), 'run')} may hide a loop; the messages above say why")
    if summary.borne_out:
        rows.add_row("right", wording.track_record(summary.borne_out))
    if summary.incomplete:
        rows.add_row(
            "incomplete", f"the recording lacks the arguments or result of {counted(summary.incomplete, 'call')}"
        )
    if summary.failures:
        rows.add_row("left out", f"{summary.failures:,} that could not be read; see the errors")
    return rows


def _grid() -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True, min_width=_HEADING_WIDTH)
    grid.add_column(overflow="fold")
    return grid
