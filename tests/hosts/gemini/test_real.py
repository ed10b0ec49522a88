"""The real Gemini CLI with our hooks installed. In `steps`, a dot is a call that ran and an x one that we refused."""

import pytest
from support.command_hooks import (
    Terminal,
    add_failing_check,
    install,
    point_hooks_at,
    scan,
    scanned_reminders,
    scanned_steps,
    steps,
)
from support.gemini import Agent, Gemini, shell, tool

from loopbreak.stores import SQLiteStore

pytestmark = pytest.mark.real_programs

CHECK = shell("./check")
READ = tool("read_file", file_path="state.txt")


@pytest.fixture
def gemini(sandbox):
    host = Gemini(sandbox)
    host.checks = add_failing_check(sandbox)
    install(sandbox, "gemini")
    yield host
    host.close()
    assert not sandbox.store_file.with_name("faults.log").exists()


def replace(old, new):
    return tool("replace", file_path="state.txt", instruction="Change it.", old_string=old, new_string=new)


def test_a_loop_is_refused_and_stopped_before_geminis_own_detector_until_uninstall(gemini, sandbox):
    model = gemini.run(*[CHECK] * 6)
    assert (steps(model.results), gemini.checks(), len(model.steps)) == ("..x", 2, 2)
    assert "The turn ends here: check failed 2× in a row" in gemini.process.stderr
    [incident] = SQLiteStore(sandbox.store_file).incidents()
    assert (incident["rule"], incident["action"]) == ("repeated-failure", "stop")

    assert sandbox.loopbreak("uninstall", "gemini").returncode == 0
    model = gemini.run(*[CHECK] * 5)
    assert steps(model.results) == "...."
    assert "Potential loop detected" in model.prompts[-1], "the host's detector no longer takes the fifth call"


def test_healthy_work_is_untouched(gemini, sandbox):
    (sandbox.project / "web").mkdir()
    model = gemini.run(
        CHECK, CHECK, replace("broken", "closer"), CHECK, CHECK, replace("closer", "fixed"), CHECK,
        shell("ls absent"), shell("ls absent"), shell("ls absent", dir_path="web"),
        *[shell("sleep 0.1; test -e ready")] * 3,
    )  # fmt: skip
    assert len(model.results) == 13
    assert "loopbreak" not in "".join(model.results).replace(str(sandbox.root), "")
    assert "Exit Code" not in model.results[6]


def test_reminders_arrive_on_results_and_on_errors(gemini):
    misses = [
        tool("replace", file_path="absent.txt", instruction="x", old_string=old, new_string="y") for old in "abcd"
    ]
    results = gemini.run(READ, READ, READ, *misses).results
    assert [index for index, result in enumerate(results) if "[loopbreak] " in result] == [2, 6]
    assert results[2].startswith(results[1])
    assert results[6].startswith(results[5])


def test_failed_edits_denied_calls_and_flips_are_refused(gemini, sandbox):
    policies = sandbox.home / ".gemini/policies"
    policies.mkdir()
    rule = '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "git push"\ndecision = "deny"\npriority = 900\n'
    (policies / "push.toml").write_text(rule)
    there, back = replace("broken", "other"), replace("other", "broken")
    model = gemini.run(*[replace("absent", "x")] * 3, *[shell("git push")] * 3, there, back, there, back, there)
    assert steps(model.results) == "..x..x....x"
    assert "denied by policy" in model.results[3]


def test_refusals_in_one_message_are_no_reason_to_stop(gemini):
    in_turn = [shell("./check", description=f"Try {number}", wait_for_previous=True) for number in range(5)]
    assert steps(gemini.run(in_turn, READ).results) == "..xxx."


def test_a_subagent_is_stopped_alone_and_reports_back(gemini):
    gemini.subagent = Agent(*[CHECK] * 4, READ, tool("complete_task", result={"response": "It keeps failing."}))
    model = gemini.run(CHECK, tool("invoke_agent", agent_name="generalist", prompt="Check it."), CHECK)
    assert steps(gemini.subagent.results) == "..xxx"
    assert "Report back" in gemini.subagent.results[-1]
    assert (steps(model.results), gemini.checks()) == ("...", 4)
    assert "It keeps failing." in model.results[1]


@pytest.mark.parametrize("source", [None, "raise SystemExit(2)"], ids=["missing", "crashing"])
def test_a_broken_engine_lets_calls_through(gemini, sandbox, source):
    entry = sandbox.root / "entry.py"
    if source:
        entry.write_text(source)
    point_hooks_at(gemini.settings_file, entry)
    gemini.run(*[CHECK] * 3)
    assert gemini.checks() == 3


def test_in_the_terminal_the_person_sees_a_stop_and_lifts_it(gemini, sandbox):
    with Terminal(sandbox, gemini.env, "gemini", "--model", "gemini-2.5-pro", "--approval-mode", "yolo") as terminal:
        terminal.wait_for("Type your message")
        gemini.main = Agent(*[CHECK] * 4)
        terminal.ask("Check it.", "Agent execution stopped")
        terminal.wait_for("loopbreak refused a call: check failed 2× in a row")
        assert gemini.checks() == 2
        gemini.main = Agent(*[CHECK] * 3)
        terminal.ask("Try again.", "Finished.")
        assert gemini.checks() == 4
        (sandbox.project / "loopbreak.toml").write_text("stop_at = 1")
        terminal.ask("Once more.", "remind mode until this is fixed")


def test_scan_finds_the_live_verdicts(gemini, sandbox):
    model = gemini.run(
        *[CHECK] * 3, replace("broken", "closer"), CHECK,
        *[shell("cat check")] * 3,
        *[shell("true", is_background=True)] * 3,
        *[replace("absent", "x")] * 3,
    )  # fmt: skip
    [run] = scan(sandbox, *gemini.transcripts())
    assert scanned_steps(run) == steps(model.results) == "..x..........x"
    live_reminders = [at for at, result in enumerate(model.results) if "[loopbreak] " in result]
    assert scanned_reminders(run) == live_reminders == [7, 9]


def test_scan_reads_what_gemini_writes(gemini, sandbox):
    sandbox.loopbreak("uninstall", "gemini")
    gemini.run(*[CHECK] * 3, [READ, shell("ls")], tool("read_file"), replace("broken", "fixed"), CHECK)
    [run] = scan(sandbox, *gemini.transcripts())
    assert run["calls"] == 8
    assert [(verdict["call"], verdict["action"]) for verdict in run["verdicts"]] == [(2, "refuse")]
