"""The steps, the modes and the promises of the public API."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.agent import fails, play, read, verdicts

import loopbreak
from loopbreak import Call, Config, Guard, LoopStopped, Result
from loopbreak.core import history
from loopbreak.stores import SQLiteStore

TEST = fails()
ERROR = Result("Exit code 1\n1 failed", failed=True)


def npm_test(**keywords):
    return Call("Bash", {"command": "npm test"}, **keywords)


def test_the_public_names():
    assert loopbreak.__all__ == ["Call", "Config", "Guard", "LoopStopped", "Result", "Verdict", "check"]


def test_importing_it_loads_nothing_costly():
    costly = "{'typing', 'dataclasses', 'logging', 'pathlib', 'subprocess', 'tomllib', 'loopbreak.frameworks'}"
    source = str(loopbreak.__path__[0] + "/..")
    code = (
        f"import sys; sys.path.append({source!r}); import loopbreak.hosts.session; print({costly} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-I", "-S", "-c", code], capture_output=True).stdout == b"set()\n"


def test_the_fourth_message_with_a_refusal_stops_and_the_count_starts_over():
    assert play([TEST] * 10) == "..XXXSXXXS"


def test_news_starts_the_count_over():
    assert play([*[TEST] * 5, read("a"), *[TEST] * 4]) == "..XXX.XXXS"


def test_a_stopped_subagent_may_only_report_back():
    guard = Guard()
    assert play([*[fails(agent="a")] * 6, read("new", agent="a"), read("new")], guard) == "..XXXSX."
    assert "Report back" in guard.before(npm_test(agent="a")).message
    guard.reset(agent="a")
    assert play([fails(agent="a")], guard) == "."


def test_a_reset_of_one_agent_leaves_the_others():
    guard = Guard()
    play([TEST, TEST], guard)
    guard.reset(agent="other")
    assert play([TEST], guard) == "X"
    guard.reset()
    assert play([TEST], guard) == "."


def test_modes():
    assert play([TEST] * 9, mode="remind") == "..r.r..r."
    assert play([TEST] * 9, mode="observe") == play([TEST] * 9, mode="off") == "." * 9


def test_observe_records_what_it_would_have_done(tmp_path):
    seen, store = [], SQLiteStore(tmp_path / "state.db")
    assert play([TEST] * 3, Guard(Config(mode="observe"), store=store, on_verdict=seen.append)) == "..."
    assert [(verdict.action, verdict.enforced) for verdict in seen] == [("refuse", False)]
    assert [(incident["event"], incident["enforced"]) for incident in store.incidents()] == [("LOOP_DETECTED", False)]


def test_a_call_id_counts_once():
    guard = Guard()
    for _ in range(5):
        assert guard.before(npm_test(id="same")).action == "allow"
        guard.after(npm_test(id="same"), ERROR)
    assert play([TEST, TEST], guard) == ".X"
    assert [guard.before(npm_test(id="refused")).action for _ in range(6)] == ["refuse"] * 6


def test_an_id_that_returns_in_another_message_is_another_call():
    assert play([fails(id="call_0", batch=n) for n in range(3)]) == "..X"


def test_results_alone_count_and_end_in_a_stop():
    guard = Guard()
    actions = [guard.after(npm_test(), ERROR).action for _ in range(6)]
    assert actions == ["allow", "allow", "remind", "remind", "remind", "stop"]


def test_calls_that_never_finish_count_for_nothing():
    guard = Guard()
    assert {guard.before(npm_test()).action for _ in range(50)} == {"allow"}


def test_our_own_words_are_never_taken_for_results():
    guard = Guard()
    *_, refusal = verdicts([TEST] * 3, guard)
    guard.after(npm_test(), Result(f"PreToolUse:Bash hook error: {refusal.message}", True))
    assert play([TEST], guard) == "X"
    noted = read("a", "text\n<system-reminder>\n[loopbreak] Read a gave the same result.\n</system-reminder>")
    assert play([read("a", "text"), noted, read("a", "text")]) == "..r"


def test_history_older_than_two_hours_is_forgotten():
    def count_after(hours):
        busy = [read(str(second), t=second) for second in range(30, hours * 3600, 30)]
        return play([fails(t=0), fails(t=1), *busy, fails(t=hours * 3600)])[-1]

    assert (count_after(1), count_after(3)) == ("X", ".")


def test_threads_lose_no_count():
    seen = []
    guard = Guard(Config(mode="remind", reminders=[400]), on_verdict=seen.append)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: play([read("a", id=n)], guard), range(400)))
    assert [verdict.count for verdict in seen].count(400) == 1


def test_a_fault_lets_the_call_through_and_is_logged_without_the_users_text(monkeypatch, caplog):
    guard = Guard()
    play([TEST, TEST], guard)
    with monkeypatch.context() as patch:
        patch.setattr(history, "note_result", lambda *args, **keywords: {}["hunter2"])
        assert play([read("a")], guard) == "."
    assert "KeyError" in caplog.text
    assert "hunter2" not in caplog.text
    # The step that was lost may have been the fix.
    assert play([TEST] * 3, guard) == "..X"


@pytest.mark.parametrize(("choice", "marks"), [(None, "..XX"), ("allow", "...."), ("stop", "..SS")])
def test_on_verdict_may_overrule(choice, marks):
    assert play([TEST] * 4, Guard(on_verdict=lambda verdict: choice)) == marks


def test_a_failing_callback_changes_nothing():
    assert play([TEST] * 3, Guard(on_verdict=lambda verdict: 1 / 0)) == "..X"


def test_wrong_options_fail_at_once():
    async def callback(verdict):
        pass

    for options in ({"config": {"mode": "off"}}, {"store": "state.db"}, {"on_verdict": callback}):
        with pytest.raises(TypeError, match=next(iter(options))):
            Guard(**options)


def test_a_stop_survives_pickling():
    *_, verdict = verdicts([TEST] * 6)
    stopped = pickle.loads(pickle.dumps(LoopStopped(verdict)))
    assert stopped.verdict == verdict
    assert "npm test failed 2× in a row" in str(stopped)
