"""Budgets and limits in the real proxy, for clients that do not send their whole history."""

import re

import pytest
from support.gateway_clients import Chat, MessagesInThread, StoredResponses

from loopbreak.stores import SQLiteStore
from loopbreak.wire.message import STOP_TEXT

pytestmark = pytest.mark.real_programs

DEPLOY = ("deploy", {"replicas": 1})
PAY = ("repair", {"order": 7})
READS = [("read_file", {"name": name}) for name in "abcdefghij"]


def trimming(agent):
    """It sends its latest prompt, and its latest call with the result."""

    def sent():
        start = max(index for index, item in enumerate(agent.history) if item.get("content") in ("Go.", "Again."))
        return [agent.history[start], *agent.history[start + 1 :][-2:]]

    agent.sent = sent
    return agent


def test_a_budget_holds_for_a_trimmed_history(provider, varied, client, request):
    provider.script(READS)
    agent = trimming(client(varied, guardrails=["calls-in-store"], litellm_session_id=request.node.name))
    assert (agent.run(), len(agent.ran)) == (STOP_TEXT, 5)
    assert sum(request[-1].kind == "note" for request in provider.requests) == 1
    assert (agent.run("Again."), len(agent.ran)) == ("done", 9)


def test_a_limit_holds_for_a_trimmed_history(provider, varied, client, request):
    provider.script([PAY, *READS[:2], "Paid.", PAY, "It is paid already."])
    agent = trimming(client(varied, guardrails=["limit-in-store"], litellm_session_id=request.node.name))
    assert (agent.run(), agent.run("Again."), agent.ran.count("repair")) == ("Paid.", "It is paid already.", 1)


def test_a_header_names_the_conversation(provider, varied):
    def pays(session):
        provider.script([PAY])
        request = {**Chat([varied]).request(), "messages": [{"role": "user", "content": "Go."}]}
        more = {"extra_body": {"guardrails": ["limit-in-store"]}, "extra_headers": {"x-litellm-session-id": session}}
        return bool(varied.openai.chat.completions.create(**request, **more).choices[0].message.tool_calls)

    assert [pays(session) for session in ("first-chat", "first-chat", "second-chat")] == [True, False, True]


@pytest.fixture(params=[StoredResponses, MessagesInThread])
def kind(request):
    """A client that leaves the conversation with the provider."""
    return request.param


@pytest.mark.parametrize("stream", [False, True])
def test_a_conversation_that_the_provider_keeps_is_reminded_and_asked_for_a_last_answer(
    provider, example, kind, stream
):
    provider.script([DEPLOY] * 20)
    agent = kind([example], stream)
    assert (agent.run(), agent.last.mark) == ("done", "stop")
    assert ["[loopbreak] " in str(body) for body in provider.bodies] == [False] * 3 + [True] * 3
    assert ["tool_choice" in body for body in provider.bodies] == [False] * 5 + [True]

    provider.script([DEPLOY])
    assert (agent.run("Try again."), agent.last.mark, len(agent.ran)) == ("done", None, 6)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("guardrail", ["limit", "limit-in-store"])
def test_a_limit_holds_in_a_conversation_that_the_provider_keeps(provider, varied, kind, stream, guardrail, request):
    provider.script([[PAY, PAY], PAY, "Paid.", PAY, READS[0], "It is paid already."])
    agent = kind([varied], stream, guardrails=[guardrail], litellm_session_id=request.node.name)
    assert (agent.run(), agent.run("Again."), agent.ran) == ("Paid.", "It is paid already.", ["repair", "read_file"])
    assert "Send this one again" in str(provider.bodies[1])
    # The client goes on from the reply that it got, and never from one with a call that has no result.
    named = [re.search(r"previous_\w+': 'reply_(\d+)", str(body)) for body in provider.bodies]
    answered = [re.findall(r"'(?:call_id|tool_use_id)': 'call_(\d+)", str(body)) for body in provider.bodies]
    assert [int(named[at][1]) - int(answered[at][-1]) for at in (2, 5)] == [1, 1]


@pytest.mark.parametrize("stream", [False, True])
def test_a_model_that_insists_there_gives_the_last_answer_itself(provider, varied, kind, stream):
    provider.script([PAY] * 9)
    agent = kind([varied], stream, guardrails=["limit"])
    assert (agent.run(), agent.last.mark, agent.ran) == ("done", "stop", ["repair"])


def test_observe_mode_logs_each_verdict_once_and_keeps_the_incident(provider, varied):
    provider.script([DEPLOY] * 4)
    earlier = len(varied.log())
    agent = Chat([varied], guardrails=["observe-in-store"], litellm_session_id="observed", litellm_call_id="r-1")
    assert agent.run() == "done"
    lines = re.findall(r"would .*", varied.log()[earlier:])
    assert [line.split(":")[0] for line in lines] == ["would refuse (repeated-failure)"] * 2
    assert len({re.search(r" request='([\w-]+)'", line)[1] for line in lines}) == 2
    found = [each for each in SQLiteStore(varied.store).incidents() if each["conversation"].endswith(":observed")]
    assert [(each["rule"], each["enforced"]) for each in found] == [("repeated-failure", False)]
