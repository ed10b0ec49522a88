import pytest
from support.agent import edit, fails, play, read, sh, step, verdicts

from loopbreak import Call, Config, Guard
from loopbreak.core.reading.patches import as_edit
from loopbreak.core.records import remember


def rules(steps, **settings):
    return [verdict.rule for verdict in verdicts(steps, **settings) if verdict.rule]


@pytest.mark.parametrize(
    ("call", "marks"),
    [
        (read("a"), "..r.rX"),
        (edit("a", "b"), "..r.rX"),
        (sh("./cleanup.sh", "done"), "..r.r..r..X"),
        (step("unknown", {}, "done"), "..r.r..r..X"),
        (step("get_report", {}, "done"), "..r.r..r..X"),
        (step("report", {}, "done", annotations={"readOnlyHint": True}), "..r.rX"),
        (step("send_email", {}, "done", annotations={"idempotentHint": True}), "..r.r..r..X"),
        (sh("pushd docs && ls", "index.md"), "..r.rX"),
        (step("send_email", {"to": "a"}, "queued"), "..rX"),
        (step("slack_post_message", {}, "ok"), "..rX"),
        (step("send_keys", {"keys": "Down"}, "ok"), "." * 29 + "rX"),
        (step("scroll_down", {}, "the last page of the file\n" * 20), "..r.rX"),
    ],
)
def test_repeated_result_refuses_by_what_the_call_does(call, marks):
    assert play([call] * len(marks)) == marks


def test_a_receipt_with_a_new_id_is_the_same_result():
    assert play([step("send_sms", {}, {"ok": True, "id": f"SM{n}"}) for n in range(4)]) == "..rX"


def test_later_reminders_name_the_tool_the_count_and_the_arguments():
    first, second = (verdict.message for verdict in verdicts([read("notes.txt")] * 5) if verdict.message)
    assert "file_path" not in first
    assert 'Read like that again: it gave the same result 5 times ({"file_path": "notes.txt"})' in second


def test_bookkeeping_resets_nothing_and_only_its_own_repeats_count():
    todo = step("TodoWrite", {"todos": []}, "ok")
    assert play([read("a"), todo, read("a"), todo, read("a"), *[todo] * 6]) == "....r" + "..r.rX"


@pytest.mark.parametrize(
    ("call", "marks"),
    [
        (sh("sleep 30; cat log", "quiet"), "." * 9 + "r" + "." * 9 + "r" + "." * 19),
        (step("TaskOutput", {}, "<status>running</status>", duration=120, t=0), "." * 9 + "r" + "." * 9 + "r"),
        (step("BashOutput", {}, "<status>completed</status>"), "..r.rX"),
        (sh("./migrate", "Running migrations:\n  Apply all: auth, sessions\n  No migrations to apply."), "..r"),
    ],
)
def test_waiting(call, marks):
    assert play([call] * len(marks)) == marks


def test_one_hasty_check_after_patient_ones_is_not_refused():
    assert play([*[fails(), sh("sleep 20")] * 5, fails(), fails(), fails()]) == "." * 12 + "X"


def test_an_idle_minute_is_a_wait_and_a_slow_call_is_not():
    assert play([fails(t=70 * n) for n in range(5)]) == "....."
    assert play([fails(t=70 * n, duration=65) for n in range(3)]) == "..X"


def test_another_agent_at_work_delays_refusals_but_not_reminders():
    steps = [each for n in range(31) for each in (read("plan"), read(f"file{n}", agent="other"))]
    assert play(steps)[::2] == "..r.r..r" + "." * 21 + "rX"


def test_flip_flop_refuses_the_fourth_flip():
    steps = [edit("a", "b"), edit("b", "a")] * 2 + [edit("a", "b")]
    assert play(steps) == "....X"
    assert rules(steps) == ["flip-flop"]


def test_flip_flop_reminds_where_it_may_not_refuse():
    assert rules([edit("a", "b"), edit("b", "a")] * 2 + [edit("a", "b")], mode="remind") == ["flip-flop"]


def test_flip_flop_sees_writes_and_patches():
    writes = [step("Write", {"file_path": "a", "content": content}, "ok") for content in "ABABAB"]
    assert rules(writes)[-1] == "flip-flop"
    patch = "*** Begin Patch\n*** Update File: a.py\n@@\n x\n-{}\n+{}\n*** End Patch"
    assert rules([step("apply_patch", {"input": patch.format(*pair)}, "ok") for pair in ["ab", "ba"] * 3][:5]) == [
        "flip-flop"
    ]


@pytest.mark.parametrize("other", [edit("c", "d"), edit("c", "d", agent="other"), sh("sed -i s/x/y/ a.py")])
def test_any_other_change_to_the_file_breaks_the_chain(other):
    assert "flip-flop" not in rules([*[edit("a", "b"), edit("b", "a")] * 2, other, edit("a", "b")])


def test_no_progress_reminds_then_refuses_what_gave_the_same_twice():
    assert play([read("a"), read("b"), read("c")] * 3) == "......rX."


def test_checks_that_stay_green_after_each_edit_are_healthy():
    checks = [sh(command, "ok") for command in ("ruff format", "ruff check", "mypy", "pytest", "git status")]
    assert set(play([each for n in range(6) for each in (edit(str(n), str(n + 1)), *checks)])) == {"."}


def test_compaction_forgives_one_reread_only_after_real_news():
    guard = Guard()
    assert play([read("spec")] * 5, guard) == "..r.r"
    guard.compacted()
    assert play([read("spec")] * 5, guard) == "..r.r"
    guard.compacted()
    assert play([read("spec")], guard) == "X"


def test_dead_end_leaves_short_answers_alone():
    assert set(play([sh(f"grep -c TODO file{n}", "1") for n in range(20)])) == {"."}
    assert "r" in play([step("search", {"query": n}, "Please sign in to see this page. " * 3) for n in range(6)])


def test_fruitless_edits_reminds_at_growing_intervals():
    steps = [fails(), *(each for n in range(20) for each in (edit(str(n), str(n + 1)), fails()))]
    assert play(steps) == "." * 10 + "r" + "." * 9 + "r" + "." * 19 + "r"


def test_duplicate_batch():
    assert play([sh("./work", "ok", batch=1)] * 6) == "..rXXX"
    assert "X" not in play([step("press_key", {"key": "Down"}, "ok", batch=1)] * 12)


def test_one_message_gets_one_reminder():
    once = [read(name) for name in "ab"]
    assert play([*once, *once, *once, *[read(name, batch=9) for name in "ab"]], mode="remind")[-2:] == "r."


def test_budget_reminds_near_the_limit_and_stops_at_it():
    assert play([read(str(n)) for n in range(11)], rules={"budget": {"calls": 10}}) == ".......r..S"
    assert play([read(str(n), t=n * 10) for n in range(11)], rules={"budget": {"seconds": 100}}) == "........r.S"
    assert set(play([read(str(n), t=n * 10) for n in range(2000)])) == {"."}


def test_copies_in_one_message_may_differ_after_a_sleep():
    look = step("get_row", {}, "no rows", batch=1)
    assert play([look] * 4)[-1] == "X"
    assert play([*[look] * 3, sh("sleep 5", batch=1), look])[-1] == "."


def test_copies_that_say_running_are_still_too_many_for_one_message():
    assert play([step("get_job", {}, "status: running", batch=1)] * 4)[-1] == "X"


def test_a_failed_edit_is_no_flip():
    there, back = edit("a", "b"), edit("b", "a")
    failed = [(*back[:2], f"no match ({n} lines)", True, {}) for n in "123"]
    assert "flip-flop" not in rules([there, failed[0], there, failed[1], there, failed[2]])


def test_each_hunk_of_a_patch_is_an_edit_of_its_own():
    patch = "*** Begin Patch\n*** Update File: a.py\n@@\n-a\n+b\n@@\n-x\n+y\n*** End Patch"
    assert as_edit(patch)["edits"] == [{"old_string": "a", "new_string": "b"}, {"old_string": "x", "new_string": "y"}]


def test_edits_by_a_command_can_be_fruitless_too():
    steps = [each for n in range(5) for each in (sh(f"sed -i s/{n}/{n + 1}/ a.py"), fails())]
    assert rules([fails(), *steps]) == ["fruitless-edits"]


def test_failures_that_differ_do_not_make_a_call_stateful():
    assert play([fails(output="Exit code 1\n2 failed"), *[fails()] * 3]) == "...X"


def test_bookkeeping_may_repeat_between_other_calls():
    todo = step("TodoWrite", {"todos": []}, "saved")
    assert play([*[todo] * 5, read("a"), todo])[-1] == "."


def test_a_call_that_is_offered_twice_counts_once():
    guard, call = Guard(Config(rules={"budget": {"calls": 2}})), Call("deploy", {}, id="first")
    assert [guard.before(call).action for _ in range(4)] == ["allow"] * 4


def test_a_stopped_subagent_may_still_keep_its_books():
    stuck = [fails(agent="helper")] * 5
    assert play([*stuck, read("a", agent="helper"), step("TodoWrite", {}, "saved", agent="helper")]) == "..XXSX."


def test_different_reports_of_subagents_that_met_no_error_are_no_wall():
    answers = ("The cart is in cart.py.", "Taxes are rounded down.", "Nothing calls the old API.")
    assert rules([step("Task", {"prompt": f"Question {n}"}, answer) for n, answer in enumerate(answers)]) == []


def test_the_call_that_is_forgotten_first_is_the_one_made_longest_ago():
    table = {}
    for key in "abac":
        remember(table, key, True, limit=2)
    assert list(table) == ["a", "c"]


@pytest.mark.parametrize(("tokens", "notices"), [(None, 1), (10, 0)])
def test_a_token_budget_is_called_unenforceable_only_where_no_usage_comes(caplog, tokens, notices):
    guard = Guard(Config(rules={"budget": {"tokens": 1000}}))
    for name in "abcdef":
        guard.reply(tokens=tokens, batch=name)
        play([read(name, batch=name)], guard)
    assert caplog.text.count("cannot enforce") == notices


def test_failures_that_have_retries_left_are_no_repeated_result():
    assert "X" not in play([fails("cat absent.txt")] * 12, retries={"deterministic": 20})
