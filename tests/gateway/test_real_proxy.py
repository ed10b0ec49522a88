"""The guardrail in the real LiteLLM proxy, between the official SDKs and a scripted provider."""

import json
import re
import shutil

import pytest
from support.examples import blocks
from support.gateway_clients import Chat, Messages, Responses, StoredResponses
from support.litellm_proxy import ENVIRONMENT, EXAMPLE, KEY, Proxy, configuration, wait_until
from support.provider import CHANT, Provider
from support.sandbox import ROOT, installed

pytestmark = pytest.mark.real_programs

DEPLOY = ("deploy", {"replicas": 1})
READ = ("read_file", {"name": "a"})
READS = [("read_file", {"name": name}) for name in "abcdefghijklmnop"]
REFUSED = "[loopbreak: not run]"
STOPPED = "loopbreak stopped"
GUARDRAILS = {
    "plain": {},
    "calls": {"settings": {"rules": {"budget": {"calls": 5}}}},
    "tokens": {"settings": {"rules": {"budget": {"tokens": 3500}}}},
    "cost": {"settings": {"rules": {"budget": {"cost": 0.012}}}},
    "limit": {"settings": {"tools": [{"match": "repair", "max_identical": 1, "per": "conversation"}]}},
    "observe": {"settings": {"mode": "observe"}},
    "for-customers": {"remind_in": "result", "stop_text": "A colleague will take over."},
}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    provider = Provider()
    config = configuration(GUARDRAILS) | {"litellm_settings": {"callbacks": ["litellm_callback.bills"]}}
    with (
        Proxy(tmp_path_factory.mktemp("example"), provider, EXAMPLE) as example,
        Proxy(tmp_path_factory.mktemp("varied"), provider, config) as varied,
    ):
        yield provider, example.when_ready(), varied.when_ready()
    provider.close()


@pytest.fixture
def provider(running):
    provider, *proxies = running
    earlier = [len(proxy.log()) for proxy in proxies]
    yield provider
    assert provider.rejections == []
    for proxy, length in zip(proxies, earlier, strict=True):
        assert "after a fault" not in proxy.log()[length:] or provider.failed


@pytest.fixture
def example(running):
    """The proxy as the docs configure it."""
    return running[1]


@pytest.fixture
def varied(running):
    """Another process, in which a request chooses its guardrail."""
    return running[2]


# The last two have LiteLLM translate to the other provider's API.
CLIENTS = {
    "chat": (Chat, None),
    "responses": (Responses, None),
    "messages": (Messages, None),
    "chat-to-claude": (Chat, "claude"),
    "messages-to-gpt": (Messages, "gpt"),
}


@pytest.fixture(params=[(name, stream) for name in CLIENTS for stream in (False, True)], ids=str)
def client(request):
    (kind, model), stream = CLIENTS[request.param[0]], request.param[1]
    return lambda *proxies, **extra: kind(proxies, stream, model, **extra)


def notes(request):
    return [index for index, item in enumerate(request) if item.kind == "note"]


def test_a_repeated_failure_never_reaches_the_client_and_the_turn_ends_with_an_answer(provider, example, client):
    provider.script([DEPLOY] * 8)
    agent = client(example)
    assert STOPPED in agent.run()
    assert agent.ran == ["deploy"] * 2
    results = [item.text for item in provider.requests[-1] if item.kind == "result"]
    assert [REFUSED in text for text in results] == [False] * 2 + [True] * 3
    assert "You can call: read_file, repair" in results[2]
    assert "your chance to report" in results[-1]

    assert agent.run("Try again.") == "done"
    assert agent.ran == ["deploy"] * 4


def test_a_model_that_heeds_the_refusal_goes_on(provider, example, client):
    provider.script([DEPLOY, DEPLOY, ["Once more.", DEPLOY], ["I will repair it.", ("repair", {"a": 1})], DEPLOY])
    agent = client(example)
    assert agent.run() == "done"
    assert agent.ran == ["deploy", "deploy", "repair", "deploy"]
    assert "Once more." in str(agent.history)
    assert "I will repair it." in str(agent.history)
    assert "loopbreak" not in str(agent.history)


def test_the_other_calls_of_a_message_reach_the_client(provider, example, client):
    provider.script([[DEPLOY, read] for read in READS[:4]])
    agent = client(example)
    assert agent.run() == "done"
    assert (agent.ran.count("deploy"), agent.ran.count("read_file"), len(provider.requests)) == (2, 4, 5)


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


def test_a_loop_that_began_elsewhere_is_ended_without_asking_the_model(provider, example, client):
    provider.script([])
    agent = client(example)
    agent.history.append({"role": "user", "content": "Go."})
    for number in range(8):
        agent.add_reply(None, [(f"call_{number}", "deploy", "{}")])
        agent.answer({f"call_{number}": "Error: config.yaml not found"})
    assert STOPPED in agent.go_on()
    assert provider.requests == []
    assert agent.run("What happened?") == "done"


def test_healthy_work_is_sent_and_answered_as_without_the_guardrail(provider, example, varied, client):
    def sent_through(proxy):
        provider.script([["Looking.", *READS[:2]], DEPLOY, DEPLOY, ("repair", {}), DEPLOY, "All is well."])
        agent = client(proxy)
        assert agent.run() == "All is well."
        return re.sub(r"call_\d+", "call", str((provider.bodies, agent.history)))

    assert sent_through(example) == sent_through(varied)


@pytest.mark.parametrize("name", CLIENTS)
def test_a_chanting_stream_is_cut_and_billed(provider, varied, name):
    provider.script([CHANT])
    kind, model = CLIENTS[name]
    agent = kind([varied], True, model, guardrails=["plain"], tags=[name])
    text = agent.run()
    assert text.startswith(CHANT * 3)
    assert "loopbreak cut this reply short" in text[-100:]
    assert len(text) < 5000
    assert provider.was_cut_off.wait(120)
    wait_until(lambda: varied.bills(name))
    assert agent.run("Briefly, please.") == "done"


# A reply has 1,000 tokens, and costs $0.00325 on gpt and $0.0042 on claude.
@pytest.mark.parametrize("budget", ["calls", "tokens", "cost"])
def test_a_budget_reminds_and_then_ends_the_turn(provider, varied, client, budget):
    provider.script(READS)
    agent = client(varied, guardrails=[budget])
    answer = agent.run()
    assert STOPPED in answer
    assert {"calls": "5 calls", "tokens": "3500 tokens", "cost": "$0.012"}[budget] in answer
    assert len(agent.ran) == {"calls": 5, "tokens": 3, "cost": 3 if agent.model == "gpt" else 2}[budget]
    assert len(notes(provider.requests[-1])) == (agent.model == "gpt" or budget != "cost")


def test_a_limit_lets_one_of_twelve_copies_through_and_outlasts_the_turn(provider, varied, client):
    pay = ("repair", {"order": 7})
    provider.script([[pay] * 12, "Paid.", pay, "It is paid already."])
    agent = client(varied, guardrails=["limit"])
    assert (agent.run(), agent.run("Pay again."), agent.ran) == ("Paid.", "It is paid already.", ["repair"])


def test_a_cost_budget_for_a_model_without_a_price_is_said_once(provider, varied):
    provider.script(READS[:6])
    assert Chat([varied], model="unpriced", guardrails=["cost"]).run() == "done"
    assert varied.log().count("cannot enforce rules.budget.cost: the price") == 1


@pytest.mark.parametrize("kind", [Chat, Responses, Messages])
def test_each_request_that_a_refusal_adds_is_billed(provider, varied, kind):
    provider.script([DEPLOY] * 8)
    kind([varied], model="gpt", guardrails=["plain"], tags=[kind.__name__]).run()
    wait_until(lambda: len(varied.bills(kind.__name__)) >= 6)
    assert varied.bills(kind.__name__) == pytest.approx([0.00325] * 6)


def test_the_turn_ends_if_the_model_cannot_be_asked_again(provider, example):
    provider.script([DEPLOY] * 3 + [None])
    agent = Chat([example])
    assert STOPPED in agent.run()
    assert agent.ran == ["deploy"] * 2


def test_observe_mode_changes_nothing(provider, varied, client):
    provider.script([DEPLOY] * 7)
    agent = client(varied, guardrails=["observe"])
    assert (agent.run(), len(agent.ran)) == ("done", 7)
    assert "loopbreak" not in str(provider.bodies)


def test_a_reminder_can_go_into_the_result_and_a_stop_can_have_a_fixed_text(provider, varied, client):
    provider.script([READ] * 12)
    assert client(varied, guardrails=["for-customers"]).run() == "A colleague will take over."
    assert notes(provider.requests[-1]) == []
    assert "[loopbreak] " in provider.requests[3][-1].text


@pytest.mark.parametrize("stream", [False, True])
def test_a_conversation_that_the_provider_keeps_is_reminded_and_asked_for_a_last_answer(provider, example, stream):
    provider.script([DEPLOY] * 20)
    agent = StoredResponses([example], stream)
    assert agent.run() == "done"
    assert ["[loopbreak] " in str(body["input"]) for body in provider.bodies] == [False] * 3 + [True] * 4
    assert [body.get("tool_choice") for body in provider.bodies] == [None] * 6 + ["none"]

    provider.script([DEPLOY])
    assert (agent.run("Try again."), len(agent.ran)) == ("done", 7)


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
    version = re.search(r"litellm\[proxy\]==([\d.]+)", (ROOT / "scripts/pins/gateway.toml").read_text())[1]
    assert f"LiteLLM {version}" in (ROOT / "docs/gateway.md").read_text("utf-8")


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
        "remind_in must be": {"remind_in": "results"},
    }
    done = sandbox.run(
        installed("litellm/bin/python"), "-c", START, input=json.dumps([*cases.values()]), env=ENVIRONMENT
    )
    for words, line in zip(cases, done.stdout.splitlines(), strict=True):
        assert words in line
