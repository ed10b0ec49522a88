"""The plugin in the real OpenClaw. It starts slowly, so each test shows several things in one installation."""

import json
import re
import shlex
import sys
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.commands import write as write_file
from support.openclaw import DONE, TOKENS, OpenClaw, script, shell, wait_for, wrapped
from support.sandbox import ROOT
from support.telegram import PERSON, Telegram

from loopbreak.core.messages import STOP_TAG
from loopbreak.stores import SQLiteStore

pytestmark = pytest.mark.real_programs

LOCAL = ("--local", "--session-id", "s1")
MAIN = ("--session-key", "agent:main:main")
REFUSED = "[loopbreak: not run] Do not call exec like that again: sh failed 2× in a row"
CHECK = shell("sh check.sh")
READ = ("read", {"path": "check.sh"})
INVALID = ("read", {})
RELOADED = "config hot reload applied"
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


def incidents(openclaw, rule=None):
    return [one for one in SQLiteStore(openclaw.sandbox.store_file).incidents() if rule in (None, one["rule"])]


def scanned(openclaw, session):
    done = openclaw.sandbox.loopbreak("scan", "--json")
    assert done.returncode == 0, done.stderr
    (run,) = [run for run in map(json.loads, done.stdout.splitlines()) if run["id"] == session]
    return run


def live_verdicts(results):
    return [(at, "refuse" if "[loopbreak: not run]" in results[at] else "remind") for at in marked(results)]


@pytest.fixture
def website(openclaw):
    """An empty one of our own. OpenClaw fetches from loopback only with its documented exception for one host."""
    folder = openclaw.sandbox.root / "site"
    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        openclaw.configure("tools.web.fetch.ssrfPolicy.allowedHostnames", ["127.0.0.1"])
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_local_runs_from_install_to_uninstall(openclaw, website):
    loops_are_ended_and_a_scan_agrees(openclaw, website)
    a_job_has_one_budget(openclaw)
    a_days_budget_counts_the_earlier_runs(openclaw)

    # Code mode. A longer yieldMs keeps a slow start in the foreground.
    openclaw.configure("tools.codeMode", True)
    openclaw.sandbox.run(sys.executable, ROOT / "skills/loop-circuit-breaker/check.py", "--set-threshold", "3")
    scripts = [script(f"await exec({{command: 'sh check.sh', yieldMs: 60000}}); return {n}") for n in range(4)]
    finished, results = openclaw.turn("scripts", [*scripts, *[("wait", {})] * ENDLESS], "--local", "--session-id", "s2")

    assert REFUSED.replace("2×", "3×") in results[3]
    assert take_runs(openclaw) == 3
    assert "Validation failed" in results[-1]
    assert len(results) < ENDLESS
    assert "loopbreak stopped the turn: wait failed" in finished.stderr
    (refused,) = [found for found in scanned(openclaw, "s2")["verdicts"] if found["call"] == 3]
    assert (refused["action"], refused["label"]) == ("refuse", "sh")

    assert follow(openclaw, "uninstall", "--force").returncode == 0
    assert not openclaw.plugin_folder.exists()
    finished, results = openclaw.turn("unguarded", scripts, *LOCAL)
    assert (finished.returncode, marked(results), take_runs(openclaw)) == (0, [], 4)


def loops_are_ended_and_a_scan_agrees(openclaw, website):
    healthy = [CHECK, CHECK, write("nearly"), CHECK, CHECK, write("fixed"), CHECK, write("broken again")]
    loops = [*[CHECK] * 3, *[READ] * 3, *[wrapped("agents_list")] * 3, write("nearly there")]
    missing = [wrapped("web_fetch", url=f"{website}/gone")] * 12
    finished, results = openclaw.turn("direct", [*healthy, *loops, *missing], *LOCAL)

    # The abort races with the next request, which may still bring the model the stop.
    assert len(results) == 22 or (len(results) == 23 and STOP_TAG in results.pop())
    live = live_verdicts(results)
    assert live == [(10, "refuse"), (13, "remind"), (16, "remind"), (20, "refuse"), (21, "refuse")]
    assert results[10].startswith(REFUSED) and results[10].endswith("You can call: read, edit.")
    assert results[13].startswith("echo ran")
    assert "read check.sh gave the same result 3×" in results[13]
    assert "agents_list gave the same result 3×" in results[16]
    assert take_runs(openclaw) == 5 + 2
    first, second = (re.search(r"CONTENT id=\W+(\w+).*failed \(404\)", result)[1] for result in results[18:20])
    assert first != second
    assert finished.returncode == 1
    assert "loopbreak stopped the turn: web_fetch 127.0.0.1 failed 2× in a row. It is a" in finished.stderr

    latest = incidents(openclaw)[0]
    assert (latest["conversation"], latest["rule"], latest["action"]) == ("openclaw:s1", "repeated-failure", "stop")
    assert (latest["project"], latest["resolution"]) == (str(openclaw.sandbox.project), "the agent ended")
    assert latest["transcript"] == str(openclaw.sandbox.home / ".openclaw/agents/main/agent/openclaw-agent.sqlite")
    run = scanned(openclaw, "s1")
    assert [(found["call"], found["action"]) for found in run["verdicts"]] == [*live, (22, "stop")]
    assert (run["refused_calls"], run["stopped_turns"]) == (4, 1)


def a_job_has_one_budget(openclaw):
    """The recipe of the manual, with a model that has no price."""
    (recipe,) = re.findall(r"^loopbreak (run .* openclaw agent .*)", (ROOT / "docs/unattended.md").read_text(), re.M)
    write_file(openclaw.sandbox.project / "night.toml", f"[rules.budget]\ntokens = {3 * TOKENS}\ncost = 5")
    openclaw.model.scripts["job"] = [shell(f"echo {n} >> ../runs") for n in range(ENDLESS)]
    finished = openclaw.sandbox.loopbreak(*shlex.split(recipe)[:-1], "Do task-job.")
    assert (finished.returncode, take_runs(openclaw)) == (3, 2), finished.stderr
    assert "loopbreak stopped the turn: this turn has used 330 of its 330 tokens" in finished.stderr
    assert "1 session" in finished.stderr and "1 turn stopped" in finished.stderr
    told = str(openclaw.model.requests[-1])
    assert told.count("cannot enforce rules.budget.cost") == 1 and "cannot enforce rules.budget.cost" in finished.stderr


def a_days_budget_counts_the_earlier_runs(openclaw):
    write_file(openclaw.sandbox.user_config, f"rules.budget.day.tokens = {3 * TOKENS}")
    openclaw.model.scripts["late"] = [shell("echo late >> ../runs")] * ENDLESS
    finished = openclaw.run("agent", "--local", "--session-id", "late", "--message", "Do task-late.")
    openclaw.sandbox.user_config.unlink()
    assert not (openclaw.sandbox.root / "runs").exists()
    assert "today's sessions have used their budget" in finished.stderr


def test_the_gateway(openclaw):
    telegram = Telegram()
    del openclaw.sandbox.env["OPENCLAW_SKIP_CHANNELS"]
    openclaw.configure("channels.telegram", telegram.settings)
    openclaw.configure("commands.ownerAllowFrom", [f"telegram:{PERSON}"])
    with telegram.server, openclaw.gateway() as log:
        an_invalid_arguments_loop_is_ended_and_explained(openclaw, telegram)
        an_unusable_file_is_named_in_the_chat(openclaw, telegram)
        status_and_unstick_reach_a_running_turn(openclaw)
        subagents_at_one_wall_get_the_parent_a_reminder(openclaw)
        a_stopped_subagent_hands_in_its_report(openclaw)
        agents_that_thank_each_other_are_stopped(openclaw, log)
        with_abort_off_the_run_goes_on(openclaw, log)
        assert not all(one["resolution"] for one in incidents(openclaw))
        a_stuck_engine_is_replaced(openclaw, log)
    assert all(one["resolution"] for one in incidents(openclaw))


def reconfigure(openclaw, log, **settings):
    """The Gateway loads the plugin afresh when its settings change."""
    for _ in range(10):
        start = len(log.read_text())
        openclaw.configure("plugins.entries.loopbreak.config", settings)
        wait_for(lambda start=start: re.search(f"{RELOADED}|still has active", log.read_text()[start:]))
        if RELOADED in log.read_text()[start:]:
            return
        time.sleep(2)
    pytest.fail("the Gateway stayed too busy to reload the plugin")


def an_invalid_arguments_loop_is_ended_and_explained(openclaw, telegram):
    openclaw.model.scripts["invalid"] = [INVALID] * ENDLESS
    telegram.say("Do task-invalid.")
    telegram.wait_for("loopbreak stopped the turn: read failed 4× in a row")
    telegram.wait_for("⚠️")  # OpenClaw's own word on the abort
    assert len(openclaw.model.results["invalid"]) < ENDLESS

    telegram.say("And now task-nothing?")
    telegram.wait_for(DONE)
    assert "Your previous turn was ended because read failed 4×" in str(openclaw.model.requests[-1])


def an_unusable_file_is_named_in_the_chat(openclaw, telegram):
    file = write_file(openclaw.sandbox.project / "loopbreak.toml", "mode = enforce")
    telegram.say("Hello.")
    telegram.wait_for("loopbreak is in remind mode until this is fixed")
    wait_for(lambda: telegram.replies.count(DONE) == 2)
    file.unlink()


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


def subagents_at_one_wall_get_the_parent_a_reminder(openclaw):
    openclaw.model.scripts["sub-wall"] = [CHECK]
    verbs = ("Do", "Finish", "Retry", "Solve")
    steps = [step for verb in verbs for step in (wrapped("sessions_spawn", task=f"{verb} task-sub-wall."), "Waiting.")]
    openclaw.turn("respawn", [*steps, "I give up."], "--session-key", "agent:main:parent")
    wait_for(lambda: len(openclaw.model.results["respawn"]) == 4 and len(openclaw.model.results["sub-wall"]) == 1)
    results = openclaw.model.results["respawn"]
    assert marked(results) == [3] and "3 subagents in a row ended the same way" in results[3]
    wait_for(lambda: len((openclaw.sandbox.root / "runs").read_text().splitlines()) == 4)
    take_runs(openclaw)


def a_stopped_subagent_hands_in_its_report(openclaw):
    report = ("structured_output", {"result": {"blocked": True}})
    openclaw.model.scripts["sub-report"] = [*[CHECK] * 5, READ, report]
    schema = {"type": "object", "properties": {"blocked": {"type": "boolean"}}}
    spawn = wrapped("sessions_spawn", task="Do task-sub-report.", collect=True, outputSchema=schema)

    def collect():
        child = json.loads(openclaw.model.results["collect"][0])["result"]["details"]["runId"]
        return wrapped("agents_wait", ids=[child], timeoutSeconds=200)

    _, results = openclaw.turn("collect", [spawn, collect], "--session-key", "agent:main:collector")
    assert json.loads(results[1])["result"]["details"]["completed"][0]["structured"] == {"blocked": True}
    assert "Report back now" in openclaw.model.results["sub-report"][5]
    assert take_runs(openclaw) == 2


def agents_that_thank_each_other_are_stopped(openclaw, log):
    """OpenClaw ends one such exchange by itself after five turns, so the limits are set below that."""
    file = openclaw.sandbox.project / "loopbreak.toml"

    def start_thanking(pair, limit):
        write_file(file, f"rules.idle-turns.{limit}")
        openclaw.turn("meet", [], "--session-key", f"agent:main:peer{pair}")
        thanks = wrapped("sessions_send", sessionKey=f"agent:main:peer{pair}", message="Thank you!")
        openclaw.turn("thank", [thanks], "--session-key", f"agent:main:polite{pair}")

    start_thanking(1, "remind_at = 2")
    wait_for(lambda: "[loopbreak] 2 automatic turns in a row" in str(openclaw.model.requests[-6:]))
    start_thanking(2, "stop_at = 3")
    wait_for(lambda: "loopbreak stopped the turn: 3 automatic turns in a row brought nothing new" in log.read_text())
    # OpenClaw sums the exchange up in one more run, and reloads no plugin while that lasts.
    wait_for(lambda: "stopReason=stop" in log.read_text().partition("3 automatic turns")[2])
    file.unlink()


def with_abort_off_the_run_goes_on(openclaw, log):
    reconfigure(openclaw, log, abort=False)
    finished, results = openclaw.turn("no-abort", [CHECK] * 8 + [INVALID] * 8, *MAIN)
    assert (finished.returncode, marked(results), take_runs(openclaw)) == (0, [2, 3, 4, 5, 6, 7], 2)
    assert len(results) == 16


def a_stuck_engine_is_replaced(openclaw, log):
    entry = openclaw.plugin_folder / "loopbreak/hosts/entry.py"
    entry.rename(entry.with_name("sound.py"))
    entry.write_text("import os, time; os.rename(__file__.replace('entry.py', 'sound.py'), __file__); time.sleep(900)")
    reconfigure(openclaw, log, abort=True)
    finished, results = openclaw.turn("stuck", [READ, *[CHECK] * 3], *MAIN)
    assert (finished.returncode, marked(results), take_runs(openclaw)) == (0, [3], 2)
    assert log.read_text().count("loopbreak starts its engine again: the engine did not answer in time") == 1


def test_a_heartbeat_that_refires_is_stopped_before_the_model_is_asked(openclaw):
    del openclaw.sandbox.env["OPENCLAW_SKIP_CRON"]
    openclaw.configure("agents.defaults.heartbeat", {"every": "5s", "target": "none"})
    write_file(openclaw.sandbox.user_config, "rules.idle-turns = { remind_at = 2, stop_at = 3 }")
    with openclaw.gateway() as log:
        wait_for(lambda: "loopbreak stopped the turn: 3 automatic turns in a row" in log.read_text())
        wait_for(lambda: len(openclaw.model.requests) > 2)
    first, second, next_one = map(str, openclaw.model.requests[:3])
    assert "[loopbreak]" not in first and "[loopbreak] 2 automatic turns in a row" in second
    assert "Your previous turn was ended because 3 automatic turns" in next_one
    (run,) = map(json.loads, openclaw.sandbox.loopbreak("scan", "--json").stdout.splitlines())
    assert [found["action"] for found in run["turn_verdicts"]][:2] == ["remind", "stop"]
