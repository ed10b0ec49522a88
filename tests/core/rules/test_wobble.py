"""Results that are never quite equal: data, receipts, pages and walls."""

import json
from datetime import datetime

import pytest
from pydantic import BaseModel
from support.agent import edit, fails, play, sh, step

WORDS = [
    first + second for first in ("al", "be", "ca", "do", "el", "fu") for second in ("ba", "ko", "mi", "nu", "ra", "ti")
]


class Order(BaseModel):
    state: str
    seen: datetime


@pytest.mark.parametrize(
    "output",
    [
        lambda n: {"state": "lost", "meta": [{"latency_ms": n}]},
        lambda n: json.dumps({"state": "lost", "requestId": WORDS[n]}),
        lambda n: {"state": "lost", "seen": datetime(2026, 1, 1, 0, n)},
        lambda n: Order(state="lost", seen=datetime(2026, 1, 1, 0, n)),
    ],
)
def test_a_failure_as_data_is_the_same_without_its_times_and_request_ids(output):
    assert play([step("get_order", {"id": 1}, output(n), True) for n in range(4)]) == "...X"


@pytest.mark.parametrize("key", ["latency_ms", "responseTime", "trace_id"])
def test_a_success_is_the_same_without_what_is_about_the_call_itself(key):
    steps = [step("get_order", {"id": 1}, {"state": "lost", "meta": [{key: n}]}) for n in range(11)]
    assert play(steps) == "..r.r..r..X"


def test_an_identical_payment_is_judged_by_its_arguments():
    refunds = [step("create_refund", {"order": 1}, {"id": f"re_{word}", "status": "succeeded"}) for word in WORDS[:4]]
    assert play(refunds) == "..rX"


@pytest.mark.parametrize(
    "output",
    [
        lambda n: f"import\nof the orders\nis at {n * 5}%",
        lambda n: f"cart\ntax\n{20 - n} failed",
        lambda n: f"{20 + n / 10} degrees",
        lambda n: f"123e4567-e89b-12d3-a456-4266141740{n:02}",
    ],
    ids=["a rising percentage", "a falling count", "readings", "only an id"],
)
def test_progress_stays_silent(output):
    assert play([sh("./look", output(n)) for n in range(20)]) == "." * 20


def test_progress_stays_silent_between_other_calls_and_at_the_lowest_threshold():
    steps = [sh(f"./look {job}", f"the job is {n}% of the way there") for n in range(10) for job in ("east", "west")]
    assert play(steps, rules={"repeated-result": {"remind_alike_at": 3}}) == "." * 20


def test_a_number_with_a_word_or_two_is_the_answer_however_long_the_words():
    assert play([sh("./look", f"Temperature measurement: {n}") for n in range(20)]) == "." * 20


def test_one_call_thirty_times_in_a_row_gets_one_reminder_whatever_its_results():
    assert play([sh("./next", word) for word in WORDS]) == "." * 29 + "r" + "." * 6


def page(name):
    return "".join(f"[{number}] link {name} item {number}\n" for number in range(20))


def test_identical_input_on_a_page_that_stays_the_same_is_refused():
    assert play([step("click", {"index": 2}, "Clicked.\n" + page("cart"))] * 6).index("X") == 5


def test_different_input_that_shows_no_new_page_is_only_reminded():
    marks = play([step("browser", {"action": "click", "index": n}, page("cart")) for n in range(12)])
    assert marks.index("r") == 4 and "X" not in marks


def test_forward_paging_is_healthy():
    assert set(play([step("scroll", {"direction": "down"}, page(word)) for word in WORDS[:25]])) == {"."}


def test_bare_acknowledgements_keep_their_patience_unless_the_looks_stay_the_same():
    press = step("computer", {"action": "key", "text": "Down"}, "Pressed.")

    def with_looks(names):
        return [one for name in names for one in (press, step("computer", {"action": "screenshot"}, page(name)))]

    assert set(play(with_looks(WORDS[:12]))) == {"."}
    assert "r" in play(with_looks(["cart"] * 6))


def test_a_wait_in_the_action_argument_is_a_wait():
    assert "X" not in play([step("browser", {"action": "wait", "seconds": 5}, page("loading"))] * 15)


@pytest.mark.parametrize(
    ("check", "is_reminded"),
    [
        (lambda n: fails("pytest", f"Exit code 1\nassert {n % 2} == 7"), True),
        (lambda n: sh("python repro.py", "total: 102"), True),
        (lambda n: sh("pytest", "5 passed"), False),
    ],
    ids=["two failures in turn", "a script that exits 0", "a green check"],
)
def test_edits_after_which_the_check_says_nothing_new(check, is_reminded):
    marks = play([one for n in range(9) for one in (edit(WORDS[n], WORDS[n + 1]), check(n))])
    assert set(marks) == ({".", "r"} if is_reminded else {"."})


@pytest.mark.parametrize(
    ("call", "reminded_at"),
    [
        (lambda word: step("fetch", {"path": f"/srv/{word}"}, f"Access to /srv/{word} is denied", True), 4),
        (lambda word: fails(f"./probe {word}", "Exit code 3"), 4),
        (lambda word: step("search", {"query": f"{word} policy"}, f"Results for {word} policy:\n{page('faq')}"), 6),
        (lambda word: sh(f"python3 -c \"print('{word}')\"", word), 5),
        (lambda word: step("Read", {"file_path": f"{word}.py"}, f"No such file: {word}.py", True), 8),
    ],
    ids=["an echoed argument", "a bare status", "a reworded search", "a constant", "probing"],
)
def test_a_wall_is_seen_through_changing_calls(call, reminded_at):
    assert play(map(call, WORDS[:8])).index("r") + 1 == reminded_at


def test_bookkeeping_that_keeps_failing_is_refused():
    assert play([step("TodoWrite", {"todos": "x"}, "Invalid: todos must be a list", True)] * 3) == "..X"


def test_starting_a_command_that_still_runs_gets_a_reminder():
    start = step("Bash", {"command": "npm run dev", "run_in_background": True}, "started")
    assert play([start, start]) == ".r"
    assert play([start, sh("kill %1"), start]) == "..."


def test_input_that_shows_one_page_may_be_given_again_from_other_pages():
    home = step("click", {"text": "Home"}, page("home"))
    visits = [step("click", {"text": word}, page(word)) for word in WORDS[:3]]
    assert "X" not in play([each for visit in visits * 2 for each in (visit, home)])
