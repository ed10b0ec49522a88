"""No process of ours hangs: not on the user's slow pattern, and not on anything else."""

import json
import signal
import subprocess
import sys
import threading
import time

import pytest
from support.agent import fails, play
from support.commands import write
from support.sandbox import LOOPBREAK, ROOT, installed
from support.sessions import fail_in

from loopbreak.core.general_profile import GENERAL
from loopbreak.hooks import faults
from loopbreak.hooks.session import Session
from loopbreak.hosts import process
from loopbreak.runtime import deadlines
from loopbreak.stores import SQLiteStore
from loopbreak.stores.resident import ResidentStore

SLOW = r"(\w+\s?)+ took \d+"
SENTENCE = "The build could not find the module that the configuration names anywhere in the project."
NAMED = f"skips the noise pattern '{SLOW}'"
ENTRY = ["-I", "-S", ROOT / "src/loopbreak/hosts/entry.py", "claude-code"]
CALL = {"type": "call", "tool": "Bash", "args": {"command": "make"}, "output": SENTENCE, "error": True}


@pytest.fixture
def slow(sandbox):
    sandbox.env["CLAUDE_CODE_SESSION_ID"] = "s"
    write(sandbox.project / "loopbreak.toml", f"noise = ['{SLOW}']")
    return sandbox


def hook(sandbox, name, number, **more):
    call = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_use_id": f"call{number}"}
    return {"session_id": "s", "cwd": str(sandbox.project), "hook_event_name": name, **call, **more}


def three_tries(sandbox):
    failures = [hook(sandbox, "PostToolUseFailure", number, error=f"Exit code 2\n{SENTENCE}") for number in range(2)]
    return [json.dumps(event) for event in (*failures, hook(sandbox, "PreToolUse", 2))]


@pytest.mark.posix("it needs signals")
@pytest.mark.parametrize("way", ["hook", "serve", pytest.param("python39", marks=pytest.mark.real_programs)])
def test_a_host_names_the_slow_pattern_once_and_goes_on_guarding(slow, way):
    events = three_tries(slow)
    command = [installed("python39/bin/python3") if way == "python39" else sys.executable, *ENTRY]
    if way == "serve":
        answers = slow.run(*command, "serve", input="\n".join(events)).stdout.splitlines()
    else:
        answers = [slow.run(*command, input=event).stdout or "{}" for event in events]
    first, second, third = map(json.loads, answers)
    assert NAMED in first["systemMessage"] and "systemMessage" not in second
    assert third["hookSpecificOutput"]["permissionDecision"] == "deny"


@pytest.mark.posix("it needs signals")
def test_judge_names_it(slow):
    finished = slow.loopbreak("judge", input=f"{json.dumps({**CALL, 'session': 's'})}\n" * 4)
    answers = [json.loads(line) for line in finished.stdout.splitlines()]
    assert NAMED in answers[0]["notice"] and answers[-1]["action"] == "refuse"


@pytest.mark.posix("it needs signals")
def test_scan_names_it(slow):
    trace = write(slow.project / "run.jsonl", json.dumps({"id": "run", "events": [CALL] * 4}))
    finished = slow.loopbreak("scan", trace, "--fail-on", "refuse", env={"COLUMNS": "300"})
    assert (finished.stdout + finished.stderr).count(NAMED) == 1 and finished.returncode == 1


@pytest.mark.posix("it needs signals")
def test_the_skill_names_it(slow):
    check = ROOT / "skills/loop-circuit-breaker/check.py"
    finished = slow.run(sys.executable, check, "--record", "--tool", "make", "--error", SENTENCE)
    assert NAMED in finished.stderr and "Recorded" in finished.stdout


@pytest.mark.posix("it needs signals")
def test_the_mcp_proxy_names_it_and_passes_the_result_on(slow):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "make"}}
    response = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": SENTENCE}]}})
    server = ("sh", "-c", 'read -r line; echo "$0"', response)
    finished = slow.run(LOOPBREAK, "mcp", "--", *server, input=f"{json.dumps(request)}\n")
    assert NAMED in finished.stderr and finished.stdout == f"{response}\n"


@pytest.mark.posix("it needs signals")
def test_a_guard_names_it_and_keeps_the_other_patterns(caplog, monkeypatch):
    monkeypatch.setattr(deadlines, "slow_patterns", set())
    monkeypatch.setattr(deadlines, "PATTERN_SECONDS", 0.05)
    steps = [fails(output=f"{SENTENCE} [{word}]") for word in ("red", "green", "blue", "black")]
    assert play(steps, noise=[SLOW, r"\[\w+\]"], retries={"unknown": 1}) == "..XX"
    assert caplog.text.count(NAMED) == 1


@pytest.mark.posix("it needs signals")
def test_a_pattern_leaves_the_programs_own_timer_alone_and_works_in_any_thread():
    steps, marks = [fails(output=f"not found [{word}]") for word in ("red", "green", "blue")], []
    thread = threading.Thread(target=lambda: marks.append(play(steps, noise=[r"\[\w+\]"], retries={"unknown": 1})))
    thread.start()
    thread.join()
    earlier = signal.signal(signal.SIGVTALRM, own := lambda number, frame: None)
    try:
        marks.append(play(steps, noise=[r"\[\w+\]"], retries={"unknown": 1}))
        assert signal.getsignal(signal.SIGVTALRM) is own
    finally:
        signal.signal(signal.SIGVTALRM, earlier)
    assert marks == ["..X", "..X"]


@pytest.mark.posix("it needs signals")
@pytest.mark.parametrize("kind", [SQLiteStore, ResidentStore])
def test_a_step_that_hangs_is_given_up_and_logged_and_may_have_been_the_fix(sandbox, monkeypatch, kind):
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s")
    store = kind()

    def session():
        return Session(store, "claude-code", "s", str(sandbox.project), GENERAL)

    assert fail_in(session(), 3) == "..X"
    with monkeypatch.context() as patch:
        patch.setattr(deadlines, "STEP_SECONDS", 0.3)
        patch.setattr("loopbreak.core.engine.Engine.read", lambda *_: time.sleep(600))
        event = hook(sandbox, "PostToolUse", 1, id=7, tool_response="fixed")
        assert process.answer("claude-code", json.dumps(event).encode(), store) == (7, {})
    with open(faults.log_file()) as log:
        assert "a step took more than 0.3 s" in log.read()
    assert fail_in(session(), 2) == ".X"


@pytest.mark.parametrize(
    ("timers", "status"),
    [
        pytest.param("pass", 0, marks=pytest.mark.posix("it needs signals")),
        ("vars(deadlines.signal).pop('setitimer', None)", 1),
    ],
)
def test_a_hook_whose_input_never_ends_does_not_wait_for_ever(sandbox, timers, status):
    """Windows has no timers."""
    program = f"from loopbreak.runtime import deadlines; deadlines.STEP_SECONDS = 0.2; {timers}; "
    program += "from loopbreak.hosts import process; process.main('codex')"
    options = {"env": sandbox.env, "stdin": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", program], **options) as process:
        assert process.wait(120) == status
