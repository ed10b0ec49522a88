"""`loopbreak run` round the real agents."""

import shlex

import pytest
from support.claude_code import Counted, bash, failing_test
from support.codex import DIRECT_MODEL, Agent, Codex, shell
from support.commands import write
from support.sandbox import LOOPBREAK
from support.stores import wait_until

from loopbreak.stores import SQLiteStore

pytestmark = pytest.mark.real_programs


def headless(claude):
    return shlex.join(map(str, [*claude.argv(), "-p", "go"]))


def test_a_job_that_was_stopped_fails(claude, sandbox):
    claude.model.scripts["go"] = [failing_test(claude).call] * 9
    finished = sandbox.loopbreak("run", "--", "sh", "-c", headless(claude))
    assert finished.returncode == 3, finished.stderr
    assert "1 incident: 4 calls refused, 1 turn stopped" in finished.stderr and "npm test failed" in finished.stderr


def test_a_shell_loop_round_claude_is_capped(claude, sandbox):
    work = Counted(claude, 'echo "did $1"', name="work")
    claude.model.scripts["go"] = [step for n in range(20) for step in (bash(f"work {n}a"), bash(f"work {n}b"), "Done.")]
    config = write(sandbox.root / "ci.toml", "rules.budget.calls = 3")
    finished = sandbox.loopbreak("run", "--config", config, "--", "sh", "-c", f"while :; do {headless(claude)}; done")
    assert (finished.returncode, work.runs) == (3, 3), finished.stderr
    assert "ending the command: this run has used its budget of 3 calls" in finished.stderr


def test_codex_is_ended_when_it_goes_on_after_a_stop(sandbox, request):
    codex = Codex(sandbox)
    request.addfinalizer(codex.close)
    sandbox.offer("loopbreak", LOOPBREAK)
    sandbox.loopbreak("install", "codex")
    config = write(sandbox.root / "ci.toml", 'notify = "echo once >> notified"')
    codex.main = Agent(*[shell("cat absent.txt")] * 300)
    words = ("codex", "exec", "--model", DIRECT_MODEL, "--dangerously-bypass-hook-trust", "Do it.")
    finished = sandbox.loopbreak("run", "--config", config, "--", *words, env=codex.env)
    assert finished.returncode == 3 and codex.main.steps, finished.stderr
    assert "an agent went on after it was told to stop" in finished.stderr and "1 turn stopped" in finished.stderr
    assert all(one["resolution"] for one in SQLiteStore(sandbox.store_file).incidents())
    wait_until(lambda: (file := sandbox.project / "notified").exists() and file.read_text() == "once\n")
