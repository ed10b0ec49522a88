"""What is particular to the OpenAI Agents SDK."""

import asyncio
import copy
import dataclasses
import re
import sys

import agents
import openai
import pytest
from agents import Agent, RunConfig, Runner, function_tool, handoff
from agents.extensions.handoff_filters import remove_all_tools
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message, function_call
from support.examples import run_with_renamed
from support.framework_drivers import client, wait
from support.sandbox import ROOT

from loopbreak import Config, LoopStopped
from loopbreak.frameworks.openai_agents import _reminders, guard, stop_verdict
from loopbreak.stores import SQLiteStore

DEPLOY = ("deploy", {"replicas": 1})
READ = ("read_file", {"name": "a"})


@pytest.fixture
def make(model, world):
    def make(name="worker", kind=Agent, **fields):
        fields.setdefault("tools", [function_tool(tool) for tool in world.tools()])
        return kind(name, model=agents.OpenAIResponsesModel("scripted", client(openai.AsyncOpenAI, model)), **fields)

    return make


def run(agent, prompt, config=None, **options):
    config = RunConfig(**{"tracing_disabled": True, **(config or {})})
    return wait(Runner.run(agent, prompt, run_config=config, max_turns=40, **options))


def results(model):
    return [item.text for item in model.requests[-1] if item.kind == "result"]


def test_the_original_is_left_alone_and_the_copy_keeps_its_class(make, model, world):
    @dataclasses.dataclass
    class Specialist(Agent):
        trade: str = "plumber"

    original = make(kind=Specialist, trade="roofer")
    guarded = guard(original)
    prompt = model.script("deploy", [DEPLOY] * 3)
    assert (isinstance(guarded, Specialist), guarded.trade) == (True, "roofer")

    for agent, tries in [(guarded, 2), (guarded.clone(name="twin", hooks=None), 2), (original, 3)]:
        world.ran.clear()
        run(agent, prompt)
        assert len(world.ran) == tries


def test_guarding_again_replaces_the_options_and_counts_once(make, model, world, verdicts):
    first = []
    agent = guard(
        guard(make(), on_verdict=first.append), Config(retries={"deterministic": 2}), on_verdict=verdicts.append
    )
    run(agent, model.script("deploy", [DEPLOY] * 4))
    assert (len(world.ran), len(verdicts), first) == (3, 1, [])


def test_the_users_hooks_guardrails_and_formatter_keep_working(make, model, world):
    class Hooks(agents.AgentHooks):
        def __init__(self):
            self.events = []

        async def note(self, *args, **kwargs):
            self.events.append(len(args))

        on_start = on_end = on_tool_start = on_tool_end = on_llm_start = on_llm_end = note

    def observed(prepare):
        seen = []

        def check(data):
            seen.append(type(data).__name__)
            return agents.ToolGuardrailFunctionOutput.allow()

        tool = function_tool(
            world.tools()[0],
            tool_input_guardrails=[agents.ToolInputGuardrail(check)],
            tool_output_guardrails=[agents.ToolOutputGuardrail(check)],
        )
        agent = prepare(make(tools=[tool], hooks=Hooks()))
        run(agent, model.script("deploy", [DEPLOY] * 2), {"tool_error_formatter": lambda args: f"oops: {args.error}"})
        return agent.hooks.events, seen, results(model)

    events, seen, texts = observed(guard)
    assert (events, seen, texts) == observed(lambda agent: agent)
    assert (len(events), len(seen), texts) == (12, 4, ["oops: config.yaml not found"] * 2)


def test_errors_are_told_apart_behind_a_failure_function_that_hides_them(make, model, world):
    agent = guard(make(tools=[function_tool(world.tools()[0], failure_error_function=lambda *args: "Sorry.")]))
    world.errors = iter(["a not found", "b not found", "c not found", "c not found"])
    run(agent, model.script("deploy", [DEPLOY] * 5))
    assert results(model)[:4] == ["Sorry."] * 4
    assert "deploy failed 2×" in results(model)[4]


def test_a_timeout_is_a_failure(make, model, verdicts):
    @function_tool(timeout=0.01)
    async def deploy(replicas: int) -> str:
        await asyncio.Event().wait()

    run(guard(make(tools=[deploy]), on_verdict=verdicts.append), model.script("deploy", [DEPLOY] * 5))
    assert [(verdict.action, verdict.rule) for verdict in verdicts] == [("refuse", "repeated-failure")]


def test_a_call_that_the_users_guardrail_keeps_rejecting_counts(make, model, world):
    reject = agents.ToolInputGuardrail(lambda data: agents.ToolGuardrailFunctionOutput.reject_content("Not today."))
    agent = guard(make(tools=[function_tool(world.tools()[0], tool_input_guardrails=[reject])]))
    with pytest.raises(LoopStopped, match="deploy failed"):
        run(agent, model.script("deploy", [DEPLOY] * 20))


def test_a_stop_is_the_sdks_kind_of_exception_and_the_session_goes_on(make, model, world):
    agent, session = guard(make()), agents.SQLiteSession("one")
    with pytest.raises(agents.AgentsException) as caught:
        run(agent, model.script("deploy", [DEPLOY] * 20), session=session)
    assert caught.value.run_data.last_agent is agent

    run(agent, model.script("again", [DEPLOY]), session=session)
    assert (len(world.ran), len(results(model))) == (3, 6)


def test_with_history_on_the_server(make, model, world):
    with pytest.raises(LoopStopped):
        run(guard(make()), model.script("read", [*[READ] * 5, *[DEPLOY] * 20]), auto_previous_response_id=True)
    assert world.ran == ["read_file"] * 5 + ["deploy"] * 2
    assert [item.kind for item in model.requests[-1]].count("note") == 2


def test_an_input_filter_that_adds_a_user_message_clears_nothing(make, model, world):
    def add_the_time(data):
        data.model_data.input.append({"role": "user", "content": f"It is minute {len(model.requests)}."})
        return data.model_data

    run(guard(make()), model.script("deploy", [DEPLOY] * 4), {"call_model_input_filter": add_the_time})
    assert len(world.ran) == 2


@pytest.mark.parametrize("way", ["agent", "handoff", "chosen as it runs", "added later"])
def test_the_target_of_a_handoff_is_guarded(make, model, world, way):
    target = make("ops")

    async def choose(context, arguments):
        return target

    chosen = dataclasses.replace(handoff(make("ops")), on_invoke_handoff=choose)
    handoffs = {"agent": [target], "handoff": [handoff(target)], "chosen as it runs": [chosen]}
    agent = guard(make(tools=[], handoffs=handoffs.get(way, [])))
    if way == "added later":
        agent.handoffs.append(target)
    result = run(agent, model.script("deploy", [("transfer_to_ops", {}), *[DEPLOY] * 3]))
    assert (result.last_agent.name, len(world.ran)) == ("ops", 2)

    run(result.last_agent, model.script("again", [DEPLOY] * 3))
    assert len(world.ran) == 4


@pytest.mark.parametrize("input_filter", [None, remove_all_tools])
def test_agents_that_hand_off_to_each_other_for_ever_are_stopped(verdicts, input_filter):
    steps = [[function_call(f"transfer_to_{'ba'[turn % 2]}", "{}", call_id=f"c{turn}")] for turn in range(40)]
    scripted = ScriptedModel(steps)
    a, b = Agent("a", model=scripted), Agent("b", model=scripted)
    a.handoffs, b.handoffs = [handoff(b, input_filter=input_filter)], [handoff(a, input_filter=input_filter)]
    with pytest.raises(LoopStopped):
        run(guard(a, on_verdict=verdicts.append), "go")
    assert (verdicts[0].action, verdicts[-1].action) == ("remind", "stop")


def test_a_saved_run_goes_on_guarded_after_a_handoff(make, model, world):
    tools = [function_tool(tool, needs_approval=tool.__name__ == "delete_note") for tool in world.tools()]
    agent = guard(make(tools=[], handoffs=[handoff(make("ops", tools=tools))]))
    paused = run(agent, model.script("go", [("transfer_to_ops", {}), ("delete_note", {"name": "a"}), *[DEPLOY] * 3]))
    copy.deepcopy(paused.context_wrapper)
    state = wait(agents.RunState.from_string(agent, paused.to_state().to_string()))
    state.approve(state.get_interruptions()[0])
    run(agent, state)
    assert world.ran == ["delete_note", "deploy", "deploy"]


def test_an_agent_used_as_a_tool_is_guarded_and_stops_alone(make, model, world, tmp_path):
    inner = make("ops")
    tool = inner.as_tool("ask_ops", "Ask operations.")
    agent = guard(make(tools=[tool]), store=SQLiteStore(tmp_path / "state.db"), conversation=lambda run: run.context)
    ask = ("ask_ops", {"input": model.script("deploy", [DEPLOY] * 8)})

    assert run(agent, model.script("delegate", [ask] * 4), context="ticket-7").final_output == "done"
    assert results(model)[0].startswith("Error: loopbreak stopped the turn: deploy failed 2× in a row.")
    assert "ask_ops failed 2×" in results(model)[2]
    assert len(world.ran) == 2 * 2

    world.ran.clear()
    run(make(tools=[tool]), model.script("unguarded", [ask]))
    assert len(world.ran) == 8


def test_a_fix_by_one_of_the_sdks_other_tools_earns_another_try(world, verdicts):
    tries = [[function_call("deploy", '{"replicas": 1}', call_id=f"c{number}")] for number in range(3)]
    fix = openai.types.responses.ResponseCustomToolCall(type="custom_tool_call", call_id="fix", name="mend", input="x")
    mend = agents.CustomTool(name="mend", description="Mend.", on_invoke_tool=lambda context, text: "mended")
    scripted = ScriptedModel([*tries[:2], [fix], tries[2], [assistant_message("done")]])
    agent = Agent("worker", model=scripted, tools=[function_tool(world.tools()[0]), mend])
    run(guard(agent, on_verdict=verdicts.append), "go")
    assert (len(world.ran), verdicts) == (3, [])


def test_mcp_tools_with_their_error_flag_and_annotations(make, model, verdicts, sandbox):
    extracted = []
    server = MCPServerStdio(
        {"command": sys.executable, "args": [str(ROOT / "tests/support/weather_mcp_server.py")], "env": sandbox.env},
        client_session_timeout_seconds=200,
        custom_data_extractor=lambda call: extracted.append(call.is_error),
    )
    agent = guard(make(tools=[], mcp_servers=[server]), on_verdict=verdicts.append)

    async def ask():
        async with server:
            for city, tries in [("Atlantis", 3), ("Oslo", 6)]:
                prompt = model.script(city, [("forecast", {"city": city})] * tries)
                await Runner.run(agent, prompt, run_config=RunConfig(tracing_disabled=True))

    wait(ask())
    # Only a tool that is known to read is refused at its sixth equal answer.
    refusals = [(verdict.rule, verdict.count) for verdict in verdicts if verdict.action == "refuse"]
    assert refusals == [("repeated-failure", 2), ("repeated-result", 5)]
    assert extracted == [True] * 2 + [False] * 5


def test_verdicts_show_in_the_trace_with_no_argument(make, model):
    class Spans(agents.TracingProcessor):
        on_trace_start = on_trace_end = on_span_start = shutdown = force_flush = lambda *args: None

        def on_span_end(self, span):
            if span.span_data.type == "custom" and span.span_data.name == "loopbreak":
                spans.append(span.span_data.data)

    spans = []
    agents.set_trace_processors([Spans()])
    try:
        with pytest.raises(LoopStopped):
            prompt = model.script("read", [*[("read_file", {"name": "private words"})] * 5, *[DEPLOY] * 20])
            run(guard(make()), prompt, {"tracing_disabled": False})
    finally:
        agents.set_trace_processors([])
    assert [span["action"] for span in spans] == ["remind"] * 2 + ["refuse"] * 2 + ["stop"]
    assert "private" not in str(spans)


def test_mistakes_show_at_setup(make):
    with pytest.raises(TypeError, match=r"agent must be an agents\.Agent"):
        guard([make()])
    with pytest.raises(TypeError, match="config must be"):
        guard(make(), {"mode": "remind"})
    with pytest.raises(ValueError, match="needs store="):
        guard(make(), conversation="ticket-7")


def test_an_agent_used_as_a_tool_shares_the_conversations_limits(make, model, world, tmp_path):
    config = Config(tools=[{"match": "repair", "max_identical": 1, "per": "conversation"}])
    tools = [make("ops").as_tool("ask_ops", "Ask operations.")]
    agent = guard(
        make(tools=tools), config, store=SQLiteStore(tmp_path / "state.db"), conversation=lambda run: run.context
    )
    asks = [("ask_ops", {"input": model.script(task, [("repair", {"what": "it"})])}) for task in ("pay", "pay up")]
    for ticket in ("ticket-7", "ticket-8"):
        run(agent, model.script("delegate", asks), context=ticket)
    assert world.ran == ["repair"] * 2


def test_replies_are_priced_by_the_model_that_the_run_is_configured_with(make, model):
    """A reply costs $0.15 on the agent's model and $2.50 on the run's, which shows from the first tool call on."""
    cheap, dear = (agents.OpenAIResponsesModel(name, make().model._client) for name in ("gpt-4o-mini", "gpt-4o"))
    model.usage = {"input": 1_000_000, "cached": 0, "output": 0}
    agent = guard(make().clone(model=cheap), Config(rules={"budget": {"cost": 5}}))
    with pytest.raises(LoopStopped, match=r"\$5\.15 of its \$5\.00"):
        run(agent, model.script("read", [("read_file", {"name": name}) for name in "abcde"]), {"model": dear})


@pytest.mark.parametrize("behaviour", ["stop_on_first_tool", {"stop_at_tool_names": ["read_file"]}])
def test_a_stop_text_leaves_the_agents_own_way_of_ending(make, model, behaviour):
    agent = guard(make(tool_use_behavior=behaviour), stop_text="Sorry.")
    assert run(agent, model.script("read", [READ] * 2)).final_output == "the text of a"


def test_no_reminder_shows_in_the_stream_or_the_session(make, model, verdicts):
    async def events():
        prompt, config = model.script("read", [READ] * 4), RunConfig(tracing_disabled=True)
        result = Runner.run_streamed(agent, prompt, run_config=config, session=session)
        shown = [event async for event in result.stream_events()]
        return [getattr(event, "data", None) or event.item.raw_item for event in shown[1:]], await session.get_items()

    agent, session = guard(make(), remind_in="result", on_verdict=verdicts.append), agents.SQLiteSession("one")
    seen = str(wait(events()))
    assert verdicts[0].message in results(model)[2]
    assert "the text of a" in seen
    assert "loopbreak" not in seen


def test_a_reminder_keeps_its_place_when_another_process_restores_the_run(make, model, world):
    def worker():
        return guard(
            make(tools=[function_tool(each, needs_approval="note" in each.__name__) for each in world.tools()])
        )

    paused = run(worker(), model.script("read", [*[READ] * 3, ("delete_note", {"name": "a"})]))
    agent = worker()
    state = wait(agents.RunState.from_string(agent, paused.to_state().to_string()))
    state.approve(state.get_interruptions()[0])
    run(agent, state)
    assert model.requests[3][-1].kind == "note"
    assert model.requests[4][:-2] == model.requests[3]


@pytest.mark.parametrize("member", ["_invoke_tool_impl", "_agent_instance", "_agent_ref", "_event_queue"])
@pytest.mark.real_programs
def test_a_private_member_that_the_sdk_renames_is_named_and_calls_are_still_refused(sandbox, member):
    done = run_with_renamed(sandbox, agents, member, "openai_agents_sdk.py")
    assert re.search(rf"RuntimeWarning: loopbreak needs \w+\.{member}, which openai-agents [\d.]+ lacks", done.stderr)
    assert "stopped: deploy failed" in done.stdout


@pytest.mark.parametrize("is_configured", [False, True], ids=["the agent's model", "the run's"])
def test_a_stop_text_is_in_the_events_of_a_stream(make, model, is_configured):
    async def stream():
        config = RunConfig(tracing_disabled=True, model=agent.model if is_configured else None)
        result = Runner.run_streamed(agent, model.script("deploy", [DEPLOY] * 20), run_config=config)
        return result, [event async for event in result.stream_events()]

    agent = guard(make(), stop_text="Sorry.")
    result, events = wait(stream())
    raw = [event.data for event in events if event.type == "raw_response_event"]
    said = [event.item for event in events if getattr(event, "name", None) == "message_output_created"]
    assert "".join(each.delta for each in raw if each.type == "response.output_text.delta") == "Sorry."
    assert agents.ItemHelpers.text_message_outputs(said) == result.final_output == "Sorry."
    assert stop_verdict(result).rule == "repeated-failure"


@pytest.mark.parametrize("options", [{}, {"stop_text": "Sorry."}])
def test_an_agent_with_an_output_type_declines_as_a_model_would(make, model, options):
    with pytest.raises(agents.ModelRefusalError) as caught:
        run(guard(make(output_type=int), **options), model.script("deploy", [DEPLOY] * 20))
    assert isinstance(caught.value, LoopStopped)
    assert (caught.value.refusal[:5], caught.value.verdict.rule) == ("Sorry", "repeated-failure")
    assert len(caught.value.messages) == 11


def test_each_item_is_digested_once_however_many_requests_follow_a_reminder(make, model, monkeypatch):
    digested = []
    monkeypatch.setattr(_reminders, "ascii", lambda fields: digested.append(fields) or repr(fields), raising=False)
    others = [("read_file", {"name": name}) for name in "bcdefghijk"]
    run(guard(make()), model.script("read", [*[READ] * 3, *others]))
    assert [item.kind for item in model.requests[-1]].count("note") == 1
    assert len(digested) == 2 * 13
