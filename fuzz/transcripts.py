"""Fuzzes the transcript readers, the replay and the reports. No input may raise.

    pip install atheris && python fuzz/transcripts.py -max_total_time=300

Keep each finding as a test in tests/scan/.
"""

import io
import json
import random
import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

with atheris.instrument_imports(include=[f"loopbreak.{part}" for part in ("scan", "transcripts", "hosts", "report")]):
    from rich.console import Console
    from support.transcripts import COMPACT, FAILING, LAYOUTS, PROMPT, written

    from loopbreak import Config
    from loopbreak.report import lines, page, terminal
    from loopbreak.report.summary import Summary
    from loopbreak.scan import formats
    from loopbreak.scan.files import Source, scan_stream
    from loopbreak.scan.findings import ScannedRun
    from loopbreak.scan.study import ScanOptions

OPTIONS = ScanOptions(Config(), timelines=True, details=True)
ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1e19,
    1e308,
    float("nan"),
    10**400,
    "",
    "\ud800",
    "²",
    "0001-01-01",
    [],
    [[]],
    {},
    [{}],
]
PACKAGE = Path(formats.__file__).parents[2]
# The keys and types that the readers look for: quoted words of their source.
SOURCE = "".join(
    file.read_text() for files in ("scan/formats/*.py", "hosts/*/transcripts*.py") for file in PACKAGE.glob(files)
)
WORDS = sorted({word for word in SOURCE.split('"') if 0 < len(word) < 40 and " " not in word and "\n" not in word})
PAGE_EVERY = 50  # its template is compiled each time


def scan(data):
    summary = Summary()
    for found in scan_stream(
        io.BufferedReader(io.BytesIO(data)), Source("fuzz", len(data)), OPTIONS, lambda count: None
    ):
        if isinstance(found, ScannedRun):
            json.loads(lines.json_line(found), parse_constant=lambda name: sys.exit(f"{name} is not JSON"))
            summary.add(found, keep=True)
    if summary.looping and len(data) % PAGE_EVERY == 0:
        terminal.show(Console(file=io.TextIOWrapper(io.BytesIO(), "utf-8")), summary, everything=True)
        page.write_page(summary, True, io.TextIOWrapper(io.BytesIO(), "utf-8"))


def containers(value):
    if isinstance(value, (dict, list)):
        yield value
        for child in value.values() if isinstance(value, dict) else value:
            yield from containers(child)


def mutate(data, max_size, seed):
    """Mostly keeps the JSON sound and changes what is in it, since flipped bytes seldom get past the parser."""
    dice = random.Random(seed)
    try:
        documents = [json.loads(line) for line in data.splitlines()]
        holders = list(containers(documents))
    except (ValueError, RecursionError):
        documents = []
    if not documents or dice.random() < 0.2:
        return atheris.Mutate(data, max_size)
    holder = dice.choice(holders)
    values = [
        dice.choice(ODD_VALUES),
        dice.choice(WORDS),
        {dice.choice(WORDS): dice.choice(WORDS)},
        dice.choice(holders),
    ]
    value = json.loads(json.dumps(dice.choice(values)))
    if isinstance(holder, list):
        at = dice.randint(0, len(holder))
        holder[at : at + dice.randint(0, 1)] = [value]
    else:
        holder[dice.choice(list(holder) if holder and dice.random() < 0.6 else WORDS)] = value
    return "\n".join(map(json.dumps, documents)).encode()[:max_size]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for layout in LAYOUTS:
            text = written(layout, [PROMPT, FAILING, COMPACT, FAILING, FAILING])
            Path(corpus, layout).write_text(text)
            if text[1] == "\n":
                Path(corpus, f"{layout}-flat").write_text(json.dumps(json.loads(text)))
        atheris.Setup([*sys.argv, "-max_len=16000", corpus], scan, custom_mutator=mutate)
        atheris.Fuzz()
