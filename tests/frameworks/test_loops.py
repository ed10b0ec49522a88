"""What is particular to the hand-written loops and to Anthropic's tool runner."""

import asyncio
import itertools
import pickle
import re

import anthropic
import openai
import pytest
from support.examples import run_with_renamed
from support.framework_drivers import MODEL, client, user
from support.loopback import Loopback
from support.provider import CHANT, Provider

from loopbreak import Config, LoopStopped, Result
from loopbreak.frameworks.anthropic import MessagesLoop, guard
from loopbreak.frameworks.openai import ChatLoop, ResponsesLoop
from loopbreak.stores import SQLiteStore

DEPLOY = ("deploy", {"replicas": 1})


def chat_reply(*names):
    """With the ids of a server that numbers the calls of each message afresh."""
    calls = [{"id": f"call_{n}", "function": {"name": name, "arguments": "{}"}} for n, name in enumerate(names)]
    return {"role": "assistant", "tool_calls": calls}


def step(loop, reply, run_tool, messages):
    messages.append(reply)
    return loop.run_tools(reply, run_tool, messages)


@pytest.mark.parametrize("order", ["note, result", "result, result", "note"])
def test_the_server_rejects_what_the_api_rejects(model, order):
    call = {"type": "tool_use", "id": "c", "name": "deploy", "input": {}}
    blocks = {
        "result": {"type": "tool_result", "tool_use_id": "c"},
        "note": {"type": "text", "text": "[loopbreak] No."},
    }
    answer = user([blocks[name] for name in order.split(", ")])
    messages = [user(model.script("go", [])), {"role": "assistant", "content": [call]}, answer]
    with pytest.raises(anthropic.BadRequestError):
        client(anthropic.Anthropic, model).messages.create(model=MODEL, max_tokens=100, messages=messages)
    model.rejections.clear()


def test_plain_dicts_reused_ids_and_errors_in_plain_text():
    loop, messages = ChatLoop(), [user("go")]
    with pytest.raises(LoopStopped) as caught:
        for _ in range(6):
            step(loop, chat_reply("deploy"), lambda call: "Error: config.yaml not found", messages)
    assert [each["content"].startswith("Error") for each in messages[2::2]] == [True] * 2 + [False] * 3
    copied = pickle.loads(pickle.dumps(caught.value))
    assert (copied.verdict, copied.messages) == (caught.value.verdict, messages)


def test_a_custom_tool_of_chat_completions_is_told_apart_by_its_input():
    loop, messages = ChatLoop(), [user("go")]
    for text in ["web", "web", "web", "api"]:
        reply = {"role": "assistant", "tool_calls": [{"id": "c", "custom": {"name": "deploy", "input": text}}]}
        step(loop, reply, lambda call: Result("not found", failed=True), messages)
    assert [each["content"] == "not found" for each in messages[2::2]] == [True, True, False, True]


def test_a_loop_made_for_each_request_goes_on_from_the_store(tmp_path, world):
    def run_tool(call):
        world.ran.append(call)
        return Result(FileNotFoundError("config.yaml not found"), failed=True)

    store, messages = SQLiteStore(tmp_path / "state.db"), []
    for runs in (2, 4):
        messages.append(user("go"))
        for _ in range(3):
            step(ChatLoop(store=store, conversation="ticket-7"), chat_reply("deploy"), run_tool, messages)
        assert len(world.ran) == runs
    assert messages[2]["content"] == "FileNotFoundError: config.yaml not found"


@pytest.mark.parametrize("is_async", [False, True])
def test_a_tool_that_raises_loses_no_earlier_result(is_async):
    def run_tool(call):
        return {"list": "a b"}[call["function"]["name"]]

    loop, reply, messages = ChatLoop(), chat_reply("list", "launch"), []
    with pytest.raises(KeyError, match="launch"):
        asyncio.run(loop.arun_tools(reply, run_tool, messages)) if is_async else loop.run_tools(
            reply, run_tool, messages
        )
    assert messages == [{"role": "tool", "tool_call_id": "call_0", "content": "a b"}]


def test_async_calls_run_together_and_keep_their_order():
    async def run_tool(call):
        if call["id"] == "call_0":
            await asyncio.wait_for(second_ran.wait(), 200)
        second_ran.set()
        return call["function"]["name"]

    second_ran, messages = asyncio.Event(), []
    asyncio.run(ChatLoop().arun_tools(chat_reply("first", "second"), run_tool, messages))
    assert [message["content"] for message in messages] == ["first", "second"]


@pytest.mark.parametrize(("other", "runs"), [("apply_patch_call", 3), ("web_search_call", 2)])
def test_a_call_that_is_not_ours_to_run_may_be_the_fix(other, runs):
    loop, items = ResponsesLoop(), []
    call = {"type": "custom_tool_call", "call_id": "c", "name": "deploy", "input": "web"}
    for output in [call, call, {"type": other}, call]:
        loop.run_tools({"output": [output]}, lambda call: Result("not found", failed=True), items)
    assert [item["output"] for item in items].count("not found") == runs
    assert {item["type"] for item in items} == {"custom_tool_call_output"}


@pytest.mark.parametrize(
    ("fields", "others", "reminds"),
    [
        ({"caller": {"type": "direct"}}, [], True),
        ({"caller": {"type": "code_execution_20250825", "tool_id": "s"}}, [], False),
        ({}, [{"type": "server_tool_use", "id": "s", "name": "web_search"}], False),
        ({}, [{"type": "server_tool_use", "id": "s", "name": "web_search"}, {"tool_use_id": "s"}], True),
    ],
)
def test_no_reminder_is_sent_while_a_server_tool_waits(fields, others, reminds):
    loop, messages = MessagesLoop(), []
    call = {"type": "tool_use", "id": "c", "name": "read_file", "input": {}, **fields}
    for _ in range(3):
        step(loop, {"role": "assistant", "content": [*others, call]}, lambda call: "text", messages)
    assert isinstance(messages[-1]["content"], str) is reminds


def test_a_message_that_was_cut_short_runs_nothing():
    call = {"type": "tool_use", "id": "c", "name": "write_file", "input": {}}
    reply = {"role": "assistant", "content": [call], "stop_reason": "max_tokens"}
    assert MessagesLoop().run_tools(reply, pytest.fail, []) is False


@pytest.mark.parametrize("loop", [ChatLoop, ResponsesLoop, MessagesLoop])
def test_mistakes_are_named(loop):
    async def run_tool(call):
        return ""

    with pytest.raises(TypeError, match="reply must be"):
        loop().run_tools(iter([]), print, [])
    with pytest.raises(TypeError, match="messages must be a list"):
        loop().run_tools({}, print, ())
    with pytest.raises(TypeError, match="arun_tools"):
        loop().run_tools({}, run_tool, [])


@pytest.fixture
def runner(model, world):
    def runner(replies, **options):
        return client(anthropic.Anthropic, model).beta.messages.tool_runner(
            model=MODEL,
            max_tokens=100,
            tools=[anthropic.beta_tool(tool) for tool in world.tools()],
            messages=[user(model.script("go", replies))],
            **options,
        )

    return runner


@pytest.mark.parametrize("options", [{}, {"thread": False}], ids=["thread", "no thread"])
def test_the_caller_may_iterate_and_look_at_the_results(runner, model, world, options):
    guarded, errors = guard(runner([("read_file", {"name": "a"})] * 6, **options)), []
    for _ in guarded:
        if response := guarded.generate_tool_call_response():
            errors += [block.get("is_error", False) for block in response["content"]]
    assert (errors, len(world.ran)) == ([False] * 5 + [True], 5)
    assert [item.kind for item in model.requests[-1]].count("note") == 2


def test_a_user_message_appended_to_a_runner_clears_the_history(runner, model, world):
    guarded = guard(runner([DEPLOY] * 4))
    for reply in guarded:
        if len(model.requests) == 2:
            answer = {"type": "tool_result", "tool_use_id": reply.content[0].id, "content": "skipped"}
            guarded.append_messages(reply, user([answer]), user("I have added the file."))
    assert "loopbreak" not in str(model.requests[-1])
    assert len(model.requests) == 5


def test_a_compaction_that_the_caller_asks_for_forgives_one_reread(world, verdicts):
    def respond(path, body):
        call = {"type": "tool_use", "id": f"c{next(numbers)}", "name": "read_file", "input": {"name": "a"}}
        block = {"type": "compaction", "content": "So far."} if "compaction" in body else call
        return {"role": "assistant", "content": [block], "stop_reason": block["type"]}

    numbers, tools = itertools.count(), [anthropic.beta_tool(tool) for tool in world.tools()]
    with Loopback(respond) as server:
        options = {"model": MODEL, "max_tokens": 100, "messages": [user("go")], "thread": False, "max_iterations": 12}
        guarded = guard(
            client(anthropic.Anthropic, server).beta.messages.tool_runner(tools=tools, **options),
            on_verdict=verdicts.append,
        )
        for number, _ in enumerate(guarded, 1):
            if number == 5:
                guarded.compact_before_next_turn()
    assert [(verdict.action, verdict.count) for verdict in verdicts][:4] == [("remind", 3), ("remind", 5)] * 2


@pytest.mark.parametrize(("other", "runs"), [("code_execution", 3), ("web_search", 2)])
def test_a_server_tool_may_be_the_fix_for_a_runner(world, other, runs):
    def respond(path, body):
        number = len(body["messages"]) // 2
        content = [{"type": "tool_use", "id": f"c{number}", "name": "deploy", "input": {"replicas": 1}}]
        if number == 1:
            content.append({"type": "server_tool_use", "id": "s", "name": other, "input": {}})
        return {"role": "assistant", "content": content, "stop_reason": "tool_use"}

    tools = [anthropic.beta_tool(tool) for tool in world.tools()]
    with Loopback(respond) as server:
        options = {"model": MODEL, "max_tokens": 100, "messages": [user("go")], "thread": False, "max_iterations": 3}
        guard(client(anthropic.Anthropic, server).beta.messages.tool_runner(tools=tools, **options)).until_done()
    assert len(world.ran) == runs


def test_a_tool_that_is_added_later_is_guarded(runner, model, world):
    def launch() -> str:
        """Launch."""
        world.ran.append("launch")
        raise FileNotFoundError("fuel not found")

    guarded = guard(runner([("launch", {})] * 3))
    guarded.add_tools(anthropic.beta_tool(launch))
    guarded.until_done()
    assert world.ran == ["launch"] * 2


def test_the_members_of_a_toolset_are_guarded(world):
    class Computer(anthropic.lib.tools.BetaRunnableToolset):
        toolset_name = "computer"

        def to_dict(self):
            return {"type": "computer_toolset_20260801"}

        def call(self, context, name, input):
            world.ran.append(name)
            raise anthropic.lib.tools.ToolError("display not found")

    def respond(path, body):
        call = {"type": "tool_use", "id": f"c{len(body['messages'])}", "name": "screenshot", "input": {}}
        return {"role": "assistant", "content": [{**call, "toolset_name": "computer"}], "stop_reason": "tool_use"}

    with Loopback(respond) as server, pytest.raises(LoopStopped) as caught:
        options = {"model": MODEL, "max_tokens": 100, "messages": [user("go")], "thread": False, "max_iterations": 20}
        guard(client(anthropic.Anthropic, server).beta.messages.tool_runner(tools=[Computer()], **options)).until_done()
    assert world.ran == ["screenshot"] * 2
    assert caught.value.messages[-1]["content"][0]["toolset_name"] == "computer"


def test_guard_takes_one_unguarded_runner(runner):
    with pytest.raises(TypeError, match="tool_runner"):
        guard(object())
    with pytest.raises(ValueError, match="already guarded"):
        guard(guard(runner([])))


@pytest.mark.real_programs
def test_a_private_method_that_the_sdk_renames_is_named(sandbox):
    """Unguarded, the example's model would go on for ever, so the warning is made an error."""
    sandbox.env["PYTHONWARNINGS"] = "error:loopbreak needs"
    done = run_with_renamed(sandbox, anthropic, "_run_tool", "anthropic_runner.py")
    assert re.search(r"needs BetaToolRunner\._run_tool, which anthropic [\d.]+ lacks, so .* unguarded", done.stderr)


def test_a_programs_calls_keep_their_caller_and_its_reminder_waits_until_it_has_ended():
    def respond(path, body):
        requests.append(body["input"])
        return {"output": outputs[len(requests) - 1]}

    caller, requests, items = {"type": "program", "caller_id": "p"}, [], [user("go")]
    call = {"type": "function_call", "name": "read_file", "arguments": "{}", "caller": caller}
    outputs = [[{**call, "call_id": f"c{number}"}] for number in range(3)]
    outputs[0].insert(0, {"type": "program", "id": "i", "call_id": "p", "code": "...", "fingerprint": "f"})
    outputs.append([{"type": "program_output", "id": "o", "call_id": "p", "result": "text", "status": "completed"}])
    outputs.append([{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}])
    loop, goes_on = ResponsesLoop(), True
    with Loopback(respond) as server:
        while goes_on:
            reply = client(openai.OpenAI, server).responses.create(model=MODEL, input=items)
            items += reply.output
            goes_on = loop.run_tools(reply, lambda call: "text", items)

    answer = {"type": "function_call_output", "output": "text", "caller": caller}
    assert [request[-1] for request in requests[1:4]] == [{**answer, "call_id": f"c{number}"} for number in range(3)]
    assert (len(requests), requests[4][-2]["type"]) == (5, "program_output")
    assert requests[4][-1]["content"].startswith("[loopbreak] ")


def test_a_response_says_which_tools_are_on_offer():
    loop, items = ResponsesLoop(), []
    call = {"type": "function_call", "call_id": "c", "name": "deploy", "arguments": "{}"}
    reply = {"output": [call], "tools": [{"name": "deploy"}, {"type": "web_search"}, {"name": "search_docs"}]}
    for _ in range(3):
        loop.run_tools(reply, lambda call: Result("not found", failed=True), items)
    assert "You can call: search_docs. " in items[-1]["output"]


def test_the_cost_that_a_gateway_reports_is_used():
    loop = ChatLoop(Config(rules={"budget": {"cost": 1}}))
    reply = {"model": "gpt-4o", "choices": [{"message": chat_reply("list")}], "usage": {"prompt_tokens": 9, "cost": 2}}
    with pytest.raises(LoopStopped, match=r"\$2\.00 of its \$1\.00"):
        loop.run_tools(reply, pytest.fail, [])


def test_thinking_may_be_the_chant():
    thinking = {"type": "thinking", "thinking": CHANT * 60, "signature": "s"}
    messages = [user("go")]
    assert step(MessagesLoop(), {"role": "assistant", "content": [thinking]}, pytest.fail, messages) is True
    assert "Stop repeating yourself" in messages[-1]["content"]


@pytest.fixture
def provider():
    provider = Provider()
    yield provider
    provider.close()
    assert provider.rejections == []


def chat_pieces(provider, messages):
    with client(openai.OpenAI, provider).chat.completions.create(model=MODEL, messages=messages, stream=True) as stream:
        yield from (choice.delta.content for chunk in stream for choice in chunk.choices)


def message_pieces(provider, messages):
    with client(anthropic.Anthropic, provider).messages.stream(model=MODEL, max_tokens=99, messages=messages) as stream:
        yield from stream.text_stream


def response_pieces(provider, messages):
    with client(openai.OpenAI, provider).responses.create(model=MODEL, input=messages, stream=True) as stream:
        yield from (event.delta for event in stream if event.type == "response.output_text.delta")


@pytest.mark.parametrize(
    ("kind", "pieces"), [(ChatLoop, chat_pieces), (MessagesLoop, message_pieces), (ResponsesLoop, response_pieces)]
)
def test_a_chanting_stream_is_cut_and_the_second_ends_the_run(provider, kind, pieces):
    loop, messages = kind(), [user("go")]
    provider.script([CHANT] * 2)
    assert any(loop.cut_stream(piece, messages) for piece in pieces(provider, messages))
    assert provider.was_cut_off.wait(200)
    with pytest.raises(LoopStopped, match="2 replies repeated"):
        any(loop.cut_stream(piece, messages) for piece in pieces(provider, messages))
    assert [item.kind for item in provider.requests[-1]] == ["user", "note"]


def test_a_stream_is_cut_from_async_code_too(tmp_path):
    async def read():
        return [await loop.acut_stream("I will check it once more. " * 20, messages) for _ in range(20)]

    loop, messages = ChatLoop(store=SQLiteStore(tmp_path / "state.db"), conversation="ticket-7"), [user("go")]
    assert asyncio.run(read()).count(True) == 1
    assert "Stop repeating yourself" in messages[-1]["content"]


@pytest.mark.parametrize(
    ("config", "line"),
    [
        (Config(), "| the same row | of a table |\n"),
        (Config(mode="remind"), CHANT),
        (Config(mode="observe"), CHANT),
        (Config(rules={"chant": {"enabled": False}}), CHANT),
    ],
    ids=["table", "remind", "observe", "rule off"],
)
def test_other_streams_are_never_cut(config, line):
    loop, messages = ChatLoop(config), [user("go")]
    assert not any(loop.cut_stream(line, messages) for _ in range(200))
    assert messages == [user("go")]


def test_calls_that_share_an_id_in_one_message_are_judged_each_by_itself():
    def refund(order):
        return {"id": "call_0", "function": {"name": "refund", "arguments": f'{{"order": {order}}}'}}

    loop, messages = ChatLoop(Config(tools=[{"match": "refund", "max_identical": 1}])), [user("go")]
    step(loop, {"role": "assistant", "tool_calls": [refund(7), refund(7), refund(8)]}, lambda call: "paid", messages)
    step(loop, {"role": "assistant", "tool_calls": [refund(8)]}, lambda call: "paid", messages)
    assert [each["content"] == "paid" for each in messages if each["role"] == "tool"] == [True, False, True, False]


def test_a_new_loop_object_counts_the_earlier_turns_for_a_conversations_limit():
    config, messages = Config(tools=[{"match": "refund", "max_identical": 1, "per": "conversation"}]), []
    for _ in range(2):
        messages.append(user("Refund me."))
        step(ChatLoop(config), chat_reply("refund"), lambda call: "paid", messages)
    assert [each["content"] == "paid" for each in messages if each["role"] == "tool"] == [True, False]


def test_a_chant_in_a_calls_arguments_is_cut():
    loop, messages = ChatLoop(), [user("go")]
    pieces = itertools.chain(['{"text": "'], itertools.repeat("I will check the settings once more. ", 2000))
    assert any(loop.cut_stream(piece, messages) for piece in pieces)
    assert messages[-1]["content"].startswith("[loopbreak]")
