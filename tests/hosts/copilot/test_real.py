"""The real Copilot CLI with our hooks installed. In `steps`, a dot is a call that ran and an x one that we refused."""

import json

import pytest
from support.chat_model import TOKENS, Script
from support.command_hooks import Terminal, add_failing_check, install, point_hooks_at, scan, steps, turn_verdicts
from support.commands import write
from support.copilot import DELEGATE, Copilot, shell
from support.sandbox import LOOPBREAK

from loopbreak.core.messages import NOTE_MARK
from loopbreak.stores import SQLiteStore

pytestmark = pytest.mark.real_programs

CHECK = shell("./check")
TO_A_STOP = [(2, "refuse"), (3, "refuse"), (4, "stop")]


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """Copilot CLI unpacks itself into an empty cache, which takes seconds."""
    return tmp_path_factory.mktemp("copilot-cache")


@pytest.fixture
def copilot(sandbox, unpacked):
    host = Copilot(sandbox)
    host.env["XDG_CACHE_HOME"] = str(unpacked)
    host.checks = add_failing_check(sandbox)
    install(sandbox, "copilot")
    yield host
    host.close()
    assert not sandbox.store_file.with_name("faults.log").exists()


def edit(sandbox, old, new, file="state.txt"):
    return ("edit", {"path": str(sandbox.project / file), "old_str": old, "new_str": new})


def view(sandbox, file="state.txt"):
    return ("view", {"path": str(sandbox.project / file)})


def verdicts(run):
    return [(verdict["call"], verdict["action"]) for verdict in run["verdicts"]]


def test_a_loop_is_refused_and_stopped_and_scan_finds_the_same_in_each_recording(copilot, sandbox):
    model = copilot.run(*[CHECK] * 8, options=["--output-format", "json"])
    assert (steps(model.results), copilot.checks(), model.replies) == ("..xx", 2, 5)
    [incident] = SQLiteStore(sandbox.store_file).incidents()
    assert (incident["rule"], incident["action"]) == ("repeated-failure", "stop")
    [transcript] = copilot.transcripts()
    assert incident["resolution"] and incident["transcript"] == str(transcript)
    (sandbox.project / "run.jsonl").write_text(copilot.process.stdout)
    for file in (transcript, copilot.folder, "run.jsonl"):
        [run] = scan(sandbox, file)
        assert (run["id"], verdicts(run)) == (transcript.parent.name, TO_A_STOP)
    assert transcript.parent.name in sandbox.loopbreak("scan", "--json").stdout
    assert sandbox.loopbreak("doctor", env=copilot.env).returncode == 0

    assert sandbox.loopbreak("uninstall", "copilot").returncode == 0
    assert steps(copilot.run(*[CHECK] * 4).results) == "...."
    [unguarded] = scan(sandbox, *set(copilot.transcripts()) - {transcript})
    assert (verdicts(unguarded), unguarded["loops"][0]["wasted_tokens"]) == ([(2, "refuse"), (3, "refuse")], 2 * TOKENS)


def test_healthy_work_is_untouched(copilot, sandbox):
    model = copilot.run(
        CHECK, CHECK, edit(sandbox, "broken", "closer"), CHECK, CHECK, edit(sandbox, "closer", "fixed"), CHECK,
        *[shell("sleep 0.1; test -e ready")] * 3,
        shell("until test -e ready; do sleep 0.1; done", mode="async", shellId="job"),
        *[("read_bash", {"shellId": "job", "delay": 1})] * 3, shell("touch ready"),
    )  # fmt: skip
    assert len(model.results) >= 15
    assert "[loopbreak" not in "".join(model.results + model.prompts)
    assert [run["verdicts"] for run in scan(sandbox, *copilot.transcripts())] == [[]]


def test_reminders_arrive_on_results_and_on_errors(copilot, sandbox):
    misses = [edit(sandbox, old, "y", "absent.txt") for old in "abcd"]
    model = copilot.run(*[view(sandbox)] * 3, *misses)
    assert [index for index, result in enumerate(model.results) if NOTE_MARK in result] == [2]
    assert NOTE_MARK in model.prompts[-1]
    assert [verdicts(run) for run in scan(sandbox, *copilot.transcripts())] == [[(2, "remind"), (6, "remind")]]


def test_failed_edits_denied_calls_long_failures_and_flips_are_refused(copilot, sandbox):
    (sandbox.project / "loopbreak.toml").write_text("stop_at = 9")
    there, back = edit(sandbox, "broken", "other"), edit(sandbox, "other", "broken")
    model = copilot.run(
        *[edit(sandbox, "absent", "x")] * 3, *[shell("git push")] * 3, *[shell("seq 30000; ls absent")] * 3,
        there, back, there, back, there, *[("deploy", {})] * 3, *[("view", {"file": 1})] * 3,
        options=["--deny-tool=shell(git push)"],
    )  # fmt: skip
    assert steps(model.results) == "..x..x..x....x..x..x", model.results[-6:]


def test_refusals_in_one_message_are_no_reason_to_stop_and_a_read_loop_is_only_refused(copilot, sandbox):
    assert steps(copilot.run(CHECK, CHECK, [CHECK] * 4, shell("true")).results) == "..xxxx."
    assert steps(copilot.run(*[view(sandbox, "absent")] * 7).results) == "..xxxxx"


def test_a_subagent_is_stopped_alone_and_reports_back(copilot, sandbox):
    copilot.model.subagent = Script(*[CHECK] * 5, shell("true"), "It keeps failing.")
    model = copilot.run(CHECK, DELEGATE, CHECK)
    assert (steps(copilot.model.subagent.results), steps(model.results), copilot.checks()) == ("..xxxx", "...", 4)
    assert "It keeps failing." in model.results[1]


def test_autopilot_and_a_stop_hook_are_stopped_when_their_turns_are_idle(copilot, sandbox):
    model = copilot.run(options=["--autopilot", "--max-autopilot-continues", "6"])
    assert (model.replies, sum(NOTE_MARK in prompt for prompt in model.prompts)) == (6, 1)
    assert "automatic turns in a row brought nothing new" in copilot.process.stdout
    [run] = scan(sandbox, *copilot.transcripts())
    assert turn_verdicts(run) == [("remind", "idle-turns"), ("stop", "idle-turns")]

    nag = {"type": "command", "bash": """echo '{"decision": "block", "reason": "Keep going."}'"""}
    (copilot.folder / "hooks/nag.json").write_text(json.dumps({"version": 1, "hooks": {"agentStop": [nag]}}))
    assert copilot.run().replies == 7
    assert "automatic turns in a row brought nothing new" in copilot.process.stdout


def test_a_token_budget_ends_the_turn(copilot, sandbox):
    (sandbox.project / "loopbreak.toml").write_text(f"[rules.budget]\ntokens = {2 * TOKENS}\ncost = 1")
    model = copilot.run(*[shell(f"sleep 0.5; echo {number}") for number in range(40)])
    assert model.steps
    assert f"of its {2 * TOKENS} tokens" in copilot.process.stdout
    assert "cannot enforce rules.budget.cost" in copilot.process.stdout


def test_a_broken_engine_lets_calls_through(copilot, sandbox):
    (sandbox.root / "entry.py").write_text("raise SystemExit(2)")
    point_hooks_at(copilot.folder / "hooks/loopbreak.json", sandbox.root / "entry.py")
    assert steps(copilot.run(*[CHECK] * 3).results) == "..."


def test_a_projects_hooks_guard_alone_and_count_nothing_twice_beside_the_users(copilot, sandbox):
    sandbox.offer("loopbreak", LOOPBREAK)
    assert sandbox.loopbreak("install", "--project", "copilot").returncode == 0
    assert str(LOOPBREAK.parent) not in (sandbox.project / ".github/hooks/loopbreak.json").read_text()
    assert steps(copilot.run(*[CHECK] * 3, options=["--trust-folder"]).results) == "..x"
    assert sandbox.loopbreak("uninstall", "copilot").returncode == 0
    assert steps(copilot.run(*[CHECK] * 3, options=["--trust-folder"]).results) == "..x"


def test_the_projects_hooks_for_claude_code_do_nothing_here_alone_or_beside_ours(copilot, sandbox):
    write(sandbox.bin / "loopbreak", f'#!/bin/sh\necho "$*" >> ../hooks.log\nexec {LOOPBREAK} "$@"').chmod(0o755)
    assert sandbox.loopbreak("install", "--project", "claude-code").returncode == 0
    model = copilot.run(*[CHECK] * 3, *[view(sandbox)] * 3, options=["--trust-folder"])
    assert (steps(model.results), "".join(model.results + model.prompts).count(NOTE_MARK)) == ("..x...", 1)
    assert "hook claude-code" in (sandbox.root / "hooks.log").read_text()

    assert sandbox.loopbreak("uninstall", "copilot").returncode == 0
    copilot.env["CLAUDE_CODE_SESSION_ID"] = "inherited from Claude Code"
    model = copilot.run(*[shell("echo more >> log; wc -l log")] * 5, *[CHECK] * 5, options=["--trust-folder"])
    assert len(model.results) == 10 and "[loopbreak" not in "".join(model.results + model.prompts)
    assert {one["conversation"].partition(":")[0] for one in SQLiteStore(sandbox.store_file).incidents()} == {"copilot"}


def test_in_the_terminal_the_person_sees_a_stop_and_lifts_it(copilot, sandbox):
    with Terminal(sandbox, {**copilot.env, "COPILOT_ALLOW_ALL": "true"}, "copilot") as terminal:
        terminal.wait_for("/ commands")
        copilot.model.main = Script(*[CHECK] * 8)
        terminal.ask("Check it.", "PermissionRequest hook")
        assert (copilot.checks(), copilot.model.main.replies) == (2, 5)
        copilot.model.main = Script(CHECK, "It ran again.")
        terminal.ask("Try again.", "It ran again.")
        assert copilot.checks() == 3
