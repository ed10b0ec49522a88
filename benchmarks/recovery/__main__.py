"""What the guard does for a real model that plays whole tasks. docs/accuracy.md says how to run it, by hand."""

import argparse
import json
from collections import Counter
from pathlib import Path

from model import Model
from play import Run
from tasks import TASKS

from loopbreak import Config

UNGUARDED = "no guard"


def main():
    parser = argparse.ArgumentParser(prog="python benchmarks/recovery", description=__doc__)
    parser.add_argument("model", type=Path, help="a GGUF file of SmolLM3-3B")
    parser.add_argument("--config", type=Path, action="append", default=[], help="settings to play as one more arm")
    parser.add_argument("--tasks", type=int, default=len(TASKS), help="play only the first so many")
    parser.add_argument(
        "--may-speak", action="store_true", help="let the model answer in words, and not by a call alone"
    )
    parser.add_argument("--threads", type=int)
    parser.add_argument("--out", type=Path, default=Path(".recovery"), help="for log.jsonl and the kept replies")
    options = parser.parse_args()
    if options.tasks < 1:
        parser.error("--tasks must be 1 or more")

    arms = {
        UNGUARDED: {"config": Config(mode="off")},
        "loopbreak": {"config": Config()},
        "third identical call": {"config": Config(mode="off"), "end_at": 3},
        **{str(file): {"config": Config.load(file)} for file in options.config},
    }
    model = Model(options.model, options.threads, options.out / "replies", options.may_speak)
    solved, tokens = {arm: set() for arm in arms}, Counter()
    with open(options.out / "log.jsonl", "w") as log:
        for task in TASKS[: options.tasks]:
            for arm, guard in arms.items():
                run = Run(model, task, **guard)
                ending = run.play()
                tokens[arm] += sum(step["tokens"] for step in run.steps)
                if ending == "solved":
                    solved[arm].add(task.name)
                record = {"task": task.name, "arm": arm, "ending": ending, "steps": run.steps}
                print(json.dumps(record), file=log, flush=True)
                print(f"{task.name:16}{arm:24}{ending} at message {len(run.steps)}", flush=True)
    print_table(solved, tokens)


def print_table(solved, tokens):
    print(f"\n{'':24}{'Solved':>8}{'Lost':>8}{'Tokens':>10}")
    for arm, tasks in solved.items():
        lost = solved[UNGUARDED] - tasks
        print(f"{arm:24}{len(tasks):8}{len(lost):8}{tokens[arm]:10,}{tokens[arm] / tokens[UNGUARDED]:6.0%}")


if __name__ == "__main__":
    main()
