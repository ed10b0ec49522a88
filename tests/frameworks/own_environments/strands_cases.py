"""What only Strands has. It runs in Strands's own environment."""

import pytest
from strands import hooks
from support.drivers_strands import DRIVERS
from support.framework_suite import DEPLOY, READ, actions
from support.framework_world import wait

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
