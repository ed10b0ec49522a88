"""Codex's hook process, fed events and a rollout that the tests write."""

import json
import os
from datetime import UTC, datetime, timedelta

import pytest
from support.codex import patch_text
from support.command_hooks import CodexHooks

from loopbreak.stores import SQLiteStore

RAN, REMINDED, REFUSED = "ran", "reminded", "refused"


@pytest.fixture
def python():
    """None is this process. test_command_hooks_on_python39.py starts one for each event."""


@pytest.fixture
def codex(sandbox, python):
    hooks = CodexHooks(sandbox, python)
    yield hooks
    assert hooks.faults() == ""


def get_stuck(codex, **fields):
    assert [codex.shell("make", 2, **fields) for _ in range(3)] == [RAN, RAN, REFUSED]


def test_a_silent_failure_is_known_by_its_exit_code_and_refused_with_only_the_keys_that_codex_knows(codex):
    get_stuck(codex)
    assert set(codex.reply) == {"systemMessage", "hookSpecificOutput"}
    assert set(codex.reply["hookSpecificOutput"]) == {"hookEventName", "permissionDecision", "permissionDecisionReason"}
    assert "make failed 2× in a row" in codex.reply["systemMessage"]


def test_a_success_that_prints_an_error_is_no_failure(codex):
    assert [codex.shell("./show", 0, "Error: example") for _ in range(4)] == [RAN, RAN, REMINDED, RAN]


def test_a_stop_is_a_refusal_that_asks_for_the_end_of_the_turn(codex):
    assert [codex.shell("make", 2) for _ in range(5)][2:] == [REFUSED] * 3
    assert "continue" not in codex.reply
    assert "End your turn" in codex.reply["hookSpecificOutput"]["permissionDecisionReason"]


def test_refusals_in_one_message_count_as_one_towards_a_stop(codex):
    get_stuck(codex)
    for call_id in [codex.request("exec_command", {"cmd": "make"}) for _ in range(4)]:
        assert codex.run_command(call_id, "make", 2) == REFUSED
        assert "End your turn" not in json.dumps(codex.reply)


def test_the_exit_code_is_found_behind_a_long_output_at_the_end_of_a_huge_rollout(codex):
    os.truncate(codex.transcript, 64 * 2**30)
    codex.write({})
    assert [codex.shell("make", 2, "warning\n" * 100_000) for _ in range(3)] == [RAN, RAN, REFUSED]


@pytest.mark.parametrize("option", [{"workdir": "web"}, {"sandbox_permissions": "require_escalated"}])
def test_an_option_that_the_hook_hides_makes_another_call(codex, option):
    get_stuck(codex)
    assert [codex.shell("make", 2, options=option) for _ in range(3)] == [RAN, RAN, REFUSED]


def test_a_script_that_asks_to_leave_the_sandbox_makes_another_call(codex):
    source = 'await tools.exec_command({cmd: "make"%s})'
    assert [codex.script(source % "", "make", 2) for _ in range(3)] == [[RAN], [RAN], [REFUSED]]
    assert codex.script(source % ', sandbox_permissions: "require_escalated"', "make", 2) == [RAN]


def test_each_folder_that_a_script_computes_has_its_own_count(codex):
    source = 'for (const workdir of folders) await tools.exec_command({cmd: "make", workdir})'
    folders = [codex.sandbox.project / name for name in ("a", "b é")]
    assert [codex.script(source, "make", 2, [folder] * 3) for folder in folders] == [[RAN, RAN, REFUSED]] * 2


def test_a_script_that_sleeps_between_tries_is_waiting(codex):
    assert REFUSED not in codex.script("await new Promise(go => setTimeout(go, 2000))", "./ready", 1, [None] * 6)


def test_without_a_rollout_a_likely_loop_runs_when_it_is_sent_again(codex):
    found = []
    for number in range(13):
        call = {
            "tool_name": "mcp__shop__add_row",
            "tool_input": {},
            "tool_use_id": str(number),
            "transcript_path": None,
        }
        found.append(bool(codex.send("PreToolUse", **call)))
        if not found[-1]:
            codex.send("PostToolUse", **call, tool_response={"content": [{"type": "text", "text": "ok"}]})
    assert found == [False] * 10 + [True, False, False]


def test_without_a_rollout_a_command_is_reminded_and_never_refused(codex):
    codex.transcript = None
    assert [codex.shell("make", 2, "make: *** No rule") for _ in range(5)] == [RAN] * 3 + [REMINDED] * 2


@pytest.mark.parametrize("has_rollout", [True, False])
def test_a_failed_patch_counts_although_no_hook_reports_it(codex, has_rollout):
    codex.transcript = codex.transcript if has_rollout else None
    steps = [codex.failure("apply_patch", patch_text("a.txt", "x", "y"), "Failed to find lines") for _ in range(3)]
    assert steps == [RAN, RAN, REFUSED]


def test_reading_the_file_of_a_failed_patch_earns_another_try(codex):
    def try_patch():
        return codex.failure("apply_patch", patch_text("a.txt", "x", "y"), "Failed to find lines")

    assert [try_patch(), try_patch(), codex.shell("cat a.txt", 0, "x"), try_patch()] == [RAN] * 4


def test_a_transient_error_that_no_hook_reports_gets_its_retries(codex):
    steps = [codex.failure("mcp__shop__order", {}, "429 Too Many Requests") for _ in range(5)]
    assert steps == [RAN] * 4 + [REFUSED]


def test_a_note_that_an_unreported_failure_earns_comes_with_the_next_call(codex):
    steps = [codex.failure("mcp__shop__get_item", {"id": number}, "Unauthorized") for number in range(5)]
    assert steps == [RAN] * 4 + [REMINDED]


def test_a_slow_command_that_is_polled_to_its_end_still_counts(codex):
    for _ in range(2):
        call_id = codex.start_command("make")
        codex.write_stdin("")
        codex.item(call_id, aggregated_output="broken", exit_code=2)
        codex.hook("PostToolUse", call_id, "Bash", {"command": "make"}, tool_response="")
    assert codex.shell("make", 2) == REFUSED


def test_polling_a_server_between_tries_is_waiting(codex):
    codex.start_command("./serve")
    for _ in range(5):
        assert codex.shell("./ready", 1) == RAN
        codex.write_stdin("")


def test_reading_the_log_of_a_running_command_is_waiting(codex):
    codex.start_command("./build")
    assert {codex.shell("tail build.log", 0, "step one") for _ in range(7)} == {RAN}


def test_typing_into_a_terminal_may_be_the_fix(codex):
    get_stuck(codex)
    codex.write_stdin("install\n")
    assert codex.shell("make", 2) == RAN


def test_a_review_is_no_call(codex):
    get_stuck(codex)
    assert codex.shell("make", 2, review_only=True) == RAN


@pytest.mark.parametrize(
    ("name", "fields", "step"),
    [
        ("UserPromptSubmit", {"prompt": "go on"}, RAN),
        ("SessionStart", {"source": "resume"}, RAN),
        ("SessionStart", {"source": "compact"}, REFUSED),
        ("PostCompact", {}, REFUSED),
        ("UserPromptSubmit", {"prompt": "a task", "agent_id": "a1"}, REFUSED),
        ("SubagentStop", {"agent_id": "a1"}, REFUSED),
    ],
)
def test_only_the_person_clears_the_history(codex, name, fields, step):
    get_stuck(codex)
    assert codex.send(name, **fields) == {}
    assert codex.shell("make", 2) == step


def test_a_read_after_a_compaction_is_news(codex):
    assert [codex.shell("cat a.txt", 0, "x") for _ in range(6)][-1] == REFUSED
    codex.send("PostCompact")
    assert codex.shell("cat a.txt", 0, "x") == RAN


def test_a_finished_subagent_is_forgotten(codex):
    get_stuck(codex, agent_id="a1")
    codex.send("SubagentStop", agent_id="a1")
    assert codex.shell("make", 2, agent_id="a1") == RAN


def test_a_bad_configuration_is_shown_once_and_the_guard_only_reminds(codex):
    codex.configure("stop_at = 1")
    assert "loopbreak.toml" in codex.send("UserPromptSubmit", prompt="go")["systemMessage"]
    assert codex.send("UserPromptSubmit", prompt="again") == {}
    assert [codex.shell("make", 2) for _ in range(4)] == [RAN, RAN, REMINDED, RAN]


def test_no_argument_or_output_is_stored(codex):
    for _ in range(2):
        codex.failure("apply_patch", patch_text("hush/a.txt", "hush", "hush"), "hush")
        codex.shell("make hush", 2, "hush", options={"workdir": "hush"})
    codex.start_command("./serve hush")
    assert b"hush" not in codex.sandbox.store_file.read_bytes()


def test_a_call_that_release_0_1_0_left_open_still_counts(codex):
    patch = patch_text("a.txt", "x", "y")
    assert [codex.failure("apply_patch", patch, "Failed to find lines") for _ in range(2)] == [RAN, RAN]

    def as_it_wrote_them(notes):
        [(call_id, call)] = notes["agents"][""]["open"].items()
        call = {name: call[name] for name in ("tool", "key", "began", "offset", "requests", "batch")}
        state = {"round": 0, "answered": False, "offset": call["offset"], "polls_answered": False}
        notes["agents"][""] = {"open": {call_id: call}, **state}

    SQLiteStore(codex.sandbox.store_file).update_notes("codex:s1", as_it_wrote_them)
    assert codex.failure("apply_patch", patch, "Failed to find lines") == REFUSED


def goal_turn(codex, seconds_ago):
    """Gives the answer of our Stop hook."""
    stamp = (datetime.now(UTC) - timedelta(seconds=seconds_ago)).isoformat().replace("+00:00", "Z")
    for role, words in (("user", '<codex_internal_context source="goal">Go on.'), ("assistant", "I am blocked.")):
        payload = {"type": "message", "role": role, "content": [{"text": words}]}
        codex.write({"timestamp": stamp, "type": "response_item", "payload": payload})
    return codex.send("Stop", stop_hook_active=False)


def test_the_idle_turns_of_a_goal_are_reminded_and_then_stopped(codex):
    answers = [goal_turn(codex, 60 - turn) for turn in range(6)]
    assert [sorted(answer) for answer in answers] == [
        [],
        [],
        ["decision", "reason"],
        [],
        [],
        ["continue", "stopReason"],
    ]
    assert b"blocked" not in codex.sandbox.store_file.read_bytes()


def test_turns_minutes_apart_are_a_schedule(codex):
    assert [goal_turn(codex, 120 * (8 - turn)) for turn in range(8)] == [{}] * 8


def test_a_damaged_rollout_is_passed_over(codex):
    with codex.transcript.open("ab") as stream:
        stream.write(
            b'["call_id"]\n\xff\xfe"call_id"\n{"payload": "call_id"}\n{"payload": {"call_id": [], "type": {}}}\n'
        )
        stream.write(b'{"payload": {"type": "function_call", "call_id": 5, "name": "write_stdin"}}\n{"call_id": "cut\n')
    get_stuck(codex)


@pytest.mark.posix("it needs a named pipe, a device or a pseudo-terminal")
@pytest.mark.parametrize("kind", ["missing", "folder", "pipe"])
def test_a_rollout_that_is_no_file_is_done_without(codex, kind):
    place = codex.sandbox.root / kind
    {"missing": str, "folder": os.mkdir, "pipe": os.mkfifo}[kind](place)
    assert codex.shell("make", 2, transcript_path=str(place)) == RAN


def test_odd_arguments_and_results_are_judged_like_any_other(codex):
    for args, response in [(None, None), ("text", 5), ([1], {"content": None}), ({"command": 5}, ["\ud800"])]:
        for tool in ("Bash", "apply_patch"):
            call_id = codex.request(tool, {})
            assert codex.hook("PreToolUse", call_id, tool, args) == RAN
            assert codex.hook("PostToolUse", call_id, tool, args, tool_response=response) == RAN


@pytest.mark.parametrize("text", ["", "{", "[]", "{}", '{"hook_event_name": "PreToolUse", "session_id": "s1"}'])
def test_a_malformed_codex_event_is_logged_and_gets_no_answer(sandbox, python, text):
    codex = CodexHooks(sandbox, python)
    assert codex.feed(text) == {}
    assert "Error" in codex.faults()
