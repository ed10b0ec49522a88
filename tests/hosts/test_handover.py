"""What each host tells the engine beside calls, and what it shows the person of a stop."""

import json
from unittest import mock

import pytest
from support.command_hooks import CodexHooks, GeminiHooks

from loopbreak.core.events import Call, JobEnded, Prompt, Reply
from loopbreak.hosts import any_agent, process
from loopbreak.runtime.watcher import Watcher
from loopbreak.stores import SQLiteStore

ACCOUNT = "make failed 2× in a row. It is a deterministic error, which a retry will not cure."
MAKE = {"command": "make"}
ERROR = "make: command not found"


@pytest.fixture
def told():
    """Gives the events of these kinds that have reached the engine."""
    with mock.patch.object(Watcher, "handle", autospec=True, side_effect=Watcher.handle) as handle:
        yield lambda *kinds: [call.args[1] for call in handle.call_args_list if isinstance(call.args[1], kinds)]


@pytest.fixture
def send(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s")
    common = {
        "claude-code": {"session": "s", "root": str(tmp_path), "session_id": "s"},
        "opencode": {"session": "s"},
        "copilot": {"sessionId": "s"},
    }

    def send(host, **fields):
        event = {"cwd": str(tmp_path), **common[host], **fields}
        return process.answer(host, json.dumps(event).encode(), SQLiteStore())[1]

    return send


def automatic(told):
    return [prompt.text for prompt in told(Prompt) if prompt.automatic]


def test_claude_codes_mod_hands_over_what_a_stop_hook_said(send, told):
    send("claude-code", op="host-note", text="Stop hook feedback:\n[./next.sh]: Ticket 7\n[loopbreak] Go on.")
    assert automatic(told) == ["Ticket 7"]


def test_claude_codes_hooks_hand_over_each_feedback_once_and_in_order(send, told, tmp_path):
    transcript = tmp_path / "s.jsonl"
    records = ({"type": "user", "message": {"content": f"Stop hook feedback:\nTicket {n}"}} for n in (1, 2))
    transcript.write_text("".join(json.dumps(record) + "\n" for record in records))
    for _ in range(3):
        send("claude-code", hook_event_name="Stop", stop_hook_active=True, transcript_path=str(transcript))
    assert automatic(told) == ["Ticket 1", "Ticket 2", None]


def test_codex_hands_over_prompts_and_reports_from_its_rollout(sandbox, told):
    codex = CodexHooks(sandbox, None)
    report = '<subagent_notification>{"agent_id": "a", "status": {"completed": "Done."}}</subagent_notification>'
    for words in ('<hook_prompt hook_run_id="stop:3">Ticket 7</hook_prompt>', report):
        codex.write({"type": "response_item", "payload": {"type": "message", "role": "user", "content": words}})
    codex.send("Stop")
    assert (automatic(told), len(told(JobEnded))) == (["Ticket 7"], 1)


def test_opencode_hands_over_a_report_from_the_background(send, told):
    report = '<task id="ses_1" state="completed">\n<task_result>\nDone.\n</task_result>\n</task>'
    send("opencode", hook="prompt", parts=[{"text": report, "synthetic": True}])
    assert (automatic(told), len(told(JobEnded))) == ([report], 1)


def test_copilot_hands_over_a_notification(send, told):
    send("copilot", prompt="<system_notification>The build has ended.")
    assert (automatic(told), len(told(JobEnded))) == (["<system_notification>The build has ended."], 1)


def test_judge_hands_over_what_it_is_given_and_makes_up_no_reply(told):
    call = {"type": "call", "tool": "Bash", "args": MAKE, "batch": 1}
    for event in ({"type": "user", "automatic": True, "text": "Go."}, {"type": "job"}, {"type": "text", "t": 5}, call):
        any_agent.answer(json.dumps({"session": "s", **event}).encode(), SQLiteStore())
    assert (automatic(told), len(told(JobEnded)), [reply.t for reply in told(Reply)]) == (["Go."], 1, [5])


def test_the_end_of_a_message_is_told_once_and_before_its_calls(send, told):
    for number, message in enumerate("aab"):
        send("opencode", hook="before", tool="read", args={"filePath": str(number)}, callID=number, message=message)
    assert [type(event) for event in told(Reply, Call)] == [Reply, Call, Call, Reply, Call]


def make_in_the_mod(send, number, agent=None):
    call = {"tool": "Bash", "args": MAKE, "id": number, "batch": number, "agent": agent}
    answer = send("claude-code", op="before", call=call)
    if "deny" not in answer:
        send("claude-code", op="after", call=call, result={"text": ERROR, "failed": True})
    return answer.get("stop") or answer.get("endSubagent", {}).get("notice")


def make_in_classic_hooks(send, number, agent=None):
    use = {"tool_name": "Bash", "tool_input": MAKE, "tool_use_id": number, "agent_id": agent}
    answer = send("claude-code", hook_event_name="PreToolUse", **use)
    if not answer:
        send("claude-code", hook_event_name="PostToolUseFailure", error=ERROR, **use)
    send("claude-code", hook_event_name="PostToolBatch", tool_calls=[], agent_id=agent)
    return answer.get("stopReason")


def make_in_opencode(send, number, agent=None):
    call = {"tool": "bash", "args": MAKE, "callID": number, "message": str(number), "agent": agent}
    answer = send("opencode", hook="before", **call)
    if not answer:
        send("opencode", hook="after", state={"output": ERROR, "metadata": {"exit": 127}}, **call)
    return answer.get("end")


each_host = pytest.mark.parametrize("make", [make_in_the_mod, make_in_classic_hooks, make_in_opencode])


@each_host
def test_the_person_reads_which_call_failed_and_how(send, make):
    *earlier, notice = (make(send, number) for number in range(5))
    assert not any(earlier)
    assert notice.startswith(f"loopbreak stopped the turn: {ACCOUNT}")


@each_host
def test_a_stopped_subagent_has_two_more_messages(send, make):
    endings = [make(send, number, "helper") for number in range(7)]
    assert endings == [None] * 6 + [f"loopbreak stopped a subagent: {ACCOUNT}"]


def test_gemini_shows_the_person_the_notice_and_not_the_models_text(sandbox):
    gemini = GeminiHooks(sandbox, None)
    while gemini.shell("make", ERROR) != "stopped":
        assert next(gemini.ids) < 50
    assert gemini.reply["systemMessage"] == f"loopbreak stopped the turn: {ACCOUNT}"


def test_codex_does_not_claim_a_stop_that_it_cannot_carry_out(sandbox):
    codex = CodexHooks(sandbox, None)
    for _ in range(5):
        codex.shell("make", 127, ERROR)
    assert codex.reply["systemMessage"] == f"loopbreak told the agent to stop: {ACCOUNT}"
