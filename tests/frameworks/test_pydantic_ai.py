"""What is particular to Pydantic AI."""

from decimal import Decimal

import pytest
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    DeferredToolRequests,
    ModelRetry,
    Tool,
    ToolReturn,
    capture_run_messages,
)
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import (
    CompactionPart,
    ModelRequest,
    ModelResponse,
    NativeToolCallPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage
from support.framework_drivers import Failure, pydantic_model, wait
from support.framework_world import Crash

from loopbreak import Config, LoopStopped, check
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


@pytest.mark.parametrize(("pages", "runs"), [("aaaaaaa", 6), ("abcdefg", 7)])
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


def test_a_reminder_in_a_result_shows_in_no_event(model, world, verdicts):
    async def watch(ctx, events):
        shown.extend([str(event) async for event in events])

    shown, capability = [], LoopbreakCapability(remind_in="result", on_verdict=verdicts.append)
    agent = Agent(pydantic_model(model), tools=world.tools(), capabilities=[capability])
    wait(agent.run(model.script("read", [("read_file", {"name": "a"})] * 4), event_stream_handler=watch))
    assert verdicts[0].message in model.requests[3][-1].text
    assert "the text of a" in str(shown)
    assert "loopbreak" not in str(shown)


def test_a_stop_text_cannot_stand_for_a_structured_output(model, world):
    capability = LoopbreakCapability(stop_text="Sorry.")
    agent = Agent(pydantic_model(model), tools=world.tools(), capabilities=[capability], output_type=int)
    with pytest.raises(LoopStopped):
        wait(agent.run(model.script("deploy", [DEPLOY] * 20)))


def test_the_last_answer_may_be_a_structured_output(model, world):
    capability = LoopbreakCapability(last_answer=True)
    agent = Agent(pydantic_model(model), tools=world.tools(), capabilities=[capability], output_type=int)
    result = wait(agent.run(model.script("deploy", [*[DEPLOY] * 5, ("final_result", {"response": 7})])))
    assert result.output == 7
    assert "deploy" not in str(model.bodies[-1]["tools"]) or "final_result" in str(model.bodies[-1]["tool_choice"])


def test_the_cost_that_a_gateway_reports_is_used(world):
    def reply(messages, info):
        return ModelResponse([ToolCallPart(*DEPLOY)], usage=RequestUsage(input_tokens=9, cost=Decimal(2)))

    capability = LoopbreakCapability(Config(rules={"budget": {"cost": 1}}))
    with pytest.raises(LoopStopped, match=r"\$2\.00 of its \$1\.00"):
        wait(Agent(FunctionModel(reply), tools=world.tools(), capabilities=[capability]).run("go"))


def test_a_reminder_leaves_what_the_tool_returned_as_it_is(model, verdicts):
    def read_file() -> dict:
        return {"text": "the same"}

    agent = Agent(
        pydantic_model(model), tools=[read_file], capabilities=[LoopbreakCapability(on_verdict=verdicts.append)]
    )
    result = wait(agent.run(model.script("read", [("read_file", {})] * 4)))
    sent = [
        part.content for message in result.all_messages()[1:] if message.kind == "request" for part in message.parts
    ]
    assert sent == [{"text": "the same"}] * 4
    assert "loopbreak" in model.requests[3][-1].text


def test_a_stop_text_is_in_the_events_of_a_stream(model, world):
    async def watch(ctx, events):
        shown.extend([str(event) async for event in events])

    shown, capability = [], LoopbreakCapability(stop_text="A colleague will take over.")
    agent = Agent(pydantic_model(model), tools=world.tools(), capabilities=[capability])
    wait(agent.run(model.script("deploy", [DEPLOY] * 20), event_stream_handler=watch))
    assert "A colleague will take over." in str(shown)


def test_a_refusal_suggests_no_tool_that_the_model_was_not_shown(model, world, verdicts):
    def search_staff_notes() -> str: ...

    def search_archive() -> str: ...

    async def hide(ctx, definition):
        return None

    tools = [Tool(search_staff_notes, prepare=hide), Tool(search_archive, defer_loading=True), *world.tools()]
    agent = Agent(pydantic_model(model), tools=tools, capabilities=[LoopbreakCapability(on_verdict=verdicts.append)])
    wait(agent.run(model.script("deploy", [DEPLOY] * 3)))
    assert "read_file" in verdicts[0].message
    assert "search_staff_notes" not in verdicts[0].message
    assert "search_archive" not in verdicts[0].message


def test_a_run_that_goes_on_after_a_crash_reads_its_turn_again(model, world):
    config = Config(tools=[{"match": "repair", "max_identical": 1}])
    agent = Agent(pydantic_model(model), tools=world.tools(), capabilities=[LoopbreakCapability(config)])
    pay = ("repair", {"what": "order 7"})
    with capture_run_messages() as messages, pytest.raises(Crash):
        agent.run_sync(model.script("go", [pay, DEPLOY, DEPLOY, ("crash", {"why": "no disk"}), pay, DEPLOY]))
    assert not any(message.metadata for message in messages)

    def crash(why: str) -> str:
        raise ModelRetry("not now")

    tools = [*world.tools()[:-1], crash]
    Agent(pydantic_model(model), tools=tools, capabilities=[LoopbreakCapability(config)]).run_sync(
        message_history=messages
    )
    assert world.ran.count("repair") == 1


def test_a_pause_that_a_tool_asks_for_saves_the_history(model):
    def delete_note() -> str:
        raise ApprovalRequired

    agent = Agent(
        pydantic_model(model),
        tools=[delete_note],
        capabilities=[LoopbreakCapability()],
        output_type=[str, DeferredToolRequests],
    )
    result = wait(agent.run(model.script("delete", [("delete_note", {})])))
    assert "loopbreak" in result.all_messages()[0].metadata


@pytest.mark.parametrize("is_apart", [False, True], ids=["beside the result", "in a request of its own"])
def test_a_prompt_that_only_echoes_a_result_clears_nothing_in_a_check(is_apart):
    messages = [ModelRequest.user_text_prompt("go")]
    for number in range(20):
        parts = [ToolReturnPart("read_file", "the same", f"c{number}"), UserPromptPart("the same")]
        messages.append(ModelResponse([ToolCallPart("read_file", {}, f"c{number}")]))
        messages += [ModelRequest([part]) for part in parts] if is_apart else [ModelRequest(parts)]
    assert check(messages)[0].rule == "repeated-result"
