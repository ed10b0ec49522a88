"""The recipes on `Turn` in the examples for Agno, LlamaIndex and Microsoft Agent Framework."""

import json
from pathlib import Path

import pytest
from support.examples import blocks
from support.framework_suite import DEPLOY, READ, REFUSED, results
from support.sandbox import ROOT, installed

pytestmark = [
    pytest.mark.real_programs,
    pytest.mark.parametrize("example", ["agno_agent", "llama_index_agent", "microsoft_agent"]),
]


def run_python(sandbox, *argv):
    env = {"PYTHONPATH": f"{ROOT / 'src'}:{ROOT / 'examples'}", "AGNO_TELEMETRY": "false", "OTEL_SDK_DISABLED": "true"}
    done = sandbox.run(installed("recipes/bin/python"), *argv, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_example_prints_what_the_docs_say(sandbox, example):
    lines = run_python(sandbox, ROOT / f"examples/{example}.py").splitlines(True)
    assert (
        "".join(line for line in lines if line.startswith(("deploying", "stopped:")))
        == blocks("frameworks.md", "text")[0]
    )


def test_the_model_gets_reminders_and_refusals_and_is_not_asked_after_the_stop(sandbox, model, example):
    prompt = model.script("go", [*[READ] * 3, *[DEPLOY] * 30])
    printed = run_python(sandbox, Path(__file__).parent / "own_environments/recipe_runs.py", example, model.url, prompt)

    assert json.loads(printed.splitlines()[-1]) == {
        "ran": ["read_file"] * 3 + ["deploy"] * 2,
        "stop": "repeated-failure",
    }
    assert len(model.requests) == 8
    texts = results(model.requests[-1])
    assert [text.count("[loopbreak] ") for text in texts[:3]] == [0, 0, 1]
    assert [REFUSED in text for text in texts[3:]] == [False] * 2 + [True] * 2
