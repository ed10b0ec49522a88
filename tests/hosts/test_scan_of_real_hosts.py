"""Each real host runs a loop without the guard, and a bare `loopbreak scan` finds it in what the host wrote."""

import json
from contextlib import closing

import pytest
from support import codex, gemini, openclaw

pytestmark = pytest.mark.real_programs

COMMAND = "ls no-such-file"
THIRD_TRY_ON = [(2, "refuse", "repeated-failure", True), (3, "refuse", "repeated-failure", True)]


def scan(sandbox, *argv, **options):
    done = sandbox.loopbreak("scan", "--json", *argv, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return [json.loads(line) for line in done.stdout.splitlines()]


def verdicts(run):
    return [(found["call"], found["action"], found["rule"], found["borne_out"]) for found in run["verdicts"]]


@pytest.mark.parametrize("model", [codex.DIRECT_MODEL, codex.CODE_MODE_MODEL])
def test_codex(sandbox, model):
    step = codex.shell(COMMAND) if model == codex.DIRECT_MODEL else codex.scripted("exec_command", {"cmd": COMMAND})
    with closing(codex.Codex(sandbox)) as host:
        host.run(*[step] * 4, model=model)
    [rollout], [events] = scan(sandbox), scan(sandbox, "-", input=host.process.stdout)
    assert verdicts(rollout) == verdicts(events) == THIRD_TRY_ON
    assert (rollout["id"], rollout["calls"], rollout["loops"][0]["wasted_tokens"]) == (events["id"], 4, 2 * 110)


def test_gemini(sandbox):
    with closing(gemini.Gemini(sandbox)) as host:
        host.run(*[gemini.shell(COMMAND)] * 4)
    [run] = scan(sandbox)
    assert (run["calls"], run["loops"][0]["wasted_tokens"]) == (4, 2 * 110)
    # Gemini CLI's own defaults stop a turn at its second refusal.
    assert verdicts(run) == [THIRD_TRY_ON[0], (3, "stop", "repeated-failure", True)]


def test_openclaw(sandbox):
    host = openclaw.OpenClaw(sandbox)
    # Long enough for the host to compress the row.
    steps = [openclaw.shell(f"seq 2000; {COMMAND}")] * 4
    with closing(host.server):
        host.turn("loop", steps, "--local", "--session-key", "agent:main:main")
    [run] = scan(sandbox)
    assert (run["format"], run["calls"], verdicts(run)) == ("openclaw-sqlite", 4, THIRD_TRY_ON)
    exported = host.run("sessions", "export-trajectory", "--session-key", "agent:main:main", "--output", "loop")
    assert exported.returncode == 0, exported.stderr
    [export] = scan(sandbox, ".openclaw/trajectory-exports")
    assert (export["id"], verdicts(export)) == (run["id"], THIRD_TRY_ON)
