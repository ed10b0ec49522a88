"""A scan as one page that needs no other file and no network."""

import base64
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import IO

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from loopbreak import __version__
from loopbreak.report import wording
from loopbreak.report.summary import Summary, Waste
from loopbreak.scan.findings import CallKind, Finding, Loop, ScannedRun

# Calls further than this from any verdict are left out of a timeline, so that a long run's page stays light.
_REACH = 120
_LEGEND = {
    CallKind.NEWS: "news",
    CallKind.CHANGE: "change",
    CallKind.WAIT: "wait",
    CallKind.REPEAT: "repeat",
    CallKind.FAILURE: "failure",
    CallKind.UNJUDGED: "not judged",
}


@dataclass(frozen=True, slots=True)
class _Cell:
    call: int
    kind: CallKind
    label: str
    is_wasted: bool
    follows_prompt: bool
    finding: Finding | None


@dataclass(frozen=True, slots=True)
class _Section:
    run: ScannedRun
    name: str
    file: str
    loops: list[Loop]  # the worst first
    waste: Waste


def write_page(summary: Summary, details: bool, out: IO[str]) -> None:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(
        {
            name: getattr(wording, name)
            for name in ("printable", "counted", "duration", "tokens", "spent", "call_numbers")
        }
    )
    sections = sorted((_section(run, details) for run in summary.looping), key=_weight, reverse=True)
    style, script = _asset("page.css"), _asset("page.js")
    page = environment.from_string(_asset("page.html")).generate(
        summary=summary,
        waste=summary.waste(),
        sections=sections,
        cells=_cells,
        waste_of=Waste.of,
        legend=_LEGEND,
        details=details,
        version=__version__,
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}",
    )
    out.writelines(page)


def _section(run: ScannedRun, details: bool) -> _Section:
    # A folder's name may tell whose machine it was, and what they were working on.
    file = wording.printable(run.file if details else os.path.basename(run.file))
    name = wording.run_name(run) or ""
    loops = sorted(run.loops, key=lambda loop: loop.weight, reverse=True)
    return _Section(run, name if name and not name.startswith("#") else file + name, file, loops, Waste.of(loops))


def _weight(section: _Section) -> tuple[float, ...]:
    return section.waste.calls, *section.loops[0].weight


def _cells(run: ScannedRun) -> Iterator[_Cell | int]:
    """A number stands for that many calls left out."""
    timeline, findings = run.timeline, {finding.call: finding for finding in run.findings}
    assert timeline
    drawn = 0
    for call in findings:
        if call - _REACH > drawn:
            yield call - _REACH - drawn
            drawn = call - _REACH
        for index in range(drawn, min(call + _REACH + 1, run.calls)):
            kind, follows_prompt = CallKind(timeline.kinds[index]), index > 0 and index in timeline.prompts
            yield _Cell(
                index, kind, timeline.labels[index], bool(timeline.wasted[index]), follows_prompt, findings.get(index)
            )
            drawn = index + 1
    if drawn < run.calls:
        yield run.calls - drawn


def _asset(name: str) -> str:
    return files("loopbreak.report").joinpath(name).read_text("utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
