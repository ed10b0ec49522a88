"""What the builder of an agent learns and chooses, through every adapter."""

import asyncio
import json

import pytest
from support.framework_suite import DELETE, DEPLOY, ONE_RETRY, READ, REFUSED, actions, adapters, drivers, results
from support.framework_world import wait

from loopbreak import Verdict
from loopbreak.stores import SQLiteStore

# Their own code makes the requests, and catches LoopStopped.
OWN_LOOPS = ("Messages", "Chat", "Responses", "Functions", "Graph")
ASYNC_VARIANTS = ("Runner-async", "Chat-async", "LangChain-openai-async", "Graph-openai")
ON_THE_EVENT_LOOP = (*ASYNC_VARIANTS, "Agents", "Pydantic", "Strands", "ADK")
ASKS_FIRST = "Pydantic-anthropic-streamed"  # run_stream lists the calls to approve before any hook has seen them.
SORRY = "Sorry, I cannot do that just now."


def running_loop():
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def offers_tools(body):
    """A thread on Anthropic's server keeps its tools."""
    return bool(body.get("tools") or body.get("thread")) and "none" not in str(body.get("tool_choice"))


def answering(world, answer):
    """The list of the times that the person was asked."""
    asked = []
    world.approvals = iter(lambda: asked.append(answer) or answer, None)
    return asked


@drivers()
@pytest.mark.parametrize("call", [READ, DELETE], ids=["reminders first", "across pauses"])
def test_on_incident_fires_once_and_says_whose_it_is(name, build, model, verdicts, call):
    told = []
    agent = build(on_incident=lambda *facts: told.append(facts), conversation="ticket-7")
    outcome = agent.run(model.script("go", [call] * 20))

    ((verdict, conversation, context),) = told
    assert (verdict, conversation, len(verdicts) >= 3) == (verdicts[0], "ticket-7", True)
    assert (context is None) == (name == "Functions")
    assert Verdict(**json.loads(json.dumps(verdict.to_dict()))) == verdict
    agent.run(model.script("again", [call] * 4), outcome)
    assert len(told) == 2


@drivers()
def test_an_async_callback_is_awaited_and_may_end_the_run(build, model, world):
    async def page(verdict, conversation, context):
        await asyncio.sleep(0.01)
        return "stop"

    outcome = build(on_incident=page).run(model.script("deploy", [DEPLOY] * 9))
    assert (outcome.stop.action, len(model.requests), len(world.ran)) == ("stop", 3, 2)


@drivers(only=ON_THE_EVENT_LOOP)
def test_the_store_is_used_off_the_event_loop_and_the_callback_on_it(build, model, tmp_path):
    class Watched(SQLiteStore):
        def __getattribute__(self, name):
            if name in ("update", "record", "resolve"):
                store_loops.append(running_loop())
            return super().__getattribute__(name)

    async def note_loop(*facts):
        loops.append(running_loop())

    store_loops, loops = [], []
    agent = build(store=Watched(tmp_path / "state.db"), conversation="ticket-7", on_incident=note_loop)
    outcome = agent.run(model.script("go", [DELETE, *[DEPLOY] * 9]))
    agent.run(model.script("why", []), outcome)
    wait(note_loop())

    assert set(store_loops) == {None}
    assert (len(loops), len(set(loops))) == (2, 1)


@drivers(but=(*OWN_LOOPS, "Runner"))
@pytest.mark.parametrize("call", [DEPLOY, DELETE], ids=["failing", "denied"])
def test_a_stop_may_be_a_fixed_text(build, model, verdicts, call):
    agent = build(config=ONE_RETRY, stop_text=SORRY)
    outcome = agent.run(model.script("go", [call] * 20))
    assert (agent.answer, len(model.requests), verdicts[-1].action) == (SORRY, 5, "stop")

    agent.run(model.script("why", []), outcome)
    assert agent.answer == "done"


# CrewAI asks for the last answer itself, in its own words.
@drivers(but=(*OWN_LOOPS, "CrewAI"))
def test_a_stop_may_be_one_last_answer_with_no_tools(build, model, world):
    agent = build(last_answer=True)
    outcome = agent.run(model.script("deploy", [*[DEPLOY] * 5, SORRY]))

    assert (agent.answer, len(world.ran)) == (SORRY, 2)
    assert "Answer the user now" in model.requests[-1][-1].text
    agent.run(model.script("why", []), outcome)
    assert list(map(offers_tools, model.bodies)) == [True] * 5 + [False, True]


@drivers(but=(*OWN_LOOPS, "CrewAI"))
def test_a_model_that_makes_a_call_for_its_last_answer_is_stopped(build, model, world):
    agent = build(last_answer=True)
    outcome = agent.run(model.script("deploy", [*[DEPLOY] * 5, *[READ] * 9]))
    assert (outcome.stop.action, len(model.requests), world.ran) == ("stop", 6, ["deploy"] * 2)
    assert agent.run(model.script("why", []), outcome).stop is None


@drivers(but="Functions")
@pytest.mark.parametrize("place", ["message", "result"])
def test_a_reminder_stays_where_it_was_put(build, model, verdicts, place):
    """Prompt caches and signed thinking need each request to begin with the one before it."""
    agent = build(remind_in=place)
    outcome = agent.run(model.script("read", [*[READ] * 3, DELETE, ("read_file", {"name": "b"})]))
    agent.run(model.script("thanks", []), outcome)

    (reminder,) = verdicts
    last = model.requests[3][-1]
    assert last.kind == {"message": "note", "result": "result"}[place]
    assert last.text == ("the text of a\n\n" if place == "result" else "") + reminder.message
    for earlier, later in zip(model.requests, model.requests[1:], strict=False):
        assert later[: len(earlier)] == earlier


@adapters(but="Functions")
def test_a_reminder_in_a_result_does_not_make_it_a_new_result(build, model, verdicts):
    build(remind_in="result").run(model.script("read", [READ] * 6))
    assert actions(verdicts) == ["remind", "remind", "refuse"]
    assert "note" not in [item.kind for item in model.requests[-1]]


@drivers()
def test_an_approved_call_is_never_refused_and_one_that_keeps_failing_leads_to_a_stop(name, build, model, world):
    # A saved state has lost the exceptions, and with them the error's class.
    tries = {"Agents-chat-saved": 3, ASKS_FIRST: 5}.get(name, 2)
    world.reviewed, asked = ["deploy"], answering(world, True)
    outcome = build().run(model.script("deploy", [DEPLOY] * 20))
    assert (len(asked), len(world.ran), outcome.stop.rule) == (tries, tries, "repeated-failure")


@drivers(but=ASKS_FIRST)
def test_a_rejected_call_is_soon_no_longer_put_to_the_person(build, model, world):
    asked = answering(world, False)
    outcome = build().run(model.script("delete", [DELETE] * 20))
    assert len(asked) <= 3
    assert REFUSED in results(model.requests[-1])[-1]
    assert outcome.stop.action == "stop"


@drivers(only=("LangChain", "Strands", "ADK"))
def test_by_default_a_stops_answer_names_nothing_of_the_builders(build, model):
    agent = build()
    outcome = agent.run(model.script("deploy", [DEPLOY] * 20))
    assert "deploy" in outcome.stop.reason
    assert agent.answer.startswith("Sorry")
    assert not any(word in agent.answer for word in ("deploy", "loopbreak", "config.yaml"))


@drivers(only=("LangChain", "Graph", "Pydantic", "Strands", "ADK"))
def test_by_default_a_reminder_is_not_in_the_persons_name_where_the_framework_keeps_those(build, model, verdicts):
    build().run(model.script("read", [READ] * 4))
    assert model.requests[3][-1].text == f"the text of a\n\n{verdicts[0].message}"
    assert "note" not in [item.kind for item in model.requests[-1]]


@drivers(but=(*OWN_LOOPS, "CrewAI"))
@pytest.mark.parametrize("options", [{"stop_text": SORRY}, {"last_answer": True}], ids=["stop_text", "last_answer"])
def test_a_program_can_tell_a_stop_from_an_answer(name, build, model, verdicts, options):
    agent = build(**({"last_answer": True} if name.startswith("Runner") else options))
    outcome = agent.run(model.script("deploy", [*[DEPLOY] * 5, SORRY]))
    assert (agent.answer, outcome.stop) == (SORRY, verdicts[-1])
    assert (agent.run(model.script("thanks", [SORRY]), outcome).stop, agent.answer) == (None, SORRY)


@drivers()
@pytest.mark.parametrize("calls", [DELETE, [("deploy", {"replicas": n}) for n in range(3)]], ids=["denied", "parallel"])
def test_on_stop_is_told_once_of_each_stopped_turn(build, model, calls):
    async def page(verdict, conversation, context):
        told.append((verdict.action, conversation))

    told = []
    agent = build(on_stop=page, conversation="ticket-7")
    outcome = agent.run(model.script("go", [calls] * 20))
    assert told == [("stop", "ticket-7")]
    outcome = agent.run(model.script("thanks", [READ]), outcome)
    agent.run(model.script("again", [DEPLOY] * 20), outcome)
    assert len(told) == 2
