"""Spans as the real OpenInference instrumentation writes them."""

import pytest
from support.sandbox import ROOT

pytestmark = pytest.mark.real_programs


@pytest.mark.parametrize(
    ("framework", "behaviour"),
    [("langchain", "errs"), ("langchain", "raises"), ("langchain", "works"), ("agents-sdk", "errs")],
)
def test_eight_equal_failures_are_a_loop_and_eight_answers_are_none(scan, sandbox, framework, behaviour):
    python, agent = ROOT / ".hosts/openinference/bin/python", ROOT / "tests/support/openinference_agent.py"
    run = scan.run(sandbox.run(python, agent, framework, behaviour).stdout)
    verdicts = [(found["call"], found["action"], found["rule"]) for found in run["verdicts"]]
    assert (run["calls"], scan.err) == (8, "")
    if behaviour == "works":
        # The agent's last reply is a chant.
        assert (verdicts, [found["rule"] for found in run["turn_verdicts"]]) == ([], ["chant"])
    else:
        assert verdicts[0] == (2, "refuse", "repeated-failure")
        assert run["loops"][0]["wasted_tokens"] == 6 * 1100
        assert "subagent" not in scan("run.jsonl")
