"""What only Google ADK has. It runs in ADK's own environment."""

import pytest
from google.adk.agents import LoopAgent, ParallelAgent
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools import AgentTool
from pydantic import BaseModel
from support.drivers_google_adk import DRIVERS
from support.framework_suite import DEPLOY, results

from loopbreak.frameworks.google_adk import LoopbreakPlugin, stop_verdict


@pytest.fixture
def driver(model, world, verdicts):
    return DRIVERS["ADK"](model, world, {"on_verdict": verdicts.append})


def test_a_renamed_member_is_named_at_setup(monkeypatch):
    monkeypatch.delattr(BasePlugin, "before_tool_callback")
    with pytest.warns(RuntimeWarning, match=r"BasePlugin\.before_tool_callback, which google-adk"):
        LoopbreakPlugin()


def test_a_stop_also_ends_a_loop_agent(driver, model):
    driver.use(LoopAgent(name="again", sub_agents=[driver.agent()], max_iterations=5))
    outcome = driver.run(model.script("deploy", [DEPLOY] * 20))
    assert (outcome.stop.rule, len(model.requests)) == ("repeated-failure", 5)
    assert sum(stop_verdict(event) is not None for event in driver.events) == 1


def test_parallel_agents_keep_their_own_history(driver, model, world, verdicts):
    driver.use(ParallelAgent(name="both", sub_agents=[driver.agent("one"), driver.agent("another")]))
    driver.run(model.script("deploy", [DEPLOY] * 3))
    assert (world.ran, len(verdicts)) == (["deploy"] * 4, 2)


def test_a_stop_ends_an_agent_that_is_a_tool_and_its_caller_goes_on(driver, model, world):
    driver.use(driver.agent(tools=[AgentTool(driver.agent("helper"))]))
    task = ("helper", {"request": model.script("deploy", [DEPLOY] * 20)})
    assert driver.run(model.script("delegate", [task])).stop is None
    assert (driver.answer, world.ran) == ("done", ["deploy"] * 2)
    assert "loopbreak stopped the turn: deploy failed" in results(model.requests[-1])[-1]


def test_an_agent_with_an_output_schema_declines_as_a_model_would(driver, model):
    class Answer(BaseModel):
        text: str

    driver.use(driver.agent(output_schema=Answer, output_key="answer"))
    assert driver.run(model.script("deploy", [DEPLOY] * 20)).stop.rule == "repeated-failure"
    last = driver.events[-1]
    assert (last.content, last.error_code, last.error_message[:5]) == (None, "LOOPBREAK_STOP", "Sorry")
    assert "answer" not in last.actions.state_delta


def test_a_refusal_suggests_no_tool_that_a_callback_has_hidden(driver, model, verdicts):
    def hide(callback_context, llm_request):
        for tool in llm_request.config.tools:
            tool.function_declarations = [each for each in tool.function_declarations if each.name != "read_file"]

    driver.use(driver.agent(before_model_callback=hide)).run(model.script("deploy", [DEPLOY] * 3))
    assert verdicts[0].action == "refuse"
    assert "read_file" not in verdicts[0].message
