"""`loopbreak.check` and `assert_no_loops`, on what the real frameworks return, and `scan` on what they save."""

import json
import re
import subprocess
import sys

import pytest
from support import transcripts as write
from support.sandbox import ROOT
from support.transcripts import FAILING, LOOP, PROMPT, Step

from loopbreak import Config, check
from loopbreak.testing import assert_no_loops

ERROR, ARGS = "Error: 403 Forbidden", {"order": "A7"}
REFUSED = [("refuse", "repeated-failure")]
BUDGET = Config(rules={"budget": {"cost": 0.005}})


def get_order(order: str) -> str:
    """Looks an order up."""
    return ERROR


def found(messages, config=None):
    return [(verdict.action, verdict.rule) for verdict in check(messages, config)]


def scanned(scan, text):
    run = scan.run(text)
    return run["format"], [(verdict["action"], verdict["rule"]) for verdict in run["verdicts"]], scan.err


def test_langchain(scan):
    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.load import dumps
    from langchain_core.messages import AIMessage, messages_to_dict

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    about = {
        "usage_metadata": {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100},
        "response_metadata": {"model_name": "gpt-4o"},
    }
    replies = [AIMessage("", tool_calls=[{"name": "get_order", "args": ARGS, "id": id}], **about) for id in "abc"]
    state = create_agent(Scripted(messages=iter([*replies, "Sorry."])), [get_order]).invoke({"messages": ["Where?"]})
    messages = state["messages"]
    assert found(state) == found(messages) == found([("human", "Where?"), *messages[1:]]) == REFUSED
    assert found(messages[:5]) == []
    assert found(state, BUDGET) == [("stop", "budget")]
    for text in (
        json.dumps(messages_to_dict(messages)),
        dumps(state, pretty=True),
        "\n".join(message.model_dump_json() for message in messages),
    ):
        assert scanned(scan, text) == ("langchain", REFUSED, "")


@pytest.mark.parametrize("asks_for_retry", [False, True])
def test_pydantic_ai(scan, asks_for_retry):
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    def model(messages, info):
        part = ToolCallPart("get_order", ARGS) if len(messages) < 6 else TextPart("Sorry.")
        return ModelResponse([part], usage=RequestUsage(input_tokens=1000, output_tokens=100))

    agent = Agent(FunctionModel(model, model_name="gpt-4o"), retries=5)

    @agent.tool_plain
    def get_order(order: str) -> dict:
        if asks_for_retry:
            raise ModelRetry("403 Forbidden")
        return {"state": "lost"}

    result = agent.run_sync("Where?")
    expected = REFUSED if asks_for_retry else [("remind", "repeated-result")]
    assert found(result) == found(result.all_messages()) == expected
    assert found(result, BUDGET) == [("stop", "budget")]
    assert scanned(scan, result.all_messages_json()) == ("pydantic-ai", expected, "")


def test_the_agents_sdk():
    from agents import Agent, Model, ModelResponse, RunConfig, Runner, Usage, function_tool
    from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

    call = {"type": "function_call", "name": "get_order", "arguments": json.dumps(ARGS)}
    words = [ResponseOutputText(type="output_text", text="Sorry.", annotations=[])]
    answer = ResponseOutputMessage(id="m", type="message", role="assistant", status="completed", content=words)
    items = iter([*(ResponseFunctionToolCall(**call, call_id=id) for id in "abc"), answer])

    class Scripted(Model):
        stream_response = None

        async def get_response(self, *arguments, **options):
            return ModelResponse([next(items)], Usage(), None)

    agent = Agent("clerk", model=Scripted(), tools=[function_tool(get_order)])
    assert found(Runner.run_sync(agent, "Where?", run_config=RunConfig(tracing_disabled=True))) == REFUSED


def test_the_objects_of_the_openai_and_anthropic_sdks():
    from anthropic.types import Message
    from openai.types.chat import ChatCompletion

    completions, plain, messages = [], [], []
    for id in "abc":
        call = {"id": id, "type": "function", "function": {"name": "get_order", "arguments": json.dumps(ARGS)}}
        choice = {"index": 0, "finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [call]}}
        usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
        whole = ChatCompletion(
            id=id, object="chat.completion", created=0, model="gpt-4o", choices=[choice], usage=usage
        )
        completions += [whole, {"role": "tool", "tool_call_id": id, "content": ERROR}]
        plain += [whole.choices[0].message, completions[-1]]
        use, usage = (
            {"type": "tool_use", "id": id, "name": "get_order", "input": ARGS},
            {"input_tokens": 1, "output_tokens": 1},
        )
        reply = Message(id=id, type="message", role="assistant", model="m", content=[use], usage=usage)
        result = {"type": "tool_result", "tool_use_id": id, "content": ERROR, "is_error": True}
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]
    assert found(completions) == found(plain) == found(messages) == REFUSED
    assert found(completions, BUDGET) == [("stop", "budget")]


@pytest.mark.parametrize("writer", [write.openai_chat, write.openai_responses, write.anthropic])
def test_the_assertion_names_the_loop_and_quotes_no_result(writer):
    assert_no_loops(writer(LOOP[:4]))
    with pytest.raises(AssertionError, match=r"refuse \(repeated-failure\): npm test") as failure:
        assert_no_loops(writer(LOOP))
    assert "left-pad" not in str(failure.value)


def test_the_config_applies_but_cannot_switch_the_check_off():
    messages = write.openai_chat(LOOP)
    assert found(messages, Config(retries={"deterministic": 9})) == []
    assert found(messages, Config(mode="off")) == REFUSED * 2
    with pytest.warns(UserWarning, match="cannot enforce rules.budget.cost"):
        check(write.langchain(LOOP), BUDGET)


def test_a_refusal_by_a_stricter_guard_is_no_all_clear():
    refused = Step("Bash", FAILING.args, "[loopbreak: not run] Once is enough.", True)
    assert found(write.openai_chat([PROMPT, FAILING, refused])) == [("refuse", None)]


@pytest.mark.parametrize("wrong", [None, "Hello.", {"role": "user", "content": "Hello."}, [object()], [{"a": 1}], [[]]])
def test_what_is_no_conversation_does_not_pass_for_one(wrong):
    with pytest.raises(TypeError, match="LangChain or Pydantic AI messages"):
        check(wrong)


def test_importing_it_loads_no_scanner():
    program = "import sys, loopbreak.testing; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split()
    assert {"loopbreak.testing", "loopbreak.scan", "rich"} & set(modules) == {"loopbreak.testing"}


def test_the_manual_s_examples_run():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.S)
    assert len(examples) == 3
    exec("\n".join(examples), {})
