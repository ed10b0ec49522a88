"""The layouts of other opencode releases than the pinned one. Each holds one command that fails four times."""

import json
import sqlite3
from contextlib import closing

import pytest
from support.command_hooks import scan
from support.commands import write

SESSION = "ses_0123456789abABCDEFGHIJKLMN"
TOKENS = {"input": 70, "output": 10, "reasoning": 0, "cache": {"read": 20, "write": 0}}
THIRD_TRY_ON = [(2, "refuse"), (3, "refuse")]


def at(second):
    return 1_760_000_000_000 + second * 1000


def tool(number, name="bash", args=None, **state):
    state = {"status": "completed", "output": "No rule\n", "metadata": {"exit": 2}, **state}
    state.update(input=args or {"command": "make", "description": f"Try {number}"}, time={"start": at(number)})
    return {"type": "tool", "tool": name, "callID": f"call{number}", "state": state}


def message(number, role, *parts, **info):
    info = {"id": f"msg_{number:03}", "sessionID": SESSION, "role": role, "time": {"created": at(number)}, **info}
    return {"info": info, "parts": list(parts)}


def prompt(number, words="Build it.", **part):
    return message(number, "user", {"type": "text", "text": words, **part})


def step(part):
    return [{"type": "step-start"}, part, {"type": "step-finish", "tokens": TOKENS, "cost": 0.5}]


def tries(*numbers, **state):
    return [message(number, "assistant", *step(tool(number, **state))) for number in numbers]


LOOP = [prompt(0), *tries(1, 2, 3, 4)]


def verdicts(run):
    return [(verdict["call"], verdict["action"]) for verdict in run["verdicts"]]


def scan_export(sandbox, messages):
    file = write(sandbox.project / "export.json", json.dumps({"info": {"id": SESSION}, "messages": messages}, indent=2))
    [run] = scan(sandbox, file)
    return run


def store(storage, messages, older):
    base = storage / "session" if older else storage
    session = {"id": SESSION, "title": "Build", "version": "0.9.0", "time": {"created": at(0)}}
    for each in messages:
        name = each["info"]["id"]
        write(base / "message" / SESSION / f"{name}.json", json.dumps(each["info"]))
        for number, part in enumerate(each["parts"]):
            write(base / "part" / (SESSION if older else "") / name / f"prt_{number}.json", json.dumps(part))
    write(storage / "session_diff" / f"{SESSION}.json", "[]")
    return write(storage / "session" / ("info" if older else "global") / f"{SESSION}.json", json.dumps(session))


@pytest.mark.parametrize("place", ["storage", "project/home-me-app/storage"])
def test_a_session_in_json_files_is_one_run(sandbox, place):
    data = sandbox.home / ".local/share/opencode"
    write(data / "auth.json", "{}")
    session_file = store(data / place, LOOP, older=place != "storage")
    for path in (data, data / place, session_file, "--"):
        [run] = scan(sandbox, path)
        assert (run["id"], verdicts(run), run["loops"][0]["wasted_tokens"]) == (SESSION, THIRD_TRY_ON, 200)


def test_a_damaged_part_and_a_session_without_its_messages_are_named(sandbox):
    session_file = store(sandbox.project / "storage", LOOP, older=False)
    write(sandbox.project / "storage/part/msg_004/prt_1.json", '{"type": "to')
    done = sandbox.loopbreak("scan", "--json", "storage")
    assert verdicts(json.loads(done.stdout)) == THIRD_TRY_ON[:1]
    assert "holds no JSON object" in done.stderr

    done = sandbox.loopbreak("scan", write(sandbox.project / "alone.json", session_file.read_text()))
    assert "lacks the session's messages" in done.stdout + done.stderr


def test_the_steps_of_one_long_message_are_told_apart(sandbox):
    parts = [part for number in range(1, 7) for part in step(tool(number))]
    run = scan_export(sandbox, [prompt(0), message(1, "assistant", *parts)])
    assert verdicts(run) == [*THIRD_TRY_ON, (4, "stop")]


def test_the_earliest_messages_hold_their_calls(sandbox):
    uses = [
        {"state": "result", "toolCallId": f"c{number}", "toolName": "bash", "args": {"command": "make"}, "result": ""}
        for number in range(4)
    ]
    parts = [
        part for use in uses for part in ({"type": "step-start"}, {"type": "tool-invocation", "toolInvocation": use})
    ]
    metadata = {"sessionID": SESSION, "tool": {use["toolCallId"]: {"exit": 2} for use in uses}}
    run = scan_export(sandbox, [{"id": "msg_1", "role": "assistant", "parts": parts, "metadata": metadata}])
    assert next((found["call"], found["rule"]) for found in run["verdicts"]) == (2, "repeated-failure")


def test_opencode_2_is_read_from_its_export_and_its_own_tables(sandbox):
    state = {"status": "completed", "input": {"command": "make"}, "content": [{"type": "text", "text": "No rule"}]}
    call = {"type": "tool", "id": "c", "name": "shell", "state": {**state, "structured": {"exit": 2}}}
    entries = [{"type": "user", "text": "Build it."}, {"type": "model-switched"}]
    entries += [{"type": "assistant", "content": [call], "tokens": TOKENS}] * 4
    entries = [{**entry, "id": f"msg_{seq}", "time": {"created": at(seq)}} for seq, entry in enumerate(entries)]
    with closing(sqlite3.connect(sandbox.project / "opencode.db")) as database, database:
        database.execute("create table session_v2 (id, parent_id, directory, time_created)")
        database.execute("create table session_message (id, session_id, type, seq, time_created, data)")
        database.execute("insert into session_v2 values (?, null, '/app', 1)", (SESSION,))
        for seq, entry in enumerate(entries):
            row = (entry["id"], SESSION, entry["type"], seq, json.dumps(entry))
            database.execute("insert into session_message values (?, ?, ?, ?, 1, ?)", row)
    for run in (scan_export(sandbox, entries), *scan(sandbox, "opencode.db")):
        assert (run["id"], verdicts(run), run["loops"][0]["wasted_tokens"]) == (SESSION, THIRD_TRY_ON, 200)


@pytest.mark.parametrize(("synthetic", "expected"), [(False, []), (True, THIRD_TRY_ON)])
def test_only_a_persons_prompt_clears_the_history(sandbox, synthetic, expected):
    messages = [prompt(0), *tries(1, 2), prompt(3, "Go on.", synthetic=synthetic), *tries(4, 5)]
    assert verdicts(scan_export(sandbox, messages)) == expected


@pytest.mark.parametrize(("pause", "expected"), [(1, ["remind", "stop"]), (20, [])])
def test_the_same_prompt_at_once_after_each_ending_is_a_plugins(sandbox, pause, expected):
    messages = []
    for second in range(0, 7 * pause, pause):
        times = {"created": at(second), "completed": at(second)}
        answer = message(second, "assistant", {"type": "text", "text": "Done."}, time=times, finish="stop")
        messages += [prompt(second, f"Iteration {second}: keep going."), answer]
    assert [found["action"] for found in scan_export(sandbox, messages)["turn_verdicts"]] == expected


@pytest.mark.parametrize(
    "state",
    [
        {"status": "error", "error": "Tool execution aborted"},
        {"output": "<bash_metadata>\nUser aborted the command\n</bash_metadata>", "metadata": {"exit": None}},
    ],
)
def test_calls_that_the_person_cut_short_count_neither_way(sandbox, state):
    assert verdicts(scan_export(sandbox, [prompt(0), *tries(1, 2, 3, 4, **state)])) == []


def test_the_name_of_the_file_that_holds_a_long_output_is_no_news(sandbox):
    metadata = {"exit": 2, "truncated": True}
    outputs = {number: f"Saved to tool_0123456789ab{letter * 14}\nNo rule" for number, letter in enumerate("WXYZ", 1)}
    messages = [tries(number, output=output, metadata=metadata)[0] for number, output in outputs.items()]
    assert verdicts(scan_export(sandbox, messages)) == THIRD_TRY_ON


def test_two_turns_joined_end_to_end_do_not_count_together(sandbox):
    parts = [*step(tool(1)), *step(tool(2)), {"type": "step-start"}, {"type": "step-finish", "reason": "stop"}]
    kinds = {"step-start": "step_start", "tool": "tool_use", "step-finish": "step_finish"}
    lines = [json.dumps({"type": kinds[part["type"]], "sessionID": SESSION, "part": part}) for part in parts * 2]
    [run] = scan(sandbox, write(sandbox.project / "run.jsonl", "\n".join(lines)))
    assert (run["calls"], run["verdicts"]) == (4, [])
