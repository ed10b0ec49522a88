"""Loops with no call, and budgets in tokens and money, in the real Claude Code."""

import json

import pytest
from support.claude_code import Thought, bash, failing_test, refused, subagent

from loopbreak.hooks.stops import MESSAGES_TO_REPORT_IN

pytestmark = pytest.mark.real_programs

every_route = pytest.mark.parametrize("route", ["held", "per-event", "classic"])
both_kinds = pytest.mark.parametrize("route", ["held", "classic"])

BLOCK = "echo 'Keep going.' >&2; exit 2"
CHANT = "I will now check the file once more. " * 2000
STOPPED = "loopbreak stopped the turn"
TOKENS_A_MESSAGE = 15


def block_first(claude, endings, before=""):
    tally = claude.sandbox.root / "endings"
    claude.add_stop_hook(f"echo >> {tally}; [ $(wc -l < {tally}) -gt {endings} ] && exit 0; {before}{BLOCK}")


def answer(events):
    return [event["result"] for event in events if event["type"] == "result"][-1]


def work(steps):
    return [("Write", {"file_path": f"{step}.txt", "content": str(steps)}) for step in range(steps)]


@every_route
def test_a_stop_hook_that_blocks_every_ending_is_overruled(start_claude, route):
    claude = start_claude(route)
    claude.add_stop_hook(BLOCK)
    events = claude.run([f"There is nothing left to do ({turn})." for turn in range(30)])
    assert claude.model.notes() == ([0, 0, 0, 0, 1, 1, 1] if route == "classic" else [0, 0, 0, 1, 1, 1])
    assert STOPPED in json.dumps(events) if route == "classic" else answer(events).startswith(STOPPED)
    assert claude.incidents() == [("idle-turns", "stop")]


@both_kinds
def test_the_same_hook_may_drive_real_work(start_claude, route):
    claude = start_claude(route)
    block_first(claude, 7)
    claude.run([step for call in work(8) for step in (call, "Done.")])
    assert claude.model.notes() == [0] * 16


@both_kinds
def test_the_same_hook_may_wait_between_turns(start_claude, route):
    claude = start_claude(route)
    claude.configure("[waiting]\nlong_seconds = 2\n")
    block_first(claude, 7, before="sleep 2.1; ")
    claude.run(["Nothing yet."] * 8)
    assert claude.model.notes() == [0] * 8


@both_kinds
def test_subagents_that_meet_one_wall_get_their_parent_a_reminder(start_claude, route):
    claude = start_claude(route)
    test = failing_test(claude)
    tasks = {f"attempt-{letter}": [test.call, f"No luck with {letter}."] for letter in "abcd"}
    claude.run([subagent(task) for task in tasks], **tasks)
    assert claude.model.notes()[-1] == 1
    assert claude.incidents() == [("redelegation", "remind")]


@pytest.mark.parametrize(
    ("route", "chant"), [("held", CHANT), ("held", Thought(CHANT)), ("per-event", CHANT)], ids=type
)
def test_a_chant_is_cut_and_the_model_goes_on(start_claude, route, chant):
    claude = start_claude(route)
    events = claude.run([chant, bash("echo onwards"), "Finished."])
    assert json.dumps(events).count("once more") < 600
    assert "Stop repeating" in json.dumps(claude.model.requests[1])
    assert (claude.model.results(), answer(events)) == (["onwards"], "Finished.")


@both_kinds
def test_the_second_chant_ends_the_turn(start_claude, route):
    claude = start_claude(route)
    events = claude.run([CHANT] * 4)
    assert len(claude.model.requests) == 2
    assert STOPPED in json.dumps(events) if route == "classic" else answer(events).splitlines()[-1].startswith(STOPPED)
    assert claude.incidents() == [("chant", "stop")]
    assert claude.sandbox.loopbreak("scan", "--fail-on", "stop").returncode == 1


def test_a_chanting_subagent_is_cut_and_its_parent_goes_on(claude):
    claude.run([subagent("help"), bash("echo onwards")], help=[CHANT])
    report, onwards = claude.model.results()
    assert ("cut short" in report, len(report) < 10_000, onwards) == (True, True, "onwards")


def test_remind_mode_cuts_nothing(claude):
    claude.configure('mode = "remind"\n')
    claude.run([[CHANT, bash("echo onwards")]])
    assert claude.model.notes() == [0, 1]
    assert json.dumps(claude.model.requests[1]).count("once more") == 2000


def test_a_long_table_arrives_whole(claude):
    table = "| host | state |\n| --- | --- |\n" + "".join(f"| web{row} | ok |\n" for row in range(1000))
    assert answer(claude.run([table])).strip() == table.strip()
    assert claude.incidents() == []


@every_route
def test_a_token_budget_ends_the_turn(start_claude, route):
    claude = start_claude(route)
    claude.configure(f"[rules.budget]\ntokens = {5 * TOKENS_A_MESSAGE}\n")
    events = claude.run(work(30))
    # The classic hooks read the transcript, which is written a little late.
    assert 5 <= len(claude.model.requests) <= (15 if route == "classic" else 5)
    assert STOPPED in json.dumps(events)
    assert ("budget", "stop") in claude.incidents()


def test_a_cost_budget_goes_by_the_hosts_figure_for_this_turn_alone(claude):
    dollars_a_message = claude.run(work(3))[-1]["total_cost_usd"] / 4
    claude.configure(f"[rules.budget]\ncost = {2.5 * dollars_a_message:.9f}\n")
    assert STOPPED in answer(claude.run(work(30), "--continue", prompt="again"))
    assert len(claude.model.results("again")) == 3


@pytest.mark.parametrize(("route", "options"), [("classic", ()), ("held", ("--model", "a-model-of-our-own"))])
def test_a_cost_budget_that_cannot_be_enforced_is_said_once(start_claude, route, options):
    claude = start_claude(route)
    claude.configure("[rules.budget]\ncost = 0.0001\n")
    events = claude.run(work(6), *options)
    assert sum("cannot enforce rules.budget.cost" in json.dumps(event) for event in events) == 1
    assert None not in claude.model.results()


@both_kinds
def test_a_stopped_subagent_may_still_send_its_report(start_claude, route):
    claude = start_claude(route)
    test = failing_test(claude)
    report = "SendMessage", {"to": "main", "summary": "Blocked", "message": "The tests cannot run here."}
    claude.run([subagent("spin")], spin=[*[test.call] * 5, report, bash("echo more")])
    assert refused(claude.model.results("spin")) == [2, 3, 4, 6]


@both_kinds
def test_a_stopped_subagent_that_does_not_report_is_ended_alone(start_claude, route):
    claude = start_claude(route)
    claude.run([subagent("spin"), bash("echo onwards")], spin=[failing_test(claude).call] * 20)
    assert len(claude.model.results("spin")) == 5 + MESSAGES_TO_REPORT_IN
    assert claude.model.results()[1] == "onwards"


@pytest.mark.parametrize("step", [CHANT, ("Write", {"file_path": "a.txt", "content": CHANT})], ids=type)
def test_a_program_can_tell_that_a_reply_or_a_call_was_cut(claude, step):
    events = claude.run([step, "Finished."])
    assert [event["stop_reason"] for event in events if event["type"] == "result"] == ["stop_sequence", "end_turn"]
    assert not (claude.project / "a.txt").exists()
