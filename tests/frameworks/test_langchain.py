"""What is particular to LangChain and LangGraph."""

import copy
import itertools
import time
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    LLMToolSelectorMiddleware,
    SummarizationMiddleware,
    ToolRetryMiddleware,
    after_model,
    wrap_model_call,
)
from langchain_core.language_models import FakeListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command
from pydantic import BaseModel
from support.framework_drivers import Failure, chat_model, user

from loopbreak import Config, LoopStopped
from loopbreak.frameworks.langchain import LoopbreakMiddleware, LoopbreakState, stop_verdict
from loopbreak.stores import SQLiteStore

DEPLOY = ("deploy", {"replicas": 1})
THREAD = {"configurable": {"thread_id": "one"}}


@pytest.fixture
def world(world):
    world.failure = Failure
    return world


class Replies(GenericFakeChatModel):
    """For a model that must not find its place in the script by the messages, which are cut."""

    def bind_tools(self, tools, **options):
        return self


def stuck(name="deploy", args=DEPLOY[1]):
    calls = [{"name": name, "args": args, "id": f"c{number}"} for number in range(20)]
    return Replies(messages=iter([*(AIMessage("", tool_calls=[call]) for call in calls), "done"]))


@pytest.fixture
def tools(world):
    return [StructuredTool.from_function(each, handle_tool_error=True) for each in world.tools()]


def test_another_worker_goes_on_from_the_checkpoint(model, world, tools):
    def worker(saver):
        return create_agent(
            chat_model(model), tools, middleware=[LoopbreakMiddleware()], checkpointer=saver, interrupt_before=["tools"]
        )

    saver = InMemorySaver()
    result = worker(saver).invoke({"messages": [user(model.script("deploy", [DEPLOY] * 20))]}, THREAD)
    for _ in range(5):
        assert stop_verdict(result) is None
        result = worker(saver).invoke(None, THREAD)

    assert (len(world.ran), stop_verdict(result).rule) == (2, "repeated-failure")
    assert "loopbreak" not in result
    state = worker(saver).get_state(THREAD).values
    assert stop_verdict(state) == stop_verdict(result)
    assert "config.yaml" not in str(state["loopbreak"])


def summarise(messages):
    return SummarizationMiddleware(
        FakeListChatModel(responses=["So far."]), trigger=("messages", messages), keep=("messages", 2)
    )


@pytest.mark.parametrize("order", [1, -1], ids=["first", "last"])
def test_a_summary_forgives_one_reread(tools, verdicts, order):
    # The prompt, five reads and two reminders: the summary comes just before the read that would be refused.
    middleware = [LoopbreakMiddleware(remind_in="message", on_verdict=verdicts.append), summarise(12)][::order]
    create_agent(stuck("read_file", {"name": "a"}), tools, middleware=middleware).invoke({"messages": [user("go")]})
    assert [(verdict.action, verdict.count) for verdict in verdicts][:4] == [("remind", 3), ("remind", 5)] * 2


def test_history_outlives_summarised_messages(world, tools):
    result = create_agent(stuck(), tools, middleware=[LoopbreakMiddleware(), summarise(4)]).invoke(
        {"messages": [user("go")]}
    )
    assert "So far." in result["messages"][0].text
    assert (len(world.ran), stop_verdict(result).action) == (2, "stop")


def test_a_graph_that_trims_its_messages_keeps_the_history_in_its_state(world, tools):
    def ask(state):
        return {"messages": [*(RemoveMessage(each.id) for each in state["messages"][1:]), replies.invoke("")]}

    replies, hooks = stuck(), LoopbreakMiddleware()
    graph = (
        StateGraph(LoopbreakState).add_node(ask).add_edge(START, "ask").add_conditional_edges("ask", tools_condition)
    )
    graph.add_sequence([("tools", ToolNode(tools, wrap_tool_call=hooks.wrap_tool_call)), hooks.after_tools])
    with pytest.raises(LoopStopped):
        graph.add_edge("after_tools", "ask").compile().invoke({"messages": [user("go")]})
    assert len(world.ran) == 2


def test_the_tool_hook_alone_refuses(world, tools):
    replies = stuck()
    graph = StateGraph(MessagesState).add_node("ask", lambda state: {"messages": [replies.invoke("")]})
    graph.add_node(ToolNode(tools, wrap_tool_call=LoopbreakMiddleware().wrap_tool_call))
    graph.add_edge(START, "ask").add_conditional_edges("ask", tools_condition).add_edge("tools", "ask")
    graph.compile().invoke({"messages": [user("go")]})
    assert len(world.ran) == 2


@pytest.mark.parametrize("order", [1, -1], ids=["first", "last"])
def test_the_retries_of_other_middleware_are_one_call(world, order):
    middleware = [LoopbreakMiddleware(), ToolRetryMiddleware(max_retries=2, initial_delay=0, jitter=False)][::order]
    result = create_agent(stuck(), world.tools(), middleware=middleware).invoke({"messages": [user("go")]})
    assert (len(world.ran), stop_verdict(result).count) == (2 * 3, 2)


def test_a_call_that_a_reviewer_edits_runs(model, world, tools):
    middleware = [LoopbreakMiddleware(), HumanInTheLoopMiddleware({"deploy": True})]
    agent = create_agent(chat_model(model), tools, middleware=middleware, checkpointer=InMemorySaver())
    agent.invoke({"messages": [user(model.script("deploy", [DEPLOY] * 3))]}, THREAD)
    edit = {"type": "edit", "edited_action": {"name": "deploy", "args": {"replicas": 2}}}
    for decision in [{"type": "approve"}, edit, {"type": "approve"}]:
        agent.invoke(Command(resume={"decisions": [decision]}), THREAD)
    assert len(world.ran) == 3


def test_a_malformed_call_beside_a_good_one_counts(model, tools, verdicts):
    replies = [[("deploy", '{"replicas": ]'), ("read_file", {"name": name})] for name in "abcd"]
    agent = create_agent(chat_model(model), tools, middleware=[LoopbreakMiddleware(on_verdict=verdicts.append)])
    agent.invoke({"messages": [user(model.script("go", replies))]})
    assert [(verdict.action, verdict.count) for verdict in verdicts] == [("remind", 3)]


@pytest.mark.parametrize(("other", "runs"), [("code_interpreter", 3), ("web_search", 2)])
def test_a_tool_that_the_provider_runs_may_be_the_fix(world, tools, other, runs):
    replies = list(stuck().messages)[:3]
    replies[1].content = [{"type": "server_tool_call", "id": "s", "name": other, "args": {}}]
    agent = create_agent(Replies(messages=iter([*replies, "done"])), tools, middleware=[LoopbreakMiddleware()])
    agent.invoke({"messages": [user("go")]})
    assert len(world.ran) == runs


def test_commands_and_artifacts_pass_through(model):
    @tool
    def read_file(name: str, call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Read."""
        return Command(update={"messages": [ToolMessage("text", tool_call_id=call_id, artifact={"pages": 3})]})

    agent = create_agent(chat_model(model), [read_file], middleware=[LoopbreakMiddleware()])
    result = agent.invoke({"messages": [user(model.script("read", [("read_file", {"name": "a"})] * 6))]})
    answers = [message for message in result["messages"] if isinstance(message, ToolMessage)]
    assert [(answer.text, answer.artifact) for answer in answers[:5]] == [("text", {"pages": 3})] * 5
    assert answers[5].status == "error"


def test_a_slow_tool_is_not_taken_for_a_wait(world, monkeypatch):
    clock = [time.time()]
    monkeypatch.setattr(time, "time", lambda: clock[0])

    @tool
    def deploy(replicas: int) -> str:
        """Deploy."""
        clock[0] += 300
        world.ran.append("deploy")
        return "Error: config.yaml not found"

    create_agent(stuck(), [deploy], middleware=[LoopbreakMiddleware()]).invoke({"messages": [user("go")]})
    assert len(world.ran) == 2


def test_a_damaged_saved_history_is_worked_out_again(model, world, tools, faults):
    agent = create_agent(
        stuck(), tools, middleware=[LoopbreakMiddleware()], checkpointer=InMemorySaver(), interrupt_after=["model"]
    )
    agent.invoke({"messages": [user("go")]}, THREAD)
    agent.invoke(None, THREAD)
    saved = copy.deepcopy(agent.get_state(THREAD).values["loopbreak"])
    agent.update_state(THREAD, {"loopbreak": {**saved, "base": "gone", "kept": ""}}, as_node="model")
    for _ in range(2):
        agent.invoke(None, THREAD)
    assert len(world.ran) == 2
    assert "LookupError" in faults[0]
    faults.clear()


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize(("decision", "runs"), [("approve", 2), ("reject", 0)])
def test_a_reviewer_sees_only_the_calls_that_may_run(world, tools, mode, decision, runs):
    middleware = [LoopbreakMiddleware(), HumanInTheLoopMiddleware({"deploy": True}, interrupt_mode=mode)]
    agent = create_agent(stuck(), tools, middleware=middleware, checkpointer=InMemorySaver())
    result, asked = agent.invoke({"messages": [user("go")]}, THREAD), 0
    while "__interrupt__" in result:
        answer, asked = {"type": decision}, asked + 1
        result = agent.invoke(Command(resume={"decisions": [answer]} if mode == "batched" else answer), THREAD)

    assert (asked, len(world.ran), stop_verdict(result).rule) == (2, runs, "repeated-failure")
    calls = [call for message in result["messages"] for call in getattr(message, "tool_calls", ())]
    assert [call["name"] for call in calls] == ["deploy"] * 5


@pytest.mark.parametrize("mode", ["messages", "updates", "values"])
def test_a_customers_stream_need_show_nothing_of_ours(model, tools, verdicts, mode):
    hooks = LoopbreakMiddleware(stop_text="Sorry.", on_verdict=verdicts.append)
    start = {"messages": [user(model.script("read", [*[("read_file", {"name": "a"})] * 3, *[DEPLOY] * 20]))]}
    stream = create_agent(chat_model(model), tools, middleware=[hooks]).stream(
        start, stream_mode=mode, output_keys=["messages"]
    )
    if mode == "messages":
        messages = [message for message, _ in stream]
    else:
        states = [state for chunk in stream for state in (chunk.values() if mode == "updates" else [chunk])]
        assert {key for state in states for key in state} == {"messages"}
        messages = [message for state in states for message in state["messages"]]

    assert (verdicts[0].action, messages[-1].text) == ("remind", "Sorry.")
    assert not any("loopbreak" in each.text for each in messages if getattr(each, "status", None) != "error")


def test_incidents_are_filed_under_the_thread_and_the_callback_gets_the_runtime(tools, tmp_path):
    told, store = [], SQLiteStore(tmp_path / "state.db")
    hooks = LoopbreakMiddleware(store=store, on_incident=lambda _, thread, run: told.append((thread, run.context)))
    agent = create_agent(stuck(), tools, middleware=[hooks], checkpointer=InMemorySaver(), context_schema=dict)
    agent.invoke({"messages": [user("go")]}, THREAD, context={"customer": 7})

    assert told == [("one", {"customer": 7})]
    assert [(each["action"], each["refused"], each["stopped"]) for each in store.incidents("one")] == [("stop", 3, 1)]


def test_the_cost_that_a_gateway_reports_is_used(tools):
    replies = list(stuck("read_file", {"name": "a"}).messages)[:4]
    for reply in replies:
        reply.response_metadata = {"token_usage": {"cost": 0.5}}
    hooks = LoopbreakMiddleware(Config(rules={"budget": {"cost": 1}}))
    result = create_agent(Replies(messages=iter(replies)), tools, middleware=[hooks]).invoke({"messages": [user("go")]})
    assert stop_verdict(result).reason == "this turn has used $1.00 of its $1.00"


def test_a_flex_tier_has_its_own_price(tools):
    replies = list(stuck("read_file", {"name": "a"}).messages)[:1]
    details = {"flex": 1000, "flex_cache_read": 999_000}
    replies[0].usage_metadata = {
        "input_tokens": 10**6,
        "output_tokens": 0,
        "total_tokens": 10**6,
        "input_token_details": details,
    }
    replies[0].response_metadata = {"model_name": "gpt-5", "model_provider": "openai"}
    hooks = LoopbreakMiddleware(Config(rules={"budget": {"cost": 0.01}}))
    result = create_agent(Replies(messages=iter(replies)), tools, middleware=[hooks]).invoke({"messages": [user("go")]})
    assert stop_verdict(result).reason == "this turn has used $0.06 of its $0.01"


@pytest.mark.parametrize("order", [1, -1], ids=["first", "last"])
def test_a_refusal_suggests_no_tool_that_other_middleware_has_hidden(model, tools, verdicts, order):
    @tool
    def search_staff_notes(words: str) -> str:
        """For staff only."""

    @wrap_model_call
    def for_customers(request, handler):
        return handler(request.override(tools=[each for each in request.tools if each is not search_staff_notes]))

    middleware = [LoopbreakMiddleware(on_verdict=verdicts.append), for_customers][::order]
    agent = create_agent(chat_model(model), [search_staff_notes, *tools], middleware=middleware)
    agent.invoke({"messages": [user(model.script("deploy", [DEPLOY] * 3))]})
    assert "You can call: read_file" in verdicts[0].message
    assert "search_staff_notes" not in str(model.bodies)


def test_no_other_middleware_takes_a_reminder_for_the_persons_message(model, tools, verdicts):
    selector = LLMToolSelectorMiddleware(model=chat_model(model))
    model.script("read", ['{"tools": ["read_file"]}'])
    replies = Replies(messages=iter([*list(stuck("read_file", {"name": "a"}).messages)[:4], "done"]))
    agent = create_agent(replies, tools, middleware=[LoopbreakMiddleware(on_verdict=verdicts.append), selector])
    result = agent.invoke({"messages": [user("read")]})

    assert verdicts[0].action == "remind"
    assert [request[-1].text for request in model.requests] == ["read"] * 5
    assert not any("loopbreak" in message.text for message in result["messages"])


def test_a_stop_leaves_no_structured_response_not_even_that_of_the_turn_before(model, tools):
    class Answer(BaseModel):
        text: str

    agent = create_agent(
        chat_model(model),
        tools,
        middleware=[LoopbreakMiddleware()],
        response_format=Answer,
        checkpointer=InMemorySaver(),
    )
    first = agent.invoke({"messages": [user(model.script("hello", [("Answer", {"text": "Hi."})]))]}, THREAD)
    second = agent.invoke({"messages": [user(model.script("deploy", [DEPLOY] * 20))]}, THREAD)
    assert (first["structured_response"].text, stop_verdict(first)) == ("Hi.", None)
    assert (second.get("structured_response"), stop_verdict(second).action) == (None, "stop")
    assert second["messages"][-1].additional_kwargs["refusal"] == second["messages"][-1].text


def test_a_message_that_middleware_writes_is_an_automatic_prompt(world, tools):
    @after_model(can_jump_to=["model"])
    def grader(state, runtime):
        again = HumanMessage("Not good enough. Try again.", additional_kwargs={"lc_source": "grader"})
        return None if stop_verdict(state) else {"messages": [again], "jump_to": "model"}

    replies = Replies(messages=iter(["I cannot do more."] * 20))
    result = create_agent(replies, tools, middleware=[LoopbreakMiddleware(), grader]).invoke({"messages": [user("go")]})
    assert stop_verdict(result).rule == "idle-turns"


@pytest.mark.parametrize("own_graph", [False, True])
def test_two_payments_with_one_id_in_one_message_pay_once(world, tools, own_graph):
    pay = {"name": "repair", "args": {"what": "order 7"}, "id": "call_0"}
    replies = Replies(messages=iter([AIMessage("", tool_calls=[pay, pay]), "done"]))
    hooks = LoopbreakMiddleware(Config(tools=[{"match": "repair", "max_identical": 1}]))
    graph = StateGraph(MessagesState).add_node("ask", lambda state: {"messages": [replies.invoke("")]})
    graph.add_node(ToolNode(tools, wrap_tool_call=hooks.wrap_tool_call))
    graph.add_edge(START, "ask").add_conditional_edges("ask", tools_condition).add_edge("tools", "ask")
    agent = graph.compile() if own_graph else create_agent(replies, tools, middleware=[hooks])
    agent.invoke({"messages": [user("go")]})
    assert world.ran == ["repair"]


@pytest.mark.parametrize("with_store", [False, True])
def test_a_call_that_waits_at_a_prompt_counts_once_at_most(world, tools, tmp_path, with_store):
    config = Config(tools=[{"match": "repair", "max_calls": 2, "per": "conversation"}])
    hooks = LoopbreakMiddleware(config, store=SQLiteStore(tmp_path / "state.db") if with_store else None)
    replies = stuck("repair", {"what": "it"})
    agent = create_agent(replies, tools, middleware=[hooks], checkpointer=InMemorySaver(), interrupt_after=["tools"])
    for _ in range(4):
        agent.invoke({"messages": [user("go")]}, THREAD)
    assert world.ran == ["repair"] * 2


def test_a_long_turn_writes_little_at_each_step_and_another_worker_still_knows_all_of_it(world, tools):
    def worker():
        hooks = LoopbreakMiddleware(Config(tools=[{"match": "repair", "max_identical": 1}]))
        return create_agent(replies, tools, middleware=[hooks], checkpointer=saver)

    steps = [("repair", {"what": "it"}), *(("read_file", {"name": f"file {n}"}) for n in range(100))]
    calls = [{"name": name, "args": args, "id": f"c{n}"} for n, (name, args) in enumerate([*steps, steps[0]])]
    saver, replies = InMemorySaver(), Replies(messages=iter([*(AIMessage("", tool_calls=[c]) for c in calls), "done"]))
    stream = worker().stream({"messages": [user("go")]}, THREAD, stream_mode="updates", durability="sync")
    updates = [chunk["model"] for chunk in itertools.islice(stream, 2 * 90) if "model" in chunk]
    stream.close()
    worker().invoke(None, THREAD)

    assert (world.ran.count("repair"), world.ran.count("read_file") >= 100) == (1, True)
    assert max(len(update["loopbreak"]["changes"]) for update in updates) <= 64
    assert 1 <= sum("loopbreak_base" in update for update in updates) <= 9
