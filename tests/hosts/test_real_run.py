"""`loopbreak run` round the real agents."""

import shlex
from contextlib import closing

import pytest
from support import chat_model, copilot, gemini, opencode
from support.claude_code import Counted, bash
from support.codex import DIRECT_MODEL, Agent, Codex, shell
from support.command_hooks import add_failing_check
from support.commands import write
from support.examples import blocks
from support.sandbox import LOOPBREAK
from support.stores import wait_until

from loopbreak.stores import SQLiteStore

pytestmark = pytest.mark.real_programs

TRIES = 5


def headless(claude):
    return shlex.join(map(str, [*claude.argv(), "-p", "go"]))


def follow_the_recipe(sandbox, host, env=None):
    """That of docs/unattended.md, with a model that keeps running `./check`. Gives the process."""
    [recipe] = [block for block in blocks("unattended.md", "sh") if f"loopbreak install {host}" in block]
    checks = add_failing_check(sandbox)
    sandbox.offer("loopbreak", LOOPBREAK)
    finished = sandbox.run("/bin/sh", "-ec", recipe, env=env, timeout=400)
    assert (finished.returncode, checks()) == (3, 2), finished.stdout + finished.stderr
    assert "1 turn stopped" in finished.stderr and "check failed 2× in a row" in finished.stderr
    return finished


def test_the_recipe_for_claude_code(claude, sandbox):
    sandbox.offer("claude", claude.program)
    claude.model.scripts["Fix the tests."] = [bash("./check")] * TRIES
    finished = follow_the_recipe(sandbox, "claude-code")
    assert finished.stdout.splitlines()[-1].startswith("loopbreak stopped the turn")
    assert "1 session, 5 calls, 75 tokens" in finished.stderr and "3 calls refused" in finished.stderr


def test_the_recipe_for_codex(sandbox):
    with closing(Codex(sandbox)) as host:
        config = host.folder / "config.toml"
        config.write_text(f'model = "{DIRECT_MODEL}"\n{config.read_text()}')
        host.main = Agent(*[shell("./check")] * TRIES)
        assert str(host.folder / "sessions") in follow_the_recipe(sandbox, "codex", host.env).stderr


def test_the_recipe_for_gemini_under_github_actions(sandbox):
    with closing(gemini.Gemini(sandbox)) as host:
        del host.env["GEMINI_CLI_TRUST_WORKSPACE"]
        host.main = gemini.Agent(*[gemini.shell("./check")] * TRIES)
        follow_the_recipe(sandbox, "gemini", {**host.env, "GEMINI_MODEL": "gemini-2.5-pro", "GITHUB_SHA": "0" * 40})


@pytest.mark.parametrize(
    ("name", "start", "call"),
    [
        ("opencode", opencode.Opencode, opencode.shell("./check")),
        ("opencode", opencode.Opencode2, opencode.Opencode2.shell("./check")),
        ("copilot", copilot.Copilot, copilot.shell("./check")),
    ],
    ids=["opencode", "opencode2", "copilot"],
)
def test_the_recipe_for(sandbox, name, start, call):
    with closing(start(sandbox)) as host:
        host.model.main = chat_model.Script(*[call] * TRIES)
        follow_the_recipe(sandbox, name, host.env)


def test_a_shell_loop_round_claude_is_capped(claude, sandbox):
    work = Counted(claude, 'echo "did $1"', name="work")
    claude.model.scripts["go"] = [step for n in range(20) for step in (bash(f"work {n}a"), bash(f"work {n}b"), "Done.")]
    config = write(sandbox.root / "ci.toml", "rules.budget.calls = 3")
    finished = sandbox.loopbreak("run", "--config", config, "--", "sh", "-c", f"while :; do {headless(claude)}; done")
    assert (finished.returncode, work.runs) == (3, 3), finished.stderr
    assert "ending the command: this run has used its budget of 3 calls" in finished.stderr


def test_a_token_budget_spans_the_sessions_of_a_shell_loop(claude, sandbox):
    claude.configure("rules.budget.tokens = 38")
    finished = sandbox.loopbreak("run", "--", "sh", "-c", f"while :; do {headless(claude)}; done")
    assert (finished.returncode, len(claude.model.requests)) == (3, 3), finished.stderr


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
