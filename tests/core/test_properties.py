from hypothesis import given, settings
from hypothesis import strategies as st
from support.agent import edit, fails, play, read, sh, step, verdicts

from loopbreak import Config, Guard
from loopbreak.core import saving
from loopbreak.stores import SQLiteStore

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)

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
    # Flips and commands that do nothing are loops whatever they answer.
    calls = [call for call in run if call != edit("y", "x") and call != sh("echo hello", "hello")]
    news = [(tool, args, f"{output} item {n}", *rest) for n, (tool, args, output, *rest) in enumerate(calls)]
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
        return tool, args, f"{output} (said at {noise})", failed, keywords

    disguised = []
    for call in run:
        tool, args, *rest = with_noise(call, f"10:{random.randint(10, 59)}:00, pid {random.randint(2, 9999)}")
        disguised += [(tool, dict(random.sample(list(args.items()), len(args))), *rest), step("TodoWrite", {})]
    assert play(disguised)[::2] == play([with_noise(call, "10:00:00, pid 1") for call in run])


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


def test_history_stays_bounded():
    guard = Guard()
    for n in range(1500):
        noted = {"id": f"{n:064}", "batch": n // 300}
        calls = [fails(f"./job {n}", f"Exit code 1\n{k}") for k in (*range(17 if n > 1000 else 1), 0, 0)]
        play([*calls, edit("a", "b", path=str(n), **noted)], guard)
    assert len(saved(guard)) < 500_000


def test_a_store_changes_no_verdict(tmp_path):
    run = [call for call in CALLS for _ in range(4)]
    assert play(run, Guard(Config(), store=SQLiteStore(tmp_path / "state.db"))) == play(run)
