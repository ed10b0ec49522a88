"""What a `[[tools]]` entry can say of a tool."""

import pytest
from support.agent import fails, play, read, step

from loopbreak import Call, Config, Guard, Result


def refund(order="A-1", output="re_1", failed=False, **more):
    return step("refund_order", {"order": order, **more}, output, failed)


def entry(**keys):
    return [{"match": "refund_order", **keys}]


def test_max_identical_holds_whatever_came_back_and_whatever_lay_between():
    steps = [refund(output="first"), read("a.py"), refund("B-2"), read("b.py"), refund(output="second")]
    assert play(steps, tools=entry(max_identical=1)) == "....X"


def test_a_call_that_failed_does_not_use_up_max_identical_but_uses_up_max_calls():
    steps = [refund(output="503", failed=True), refund(), refund("B-2")]
    assert play(steps, tools=entry(max_identical=1)) == "..."
    assert play(steps, tools=entry(max_calls=2)) == "..X"


@pytest.mark.parametrize(
    "steps",
    [
        [refund(output=TimeoutError("read timed out"), failed=True), refund()],
        [refund(output="502 Bad Gateway", failed=True), refund()],
        [refund(amounts=[10.0]), refund(amounts=[10])],
        [step("refund_order", {}, "done", id="call_0")] * 2,
    ],
    ids=["a timeout", "a gateway's error", "10.0 and 10", "a reused id"],
)
def test_a_second_refund_does_not_get_past_max_identical(steps):
    assert play(steps, tools=entry(max_identical=1)) == ".X"


def test_a_reused_id_with_other_arguments_is_another_call():
    steps = [step("refund_order", {"order": order}, "done", id="call_0") for order in "abc"]
    assert play(steps, tools=entry(max_calls=2)) == "..X"


def test_a_call_under_way_at_a_prompt_counts_once():
    guard, call = Guard(Config(tools=entry(max_calls=2, per="conversation"))), Call("refund_order", {}, id="a")
    guard.before(call)
    guard.reset()
    guard.after(call, Result("done"))
    assert play([refund("B"), refund("C")], guard) == ".X"


def test_an_entry_given_twice_is_one_limit():
    assert play(map(refund, "abcde"), tools=entry(max_calls=4) * 2) == "....X"


def test_calls_under_way_count():
    guard = Guard(Config(tools=entry(max_identical=1)))
    calls = [Call("refund_order", {"order": "A-1"}, id=number, batch=1) for number in range(12)]
    assert [guard.before(call).action for call in calls] == ["allow"] + ["refuse"] * 11


def test_an_interrupted_call_may_have_paid_and_a_denied_one_has_not():
    for result, action in ((Result("", True, interrupted=True), "refuse"), (Result("no", denied=True), "allow")):
        guard, call = Guard(Config(tools=entry(max_identical=1))), Call("refund_order", {})
        guard.before(call)
        guard.after(call, result)
        assert guard.before(call).action == action


@pytest.mark.parametrize(("per", "marks"), [("turn", "."), ("conversation", "X")])
def test_per_says_whether_a_prompt_lifts_the_limit(per, marks):
    guard = Guard(Config(tools=entry(max_identical=1, per=per)))
    play([refund()], guard)
    guard.reset()
    assert play([refund()], guard) == marks


def test_the_classic_third_identical_call():
    steps = [read("a.py", "one"), read("b.py"), read("a.py", "two"), read("a.py", "three")]
    assert play(steps, tools=[{"match": "*", "max_identical": 2}]) == "...X"


def test_remind_mode_only_says_that_the_limit_is_passed():
    assert play([refund()] * 2, tools=entry(max_identical=1), mode="remind") == ".r"


def test_ignore_args():
    steps = [refund(reason="late"), refund(reason="broken")]
    assert play(steps, tools=entry(max_identical=1)) == ".."
    assert play(steps, tools=entry(max_identical=1, ignore_args=["reason"])) == ".X"


def test_ignore_fields_at_any_depth():
    steps = [step("get_order", {"id": 1}, {"order": {"state": "lost", "tip": word}}) for word in "abcdef"]
    assert play(steps) == "......"
    assert play(steps, tools=[{"match": "get_order", "ignore_fields": ["tip"]}]) == "..r.r."


def test_exact_switches_the_masks_off():
    steps = [step("get_ping", {}, {"host": "db", "latency_ms": number}) for number in range(6)]
    assert play(steps) == "..r.r."
    assert play(steps, tools=[{"match": "get_ping", "exact": True}]) == "......"


def test_a_program_can_say_what_failed_and_what_counts():
    steps = [step("book", {}, f"Sorry, required seats are gone|{word}", None) for word in "abc"]
    says = {"failed": lambda output: output.startswith("Sorry"), "compare": lambda output: output.split("|")[0]}
    assert play(steps) == "..."
    assert play(steps, tools=[{"match": "book", **says}]) == "..X"


@pytest.mark.parametrize(("command", "last"), [("pytest a_flaky.py", "."), ("pytest a_flaky.py b.py", "X")])
def test_a_pattern_must_match_up_to_its_end(command, last):
    assert play([fails(command)] * 3, tools=[{"match": "Bash(pytest *_flaky.py)", "role": "allow"}])[-1] == last


def test_a_space_that_does_not_break_is_a_space():
    assert play([fails("npm run e2e")] * 3, tools=[{"match": "Bash(npm\xa0run *)", "role": "allow"}]) == "..."
