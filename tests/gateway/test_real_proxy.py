"""The guardrail in the real LiteLLM proxy, between the official SDKs and a scripted provider."""

import json
import re
import shutil

import pytest
from support.examples import blocks
from support.gateway_clients import CLIENTS, Chat, Messages, Responses
from support.litellm_proxy import ENVIRONMENT, EXAMPLE, KEY, Proxy, configuration, wait_until
from support.provider import CHANT, Ended
from support.sandbox import ROOT, installed

from loopbreak.wire.message import STOP_TEXT

pytestmark = pytest.mark.real_programs

DEPLOY = ("deploy", {"replicas": 1})
READ = ("read_file", {"name": "a"})
READS = [("read_file", {"name": name}) for name in "abcdefghijklmnop"]
REFUSED = "[loopbreak: not run]"


def notes(request):
    return [index for index, item in enumerate(request) if item.kind == "note"]


def test_a_repeated_failure_never_reaches_the_client_and_the_turn_ends_with_an_answer(provider, example, client):
    provider.script([DEPLOY] * 7)
    agent = client(example)
    assert (agent.run(), agent.last.mark) == (STOP_TEXT, "stop")
    assert agent.ran == ["deploy"] * 2
    results = [item.text for item in provider.requests[-1] if item.kind == "result"]
    assert [REFUSED in text for text in results] == [False] * 2 + [True] * 2
    assert "You can call: read_file" in results[2]
    assert "your chance to report" in results[-1]

    assert (agent.run("Try again."), agent.last.mark) == ("done", None)
    assert agent.ran == ["deploy"] * 4


def test_a_model_that_heeds_the_refusal_goes_on(provider, example, client):
    provider.script([DEPLOY, DEPLOY, ["Once more.", DEPLOY], ["I will repair it.", ("repair", {"a": 1})], DEPLOY])
    agent = client(example)
    assert agent.run() == "done"
    assert agent.ran == ["deploy", "deploy", "repair", "deploy"]
    assert "Once more." in str(agent.history)
    assert "I will repair it." in str(agent.history)
    assert "loopbreak" not in str(agent.history)


def test_the_other_calls_of_a_message_reach_the_client_and_the_model_is_told_of_the_rest(provider, example, client):
    provider.script([[DEPLOY, read] for read in READS[:4]])
    agent = client(example)
    assert agent.run() == "done"
    assert (agent.ran.count("deploy"), agent.ran.count("read_file"), len(provider.requests)) == (2, 4, 5)
    told = [request[-1].text for request in provider.requests[3:]]
    assert all("A call of deploy was taken out" in text and "failed 2×" in text for text in told)


def test_reminders_stay_in_their_places_whichever_worker_serves(provider, example, varied, client):
    provider.script([READ] * 5 + READS[1:3])
    agent = client(example, varied)
    agent.extra = {"guardrails": ["plain"]}
    assert agent.run() == "done"
    agent.run("Thank you.")

    assert len(notes(provider.requests[-1])) == 2
    assert [number for number, request in enumerate(provider.requests) if request[-1].kind == "note"] == [3, 5]
    for earlier, later in zip(provider.requests, provider.requests[1:], strict=False):
        assert later[: len(earlier)] == earlier


def test_a_loop_that_began_elsewhere_is_ended_without_asking_the_model(provider, either, client, request):
    agent = client(either, guardrails=["plain"], tags=[request.node.name])
    agent.history.append({"role": "user", "content": "Go."})
    for number in range(8):
        agent.add_reply(None, [(f"call_{number}", "deploy", "{}")])
        agent.answer({f"call_{number}": "Error: config.yaml not found"})
    assert (agent.go_on(), agent.last.mark) == (STOP_TEXT, "stop")
    assert provider.requests == []
    assert agent.run("What happened?") == "done"
    wait_until(lambda: max(either.bills(request.node.name), default=0) > 0.003)
    assert sum(either.bills(request.node.name)) == pytest.approx(0.00325 if agent.model == "gpt" else 0.0042)


def test_healthy_work_is_sent_and_answered_as_without_the_guardrail(provider, example, varied, client):
    def sent_through(proxy):
        provider.script([["Looking.", *READS[:2]], DEPLOY, DEPLOY, ("repair", {}), DEPLOY, "All is well."])
        agent = client(proxy)
        assert agent.run() == "All is well."
        return re.sub(r"call_\d+", "call", str((provider.bodies, agent.history)))

    assert sent_through(example) == sent_through(varied)


@pytest.mark.parametrize("name", CLIENTS)
@pytest.mark.parametrize("chant", [CHANT, ("repair", CHANT)], ids=["text", "arguments"])
def test_a_chanting_stream_is_cut_and_billed(provider, either, name, chant, request):
    provider.script([chant])
    kind, model = CLIENTS[name]
    agent = kind([either], True, model, guardrails=["plain"], tags=[request.node.name])
    agent.history.append({"role": "user", "content": "Go."})
    step = agent.one_step()
    assert (step.calls, step.mark) == ([], "cut")
    assert step.reason == {Chat: "length", Responses: "max_output_tokens", Messages: "max_tokens"}[kind]
    assert step.text.startswith(CHANT * 3) == (chant == CHANT)
    assert step.text.endswith(STOP_TEXT)
    assert len(step.text) < 20_000
    assert provider.was_cut_off.wait(120)
    wait_until(lambda: either.bills(request.node.name))
    assert agent.run("Briefly, please.") == "done"


@pytest.mark.parametrize("ending", ["too long", "refused"])
def test_a_reply_that_was_asked_for_again_keeps_its_reason_to_stop(provider, example, client, ending):
    agent = client(example)
    reasons = {
        "too long": {Chat: "length", Responses: "max_output_tokens", Messages: "max_tokens"},
        "refused": {Chat: "content_filter", Responses: "content_filter", Messages: "refusal"},
    }[ending]
    upstream = Messages if agent.model == "claude" else Chat if type(agent) is Chat else Responses
    provider.script([DEPLOY] * 3 + [Ended("The cause is that the fi", reasons[upstream])])
    agent.history.append({"role": "user", "content": "Go."})
    while calls := agent.one_step().calls:
        agent.answer({calls[0][0]: agent.tool(*calls[0][1:])})
    guarded = agent.last
    provider.script([Ended("The cause is that the fi", reasons[upstream])])
    agent.history[1:] = []
    assert guarded == agent.one_step()
    assert not guarded.ended_normally


# A reply has 1,000 tokens, and costs $0.00325 on gpt and $0.0042 on claude.
@pytest.mark.parametrize("budget", ["calls", "tokens", "cost"])
def test_a_budget_reminds_and_then_ends_the_turn(provider, varied, client, budget):
    provider.script(READS)
    agent = client(varied, guardrails=[budget])
    earlier = len(varied.log())
    assert agent.run() == STOP_TEXT
    reason = {"calls": "5 calls", "tokens": "3500 tokens", "cost": "of its $0.01"}[budget]
    assert len(re.findall(f"stop .*{re.escape(reason)}", varied.log()[earlier:])) == 1
    assert len(agent.ran) == {"calls": 5, "tokens": 3, "cost": 3 if agent.model == "gpt" else 2}[budget]
    assert len(notes(provider.requests[-1])) == (agent.model == "gpt" or budget != "cost")


def test_a_limit_lets_one_of_twelve_copies_through_and_outlasts_the_turn(provider, varied, client):
    pay = ("repair", {"order": 7})
    provider.script([[pay] * 12, "Paid.", pay, "It is paid already."])
    agent = client(varied, guardrails=["limit"])
    assert (agent.run(), agent.run("Pay again."), agent.ran) == ("Paid.", "It is paid already.", ["repair"])


def test_a_cost_budget_for_a_model_without_a_price_is_said_once(provider, either):
    provider.script(READS[:6])
    assert Chat([either], model="unpriced", guardrails=["cost"]).run() == "done"
    assert either.log().count("cannot enforce rules.budget.cost: the price") == 1


@pytest.mark.parametrize("kind", [Chat, Responses, Messages])
def test_each_request_that_a_refusal_adds_is_billed(provider, either, kind):
    provider.script([DEPLOY] * 8)
    kind([either], model="gpt", guardrails=["plain"], tags=[kind.__name__]).run()
    wait_until(lambda: len(either.bills(kind.__name__)) >= 5)
    assert either.bills(kind.__name__) == pytest.approx([0.00325] * 5)


def test_the_turn_ends_if_the_model_cannot_be_asked_again(provider, example):
    provider.script([DEPLOY] * 3 + [None])
    agent = Chat([example])
    assert agent.run() == STOP_TEXT
    assert agent.ran == ["deploy"] * 2


def test_observe_mode_changes_nothing(provider, varied, client):
    provider.script([DEPLOY] * 7)
    agent = client(varied, guardrails=["observe"])
    assert (agent.run(), len(agent.ran)) == ("done", 7)
    assert "loopbreak" not in str(provider.bodies)


def test_a_reminder_can_go_into_the_result_and_a_stop_can_have_a_fixed_text(provider, varied, client):
    provider.script([READ] * 3 + [DEPLOY] * 8)
    assert client(varied, guardrails=["for-customers"]).run() == "A colleague will take over."
    assert notes(provider.requests[-1]) == []
    assert "[loopbreak] " in provider.requests[3][-1].text


@pytest.mark.parametrize("stream", [(), ("stream",)], ids=["whole", "stream"])
@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_the_javascript_example_prints_what_the_docs_say(provider, example, sandbox, api, stream):
    provider.script([DEPLOY] * 8)
    shutil.copy(ROOT / "examples/gateway/agent.mjs", sandbox.project)
    (sandbox.project / "node_modules").symlink_to(installed("gateway-clients/node_modules"))
    done = sandbox.run(installed("node/bin/node"), "agent.mjs", example.url, api, *stream, env={"LITELLM_API_KEY": KEY})
    assert (done.returncode, done.stdout) == (0, blocks("gateway.md", "text")[0]), done.stderr


def test_the_docs_show_the_example_and_name_the_version_that_is_tested():
    assert blocks("gateway.md", "yaml")[0] in EXAMPLE.read_text()
    new, old = re.findall(r'"litellm(?:\[proxy\])?==([\d.]+)', (ROOT / "scripts/pins/gateway.toml").read_text())
    assert f"LiteLLM {old} and {new}" in (ROOT / "docs/gateway.md").read_text("utf-8")


def test_the_proxy_does_not_start_with_a_mistake_in_our_settings(provider, tmp_path):
    with Proxy(tmp_path, provider, configuration({"loopbreak": {"settings": {"stop_after": 3}}})) as proxy:
        assert proxy.exit_status() != 0
    assert re.search("the loopbreak guardrail cannot start: .*stop_after", proxy.log())


START = """
import json, sys
from loopbreak.frameworks.litellm import LoopbreakGuardrail

for parameters in json.load(sys.stdin):
    try:
        LoopbreakGuardrail(**{"guardrail_name": "loopbreak", "event_hook": ["pre_call", "post_call"], **parameters})
        print("started")
    except RuntimeError as error:
        print(error)
"""


def test_each_kind_of_mistake_is_named(sandbox):
    (sandbox.project / "good.toml").write_text('mode = "observe"')
    (sandbox.project / "bad.toml").write_text("mode = observe")
    cases = {
        "started": {"settings": "good.toml"},
        "bad.toml": {"settings": "bad.toml"},
        "absent.toml": {"settings": "absent.toml"},
        "not list": {"settings": []},
        "[pre_call, post_call]": {"event_hook": "pre_call"},
        "no parameter budget": {"budget": {"calls": 5}},
        "store must be": {"store": {"url": "redis://127.0.0.1"}},
        "remind_in must be": {"remind_in": "results"},
    }
    done = sandbox.run(
        installed("litellm/bin/python"), "-c", START, input=json.dumps([*cases.values()]), env=ENVIRONMENT
    )
    for words, line in zip(cases, done.stdout.splitlines(), strict=True):
        assert words in line


TEAMS = """
import asyncio, typing
import litellm
from litellm.proxy._types import UserAPIKeyAuth
from loopbreak.frameworks.litellm import LoopbreakGuardrail

class Request:
    pass

def guardrail(name, **parameters):
    return LoopbreakGuardrail(guardrail_name=name, event_hook=["pre_call", "post_call"], **parameters)

default = guardrail("default", default_on=True)
litellm.callbacks += [default, guardrail("lenient", settings={"mode": "observe"})]
call = {"id": "c", "function": {"name": "deploy", "arguments": "{}"}}
result = {"role": "tool", "tool_call_id": "c", "content": "Error: no such file"}
step = [{"role": "assistant", "tool_calls": [call]}, result]
for team in ({"guardrails": ["lenient"]}, {}):
    key = UserAPIKeyAuth(api_key="k", key_alias="shop", team_alias="sales", team_metadata=team)
    data = {"model": "m", "messages": step * 3, "metadata": {"guardrails": ["lenient"]}}
    data |= {"litellm_logging_obj": Request(), "litellm_call_id": "r-1"}
    print(len(asyncio.run(default.async_pre_call_hook(key, None, data, "acompletion"))["messages"]))
print(*typing.get_type_hints(LoopbreakGuardrail.__init__))
"""


def test_the_default_gives_way_to_a_teams_guardrail_but_not_to_one_that_a_client_asks_for(sandbox):
    """The hook is called directly, as the proxy assigns guardrails to teams only under a licence."""
    done = sandbox.run(installed("litellm/bin/python"), "-c", TEAMS, env=ENVIRONMENT)
    assert done.stdout.splitlines()[:2] == ["6", "7"], done.stderr
    assert "settings store remind_in stop_text" in done.stdout
    assert done.stderr.count("key='shop' team='sales' request='r-1'") == 1
