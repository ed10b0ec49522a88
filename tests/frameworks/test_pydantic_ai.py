"""What is particular to Pydantic AI."""

import pytest
from pydantic_ai import Agent, ModelRetry, ToolReturn
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import CompactionPart, ModelRequest, ModelResponse, NativeToolCallPart, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from support.framework_drivers import Failure, pydantic_model, wait

from loopbreak import LoopStopped
from loopbreak.frameworks.pydantic_ai import LoopbreakCapability
from loopbreak.stores import SQLiteStore

DEPLOY = ("deploy", {"replicas": 1})


@pytest.fixture
def world(world):
    world.failure = Failure
    return world


def test_refusals_use_up_none_of_the_tools_retries(model):
    def deploy(replicas: int) -> str:
        raise ModelRetry("config.yaml not found")

    agent = Agent(pydantic_model(model), tools=[deploy], retries=2, output_type=int)
    with pytest.raises(LoopStopped, match="deploy failed 2×"):
        wait(agent.run(model.script("deploy", [DEPLOY] * 20), capabilities=[LoopbreakCapability()]))


@pytest.mark.parametrize(("pages", "runs"), [("aaaaaaa", 5), ("abcdefg", 7)])
def test_what_a_tool_attaches_is_part_of_its_result_and_no_user_message(model, pages, runs):
    shown = []

    def read_file() -> ToolReturn:
        shown.append(pages[len(shown)])
        return ToolReturn("see below", content=f"page {shown[-1]}")

    agent = Agent(pydantic_model(model), tools=[read_file], capabilities=[LoopbreakCapability()])
    wait(agent.run(model.script("read", [("read_file", {})] * 7)))
    assert len(shown) == runs


def test_a_message_that_the_user_sends_in_mid_run_clears_the_history(model, world):
    agent = Agent(pydantic_model(model), tools=world.tools(), capabilities=[LoopbreakCapability()])

    async def steer():
        async with agent.iter(model.script("deploy", [DEPLOY] * 4)) as run:
            async for node in run:
                if Agent.is_call_tools_node(node) and len(model.requests) == 2:
                    run.enqueue("I have added the file.")

    wait(steer())
    assert len(world.ran) == 4


@pytest.mark.parametrize("order", [1, -1], ids=["first", "last"])
def test_the_applications_own_summary_forgives_one_reread(world, order):
    def reread(messages, info):
        requests.append(messages)
        return ModelResponse([ToolCallPart("read_file", {"name": "a"}) if len(requests) < 12 else TextPart("done")])

    def summarise(messages):
        return [ModelRequest([CompactionPart("So far.")]), *messages[-3:]] if len(requests) == 5 else messages

    requests, capabilities = [], [LoopbreakCapability(), ProcessHistory(summarise)][::order]
    wait(Agent(FunctionModel(reread), tools=world.tools(), capabilities=capabilities).run("go"))
    assert len(world.ran) == 10


@pytest.mark.parametrize(("other", "runs"), [("code_execution", 3), ("web_search", 2)])
def test_a_tool_that_the_provider_runs_may_be_the_fix(world, other, runs):
    parts = [[ToolCallPart(*DEPLOY)] for _ in range(3)] + [[TextPart("done")]]
    parts[1].append(NativeToolCallPart(other, {}))
    model = FunctionModel(lambda messages, info: ModelResponse(parts.pop(0)))
    wait(Agent(model, tools=world.tools(), capabilities=[LoopbreakCapability()]).run("go"))
    assert len(world.ran) == runs


def test_a_finished_run_leaves_no_history_in_its_messages(model, world):
    agent = Agent(pydantic_model(model), tools=world.tools(), capabilities=[LoopbreakCapability()])
    result = wait(agent.run(model.script("read", [("read_file", {"name": "a"})] * 7)))
    assert not any("loopbreak" in (message.metadata or {}) for message in result.all_messages())


def test_a_store_files_incidents_under_the_runs_conversation(model, world, tmp_path):
    store = SQLiteStore(tmp_path / "state.db")
    agent = Agent(pydantic_model(model), tools=world.tools(), capabilities=[LoopbreakCapability(store=store)])
    result = wait(agent.run(model.script("deploy", [DEPLOY] * 3)))
    assert len(store.incidents(result.conversation_id)) == 1
