"""The event logs of other Copilot CLI releases than the pinned one."""

import json

import pytest
from support.command_hooks import scan
from support.commands import write

THIRD_TRY_ON = [(2, "refuse"), (3, "refuse")]
START = ("session.start", {"sessionId": "s1", "copilotVersion": "0.0.350"})
PROMPT = ("user.message", {"content": "Build it."})


def tries(*numbers, output="No rule\n<exited with exit code 2>", parent=None):
    """A subagent's calls have no message in these releases."""
    events = []
    for number in numbers:
        args = {"command": "make", "description": f"Try {number}", "sessionId": f"build{number}"}
        call = {"toolCallId": f"c{number}", "arguments": args, "parentToolCallId": parent}
        events += [] if parent else [("assistant.message", {"content": "", "toolRequests": [{**call, "name": "bash"}]})]
        events.append(("tool.execution_start", {**call, "toolName": "bash"}))
        events.append(("tool.execution_complete", {**call, "success": True, "result": {"content": output}}))
    return events


def log(events):
    return "".join(json.dumps({"type": kind, "data": data, "parentId": None}) + "\n" for kind, data in events)


def verdicts(sandbox, *events):
    [run] = scan(sandbox, write(sandbox.project / "events.jsonl", log([START, PROMPT, *events])))
    return [(verdict["call"], verdict["action"]) for verdict in run["verdicts"]]


@pytest.mark.parametrize("ending", ["exited", "command with id: build exited", "shellId: 4 completed"])
def test_each_spelling_of_an_exit_status_is_read(sandbox, ending):
    assert verdicts(sandbox, *tries(1, 2, 3, 4, output=f"\n<{ending} with exit code 2>")) == THIRD_TRY_ON


def test_a_command_that_is_still_running_counts_neither_way(sandbox):
    output = "Error: retrying\n<command with shellId: 1 is still running after 30 seconds. Use read_bash.>"
    assert "refuse" not in dict(verdicts(sandbox, *tries(1, 2, 3, 4, output=output))).values()


def test_a_subagents_calls_are_counted_apart(sandbox):
    assert verdicts(sandbox, *tries(1, 2), *tries(3, 4, 5, parent="t1")) == [(4, "refuse")]


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ([PROMPT], []),
        ([("tool.execution_complete", {"toolCallId": "mine", "isUserRequested": True, "success": True})], []),
        ([("user.message", {"content": "A skill's text", "source": "skill-pdf"})], THIRD_TRY_ON),
        ([("user.message", {"content": "", "source": "autopilot"})], THIRD_TRY_ON),
        ([("hook.end", {"hookType": "agentStop", "output": {"decision": "block"}}), PROMPT], THIRD_TRY_ON),
        ([("session.something_new", {})], THIRD_TRY_ON),
    ],
)
def test_only_the_person_lifts_a_refusal(sandbox, between, expected):
    found = verdicts(sandbox, *tries(1, 2), *between, *tries(3))
    assert found == expected[:1]


def test_a_bare_scan_finds_all_three_layouts(sandbox):
    folder = sandbox.home / ".copilot"
    for name, file in (("flat", "session-state/flat.jsonl"), ("nested", "session-state/nested/events.jsonl")):
        write(folder / file, log([("session.start", {"sessionId": name}), *tries(1, 2, 3, 4)]))
    write(folder / "session-state/nested/rewind-snapshots/index.json", "{}")
    function = {"name": "bash", "arguments": '{"command": "make"}'}
    asked = {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "c", "type": "function", "function": function}],
    }
    answered = {"role": "tool", "tool_call_id": "c", "content": "No rule\n<exited with exit code 2>"}
    oldest = {"sessionId": "oldest", "chatMessages": [asked, answered] * 4, "timeline": [{"type": "info", "text": ""}]}
    write(folder / "history-session-state/session_oldest_1.json", json.dumps(oldest))
    for path in ("--", folder):
        first = {run["id"]: run["verdicts"][0] for run in scan(sandbox, path)}
        assert {name: (found["call"], found["rule"]) for name, found in first.items()} == dict.fromkeys(
            ("flat", "nested", "oldest"), (2, "repeated-failure")
        )
