"""What only Strands has. It runs in Strands's own environment."""

import pytest
from pydantic import BaseModel
from strands import hooks
from strands.middleware import InvokeModelStage
from support.drivers_strands import DRIVERS
from support.framework_suite import DEPLOY, READ, actions
from support.framework_world import wait

from loopbreak import Config
from loopbreak.core.events import JobEnded
from loopbreak.frameworks._turn import Turn
from loopbreak.frameworks.strands import LoopbreakHooks, stop_verdict


@pytest.fixture
def driver(model, world, verdicts):
    return DRIVERS["Strands"](model, world, {"on_verdict": verdicts.append})


def test_a_renamed_member_is_named_at_setup(monkeypatch):
    monkeypatch.delattr(hooks.BeforeToolCallEvent, "cancel_tool")
    monkeypatch.delitem(hooks.BeforeToolCallEvent.__annotations__, "cancel_tool")
    monkeypatch.setattr(hooks.BeforeToolCallEvent, "__init__", lambda self: None)
    with pytest.warns(RuntimeWarning, match=r"BeforeToolCallEvent\.cancel_tool, which strands-agents"):
        LoopbreakHooks()


def test_a_hook_that_resumes_the_agent_for_ever_is_stopped(driver, model, verdicts):
    def resume(event):
        event.resume = model.script("Keep going.", [])

    agent = driver.agent()
    agent.hooks.add_callback(hooks.AfterInvocationEvent, resume)
    result = wait(agent.invoke_async(model.script("work", [])))
    assert (stop_verdict(result).rule, actions(verdicts)[0]) == ("idle-turns", "remind")
    assert verdicts[0].message in str(model.bodies[-1])


def test_messages_that_were_trimmed_may_be_read_again(driver, model, world, verdicts):
    def trim(event):
        if len(world.ran) == 2 and len(agent.messages) == 5:
            del agent.messages[1:]

    agent = driver.agent()
    agent.hooks.add_callback(hooks.BeforeModelCallEvent, trim)
    wait(agent.invoke_async(model.script("read", [READ] * 2)))
    assert (world.ran, verdicts) == (["read_file"] * 4, [])


def test_a_tool_that_the_application_calls_itself_is_left_alone(driver, world, verdicts):
    agent = driver.agent()
    for _ in range(4):
        agent.tool.deploy(**DEPLOY[1])
    assert (world.ran, verdicts) == (["deploy"] * 4, [])


def test_a_stops_answer_is_in_the_events_of_a_stream(driver, model):
    async def stream():
        return [event async for event in driver.agent().stream_async(model.script("deploy", [DEPLOY] * 20))]

    events = wait(stream())
    result = events[-1]["result"]
    assert "".join(event.get("data", "") for event in events) == str(result).strip()
    assert (stop_verdict(result).rule, len(model.requests)) == ("repeated-failure", 5)


def test_a_stop_leaves_no_structured_output(driver, model):
    class Answer(BaseModel):
        text: str

    result = wait(driver.agent().invoke_async(model.script("deploy", [DEPLOY] * 20), structured_output_model=Answer))
    assert (result.structured_output, stop_verdict(result).action, len(model.requests)) == (None, "stop", 5)


def test_a_refusal_suggests_no_tool_that_middleware_has_hidden(driver, model, verdicts):
    def hide(request):
        return request.replace(tool_specs=[each for each in request.tool_specs if each["name"] != "read_file"])

    agent = driver.agent()
    agent.add_middleware(InvokeModelStage.Input, hide)
    wait(agent.invoke_async(model.script("deploy", [DEPLOY] * 3)))
    assert verdicts[0].action == "refuse"
    assert "read_file" not in verdicts[0].message


def test_a_background_tasks_report_is_told(driver, model, world, monkeypatch):
    told, handle = [], Turn.handle
    monkeypatch.setattr(Turn, "handle", lambda turn, event: told.append(event) or handle(turn, event))
    wait(driver.agent(background_tasks={"always": ["read_file"]}).invoke_async(model.script("read", [READ])))
    assert world.ran == ["read_file"]
    assert sum(isinstance(event, JobEnded) for event in told) == 1


def test_the_default_bedrock_model_has_a_price(model, world):
    driver = DRIVERS["Strands"](model, world, {"config": Config(rules={"budget": {"cost": 1}})})
    model.name = "global.anthropic.claude-sonnet-4-6"
    model.usage = {"input": 100_000, "cached": 0, "output": 10_000}
    outcome = driver.run(model.script("read", [("read_file", {"name": name}) for name in "abcd"]))
    assert outcome.stop.reason == "this turn has used $1.35 of its $1.00"
