"""What holds for every adapter, on the real frameworks, against a server that checks the order of the messages."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.framework_suite import (
    DELETE,
    DEPLOY,
    DRIVERS,
    ONE_RETRY,
    READ,
    REFUSED,
    actions,
    adapters,
    as_message,
    drivers,
    results,
)
from support.framework_world import Crash
from support.model_apis import COMPACTION

from loopbreak import Config, Verdict
from loopbreak.frameworks._turn import Turn
from loopbreak.stores import SQLiteStore

# The second: LangChain reads the compaction block, a beta, into the stable API's types.
pytestmark = pytest.mark.filterwarnings("ignore:Tool 'launch' not found", "ignore:Pydantic serializer warnings")

ON_CHAT_COMPLETIONS = ("Agents-chat", "Chat", "LangChain-openai", "Graph", "Pydantic-openai", "Functions")
WITHOUT_COMPACTION = (*ON_CHAT_COMPLETIONS, "Messages-stable", "Strands", "CrewAI", "ADK")


def reminded_requests(model):
    return [number for number, request in enumerate(model.requests) if request[-1].kind == "note"]


@drivers()
def test_a_repeated_failure_is_refused_then_stopped_and_a_new_message_starts_afresh(build, model, world, verdicts):
    agent = build()
    outcome = agent.run(model.script("deploy", [DEPLOY] * 20))

    assert world.ran == ["deploy"] * 2
    assert actions(verdicts) == ["refuse"] * 2 + ["stop"]
    assert isinstance(outcome.stop, Verdict)
    assert outcome.stop == verdicts[-1]
    assert (outcome.stop.rule, outcome.stop.count) == ("repeated-failure", 2)
    assert len(model.requests) == 5

    # The server takes the stopped history, so each of its calls has a result.
    assert agent.run(model.script("again", [DEPLOY] * 2), outcome).stop is None
    assert world.ran == ["deploy"] * 4
    assert [REFUSED in text for text in results(model.requests[-1])] == [False] * 2 + [True] * 3 + [False] * 2


@drivers()
def test_a_new_message_clears_a_turn_that_ended_by_itself(build, model, world, verdicts):
    agent = build()
    first = agent.run(model.script("deploy", [DEPLOY] * 2))
    agent.run(model.script("again", [DEPLOY] * 2), first)
    assert (world.ran, verdicts) == (["deploy"] * 4, [])


@drivers()
def test_a_reminder_is_its_own_message_after_the_results(name, build, model, world, verdicts):
    build(**as_message(name)).run(model.script("read", [READ] * 6))

    assert actions(verdicts) == ["remind", "remind", "refuse"]
    assert reminded_requests(model) == [3, 5]
    assert [(item.kind, item.text) for item in model.requests[3][-2:]] == [
        ("result", "the text of a"),
        ("note", verdicts[0].message),
    ]
    assert world.ran == ["read_file"] * 5


@drivers(but=WITHOUT_COMPACTION)
def test_a_providers_compaction_forgives_one_reread(build, model, world, verdicts):
    build().run(model.script("read", [*[READ] * 5, [COMPACTION, READ], *[READ] * 5]))
    assert world.ran == ["read_file"] * 10
    assert actions(verdicts) == ["remind", "remind"] * 2 + ["refuse"]


@adapters(but=WITHOUT_COMPACTION)
def test_a_providers_compaction_ends_no_streak_of_failures(build, model, world):
    build().run(model.script("deploy", [DEPLOY, DEPLOY, [COMPACTION, DEPLOY]]))
    assert world.ran == ["deploy"] * 2


@drivers()
def test_parallel_calls_get_one_reminder_after_all_their_results(name, build, model):
    build(**as_message(name)).run(model.script("read", [[("read_file", {"name": name}) for name in "abc"]] * 4))

    assert reminded_requests(model)
    for number in reminded_requests(model):
        assert [item.kind for item in model.requests[number][-5:]] == ["reply", "result", "result", "result", "note"]


@adapters()
def test_a_refusal_leaves_the_other_calls_of_its_message_alone(build, model, world):
    replies = [[DEPLOY, ("read_file", {"name": name})] for name in "abcdefgh"]
    assert build().run(model.script("deploy", replies)).stop is None
    assert (world.ran.count("deploy"), world.ran.count("read_file")) == (2, 8)


@drivers()
def test_the_refusals_of_one_message_are_one_step_towards_a_stop(build, model, world):
    replies = [[("deploy", {"replicas": count}) for count in range(5)]] * 20
    agent = build()
    outcome = agent.run(model.script("deploy", replies))

    assert outcome.stop.action == "stop"
    assert len(model.requests) >= 4
    assert all("chance to report" in text for text in results(model.requests[-1])[-5:])
    agent.run(model.script("why", []), outcome)
    assert len(results(model.requests[-1])) == 5 * (len(model.requests) - 1)


@drivers()
def test_a_flood_of_copies_in_one_message_is_cut_short(build, model, world, verdicts):
    agent = build()
    agent.run(model.script("why", []), agent.run(model.script("read", [[READ] * 30])))
    assert 3 <= len(world.ran) <= 24
    assert sum(REFUSED in text for text in results(model.requests[-1])) == 30 - len(world.ran)


@drivers()
def test_healthy_work_is_sent_exactly_as_it_is_without_the_guard(name, build, model, world, verdicts):
    def sent():
        requests, model.requests[:] = list(model.requests), []
        return [sorted((item.kind, item.text) for item in request) for request in requests]

    tries = [reply for what in "abc" for reply in (DEPLOY, DEPLOY, ("repair", {"what": what}))]
    prompt = model.script("fix", [*tries, [READ, DEPLOY], ("repair", {"what": "config"}), DEPLOY])
    build().run(prompt)
    guarded, world.fixed = sent(), False
    DRIVERS[name](model, world, None).run(prompt)

    assert guarded == sent()
    assert ("result", "deployed") in guarded[-1]
    assert verdicts == []


@adapters()
def test_different_errors_are_no_loop(build, model, world, verdicts):
    world.errors = (f"{name}.yaml not found" for name in "abcdefgh")
    build().run(model.script("deploy", [DEPLOY] * 8))
    assert (world.ran, verdicts) == (["deploy"] * 8, [])


@drivers()
def test_an_unexpected_exception_goes_where_it_goes_without_the_guard(name, build, model, world):
    def ending(agent):
        try:
            agent.run(model.script("crash", [("crash", {"why": "the disk is gone"})]))
        except Crash as error:
            return error.args
        return results(model.requests[-1])

    guarded = ending(build())
    assert guarded
    assert guarded == ending(DRIVERS[name](model, world, None))


@drivers(but="Functions")
@pytest.mark.parametrize("call", [("launch", {"what": "x"}), ("deploy", {"replicas": "many"})], ids=["tool", "type"])
def test_calls_that_never_reach_a_tool_count_once(build, model, world, verdicts, call):
    outcome = build(config=ONE_RETRY).run(model.script("go", [call] * 20))

    assert world.ran == []
    assert (outcome.stop.rule, len(model.requests)) == ("repeated-failure", 5)
    assert len(verdicts) == 3


# Anthropic's API sends only well-formed arguments, and in LangChain a malformed call ends the run.
@drivers(but=("Functions", "Runner", "Messages", "LangChain", "Graph", "Pydantic-anthropic", "ADK"))
def test_malformed_arguments_count_once(build, model):
    outcome = build(config=ONE_RETRY).run(model.script("go", [("deploy", '{"replicas": ')] * 20))
    assert (outcome.stop.rule, len(model.requests)) == ("repeated-failure", 5)


@drivers()
def test_denied_calls_count_once_across_the_pauses(build, model, world, verdicts):
    agent = build(config=ONE_RETRY)
    outcome = agent.run(model.script("delete", [DELETE] * 20))

    assert world.ran == []
    assert (outcome.stop.rule, len(model.requests)) == ("repeated-failure", 5)
    assert len(verdicts) == 3
    assert agent.run(model.script("never mind", []), outcome).stop is None


@drivers()
def test_a_call_that_a_person_approves_runs(build, model, world):
    """Some frameworks ask the person before they ask us."""
    asked = []
    world.approvals = (asked.append(answer) or answer for answer in (False, False, True))
    build(config=ONE_RETRY).run(model.script("delete", [DELETE] * 3))
    assert world.ran == ["delete_note"] * asked.count(True)
    assert len(asked) == 3 or REFUSED in results(model.requests[-1])[-1]


@adapters()
def test_an_approved_change_earns_another_try(build, model, world, verdicts):
    world.approvals = iter([True])
    build().run(model.script("deploy", [DEPLOY, DEPLOY, DELETE, DEPLOY]))
    assert (world.ran, verdicts) == (["deploy", "deploy", "delete_note", "deploy"], [])


@drivers()
def test_concurrent_runs_of_one_agent_keep_their_own_history(build, model, world, verdicts):
    in_step = threading.Barrier(3, timeout=200)
    model.before_reply = in_step.wait
    prompts = [model.script(f"deploy {number}", [DEPLOY] * 3) for number in range(3)]
    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(build().run, prompts))

    assert [outcome.stop for outcome in outcomes] == [None] * 3
    for request in model.requests[-3:]:
        assert [REFUSED in text for text in results(request)] == [False, False, True]


@adapters()
def test_on_verdict_can_lift_a_refusal(build, model, world):
    asked = []
    build(on_verdict=lambda verdict: asked.append(verdict) or "allow").run(model.script("deploy", [DEPLOY] * 5))
    assert world.ran == ["deploy"] * 5
    assert actions(asked) == ["refuse"] * 2


@adapters()
@pytest.mark.parametrize("call", [DEPLOY, READ], ids=["refusal", "reminder"])
def test_on_verdict_can_end_the_run(build, model, call):
    agent = build(on_verdict=lambda verdict: "stop")
    outcome = agent.run(model.script("go", [call] * 9))
    assert (outcome.stop.action, len(model.requests)) == ("stop", 3)
    assert agent.run(model.script("why", []), outcome).stop is None


@adapters()
def test_observe_mode_tells_the_application_and_not_the_model(build, model, world, verdicts):
    outcome = build(config=Config(mode="observe")).run(model.script("deploy", [DEPLOY] * 7))

    assert (outcome.stop, len(world.ran)) == (None, 7)
    assert actions(verdicts)[:3] == ["refuse"] * 2 + ["stop"]
    assert not any(verdict.enforced for verdict in verdicts)
    assert "loopbreak" not in str(model.requests)


@adapters()
def test_remind_mode_never_blocks(name, build, model, world):
    outcome = build(config=Config(mode="remind"), **as_message(name)).run(model.script("deploy", [DEPLOY] * 8))
    assert (outcome.stop, len(world.ran), reminded_requests(model)) == (None, 8, [3, 5, 8])


@adapters()
@pytest.mark.parametrize("broken", ["gate", "record"])
def test_a_fault_of_ours_lets_the_run_go_on(build, model, world, monkeypatch, faults, broken):
    monkeypatch.setattr(Turn, broken, lambda *args: 1 / 0)
    assert build().run(model.script("deploy", [DEPLOY] * 3)).stop is None
    assert world.ran == ["deploy"] * 3
    assert "ZeroDivisionError" in faults[0]
    faults.clear()


@drivers()
def test_a_store_gets_the_incident_and_a_new_message_clears_its_history(build, model, world, tmp_path):
    store = SQLiteStore(tmp_path / "state.db")
    agent = build(config=ONE_RETRY, store=store, conversation="ticket-7")
    outcome = agent.run(model.script("delete", [DELETE] * 20))
    assert len(model.requests) == 5
    assert len(store.incidents("ticket-7")) == 1

    world.approvals = iter([True])
    agent.run(model.script("yes, do", [DELETE]), outcome)
    assert world.ran == ["delete_note"]
    assert [each["resolution"] for each in store.incidents("ticket-7")] == ["a new prompt"]


@drivers()
def test_the_time_that_a_slow_model_takes_is_no_wait(name, build, model, world, monkeypatch):
    now, lost = time.time, []
    monkeypatch.setattr(time, "time", lambda: now() + sum(lost))
    model.before_reply = lambda: lost.append(90)
    # An eager runner's reply ends after its refusal, so the time that follows one cannot be told from a wait.
    build().run(model.script("deploy", [DEPLOY] * (3 if "eager" in name else 5)))
    assert world.ran == ["deploy"] * 2
