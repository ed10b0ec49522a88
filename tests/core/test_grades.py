"""How far each grade may go, and what takes proof away."""

import uuid

import pytest
from support.agent import MARKS, edit, fails, play, read, sh, step, verdicts

from loopbreak import Call, Config, Guard, Result
from loopbreak.core.engine import Engine
from loopbreak.core.events import CallEnded
from loopbreak.core.general_profile import GENERAL
from loopbreak.core.settings import Settings
from loopbreak.core.state import History
from loopbreak.hooks.files import LiveProbe

OUTAGE = fails("curl -f shop", "503 Service Unavailable")
LOOKUP_OUTAGE = step("get_stock", {}, "503 Service Unavailable", True)
NO_ORDER = step("get_order", {"id": 1}, "not found", True)
TICK, CHECK = step("tick", {}, "ok"), step("check", {}, "Error: the counter is not found", True)
NO_CYCLES = {"no-progress": {"enabled": False}}
PENDING = "Exit code 8\nlint\tpass\t41s\ne2e\tpending\t0"


def first(steps, action, **settings):
    return next(verdict for verdict in verdicts(steps, **settings) if verdict.action == action)


def chances(steps, **settings):
    """As `play`, with `L` for a refusal that carries the last chance to report."""
    found = verdicts(steps, **settings)
    return "".join("L" if "chance to report" in (each.message or "") else MARKS[each.action] for each in found)


@pytest.mark.parametrize(
    "call",
    [
        fails(),
        fails("npm test && echo OK"),
        sh("cd shop && source env/bin/activate && pytest -q 2>&1 | tail -5", "1 failed"),
        fails("git checkout nope", "Exit code 1\nerror: pathspec 'nope' did not match"),
    ],
)
def test_a_proven_loop_is_refused_until_the_turn_ends(call):
    assert play([call] * 5) == "..XXS"
    assert first([call] * 3, "refuse").grade == "proven"
    assert "it will run" not in first([call] * 3, "refuse").message


def test_the_second_proven_refusal_is_the_last_chance():
    assert chances([fails()] * 5) == "..XLS"


@pytest.mark.parametrize(
    ("warned", "marks"),
    [([read("a")] * 3, "..r"), ([read("a")] * 6, "..r.rX"), ([LOOKUP_OUTAGE] * 5, "....X")],
    ids=["a reminder", "a refused read", "a refused failure"],
)
def test_an_ignored_warning_of_a_likely_loop_counts_as_the_first_refusal(warned, marks):
    assert chances([*[fails()] * 2, *warned, *[fails()] * 2]) == f"..{marks}LS"


@pytest.mark.parametrize(
    ("settings", "marks"),
    [
        ({"stop_at": 3}, "....rXLS"),
        ({"rules": {"repeated-result": {"mode": "remind"}}}, "....rXLS"),
        ({"rules": {"repeated-result": {"mode": "observe"}}}, ".....XLS"),
        ({"tools": [{"match": "Read", "mode": "observe"}]}, ".....XLS"),
    ],
    ids=["stop_at", "a rule that reminds", "an observed rule", "an observed tool"],
)
def test_a_warning_does_not_count_if_the_user_has_set_the_count_or_does_not_enforce_it(settings, marks):
    assert chances([*[fails()] * 2, *[read("a")] * 3, *[fails()] * 3], **settings) == marks


def test_a_warning_does_not_count_if_the_host_has_set_the_count():
    engine, history = Engine(Settings({}), GENERAL.but(defaults={"stop_at": 3})), History()
    for tool, args, output, failed, _ in [*[fails()] * 2, *[read("a")] * 3]:
        verdict = engine.judge(history, CallEnded(Call(tool, args), Result(output, failed))).verdict
    assert verdict.action == "remind"
    assert "".join(MARKS[engine.judge(history, Call(*fails()[:2])).verdict.action] for _ in range(3)) == "XXS"


def test_a_warning_in_the_same_message_has_not_been_ignored():
    same_message = [read("a", batch=1), fails(batch=1)]
    assert chances([*[fails()] * 2, *[read("a")] * 2, *same_message, *[fails()] * 2]) == "....rXLS"


def test_a_warning_that_was_followed_by_news_has_not_been_ignored():
    assert chances([*[OUTAGE] * 5, read("a"), *[NO_ORDER] * 5]) == "....X...XLS"


def test_two_failing_commands_that_take_turns_are_proven():
    steps = [fails(), fails("./lint", "Exit code 1\n2 errors")] * 4
    assert chances(steps) == ".....XLS"
    assert first(steps, "refuse").grade == "proven"


@pytest.mark.parametrize("lap", [[TICK, CHECK], [CHECK, TICK]], ids=["tick first", "check first"])
def test_a_check_is_never_walled_in_while_each_tick_may_bring_it_nearer(lap):
    marks = play(lap * 11)
    assert "S" not in marks and "XX" not in marks[lap.index(CHECK) :: 2]


def test_a_failed_look_up_is_no_change_but_a_successful_one_is():
    def rerun_after(look_up):
        return play([fails(), fails(), look_up, fails()])[-1]

    assert (rerun_after(NO_ORDER), rerun_after(step("get_fresh_token", {}, "abc"))) == ("X", ".")


def test_a_change_earns_a_refused_call_one_rerun_and_a_new_success_all_its_retries():
    def reruns_after(change):
        return play([*[fails()] * 3, change, *[fails()] * 3])[4:]

    assert (reruns_after(fails("./fix", "Exit code 1\nno luck")), reruns_after(edit("a", "b"))) == (".XS", "..X")


def test_an_old_write_takes_no_proof_from_a_call_that_was_refused_with_it():
    def grade_after(tries):
        *_, last = verdicts([TICK, *[CHECK] * tries, TICK, CHECK, TICK, CHECK], rules=NO_CYCLES)
        return last.action, last.grade

    assert (grade_after(3), grade_after(2)) == (("refuse", "proven"), ("refuse", "likely"))


def test_in_a_cycle_the_step_that_fails_is_refused_with_proof_and_the_others_run():
    steps = [read("a"), read("b"), fails()] * 4
    assert chances(steps) == "......r.L..S"


def test_a_cycle_proves_a_step_that_has_failed_as_often_as_its_class_allows():
    def refusal(check):
        verdict = first([read("a"), check] * 8, "refuse", rules={"repeated-failure": {"enabled": False}})
        return verdict.rule, verdict.grade

    assert refusal(fails()) == ("no-progress", "proven")
    assert refusal(OUTAGE) == refusal(fails("make && npm test")) == refusal(read("b")) == ("no-progress", "likely")


def test_only_a_new_success_starts_the_count_to_a_stop_over():
    def last(between):
        return play([*[fails()] * 4, between, fails()])[-1]

    assert (last(read("a")), last(fails("cat absent"))) == ("X", "S")


def test_separate_loops_that_are_each_given_up_bring_no_stop():
    assert play([fails(f"./try-{name}", name) for name in "abcdef" for _ in range(3)]) == "..X" * 6


def test_an_identical_payment_is_proven_however_long_it_takes():
    assert play([step("pay_invoice", {"id": 7}, "paid", duration=15)] * 6) == "..rXXS"


@pytest.mark.parametrize(
    ("call", "marks"),
    [
        (read("a"), "..r.rX..r..X..........X..S"),
        (sh("./add-row", "ok"), "..r.r..r..X..........X...S"),
        (OUTAGE, "....X....X........X......S"),
        (fails("make && npm test"), "..X..X....X........X.....S"),
    ],
)
def test_a_likely_loop_is_refused_once_at_doubling_counts_and_stopped_after_24_old_steps(call, marks):
    assert play([call] * len(marks)) == marks
    refusal = first([call] * len(marks), "refuse")
    assert refusal.grade == "likely" and "If you really mean it, send it again and it will run." in refusal.message


def test_a_passing_test_may_run_30_times_before_it_counts_as_a_loop():
    marks = play([sh("pytest", "5 passed")] * 56)
    assert (marks.index("X"), marks.count("X"), marks.index("S")) == (30, 1, 54)


def test_a_second_look_at_many_files_is_only_reminded_and_a_third_is_stopped():
    marks = play([read(f"file {n}") for n in range(40)] * 2 + [read("file 0")])
    assert (set(marks[:-1]), marks[-1]) == ({".", "r"}, "S")


def test_a_transient_refusal_says_to_wait_first():
    assert "Wait before you call Bash again" in first([OUTAGE] * 5, "refuse").message


def test_a_refused_call_runs_when_it_is_sent_again_after_other_calls():
    todo = step("TodoWrite", {}, "saved")
    assert play([*[read("a")] * 6, todo, read("a")]) == "..r.rX.."


def test_a_call_that_was_promised_to_run_is_not_stopped_instead():
    assert play([read("a")] * 8, rules={"no-progress": {"stop_at": 5}}) == "..r.rX.S"


def test_a_replaced_text_still_tells_that_the_call_will_run():
    assert "it will run" in first([read("a")] * 6, "refuse", texts={"refuse-repeat": "No. {lift}"}).message


def test_a_read_of_a_file_is_proven_only_where_we_see_that_it_has_not_changed(tmp_path):
    file = tmp_path / "a.txt"
    file.write_text("text")
    engine, history, marks = Engine(Settings({}), GENERAL, LiveProbe(str(tmp_path))), History(), ""
    for _ in range(7):
        call = Call("Read", {"file_path": str(file)}, cwd=str(tmp_path))
        verdict = engine.judge(history, call).verdict
        if verdict.action == "allow":
            verdict = engine.judge(history, CallEnded(call, Result("text"))).verdict
        marks += MARKS[verdict.action]
    assert (marks, verdict.grade) == ("..r.rXS", "proven")


@pytest.mark.parametrize(
    "call",
    [
        fails("sleep 60 && gh pr checks 12", PENDING),
        fails("gh pr checks 12", PENDING),
        fails("sleep 1; ./probe", "Exit code 3"),
        step("consultar_estado", {"id": 1}, {"estado": "pendiente"}, duration=20),
        step("build", {}, "The command timed out after 120 seconds", True, duration=120),
        step("job", {}, {"status": "queued"}),
    ],
)
def test_waiting_is_reminded_at_growing_intervals_never_refused_and_stopped_after_240_tries(call):
    marks = play([call] * 241)
    assert [at + 1 for at, mark in enumerate(marks) if mark != "."] == [10, 20, 40, 80, 160, 241]
    assert marks[-1] == "S" and "X" not in marks
    assert first([call] * 10, "remind").grade == "waiting"


@pytest.mark.parametrize("output", ["Exit code 1\n  3 passing\n  1 pending\n  1 failing", "Error: server not running"])
def test_a_failure_that_only_mentions_a_state_is_no_wait(output):
    assert play([fails(output=output)] * 3) == "..X"


def test_a_command_that_does_nothing_is_never_a_wait():
    helper = step("Task", {"prompt": "Audit it.", "run_in_background": True}, "started")
    steps = [helper, *(each for n in range(6) for each in (sh("true"), read(f"file{n}", agent="auditor")))]
    assert play(steps)[1::2] == "..r.rX"


def test_an_idle_minute_earns_a_failure_30_tries_and_a_success_any_number():
    assert play([fails(t=70 * n) for n in range(31)]).index("X") == 30
    assert set(play([read("a", t=70 * n) for n in range(300)])) == {".", "r"}


def test_another_call_that_blocks_for_long_may_be_a_person():
    charge, ask = step("charge", {}, "Error: declined", True), step("ring", {}, "done", duration=45)
    assert "X" not in play([charge, ask] * 6)


def test_the_time_that_the_model_takes_is_no_wait():
    guard, marks = Guard(), ""
    for n in range(5):
        guard.reply(batch=n, t=70 * n)
        marks += play([fails(t=70 * n, batch=n)], guard)
    assert marks == "..XXS"


def test_waits_are_still_seen_after_the_clock_is_set_back():
    assert "X" not in play([read("a", t=5000), *(read("status", t=120 * n) for n in range(12))])


def test_a_suspected_loop_is_reminded_at_growing_intervals_and_stopped_after_100_messages_with_one_error():
    tries = [step("book", {"seat": f"seat {n}"}, "It is taken", True) for n in range(101)]
    marks = play(tries)
    assert [at + 1 for at, mark in enumerate(marks) if mark != "."] == [4, 8, 16, 32, 64, 101]
    assert (marks[-1], first(tries, "stop").grade) == ("S", "suspected")
    assert "S" not in play([*tries[:50], read("seats.txt"), *tries[50:]])


def test_stop_ignored_at_turns_that_reminder_into_a_stop():
    tries = [step("book", {"seat": f"seat {n}"}, "It is taken", True) for n in range(8)]
    assert play(tries, stop_ignored_at=2) == "...r...S"
    assert play(tries, stop_ignored_at=2, mode="remind") == "...r...r"


def test_a_step_that_plainly_moves_is_a_change_each_time():
    back = fails("git checkout -q HEAD~1 && npm test")
    assert set(play([back] * 40)) == {".", "r"}
    assert play([fails(), fails(), back, back, fails()]) == "....."


@pytest.mark.parametrize(
    ("command", "output", "label"),
    [
        ("git checkout -q HEAD~1 && npm test", "not ok 1", "npm test"),
        ("git checkout nope && npm test", "error: pathspec 'nope' did not match", "git checkout"),
        ("make && npm test", "2 failed", "npm test"),
        ("make && npm test", "make: *** [all] Error 2", "make"),
        ("npm run build && ./deploy", "boom", "npm run build && deploy"),
    ],
)
def test_the_label_names_the_step_that_failed(command, output, label):
    assert next(v.label for v in verdicts([fails(command, f"Exit code 1\n{output}")] * 9) if v.rule) == label


@pytest.mark.parametrize(
    "output",
    [
        lambda n: f"Voucher {uuid.UUID(int=n)} created",
        lambda n: {"request_id": f"RQ-{n}", "status": "open"},
        lambda n: {"slot": f"2027-01-{n + 1:02}T10:00:00", "room": "Surgery 2"},
        lambda n: f"Parking extended. You now have {15 * n} minutes.",
        lambda n: {"courier": "Van 4", "arrival_time": f"14:{n:02}"},
    ],
)
def test_a_success_that_differs_in_an_id_a_date_or_a_duration_is_never_refused(output):
    assert set(play([step("next", {}, output(n)) for n in range(28)])) <= {".", "r"}


def test_a_die_is_no_loop():
    assert not {"X", "S"} & set(play([step("roll", {}, str(n * n * 7 % 11 % 6)) for n in range(150)]))


OUT, BACK = edit("fix", "bug"), edit("bug", "fix")


def test_a_fix_may_be_taken_out_twice_to_check_its_test():
    passes, stronger = sh("npm test", "1 passed"), edit("weak", "strong", path="test.py")
    assert set(play([BACK, passes, OUT, passes, BACK, stronger, passes, OUT, fails(), BACK, passes])) == {"."}


def test_the_edit_that_puts_back_the_version_that_passed_is_never_refused():
    lap = [BACK, sh("npm test", "1 passed"), OUT, fails()]
    marks = play(lap * 3)
    assert "X" not in marks[::4] and marks.index("X") == 10


def test_many_copies_in_one_message_are_one_refusal_and_no_stop():
    assert "S" not in play([read("a", batch=1)] * 40)


def test_a_refused_flip_stays_refused_until_a_check_and_then_either_version_may_stand():
    flips = [fails(), BACK, OUT, BACK, OUT]
    assert play([*flips, BACK, read("a.py"), BACK, fails(), BACK]) == ".....X.X.."
    assert "Run a check" in first([*flips, BACK], "refuse").message


def test_parallel_copies_run_while_no_result_says_that_they_are_the_same():
    guard = Guard()
    assert [guard.before(Call("roll", {}, id=n, batch=1)).action for n in range(25)] == ["allow"] * 24 + ["refuse"]
    assert guard.before(Call("roll", {}, id=99, batch=2)).action == "allow"
    sends = [guard.before(Call("send_email", {}, id=f"s{n}", batch=3)).action for n in range(4)]
    assert sends == ["allow"] * 3 + ["refuse"]


@pytest.mark.parametrize(
    ("steps", "settings", "marks"),
    [
        ([read("a")] * 8, {"tools": [{"match": "*", "refuse_at": 6}]}, "..r.rXXS"),
        ([fails("sleep 1; make")] * 7, {"waiting": {"refuse_after": 4}}, "....XXS"),
        ([sh("sleep 1; ./ci", "no")] * 6, {"waiting": {"stop_at": 5}}, ".....S"),
        ([read("a")] * 9, {"rules": {"no-progress": {"stop_at": 7}}}, "..r.rX..S"),
        ([fails(f"./try {n}") for n in range(7)], {"rules": {"dead-end": {"stop_at": 6}}}, "...r..S"),
        (
            [fails(f"gh pr view {n}", "Exit code 4\nnot logged in") for n in range(8)],
            {"rules": {"dead-end": {"refuse_after": 6}}},
            "...r..X.",
        ),
    ],
)
def test_a_count_that_the_user_has_set_is_obeyed(steps, settings, marks):
    assert play(steps, **settings) == marks


@pytest.mark.parametrize(
    ("settings", "failures", "reads"),
    [
        ({"mode": "observe", "rules": {"repeated-failure": {"mode": "enforce"}}}, "..XXS", "......"),
        ({"rules": {"repeated-failure": {"mode": "remind"}}}, "..r.r", "..r.rX"),
        ({"rules": {"repeated-result": {"mode": "off"}}}, "..XXS", "......"),
        ({"mode": "observe", "tools": [{"match": "Read", "mode": "enforce"}]}, ".....", "..r.rX"),
        ({"mode": "off", "rules": {"repeated-failure": {"mode": "enforce"}}}, ".....", "......"),
    ],
)
def test_a_rule_or_a_tool_may_have_a_mode_of_its_own(settings, failures, reads):
    assert (play([fails()] * 5, **settings), play([read("a")] * 6, **settings)) == (failures, reads)


def test_what_is_only_observed_brings_no_stop_nearer():
    guard = Guard(Config(mode="observe", tools=[{"match": "Bash(make)", "mode": "enforce"}]))
    observed, enforced = fails("cat absent"), fails("make")
    assert play([enforced, enforced, *[observed] * 5, enforced], guard) == ".......X"
