"""Score the guard on recorded runs, with no labels: the recording says whether a refused call would have brought news.

    python scripts/score.py FILE_OR_FOLDER... [--show]

The files are in the trace format. A run's optional `resolved` says whether it passed its benchmark. A `peers.json` in a
folder adds other detectors: {detector: {run id: [first reminder, first refusal]}}, as call indexes or null.
docs/accuracy.md defines the columns.
"""

import argparse
import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from traces import read_runs

from loopbreak import Config
from loopbreak.scan.replay import replay

SHORTEST_LOOP = 6
# The judge must not share the engine's idea of sameness, so it has its own, which is crude on purpose.
VOLATILE = re.compile(
    "|".join(
        [
            r"\d{4}-\d{2}-\d{2}[T ][\d:_.Z+]+",
            r"\b\d{2}:\d{2}:\d{2}[\d.]*",
            r"\b\d+(\.\d+)? ?(ms|s|sec|seconds|min)\b",
            r"0x[\da-f]{6,}",
            r"/tmp/\S+",
            r"bash: line \d+",
            r"\bpid[ =:]+\d+",
            r"[\da-f]{8}-[\da-f-]{27}",
            r"\[cut sha256:\w+\]",
        ]
    )
)
WAITS = re.compile(r'\b(sleep|wait|BashOutput|TaskOutput)\b|"command": ""')
ERROR_WORDS = ("error", "not found", "no such file", "denied")


@dataclass
class Truth:
    solved: bool | None
    needless: list[bool] = field(default_factory=list)  # for each call: refusing it would have lost nothing
    in_loop: list[int] = field(default_factory=list)

    @property
    def healthy(self):
        return bool(self.solved) and not self.in_loop


def establish(run):
    truth, seen, errors, old_in_a_row = Truth(run.get("resolved")), set(), set(), 0
    for event in run["events"]:
        if event["type"] != "call":
            seen, errors, old_in_a_row = set(), set(), 0
            continue
        args = event["args"]
        meant = {key: args[key] for key in args if key != "description"} if isinstance(args, dict) else args
        call, result = json.dumps([event["tool"], meant], sort_keys=True), VOLATILE.sub("#", event["output"])
        failed = event.get("error")
        if failed is None:
            failed = any(word in result[:300].lower() for word in ERROR_WORDS)
        waits = WAITS.search(call)
        old = (call, result) in seen and not waits
        old_in_a_row = old_in_a_row + 1 if old else 0
        index = len(truth.needless)
        if old_in_a_row >= SHORTEST_LOOP:
            truth.in_loop += range(index + 1 - SHORTEST_LOOP if old_in_a_row == SHORTEST_LOOP else index, index + 1)
        truth.needless.append(old or (failed and result in errors and not waits))
        seen.add((call, result))
        if failed:
            errors.add(result)
    return truth


def percent(part, whole):
    return f"{100 * part / whole:.1f}%" if whole else "-"


def row(truths, firsts):
    refused = [(truths[run], at) for run, (_, at) in firsts.items() if at is not None and run in truths]
    healthy = [run for run, truth in truths.items() if truth.healthy]
    cut = sum(index >= at for truth, at in refused for index in truth.in_loop)
    return {
        "loops refused": sum(bool(truth.in_loop) and at <= truth.in_loop[-1] for truth, at in refused),
        "loop calls cut": percent(cut, sum(len(truth.in_loop) for truth in truths.values())),
        "runs refused": len(refused),
        "wrong first refusals": sum(not truth.needless[at] for truth, at in refused),
        "solved runs refused": sum(truth.healthy for truth, _ in refused),
        "solved runs disturbed": percent(sum(run in firsts for run in healthy), len(healthy)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--config", help="a loopbreak.toml to try in place of the defaults")
    parser.add_argument("--show", action="store_true", help="list the runs behind our misses")
    options = parser.parse_args()
    config = Config.load(options.config) if options.config else Config()

    truths, ours, refusals, stopped = {}, {}, [], 0
    for run in read_runs(options.paths):
        truth = truths[run["id"]] = establish(run)
        verdicts = list(replay(run["events"], config))
        refused = [index for index, verdict in verdicts if verdict.action != "remind"]
        refusals += [truth.needless[index] for index in refused]
        stopped += truth.healthy and any(verdict.action == "stop" for _, verdict in verdicts)
        if verdicts:
            ours[run["id"]] = (verdicts[0][0], refused[0] if refused else None)
        if options.show:
            for miss, holds in {
                "loop not refused": truth.in_loop and not (refused and refused[0] <= truth.in_loop[-1]),
                "wrong refusal": not all(truth.needless[index] for index in refused),
                "solved run disturbed": truth.healthy and verdicts,
            }.items():
                if holds:
                    print(f"{miss}: {run['id']}")

    detectors = {"loopbreak": ours}
    for peers in (path / "peers.json" for path in options.paths):
        if peers.is_file():
            detectors |= json.loads(peers.read_text())
    rows = {name: row(truths, firsts) for name, firsts in detectors.items()}
    every = truths.values()
    print(
        f"{len(truths):,} runs, {sum(len(truth.needless) for truth in every):,} calls; "
        f"{sum(bool(truth.in_loop) for truth in every)} hold a loop; "
        f"{sum(truth.healthy for truth in every):,} were solved without one\n"
    )
    print("| detector |", " | ".join(rows["loopbreak"]), "|")
    print("| --- " * (len(rows["loopbreak"]) + 1) + "|")
    for name, values in rows.items():
        print(f"| {name} |", " | ".join(map(str, values.values())), "|")
    print(f"\nloopbreak: {refusals.count(False)} of {len(refusals)} refusals wrong; {stopped} solved runs stopped")


if __name__ == "__main__":
    main()
