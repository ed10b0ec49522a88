import json
import sys

from support.sandbox import ROOT


def run(name, solved, outputs):
    events = [
        {"type": "call", "tool": "Bash", "args": {"command": "make"}, "output": text, "error": True} for text in outputs
    ]
    return json.dumps({"id": name, "resolved": solved, "events": events})


def test_the_scorer_tells_right_refusals_from_wrong_ones(sandbox):
    runs = [run("loop", False, "a" * 9), run("lucky", True, "aab"), run("healthy", True, "abc")]
    (sandbox.project / "runs.jsonl").write_text("\n".join(runs))
    (sandbox.project / "peers.json").write_text(json.dumps({"late": {"loop": [None, 7]}}))
    printed = sandbox.run(sys.executable, ROOT / "scripts/score.py", ".", "--show").stdout
    assert "3 runs, 15 calls; 1 hold a loop; 2 were solved without one" in printed
    assert "| loopbreak | 1 | 1 | 87.5% | 100.0% | 2 | 1 | 1 | 50.0% |" in printed
    assert "| late | 1 | 1 | 25.0% | 100.0% | 1 | 0 | 0 | 0.0% |" in printed
    assert "wrong refusal: lucky" in printed
