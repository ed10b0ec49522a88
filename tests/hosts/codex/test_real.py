"""The real Codex with our hooks installed. In `steps`, a dot is a call that ran and an x one that we refused."""

import re

import pytest
from support.codex import CODE_MODE_MODEL, DIRECT_MODEL, Agent, Codex, patch, patch_text, script, scripted, shell, tool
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

from loopbreak.stores import SQLiteStore

pytestmark = pytest.mark.real_programs

CHECK = shell("./check")
SCRIPTED_CHECK = scripted("exec_command", {"cmd": "./check"})
BAD_PATCH = patch_text("state.txt", "absent", "fixed")


@pytest.fixture
def codex(sandbox):
    host = Codex(sandbox)
    host.checks = add_failing_check(sandbox)
    install(sandbox, "codex")
    yield host
    host.close()
    assert not sandbox.store_file.with_name("faults.log").exists()


def poll(results):
    session = int(re.findall(r"session ID (\d+)", "".join(results))[-1])
    return tool("write_stdin", session_id=session, chars="", yield_time_ms=120_000)


def test_a_loop_is_refused_until_uninstall(codex, sandbox):
    model = codex.run(*[CHECK] * 5)
    assert (steps(model.results), codex.checks()) == ("..xxx", 2)
    assert "check failed 2× in a row" in model.results[2]
    assert "End your turn" in model.results[4]
    [incident] = SQLiteStore(sandbox.store_file).incidents()
    assert (incident["rule"], incident["action"]) == ("repeated-failure", "stop")

    assert sandbox.loopbreak("uninstall", "codex").returncode == 0
    assert steps(codex.run(*[CHECK] * 3).results) == "..."


def test_healthy_work_is_untouched(codex, sandbox):
    for name in "ab":
        (sandbox.project / name).mkdir()
    model = codex.run(
        CHECK, CHECK, patch(patch_text("state.txt", "broken", "closer")),
        CHECK, CHECK, shell(f"apply_patch <<'END'\n{patch_text('state.txt', 'closer', 'fixed')}END"),
        CHECK,
        shell("ls absent"), shell("ls absent"), *[shell("ls absent", workdir=name) for name in "ab"],
        *[shell("sleep 0.1; test -e ready")] * 3,
    )  # fmt: skip
    assert (steps(model.results), model.notes) == ("." * 14, [])
    assert "exited with code 0" in model.results[6]


def test_asking_to_leave_the_sandbox_is_another_call_whose_rejections_count(codex):
    escalated = shell("./check", sandbox_permissions="require_escalated", justification="It needs the network.")
    assert steps(codex.run(*[CHECK] * 3, *[escalated] * 3).results) == "..x..x"


def test_a_reminder_arrives_once_for_the_calls_of_one_message(codex):
    one, other = shell("cat state.txt"), shell("cat check")
    # The last two run at once, and each has earned a reminder, whichever ends first.
    model = codex.run(one, other, one, other, one, [one, other])
    assert steps(model.results) == "." * 7
    assert ["the same result 3×" in note for note in model.notes] == [True]


def test_failed_patches_and_mcp_errors_count(codex):
    codex.add_failing_mcp_server()
    model = codex.run(*[patch(BAD_PATCH)] * 3, *[tool("lookup", "mcp__shop", item="x")] * 3)
    assert steps(model.results) == "..x..x"


def test_patches_that_flip_a_file_are_refused(codex, sandbox):
    there, back = patch(patch_text("state.txt", "broken", "other")), patch(patch_text("state.txt", "other", "broken"))
    model = codex.run(there, back, there, back, there)
    assert steps(model.results) == "....x"
    assert (sandbox.project / "state.txt").read_text() == "broken\n"


def test_a_command_that_outlasts_its_call_counts(codex, sandbox):
    gate = sandbox.root / "tmp/gate"
    (sandbox.project / "slow").write_text(f"until rm {gate} 2>/dev/null; do sleep 0.05; done; exit 4")

    def release_and_poll(results):
        gate.touch()
        return poll(results)

    slow = shell("sh slow", yield_time_ms=250)
    assert steps(codex.run(slow, release_and_poll, slow, release_and_poll, slow).results) == "....x"


def test_a_read_after_a_compaction_is_no_repeat(codex):
    read = shell("cat state.txt")

    def fill_the_context(results):
        codex.tokens = 1_000_000
        return read

    model = codex.run(read, fill_the_context, read)
    assert (codex.compactions, model.notes) == (1, [])


def test_code_mode(codex):
    codex.add_failing_mcp_server()
    model = codex.run(
        *[scripted("apply_patch", BAD_PATCH)] * 3,
        *[scripted("mcp__shop__lookup", {"item": "x"})] * 3,
        SCRIPTED_CHECK, SCRIPTED_CHECK, script('try { await tools.exec_command({cmd: "./check"}) } catch {}'),
        scripted("apply_patch", patch_text("state.txt", "broken", "fixed")), SCRIPTED_CHECK,
        model=CODE_MODE_MODEL,
    )  # fmt: skip
    assert (steps(model.results), codex.checks()) == ("..x..x.....", 3)
    assert ["check failed 2×" in note for note in model.notes] == [True], "a refusal that a script hid is still told"


def test_a_subagent_is_stopped_alone(codex):
    codex.subagent = Agent(*[SCRIPTED_CHECK] * 5, scripted("exec_command", {"cmd": "ls"}))
    model = codex.run(
        [tool("spawn_agent", "collaboration", task_name="child", message="Check it.", fork_turns="none"),
         tool("wait_agent", "collaboration", timeout_ms=150_000)],
        SCRIPTED_CHECK,
        model=CODE_MODE_MODEL,
    )  # fmt: skip
    assert steps(codex.subagent.results) == "..xxxx"
    assert "Report back" in codex.subagent.results[-1]
    assert (steps(model.results), codex.checks()) == ("...", 3)


def test_without_a_rollout_commands_are_reminded_and_patches_refused(codex):
    model = codex.run(*[CHECK] * 3, *[patch(BAD_PATCH)] * 3, options=["--ephemeral"])
    assert (steps(model.results), len(model.notes)) == (".....x", 1)


@pytest.mark.parametrize("source", [None, "raise SystemExit(2)"], ids=["missing", "crashing"])
def test_a_broken_engine_lets_calls_through(codex, sandbox, source):
    entry = sandbox.root / "entry.py"
    if source:
        entry.write_text(source)
    point_hooks_at(codex.folder / "hooks.json", entry)
    codex.run(*[CHECK] * 3)
    assert codex.checks() == 3


def test_in_the_terminal_the_person_reviews_the_hooks_sees_a_refusal_and_lifts_it(codex, sandbox):
    assert steps(codex.run(*[CHECK] * 3, reviewed=False).results) == "...", "installing must not grant trust"
    with Terminal(sandbox, codex.env, "codex", "--model", CODE_MODE_MODEL, "--sandbox", "workspace-write") as terminal:
        terminal.wait_for("Hooks need review")
        terminal.wait_for("\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} 2. Trust all", nudge="2")
        terminal.wait_for("Ask Codex to do anything", nudge="Enter")
        for turn, prompt in enumerate(("Check it.", "Try again."), 1):
            codex.main = Agent(*[SCRIPTED_CHECK] * 3)
            terminal.ask(prompt, "Finished.", turn)
            assert steps(codex.main.results) == "..x"
        terminal.wait_for("loopbreak refused a call: check failed 2× in a row", 2)
        (sandbox.project / "loopbreak.toml").write_text("stop_at = 1")
        terminal.ask("Once more.", "remind mode until this is fixed")
    (sandbox.project / "loopbreak.toml").unlink()
    assert steps(codex.run(*[CHECK] * 3, reviewed=False).results) == "..x"
    doctor = sandbox.loopbreak("doctor")
    assert doctor.returncode == 0, doctor.stdout


def test_scan_finds_the_live_verdicts(codex, sandbox):
    gate = sandbox.root / "tmp/gate"
    (sandbox.project / "slow").write_text(f"until rm {gate} 2>/dev/null; do sleep 0.05; done; exit 4")
    slow = [shell("sh slow", yield_time_ms=wait) for wait in (250, 300, 350)]

    def release_and_poll(results):
        gate.touch()
        return poll(results)

    model = codex.run(
        *[CHECK] * 3, patch(patch_text("state.txt", "broken", "closer")), CHECK,
        *[patch(BAD_PATCH)] * 3,
        *[shell("cat check")] * 3,
        slow[0], release_and_poll, slow[1], release_and_poll, slow[2],
        shell("sh slow; echo installed", yield_time_ms=250), CHECK, CHECK, release_and_poll, CHECK,
    )  # fmt: skip
    [run] = scan(sandbox, *codex.rollouts())
    assert scanned_steps(run) == steps(model.results) == "..x....x.......x....."
    assert (scanned_reminders(run), len(model.notes)) == ([10], 1)


def test_scan_follows_a_script_s_command_to_its_end(codex, sandbox):
    gate = sandbox.root / "tmp/gate"
    (sandbox.project / "slow").write_text(f"until rm {gate} 2>/dev/null; do sleep 0.05; done; exit 4")
    slow = scripted("exec_command", {"cmd": "sh slow", "yield_time_ms": 250})

    def release_and_poll(results):
        gate.touch()
        session = int(re.findall(r'"session_id":(\d+)', "".join(results))[-1])
        return scripted("write_stdin", {"session_id": session, "chars": "", "yield_time_ms": 120_000})

    sandbox.loopbreak("uninstall", "codex")
    nap = script("await new Promise(go => setTimeout(go, 10))")
    codex.run(*[slow, release_and_poll] * 3, *[SCRIPTED_CHECK, nap] * 3, model=CODE_MODE_MODEL)
    [run] = scan(sandbox, *codex.rollouts())
    assert scanned_steps(run) == "..x..."


@pytest.mark.parametrize("model", [DIRECT_MODEL, CODE_MODE_MODEL])
def test_scan_reads_what_codex_writes(codex, sandbox, model):
    sandbox.loopbreak("uninstall", "codex")
    codex.add_failing_mcp_server()
    fix = patch_text("state.txt", "broken", "fixed")
    if model == DIRECT_MODEL:
        calls = [*[CHECK] * 3, tool("lookup", "mcp__shop", item="x"), patch(BAD_PATCH), patch(fix), CHECK]
    else:
        edits = [scripted("apply_patch", text) for text in (BAD_PATCH, fix)]
        calls = [*[SCRIPTED_CHECK] * 3, scripted("mcp__shop__lookup", {"item": "x"}), *edits, SCRIPTED_CHECK]
    codex.run(*calls, model=model)
    events = sandbox.root / "events.jsonl"
    events.write_text(codex.process.stdout)
    # `exec --json` leaves out a patch that failed.
    for file, count in ((codex.rollouts()[0], 7), (events, 6)):
        [run] = scan(sandbox, file)
        assert run["calls"] == count
        assert [(verdict["call"], verdict["action"]) for verdict in run["verdicts"]] == [(2, "refuse")]
