"""The plugin in the real OpenClaw. It starts slowly, so each test shows several things in one installation."""

import shlex

import pytest
from support.openclaw import DONE, OpenClaw, script, shell, wait_for
from support.telegram import Telegram

from loopbreak.stores import SQLiteStore

pytestmark = pytest.mark.real_programs

LOCAL = ("--local", "--session-id", "s1")
MAIN = ("--session-key", "agent:main:main")
REFUSED = "[loopbreak: not run] sh failed 2× in a row"
CHECK = shell("sh check.sh")
READ = ("read", {"path": "check.sh"})
INVALID = ("read", {})
# An abort is not awaited, so a model that answers at once gets in a few more calls on a busy machine.
ENDLESS = 200


@pytest.fixture
def openclaw(sandbox):
    """Installed as a user would: by our command, and then by the one that it prints."""
    openclaw = OpenClaw(sandbox)
    (sandbox.project / "check.sh").write_text("echo ran >> ../runs; grep -q fixed code.txt || exit 3\n")
    (sandbox.project / "code.txt").write_text("broken\n")
    given = follow(openclaw, "install", "--force", "--accept-capabilities")
    assert "Installed plugin: loopbreak" in given.stdout, given.stdout + given.stderr
    yield openclaw
    openclaw.server.close()
    assert not sandbox.store_file.with_name("faults.log").exists()


def follow(openclaw, verb, *consents):
    said = openclaw.sandbox.loopbreak(verb, "openclaw", env={"COLUMNS": "1000"})
    assert said.returncode == 0, said.stdout + said.stderr
    command = f"openclaw plugins {verb}"
    (line,) = [line for line in said.stdout.splitlines() if command in line]
    return openclaw.run(*shlex.split(line[line.index(command) :])[1:], *consents)


def take_runs(openclaw):
    """How often check.sh has really run since the last look."""
    runs = openclaw.sandbox.root / "runs"
    count = len(runs.read_text().splitlines())
    runs.unlink()
    return count


def marked(results):
    return [index for index, result in enumerate(results) if "[loopbreak" in result]


def write(content):
    return ("write", {"path": "code.txt", "content": content})


def test_local_runs_from_install_to_uninstall(openclaw):
    healthy = [CHECK, CHECK, write("nearly"), CHECK, CHECK, write("fixed"), CHECK, write("broken again")]
    wrapped = ("tool_call", {"id": "agents_list", "args": {}})
    finished, results = openclaw.turn("direct", [*healthy, *[READ] * 3, *[wrapped] * 3, *[CHECK] * 20], *LOCAL)

    assert marked(results) == [10, 13, 16, 17, 18]
    assert results[10].startswith("echo ran")
    assert "[loopbreak] read check.sh gave the same result 3×" in results[10]
    assert "[loopbreak] agents_list gave the same result 3×" in results[13]
    assert results[16].startswith(REFUSED)
    assert "tell the user what the error is and offer to fix the arguments, skip the step or abort" in results[16]
    assert take_runs(openclaw) == 5 + 2
    assert len(results) == 19
    assert finished.returncode == 1
    assert "loopbreak ended this run: sh failed 2× in a row" in finished.stderr
    latest = SQLiteStore(openclaw.sandbox.store_file).incidents("openclaw:s1")[0]
    assert (latest["event"], latest["rule"], latest["action"]) == ("LOOP_DETECTED", "repeated-failure", "stop")

    # Code mode. A longer yieldMs keeps a slow start in the foreground.
    openclaw.configure("tools.codeMode", True)
    scripts = [script(f"await exec({{command: 'sh check.sh', yieldMs: 60000}}); return {n}") for n in range(3)]
    finished, results = openclaw.turn("scripts", [*scripts, *[("wait", {})] * ENDLESS], *LOCAL)

    assert marked(results) == [2]
    assert REFUSED in results[2]
    assert take_runs(openclaw) == 2
    assert "Validation failed" in results[-1]
    assert len(results) < ENDLESS
    assert "loopbreak ended this run: wait failed 5× in a row" in finished.stderr

    assert follow(openclaw, "uninstall", "--force").returncode == 0
    assert not openclaw.plugin_folder.exists()
    finished, results = openclaw.turn("unguarded", scripts, *LOCAL)
    assert (finished.returncode, marked(results), take_runs(openclaw)) == (0, [], 3)


def test_the_gateway(openclaw):
    telegram = Telegram()
    del openclaw.sandbox.env["OPENCLAW_SKIP_CHANNELS"]
    openclaw.configure("channels.telegram", telegram.settings)
    openclaw.configure("plugins.entries.loopbreak.config", {"explainInChannels": True})
    with telegram.server, openclaw.gateway() as log:
        an_invalid_arguments_loop_is_ended_and_explained(openclaw, telegram)
        status_and_unstick_reach_a_running_turn(openclaw)
        with_abort_off_the_run_goes_on(openclaw, log)
        a_failing_engine_lets_calls_through(openclaw, log, "raise SystemExit(1)", "stopped")
        a_failing_engine_lets_calls_through(openclaw, log, "import time; time.sleep(900)", "did not answer")


def reconfigure(openclaw, log, **settings):
    """The Gateway loads the plugin afresh when its settings change."""
    reloads = log.read_text().count("config hot reload applied")
    openclaw.configure("plugins.entries.loopbreak.config", settings)
    wait_for(lambda: log.read_text().count("config hot reload applied") > reloads)


def an_invalid_arguments_loop_is_ended_and_explained(openclaw, telegram):
    openclaw.model.scripts["invalid"] = [INVALID] * ENDLESS
    assert telegram.chat("Do task-invalid.").startswith("loopbreak ended this run: read failed 5× in a row")
    assert len(openclaw.model.results["invalid"]) < ENDLESS

    assert telegram.chat("And now task-nothing?") == DONE
    assert "Your previous turn was ended because read failed 5×" in str(openclaw.model.requests[-1])


def status_and_unstick_reach_a_running_turn(openclaw):
    seen = {}

    def unstick():
        seen["status"] = openclaw.sandbox.loopbreak("status").stdout
        seen["unstick"] = openclaw.sandbox.loopbreak("unstick")
        return CHECK

    finished, results = openclaw.turn("unstick", [CHECK, CHECK, CHECK, unstick], *MAIN)
    assert "sh failed 2× in a row" in seen["status"]
    assert seen["unstick"].returncode == 0, seen["unstick"].stderr
    assert (finished.returncode, marked(results), take_runs(openclaw)) == (0, [2], 3)


def with_abort_off_the_run_goes_on(openclaw, log):
    reconfigure(openclaw, log, abort=False)
    finished, results = openclaw.turn("no-abort", [CHECK] * 8 + [INVALID] * 8, *MAIN)
    assert (finished.returncode, marked(results), take_runs(openclaw)) == (0, [2, 3, 4, 5, 6, 7], 2)
    assert len(results) == 16


def a_failing_engine_lets_calls_through(openclaw, log, code, complaint):
    (openclaw.plugin_folder / "loopbreak/hosts/entry.py").write_text(code)
    reconfigure(openclaw, log, explainInChannels=complaint == "stopped")
    finished, results = openclaw.turn(complaint.replace(" ", "-"), [CHECK] * 4, *MAIN)
    assert (finished.returncode, take_runs(openclaw)) == (0, 4)
    assert results == ["(no output)\n\n(Command exited with code 3)"] * 4
    assert log.read_text().count(f"loopbreak is letting all calls through: the engine {complaint}") == 1
