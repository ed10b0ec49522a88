"""The steps, the modes and the promises of the public API."""

import asyncio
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
    costly = "{'dataclasses', 'logging', 'pathlib', 'subprocess', 'tomllib', 'loopbreak.frameworks'}"
    source = str(loopbreak.__path__[0] + "/..")
    code = (
        f"import sys; sys.path.append({source!r}); import loopbreak.hooks.session; print({costly} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-I", "-S", "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_the_third_message_with_a_refusal_stops_and_the_count_starts_over():
    assert play([TEST] * 8) == "..XXSXXS"


def test_news_starts_the_count_over():
    assert play([*[TEST] * 4, read("a"), *[TEST] * 3]) == "..XX.XXS"


def test_a_stopped_subagent_may_only_report_back():
    guard = Guard()
    assert play([*[fails(agent="a")] * 5, read("new", agent="a"), read("new")], guard) == "..XXSX."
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
    actions = [guard.after(npm_test(), ERROR).action for _ in range(5)]
    assert actions == ["allow", "allow", "remind", "remind", "stop"]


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

    for options in ({"config": {"mode": "off"}}, {"store": "state.db"}, {"on_verdict": callback}, {"on_incident": 1}):
        with pytest.raises(TypeError, match=next(iter(options))):
            Guard(**options)


def test_a_stop_survives_pickling():
    *_, verdict = verdicts([TEST] * 6)
    stopped = pickle.loads(pickle.dumps(LoopStopped(verdict)))
    assert stopped.verdict == verdict
    assert "npm test failed 2× in a row" in str(stopped)


def test_replies_and_automatic_prompts_reach_the_rules():
    guard = Guard(Config(rules={"budget": {"tokens": 1000}}))
    assert [guard.reply(tokens=400, batch=number).action for number in range(3)] == ["allow", "remind", "stop"]
    assert Guard().reply(thinking="Let me check that again. " * 60).rule == "chant"

    guard, told = Guard(), []
    for second in range(8):
        told += [guard.automatic_prompt(t=second), guard.reply("Nothing to do.", t=second)]
    assert ("stop", "idle-turns") in [(verdict.action, verdict.rule) for verdict in told]


def test_on_incident_fires_once_for_each_incident_across_workers(tmp_path):
    told, store = [], SQLiteStore(tmp_path / "state.db")

    def worker():
        return Guard(conversation="ticket-7", store=store, on_incident=lambda *facts: told.append(facts))

    for number in range(10):
        worker().reset()
        assert "".join(play([fails(f"make part{number}")], worker()) for _ in range(5)) == "..XXS"
    assert [(verdict.action, *rest) for verdict, *rest in told] == [("refuse", "ticket-7", None)] * 10
    assert len(store.incidents()) == 10


def test_other_tasks_run_while_an_async_callback_waits_for_a_person():
    async def converse():
        async def ask(verdict, conversation, context):
            asked.set()
            return await answer

        asked, answer, guard = asyncio.Event(), asyncio.Future(), Guard(on_incident=ask)
        for _ in range(2):
            await guard.areply("Testing.")
            await guard.aafter(npm_test(), ERROR)
        waiting = asyncio.create_task(guard.abefore(npm_test()))
        await asked.wait()
        answer.set_result("allow")
        return await waiting

    assert asyncio.run(converse()).action == "allow"


def test_a_run_that_is_cancelled_cancels_its_callback():
    async def converse():
        async def ask(*facts):
            try:
                waiting.cancel()
                await asyncio.Future()
            finally:
                gave_up.set()

        gave_up, guard = asyncio.Event(), Guard(on_incident=ask)
        play([TEST] * 2, guard)
        waiting = asyncio.create_task(guard.abefore(npm_test()))
        await asyncio.wait_for(gave_up.wait(), 200)
        return waiting.cancelled()

    assert asyncio.run(converse())


def test_sync_code_on_an_event_loop_cannot_wait_for_an_async_callback_but_starts_it():
    async def converse():
        async def page(*facts):
            paged.set()
            return "stop"

        paged = asyncio.Event()
        marks = play([TEST] * 3, Guard(on_incident=page))
        await asyncio.wait_for(paged.wait(), 200)
        return marks

    assert asyncio.run(converse()) == "..X"


def test_twelve_processes_on_one_store_pay_once(sandbox):
    """None of them tells its result, so the call that was let through is still under way."""
    program = (
        "from loopbreak import Call, Config, Guard; from loopbreak.stores import SQLiteStore;"
        "config = Config(tools=[{'match': 'refund', 'max_identical': 1}]);"
        "print(Guard(config, conversation='ticket-7', store=SQLiteStore()).before(Call('refund', {'order': 7})).action)"
    )
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda _: sandbox.run(sys.executable, "-c", program).stdout.strip(), range(12)))
    assert answers.count("allow") == 1
    assert set(answers) <= {"allow", "refuse", "stop"}


def test_on_incident_fires_for_each_agent_that_is_stuck():
    told = []
    guard = Guard(on_incident=lambda verdict, *_: told.append(verdict.agent))
    play([fails(agent=agent) for agent in ("one", "two") for _ in range(4)], guard)
    assert told == ["one", "two"]


@pytest.mark.parametrize(("mode", "refused"), [("enforce", 1), ("observe", 0), ("remind", 0)])
def test_an_incident_counts_only_the_calls_that_did_not_run(tmp_path, mode, refused):
    store = SQLiteStore(tmp_path / "state.db")
    play([TEST] * 3, Guard(Config(mode=mode), store=store))
    assert [(incident["refused"], incident["stopped"]) for incident in store.incidents()] == [(refused, 0)]
