"""Guarded runs, recordings that cannot show a loop, and which runs count."""

import os
import time

import pytest
from support import transcripts as write
from support.transcripts import FAILING, LOOP, PROMPT, START, Step, written

from loopbreak import Call, Guard, Result, Verdict
from loopbreak.core.messages import stop_notice

SESSION = "5c0375b4-57a5-4f26-b12d-d022ee4e51b7"


def guarded():
    """A model that tries the failing call until the real guard stops it."""
    guard, story = Guard(), [PROMPT]
    while True:
        call = Call(FAILING.tool, FAILING.args, batch=len(story))
        verdict = guard.before(call)
        if verdict.action == "allow":
            guard.after(call, Result(FAILING.output, True))
        story.append(FAILING if verdict.action == "allow" else Step(FAILING.tool, FAILING.args, verdict.message, True))
        if verdict.action == "stop":
            return story


@pytest.mark.parametrize(
    "layout", ["claude-code", "codex", "openclaw", "opencode", "copilot", "chat", "langchain", "pydantic-ai", "atif"]
)
def test_the_guard_s_refusals_and_stops_are_counted_and_no_saving_is_claimed(scan, layout):
    run = scan.run(written(layout, guarded() * 2))
    assert (run["refused_calls"], run["stopped_turns"]) == (6, 2)
    assert {loop["wasted_calls"] for loop in run["loops"]} == {0}
    assert "6 calls refused, 2 turns stopped" in scan("run.jsonl")
    assert "cannot be checked" not in scan.out


def test_refusals_alone_are_no_stop(scan):
    run = scan.run(written("chat", guarded()[:-1]))
    assert (run["refused_calls"], run["stopped_turns"]) == (2, 0)
    scan("run.jsonl", "--fail-on", "stop", status=0)


def test_a_stopped_run_fails_the_check_whatever_the_replay_finds(scan):
    scan.write("retries.deterministic = 50", "patient.toml")
    assert scan.run(written("chat", guarded()), "--config", "patient.toml")["verdicts"] == []
    assert "No loops" not in scan("run.jsonl", "--config", "patient.toml", "--fail-on", "stop", status=1)
    assert "3 calls refused, 1 turn stopped" in scan.out


@pytest.mark.parametrize(
    ("words", "stops"),
    [
        ("[stop] Words of the user's own, which no setting of the scan has.", 1),
        ("The turn ends here: npm test failed 2× in a row. The user can lift this with /unstick.", 1),
        ("Make no more tool calls: npm test failed 2× in a row. End your turn and tell the user why.", 1),
        ("npm test failed 2× in a row with the same error, and will fail the same way unchanged.", 0),
    ],
)
def test_a_refusal_that_tells_of_a_stop_counts_as_one(scan, words, stops):
    run = scan.run(written("chat", [PROMPT, Step("Bash", FAILING.args, f"[loopbreak: not run] {words}", True)]))
    assert (run["refused_calls"], run["stopped_turns"]) == (1, stops)


@pytest.mark.parametrize("writer", [write.claude_code, write.claude_stream, write.openai_chat])
def test_a_stop_that_only_our_notice_tells_of_fails_the_check(scan, writer):
    """A spent budget, say, which the scan's own settings do not have."""
    notice = stop_notice(Verdict("stop", reason="the budget is spent"))
    last = write.claude_record("assistant", notice)
    file = scan.write([*writer(LOOP[:2]), last["message"] if writer is write.openai_chat else last])
    assert "0 calls refused, 1 turn stopped" in scan(file, "--fail-on", "stop", status=1)


@pytest.mark.parametrize(("edits", "status"), [(2, 0), (3, 2)])
def test_edits_that_the_stream_of_codex_hides_may_have_led_to_a_refusal(scan, edits, status):
    item = {"type": "file_change", "changes": [{"path": "a.js", "kind": "update"}], "status": "completed"}
    records = write.codex_exec([PROMPT, *(write.read(name, name) for name in "abcd")])
    records += [{"type": "item.completed", "item": {**item, "id": f"edit_{at}"}} for at in range(edits)]
    scan(scan.write(records), "--fail-on", "refuse", status=status)


@pytest.mark.parametrize(
    "recording",
    [
        [{"role": "user", "content": "Hello."}, *[{"type": "tool_began"}] * 5],
        [{"name": "GET /", "trace_id": "ab" * 16, "span_id": "cd" * 8}],
        [message for message in write.openai_chat(LOOP) if message["role"] != "assistant"],
    ],
    ids=["unknown-records", "no-genai-span", "results-alone"],
)
def test_a_recording_that_shows_no_call_is_an_error(scan, recording):
    assert "No loops" not in scan(scan.write(recording), "--html", "page.html", status=2)
    assert "run.jsonl: may hide a loop: the recording " in scan.err
    with open("page.html") as page:
        assert "No loops" not in page.read()


def test_a_recording_without_arguments_passes_no_check(scan):
    assert "lacks the arguments" in scan.run(write.otlp(LOOP, content=False))["cannot_show"]
    assert "No loops" not in scan("run.jsonl", "--fail-on", "stop", status=2)


def test_since_goes_by_the_run_s_last_step_or_else_by_its_file(scan):
    scan.write(write.claude_code(LOOP, "dated"), "logs/dated.jsonl")
    scan.write({"id": "undated", "messages": write.openai_chat(LOOP)}, "logs/undated.json")

    def since(when):
        return [run["id"] for run in scan.runs("logs", "--since", when)]

    for name in ("dated.jsonl", "undated.json"):
        os.utime(f"logs/{name}", (START + 200, START + 200))
    assert since(write.iso(START + 30)) == ["dated", "undated"]
    assert since(write.iso(START + 100)) == ["undated"]
    os.utime("logs/undated.json", (time.time() - 7200,) * 2)
    assert ("undated" in since("3h"), "undated" in since("1h")) == (True, False)
    scan("logs", "--since", "last night", status=2)
    assert "12h" in scan.err


def test_project_keeps_the_runs_in_a_folder_or_below(scan):
    for name, folder in {"top": "/app", "below": "/app/web", "beside": "/apple"}.items():
        scan.write(write.claude_code(LOOP, name, cwd=folder), f"logs/{name}.jsonl")
    scan.write(written("chat"), "logs/nowhere.json")
    assert [run["id"] for run in scan.runs("logs", "--project", "/app/")] == ["below", "top"]
    assert "left out 1 run whose recording names no folder" in scan.err


def test_a_run_in_two_formats_counts_once_in_the_fuller(scan):
    stream = scan.write(write.claude_stream(LOOP), "stream.jsonl")
    transcript = scan.write(write.claude_code(LOOP), "transcript.jsonl")
    for files in ((stream, transcript), (transcript, stream)):
        assert [run["file"] for run in scan.runs(*files)] == [transcript]
    scan.write(write.claude_code(LOOP, SESSION), transcript)
    assert len(scan.runs(scan.write(write.atif(LOOP, SESSION), "converted.json"), transcript)) == 1


def test_runs_that_only_share_a_plain_name_all_count(scan):
    files = [scan.write(written(layout), f"{layout}.json") for layout in ("claude-code", "codex", "atif")]
    assert [run["id"] for run in scan.runs(*files)] == ["session-1"] * 3
