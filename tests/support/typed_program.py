"""A user's program for `mypy --strict`, which also fails on an `ignore` that no error needs. It is never run."""

import json
from typing import Any, Literal, assert_type

import agents
import anthropic
import openai
import pydantic_ai
from langchain.agents import create_agent
from openai.types.chat import ChatCompletionMessageParam

import loopbreak
from loopbreak import Call, Config, Guard, LoopStopped, Result, Verdict
from loopbreak.frameworks import anthropic as for_anthropic
from loopbreak.frameworks.functions import CallRefused, Turn, guarded
from loopbreak.frameworks.langchain import LoopbreakMiddleware, LoopbreakState, stop_verdict
from loopbreak.frameworks.openai import ChatLoop, ResponsesLoop
from loopbreak.frameworks.openai_agents import guard
from loopbreak.frameworks.pydantic_ai import LoopbreakCapability
from loopbreak.stores import RedisStore, SQLiteStore
from loopbreak.testing import assert_no_loops

store = SQLiteStore("state.db")
config = Config(
    mode="observe",
    rules={"budget": {"tokens": 100_000, "cost": 0.5}},
    tools=[{"match": "refund", "max_identical": 1, "failed": lambda output: "declined" in output}],
)


def ask(verdict: Verdict) -> Literal["allow", "stop"] | None:
    return "stop" if verdict.action == "refuse" else None


async def page(verdict: Verdict, conversation: str | None, context: agents.RunContextWrapper[int]) -> None:
    print(json.dumps(verdict.to_dict()), conversation, context.context)


@guarded
def deploy(service: str) -> int:
    return len(service)


async def own_loop() -> None:
    own = Guard(Config.load(), conversation="c", store=RedisStore("redis://"), on_verdict=ask)
    call = Call("refund", {"order": 7}, offered=["refund"])
    assert_type(own.before(call), Verdict)
    assert_type(await own.aafter(call, Result("no", failed=True)), Verdict)
    assert_type(own.reply("text", tokens=9).reason, str | None)
    assert_type(store.incidents("c")[0]["rule"], str)
    try:
        async with Turn(config, on_verdict=lambda verdict: "allow") as turn:
            assert_type(turn.check(), str | None)
            assert_type(deploy("web"), int)
    except (CallRefused, LoopStopped) as error:
        assert_type(error.verdict, Verdict)


def frameworks(messages: list[ChatCompletionMessageParam], state: LoopbreakState) -> None:
    agent = guard(agents.Agent[int]("a"), config, store=store, conversation=lambda run: "c", on_incident=page)
    assert_type(agent, agents.Agent[int])
    graph = create_agent("openai:gpt-5", middleware=[LoopbreakMiddleware(remind_in="result", stop_text="Sorry.")])
    assert_type(stop_verdict(graph.invoke({"messages": []})), Verdict | None)
    pydantic_ai.Agent("openai:gpt-5", capabilities=[LoopbreakCapability(last_answer=True)])
    runner = anthropic.Anthropic().beta.messages.tool_runner(model="m", max_tokens=9, tools=[], messages=[])
    for_anthropic.guard(runner, on_incident=lambda verdict, conversation, context: print(verdict)).until_done()
    reply = openai.OpenAI().chat.completions.create(model="m", messages=messages)
    for loop in (ChatLoop(), ResponsesLoop(), for_anthropic.MessagesLoop(offered=["deploy"])):
        assert_type(loop.run_tools(reply, lambda call: "", messages) or loop.cut_stream("text", messages), bool)
    assert_type(loopbreak.check(messages, config), list[Verdict])
    assert_no_loops(messages)


async def misspelt_answer(verdict: Verdict, conversation: str | None, context: Any) -> Literal["stpo"]:
    return "stpo"


def mistakes(verdict: Verdict) -> None:
    Config(stop_att=3)  # type: ignore[call-arg]
    Config(mode="obsevre")  # type: ignore[arg-type]
    Guard(on_verdict=lambda verdict: "alow")  # type: ignore[arg-type,return-value]
    Guard(on_incident=misspelt_answer)  # type: ignore[arg-type]
    LoopbreakMiddleware(on_verdict=lambda verdict: "stpo")  # type: ignore[arg-type,return-value]
    ChatLoop(remind_in="results")  # type: ignore[arg-type]
    print(verdict.action == "refused")  # type: ignore[comparison-overlap]
    print(verdict.reasons)  # type: ignore[attr-defined]
    deploy(7)  # type: ignore[arg-type]
