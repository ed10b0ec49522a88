"""What the guardrail makes of requests and replies, with no proxy."""

import asyncio
import copy
import json
import logging
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopbreak import Config
from loopbreak.frameworks._options import Options
from loopbreak.gateway import sse
from loopbreak.gateway.apis.base import Ending
from loopbreak.gateway.apis.chat import Chat
from loopbreak.gateway.apis.messages import Messages
from loopbreak.gateway.apis.responses import Responses
from loopbreak.gateway.exchange import Exchange
from loopbreak.gateway.streaming import Upstream, guarded
from loopbreak.gateway.worker import Caller, Worker
from loopbreak.stores import SQLiteStore
from loopbreak.wire import anthropic

ERROR = "Error: config.yaml not found"
TEXT = {"type": "text", "text": "Well?"}


def worker(store=None, **config):
    return Worker(Options(Config(**config), store=store))


def exchange(gateway, messages, api=None, owner="key", session=None, **request):
    api, caller = api or Messages(), Caller(owner, session, cost_of=lambda usage: usage.tokens / 1000)
    return Exchange(gateway, api, {api.items_key: messages, **request}, caller)


def use(number, tool="read_file", **args):
    return {"type": "tool_use", "id": f"call_{number}", "name": tool, "input": args}


def step(number, tool="read_file", output="the text", **args):
    result = {"type": "tool_result", "tool_use_id": f"call_{number}", "content": output}
    return [{"role": "assistant", "content": [use(number, tool, **args)]}, {"role": "user", "content": [result]}]


def conversation(*steps):
    return [{"role": "user", "content": "Go."}, *(message for each in steps for message in each)]


def review(each, *blocks, then=(), tokens=10):
    """What takes the place of the reply's calls. `then` is what the model says when it is asked again."""
    later = iter(then)

    def reply(content):
        return {"role": "assistant", "content": list(content), "usage": {"input_tokens": tokens}}

    async def ask_again(request):
        return reply(content) if (content := next(later, None)) else None

    ending = asyncio.run(each.review({}, reply(blocks), ask_again))
    return ending and ending.parts


def notes(each):
    return [index for index, item in enumerate(each.changes.get("messages", ())) if "[loopbreak] " in str(item)]


@pytest.fixture
def reads(monkeypatch):
    items, read = [], anthropic.read
    monkeypatch.setattr(anthropic, "read", lambda item: (item in items or items.append(item), read(item))[1])
    return items


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


def test_only_what_is_new_is_read_although_the_cache_marks_move(reads):
    gateway, messages = worker(), conversation()
    for number in range(30):
        marked = copy.deepcopy(messages)
        if isinstance(marked[-1]["content"], str):
            marked[-1]["content"] = [{"type": "text", "text": marked[-1]["content"]}]
        marked[-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
        reads.clear()
        each = exchange(gateway, marked)
        assert all(item in marked[-2:] for item in reads)
        review(each, use(number, name=number))
        messages += step(number, name=number, output=f"text {number}")


def test_a_conversation_that_differs_only_in_its_middle_has_its_own_history():
    gateway, failures = worker(), [step(number, "deploy", ERROR) for number in range(3)]
    review(exchange(gateway, conversation(*failures[:2])), use(2, "read_file"))
    repaired = exchange(gateway, conversation(failures[0], step(1, "repair", "done"), failures[2]))
    assert (repaired.changes, review(repaired, use(3, "deploy"))) == ({}, None)


def test_one_key_gains_nothing_from_the_requests_of_another(reads):
    gateway, messages = worker(), conversation(step(0), step(1))
    review(exchange(gateway, messages[:3], owner="one"), use(1))
    reads.clear()
    exchange(gateway, messages, owner="another")
    assert messages[0] in reads


STEPS = st.sampled_from([("deploy", ERROR), ("read_file", "a"), ("read_file", "b"), ("repair", "ok"), None])


@settings(max_examples=40, deadline=None)
@given(st.lists(STEPS, max_size=14))
def test_until_a_call_is_refused_a_worker_that_saw_every_request_agrees_with_one_that_saw_none(script):
    warm, messages = worker(), conversation()
    for number, each in enumerate(script):
        asked = [{"role": "assistant", "content": [TEXT]}, {"role": "user", "content": "Go on."}]
        reply, answer = step(number, *each) if each else asked
        known, fresh = exchange(warm, messages), exchange(worker(), messages)
        assert known.changes == fresh.changes
        ending = review(known, *reply["content"])
        assert ending == review(fresh, *reply["content"])
        if ending is not None:
            break
        messages = [*messages, reply, answer]


def test_a_verdict_is_logged_once_whichever_worker_goes_over_it_again(caplog):
    caplog.set_level(logging.INFO, "loopbreak")
    steps = [step(number) for number in range(4)]
    for length in (3, 4):
        assert notes(exchange(worker(), conversation(*steps[:length]))) == [7]
    assert [record.loopbreak_action for record in caplog.records] == ["remind"]


def test_a_client_with_a_guard_of_its_own_is_not_reminded_twice():
    messages = [*conversation(*map(step, range(3))), {"role": "user", "content": "[loopbreak] You have read it."}]
    assert exchange(worker(), messages).changes == {}


@pytest.mark.parametrize(
    ("words", "is_refused"),
    [("I fixed it.", False), ("<system-reminder>x</system-reminder>", True), ("Stop hook feedback: go", True)],
)
def test_only_a_persons_words_beside_a_result_clear_the_history(words, is_refused):
    messages = conversation(step(0, "deploy", ERROR), step(1, "deploy", ERROR))
    messages[-1]["content"].append({"type": "text", "text": words})
    assert (review(exchange(worker(), messages), use(2, "deploy")) is not None) == is_refused


@pytest.mark.parametrize(("has_news", "is_stopped"), [(False, True), (True, False)])
def test_automatic_prompts_are_stopped_unless_they_hand_over_new_work(has_news, is_stopped):
    gateway, messages, answers = worker(), conversation(), []
    for word in WORDS:
        each = exchange(gateway, messages)
        answers.append(each.answer_at_once())
        reply = {"type": "text", "text": f"That is {word}." if has_news else "Nothing is left to do."}
        review(each, reply)
        prompt = f"Stop hook feedback:\n{f'Now explain {word}.' if has_news else 'Keep going.'}"
        messages = [*messages, {"role": "assistant", "content": [reply]}, {"role": "user", "content": prompt}]
    assert any(answers) == is_stopped


def test_no_reminder_is_put_before_a_program_that_waits_for_the_result():
    messages = conversation(*map(step, range(3)))
    messages[-2]["content"][0]["caller"] = {"type": "code_execution", "tool_id": "program"}
    assert exchange(worker(), messages).changes == {}


def test_thinking_that_was_signed_for_a_hidden_exchange_is_left_out():
    each = exchange(worker(), conversation(step(0, "deploy", ERROR), step(1, "deploy", ERROR)))
    thinking = {"type": "thinking", "thinking": "Repair it.", "signature": "s"}
    assert review(each, use(2, "deploy"), then=[[thinking, use(3, "repair")]]) == [use(3, "repair")]


def test_a_reasoning_item_goes_with_the_call_that_it_led_to():
    api, reasoning = Responses(), {"type": "reasoning", "id": "rs_1", "summary": []}
    calls = [{"type": "function_call", "call_id": name, "name": name, "arguments": "{}"} for name in "ab"]
    reply, answer = {"output": [reasoning, *calls]}, api.text_part("Stopped.")
    assert api.with_ending(reply, Ending([answer], {}))["output"] == [answer]
    assert api.with_ending(reply, Ending(calls[1:], {}))["output"] == [reasoning, calls[1]]


def play(gateway, clock, pause, make_step, view=list, length=12, **request):
    """The number of calls that reach the client. `view` gives what it sends of its messages."""
    messages = conversation()
    for number in range(length):
        each, (reply, result) = exchange(gateway(), view(copy.deepcopy(messages)), **request), make_step(number)
        if each.answer_at_once() or review(each, *reply["content"]) is not None:
            return number
        messages, clock[0] = [*messages, reply, result], clock[0] + pause
    return length


def reading(number):
    return step(number, name=number, output=f"text {'abcdefghijklmnopqrstuvwxyz'[number]}")


@pytest.mark.parametrize(("pause", "is_refused"), [(1, True), (120, False)])
def test_looking_again_after_a_long_pause_is_waiting(clock, pause, is_refused):
    gateway = worker()
    assert (play(lambda: gateway, clock, pause, step) < 12) == is_refused


def test_a_request_that_is_sent_again_keeps_what_the_worker_knew(clock):
    gateway, messages = worker(), conversation()
    for number in range(12):
        exchange(gateway, messages)
        assert review(exchange(gateway, messages), use(number)) is None
        messages, clock[0] = messages + step(number), clock[0] + 120


def test_a_budget_in_seconds_ends_the_turn_and_not_that_of_the_next_night(clock):
    gateway = worker(rules={"budget": {"seconds": 35}})
    for length, calls in [(2, 2), (12, 4), (12, 4)]:
        assert play(lambda: gateway, clock, 10, reading, length=length) == calls
        clock[0] += 86_400


@pytest.mark.parametrize("budget", [{"tokens": 9000}, {"cost": 9}])
def test_usage_that_no_worker_saw_is_estimated_from_the_request(clock, budget):
    """Each result has about 1,000 tokens and is sent again and again, so four replies after it add up to 10,000."""
    gateway = lambda: worker(rules={"budget": budget})  # noqa: E731
    assert play(gateway, clock, 1, lambda n: step(n, name=n, output=f"{n}abc" * 1000)) == 5


def window(messages):
    return messages[:1] + messages[1:][-4:]


def test_a_budget_holds_on_any_worker_for_a_client_that_trims_its_history(clock, tmp_path, caplog):
    gateway = lambda: worker(SQLiteStore(tmp_path / "state.db"), rules={"budget": {"calls": 7}})  # noqa: E731
    assert [play(gateway, clock, 1, reading, window, session=name) for name in ("one", "another")] == [7, 7]
    assert "cannot hold" not in caplog.text
    assert SQLiteStore(tmp_path / "state.db").counts()["read_file"]["calls"] == 2 * 8


@pytest.mark.parametrize(("has_store", "cause"), [(False, "has no store"), (True, "x-litellm-session-id")])
def test_the_operator_is_told_once_of_a_limit_that_cannot_hold(clock, tmp_path, caplog, has_store, cause):
    gateway = worker(SQLiteStore(tmp_path / "state.db") if has_store else None, rules={"budget": {"calls": 7}})
    play(lambda: gateway, clock, 1, reading, window)
    assert [cause in record.message for record in caplog.records if "cannot hold" in record.message] == [True]


def test_a_limit_in_the_store_counts_what_ran_though_every_call_has_one_id(tmp_path):
    tools = [{"match": "refund", "max_identical": 1, "per": "conversation"}]

    def is_let_through(*steps, owner="key"):
        gateway = worker(SQLiteStore(tmp_path / "state.db"), tools=tools)
        return review(exchange(gateway, conversation(*steps), owner=owner, session="s"), use(0, "refund")) is None

    assert is_let_through()
    assert is_let_through(step(0, "refund", "Error: invalid amount"))
    assert not is_let_through(step(0, "refund", "Paid."))
    assert not is_let_through()
    assert is_let_through(owner="another")


def test_a_result_that_is_sent_again_counts_once_in_the_store(tmp_path):
    tools = [{"match": "refund", "max_calls": 2, "per": "conversation"}]
    gateway = worker(SQLiteStore(tmp_path / "state.db"), tools=tools)
    assert review(exchange(gateway, conversation(), session="s"), use(0, "refund")) is None
    paid = conversation(step(0, "refund", "Paid."))
    for messages in (paid, paid, [*paid, {"role": "user", "content": "Are you there?"}]):
        each = exchange(worker(gateway.options.store, tools=tools), messages, session="s")
    assert review(each, use(1, "refund", order=2)) is None
    assert review(exchange(gateway, conversation(), session="s"), use(2, "refund", order=3)) is not None


@pytest.mark.parametrize("is_one_worker", [True, False])
def test_a_repeated_success_that_is_really_meant_runs(is_one_worker):
    gateway, messages, asks = worker(), conversation(), 0
    for number in range(15):
        each = exchange(gateway if is_one_worker else worker(), messages)
        ending = review(each, use(100 + number), then=[[use(number)]])
        assert (each.answer_at_once(), ending or [use(number)]) == (None, [use(number)])
        asks += ending is not None
        messages = messages + step(number if ending else 100 + number)
    # Only a worker that saw the refusal knows that the count to the next one has doubled.
    assert asks == 2 if is_one_worker else asks > 2


WORDS = [
    f"{first} {second}" for first in ("red", "green", "blue") for second in ("ant", "bee", "cat", "dog", "eel", "fox")
]


def bisecting(number):
    command = "git bisect good" if number % 2 else "./check.sh"
    return step(number, "Bash", f"at commit {WORDS[number]}", command=command)


def paging(number):
    return step(number, "next_page", f"page {WORDS[number]}")


def clearing(placeholder, kept=3):
    def view(messages):
        for message in messages[2::2][:-kept]:
            message["content"][0]["content"] = placeholder
        return messages

    return view


@pytest.mark.parametrize(
    ("make_step", "placeholder"),
    [(bisecting, "[cleared]"), (bisecting, "Ergebnis entfernt"), (paging, "[Old tool result content cleared]")],
)
def test_results_that_the_client_has_cleared_are_not_taken_for_equal(clock, caplog, make_step, placeholder):
    gateway, view = worker(), clearing(placeholder)
    assert play(lambda: gateway, clock, 1, make_step, view, len(WORDS)) == len(WORDS)
    assert exchange(gateway, view(conversation(*map(make_step, range(len(WORDS)))))).changes == {}


def test_no_stop_comes_of_a_placeholder_that_reads_like_an_answer(clock):
    assert play(worker, clock, 1, paging, clearing("gone"), len(WORDS)) == len(WORDS)


def test_a_loop_is_still_refused_among_cleared_results(clock):
    make_step = lambda number: bisecting(number) if number < 8 else step(number, "deploy", ERROR)  # noqa: E731
    assert play(worker, clock, 1, make_step, clearing("[cleared]")) == 10


def test_no_note_names_a_tool_that_this_request_does_not_offer():
    gateway, messages = worker(mode="remind"), conversation()
    tools = [{"name": name} for name in ("read_file", "list_files", "web_search")]
    for number in range(4):
        each = exchange(gateway, messages, tools=tools)
        review(each, use(number))
        messages = messages + step(number, output=ERROR)
    assert "web_search" in str(each.changes)
    narrowed = exchange(gateway, messages, tools=tools[:2]).changes
    assert ("list_files" in str(narrowed), "web_search" in str(narrowed)) == (True, False)


def test_only_the_allowed_tools_are_on_offer():
    tools = [{"type": "function", "function": {"name": name}} for name in ("read_file", "admin")]
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": tools[:1]}}
    assert Chat().offered({"tools": tools, "tool_choice": choice}) == ["read_file"]


def test_a_fault_of_ours_lets_the_whole_stream_through(caplog):
    events = [{"type": "content_block_start", "content_block": use(0)}, "unreadable", {"type": "message_stop"}]

    async def chunks():
        for event in events:
            yield event

    async def passed():
        upstream = Upstream({}, chunks(), lambda chunk: chunk, None, None, None, None)
        return [chunk async for chunk in guarded(exchange(worker(), conversation()), upstream)]

    assert asyncio.run(passed()) == events
    assert "fault" in caplog.text


@given(st.lists(st.integers(1, 9), min_size=1), st.sampled_from([b"\n", b"\r\n"]))
def test_events_are_read_wherever_the_stream_is_split(sizes, newline):
    events = [{"type": "ping"}, {"type": "text", "text": "é\n\n再"}]
    data = b"".join(f"event: x\ndata: {json.dumps(each, ensure_ascii=False)}\n\n".encode() for each in events)
    data, frames, found = data.replace(b"\n", newline), sse.Frames(), []
    rest = data
    for size in [*sizes, len(data)]:
        found, rest = found + frames.feed(rest[:size]), rest[size:]
    assert (b"".join(found), [sse.event_in(frame) for frame in found]) == (data, events)


_WORDS = ["user", "assistant", "tool", "tool_use", "tool_result", "function_call", "function_call_output", "text"]
_KEYS = ["role", "type", "content", "tool_calls", "function", "name", "id", "call_id", "tool_use_id", "output", "text"]
_VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from(_WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYS), inner, max_size=5),
)


@settings(max_examples=150, deadline=None)
@given(st.sampled_from([Chat(), Messages(), Responses()]), st.lists(_VALUES, max_size=4) | _VALUES)
def test_a_request_that_makes_no_sense_is_left_for_the_provider_to_reject(api, items):
    each = exchange(worker(), items, api, tools=items)
    assert (each.changes, each.answer_at_once()) == ({}, None)
