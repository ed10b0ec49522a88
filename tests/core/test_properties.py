import itertools
import random
import string

from hypothesis import given, settings
from hypothesis import strategies as st
from support.agent import edit, fails, play, read, sh, step, verdicts

from loopbreak import Config, Guard
from loopbreak.core import saving
from loopbreak.core.reading.chants import ChantWatch
from loopbreak.stores import SQLiteStore

quick = settings(max_examples=50, derandomize=True, deadline=None, database=None)

CALLS = [
    fails(),
    fails("make", "Exit code 2\nno rule"),
    sh("npm test", "all passed"),
    sh("make", "built"),
    sh("git stash"),
    sh("sleep 5"),
    sh("echo hello", "hello"),
    read("a.py"),
    read("b.py"),
    edit("x", "y"),
    edit("y", "x"),
    step("search", {"query": "q", "page": 1}, "401 Unauthorized", True),
    step("send_email", {"to": "a", "body": "b"}, "sent"),
    fails(agent="helper"),
    read("a.py", agent="helper"),
]
# In bursts, so that most runs hold a loop.
runs = st.lists(st.tuples(st.sampled_from(CALLS), st.integers(1, 5)), max_size=14).map(
    lambda bursts: [call for call, times in bursts for _ in range(times)]
)


def saved(guard):
    return saving.dumps(guard._watcher.store.history)


@quick
@given(runs)
def test_calls_that_all_bring_news_are_never_touched(run):
    # Flips, commands that do nothing and identical sends are loops whatever they answer.
    calls = [
        call for call in run if call not in (edit("y", "x"), sh("echo hello", "hello")) and call[0] != "send_email"
    ]
    names = (first + second for first, second in itertools.product(string.ascii_lowercase, repeat=2))
    news = [(tool, args, f"{output} item {next(names)}", *rest) for tool, args, output, *rest in calls]
    assert set(play(news)) <= {"."}


@quick
@given(runs, st.sampled_from([edit("old", "new", path="c.py"), sh("pip install x"), fails("./gen"), step("new", {})]))
def test_a_failing_call_that_follows_a_change_is_never_refused_as_a_repeated_failure(run, change):
    *_, verdict = verdicts([*run, change, fails()])
    assert verdict.action in ("allow", "remind")


@quick
@given(runs, st.randoms())
def test_key_order_transparent_calls_and_noise_alter_no_verdict(run, random):
    def with_noise(call, noise):
        tool, args, output, failed, keywords = call
        return tool, args, f"{output} (said at {noise})" if failed else output, failed, keywords

    disguised = []
    for number, call in enumerate(run):
        tool, args, *rest = with_noise(call, f"10:{random.randint(10, 59)}:00, pid {random.randint(2, 9999)}")
        reordered = dict(random.sample(list(args.items()), len(args)))
        disguised += [(tool, reordered, *rest), step("TodoWrite", {"todos": [number]})]
    assert play(disguised)[::2] == play([with_noise(call, "10:00:00, pid 1") for call in run])


@quick
@given(runs, st.randoms())
def test_shuffling_the_lines_of_a_failure_alters_no_verdict(run, random):
    def with_details(order):
        details = [f"FAILED test_{name}" for name in ("cart", "tax", "total", "stock")]
        return [
            (tool, args, "\n".join([output, *order(details)]) if failed else output, failed, keywords)
            for tool, args, output, failed, keywords in run
        ]

    assert play(with_details(lambda lines: random.sample(lines, len(lines)))) == play(with_details(list))


@quick
@given(runs, st.sampled_from(["latency_ms", "durationMs", "took", "trace_id"]), st.randoms())
def test_a_timing_field_alters_no_verdict(run, key, random):
    def as_data(more):
        return [(tool, args, {"text": output, "meta": {"v": 1, **more()}}, *rest) for tool, args, output, *rest in run]

    assert play(as_data(lambda: {key: random.randint(1, 9999)})) == play(as_data(dict))


@quick
@given(st.sampled_from([read("a.py"), sh("make"), fails(), step("search", {"query": "q"})]), st.integers(1, 40))
def test_alike_results_alone_never_refuse_a_call_that_does_not_send(call, times):
    tool, args, _, *rest = call
    marks = play([(tool, args, f"shelf A\nshelf B\nshelf C\nweight {n}", *rest) for n in range(times)])
    assert set(marks) <= {".", "r"}
    assert times < 6 or "r" in marks


@quick
@given(runs, st.sampled_from([None, 1, 3]))
def test_calls_that_all_differ_are_never_refused(run, per_message):
    different = [
        (tool, {**args, "number": n}, output, failed, {**keywords, "batch": per_message and n // per_message})
        for n, (tool, args, output, failed, keywords) in enumerate(run)
        if tool != "Edit"  # An edit may undo another, whatever else its arguments say.
    ]
    assert set(play(different)) <= {".", "r"}


@quick
@given(st.lists(st.tuples(st.sampled_from(CALLS), st.integers(1, 14)), max_size=8))
def test_a_success_that_does_not_send_is_never_refused_twice_in_a_row(bursts):
    guard = Guard()
    for call in (call for call, times in bursts for _ in range(times)):
        [verdict] = verdicts([call], guard)
        # A flip is refused for as long as its file and the checks stay as they were.
        if verdict.action == "refuse" and verdict.rule != "flip-flop" and not call[3] and call[0] != "send_email":
            [again] = verdicts([call], guard)
            is_stopped_subagent = "Report back now" in (again.message or "")
            assert again.action != "refuse" or is_stopped_subagent


@quick
@given(runs)
def test_a_stop_after_proven_refusals_follows_a_last_chance(run):
    calls, has_had_chance = [call for call in run if not call[4]], False
    for verdict in verdicts([*calls, *[fails()] * 6]):
        if verdict.grade == "proven" and verdict.action in ("refuse", "stop"):
            assert has_had_chance or verdict.action == "refuse"
            has_had_chance = "chance to report" in verdict.message


@quick
@given(
    st.lists(st.sampled_from(["spam", "ham", "O", "0", "?!", "\n"]), min_size=2, max_size=4, unique=True), st.integers()
)
def test_no_text_without_a_period_is_cut(words, seed):
    text = " ".join(random.Random(seed).choices(words, k=12_000))
    watch = ChantWatch()
    assert not any(watch.feed(text[at : at + 50]) for at in range(0, len(text), 50))
    guard = Guard()
    assert "stop" not in [guard.reply(text, batch=n).action for n in range(3)]


@quick
@given(st.lists(st.integers(0, 30), min_size=6, max_size=30, unique=True))
def test_covered_results_are_reminded_and_never_refused(starts):
    lines = [f"def handler_{name}(request):" for name in string.ascii_letters]
    parts = [step("Read", {"file_path": "a.py", "offset": at}, "\n".join(lines[at : at + 10])) for at in starts]
    assert set(play([read("a.py", "\n".join(lines)), *parts])) == {".", "r"}


@quick
@given(runs)
def test_remind_never_refuses_and_observe_says_nothing(run):
    budget = {"budget": {"calls": 20}}
    assert set(play(run, mode="remind", rules=budget)) <= {".", "r"}
    assert set(play(run, mode="observe", rules=budget)) <= {"."}


@quick
@given(runs, st.sampled_from(CALLS))
def test_one_agents_repeats_do_not_count_against_anothers_first_try(run, call):
    assert play([*run, (*call[:4], {"agent": "newcomer"})])[-1] == "."


@quick
@given(runs)
def test_history_that_is_saved_and_loaded_at_every_step_gives_the_same_verdicts(run):
    guard, found = Guard(), []
    for call in run:
        found += verdicts([call], guard)
        guard._watcher.store.history = saving.loads(saved(guard))
    assert found == list(verdicts(run))


@quick
@given(st.text("ghjkmnpqrvwxz", min_size=12, max_size=20), st.booleans())
def test_history_holds_no_argument_value_or_output(secret, failed):
    guard = Guard()
    calls = [
        sh(f"cd /{secret} && TOKEN={secret} git push https://{secret}@host/{secret} -m '{secret}'", secret, failed),
        step("Edit", {"file_path": f"/{secret}/a.py", "old_string": secret, "new_string": ""}, secret, failed),
        step("WebFetch", {"url": f"https://me:{secret}@example.com/{secret}?key={secret}"}, secret, failed),
        step("Grep", {"pattern": secret}, f"401 Unauthorized {secret}", failed),
    ]
    for call in calls:
        assert set(play([call] * 12, guard)) != {"."}
        assert secret not in saved(guard)
    play([step("click", {"text": secret}, f"{secret}\n" * 40), step("Task", {"prompt": secret}, secret)] * 4, guard)
    assert guard.reply(f"I said {secret}. " * 60, batch=1).rule == "chant"
    assert secret not in saved(guard)


def test_history_stays_under_a_megabyte_an_agent():
    guard = Guard(Config(tools=[{"match": "*", "max_identical": 99}]))
    for n in range(600):
        noted, lines = {"id": f"{n:064}", "batch": n // 300}, "".join(f"line {k} of file {n}\n" for k in range(40))
        calls = [fails(f"./job {n}", f"Exit code 1\n{k}") for k in (*range(17 if n > 450 else 1), 0, 0)]
        play(
            [*calls, edit("a", "b", path=str(n), **noted), read(str(n), lines), step("click", {"at": n}, lines)], guard
        )
        guard.reply(lines, tokens=1, batch=n)
    assert len(saved(guard)) < 700_000


def test_a_store_changes_no_verdict(tmp_path):
    run = [call for call in CALLS for _ in range(4)]
    assert play(run, Guard(Config(), store=SQLiteStore(tmp_path / "state.db"))) == play(run)
