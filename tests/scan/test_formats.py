"""What all formats have in common."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import transcripts as write
from support.transcripts import COMPACT, FAILING, LAYOUTS, LOOP, LOOP_VERDICTS, PROMPT, TOKENS, read, written

WITH_PROMPTS = [layout for layout, (_, format) in LAYOUTS.items() if format != "opentelemetry"]
WITH_TIMES = ["trace", "claude-code", "codex", "gemini-json", "gemini-lines", "openclaw", "otlp", "jaeger"]
WITH_TIMES += ["opencode", "opencode-run", "copilot", "openinference", "langfuse", "langsmith"]
WITH_TOKENS = [*WITH_TIMES[1:], "claude-stream", "atif", "langchain", "pydantic-ai"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_story_gives_one_answer_in_every_format(scan, layout):
    run = scan.run(written(layout))
    assert (run["calls"], run["format"], scan.err) == (6, LAYOUTS[layout][1], "")
    assert [(found["call"], found["action"], found["rule"]) for found in run["verdicts"]] == write.loop_verdicts(layout)
    assert [(found["label"], found["borne_out"]) for found in run["verdicts"]] == [("npm test", True)] * 2


@pytest.mark.parametrize("layout", LAYOUTS)
def test_time_and_tokens_are_given_where_they_are_recorded(scan, layout):
    [loop] = scan.run(written(layout))["loops"]
    assert loop["wasted_calls"] == 2
    if layout in WITH_TIMES:
        assert loop["wasted_seconds"] == 20
    if layout in WITH_TOKENS:
        assert loop["wasted_tokens"] == 2 * TOKENS
    if layout in ("chat", "anthropic", "codex-exec"):
        assert (loop["wasted_seconds"], loop["wasted_tokens"]) == (None, None)


@pytest.mark.parametrize("layout", WITH_PROMPTS)
def test_a_prompt_clears_the_history(scan, layout):
    assert scan.verdicts(written(layout, [PROMPT, FAILING, FAILING] * 2)) == []


@pytest.mark.parametrize(
    "layout",
    [
        "trace",
        "claude-code",
        "claude-stream",
        "codex",
        "gemini-json",
        "openclaw",
        "opencode",
        "copilot",
        "atif",
        "anthropic",
    ],
)
def test_a_compaction_excuses_a_read_but_no_failure(scan, layout):
    again = read("notes.md", "Remember the milk.")
    assert scan.verdicts(written(layout, [PROMPT, again, again, again])) == [(2, "remind", "repeated-result")]
    assert scan.verdicts(written(layout, [PROMPT, again, again, COMPACT, again])) == []
    assert scan.verdicts(written(layout, [PROMPT, FAILING, FAILING, COMPACT, FAILING]))[0][:2] == (2, "refuse")


@pytest.mark.parametrize("layout", ["claude-code", "codex", "chat", "atif", "gemini-json"])
def test_a_verdict_names_the_line_where_its_record_begins(scan, layout):
    text = written(layout)
    line = scan.run(text)["verdicts"][0]["line"]
    record, _ = json.JSONDecoder().raw_decode("\n".join(text.splitlines()[line - 1 :]).lstrip())
    assert "call_4" in json.dumps(record)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_standard_input_is_read_like_a_file(scan, layout):
    [run] = scan.runs("-", input=written(layout))
    assert (run["file"], len(run["verdicts"])) == ("<stdin>", 2)


@pytest.mark.parametrize("writer", [write.claude_code, write.codex, write.gemini_lines, write.openclaw, write.copilot])
def test_sessions_joined_end_to_end_are_runs_of_their_own(scan, writer):
    runs = scan.runs(scan.write(writer(LOOP, "first") + writer(LOOP[:3], "second")))
    assert [(run["id"], run["calls"]) for run in runs] == [("first", 6), ("second", 2)]


def test_a_list_of_conversations_gives_a_run_for_each(scan):
    tasks = [{"reward": 0, "traj": write.openai_chat(LOOP)}, {"traj": write.openai_chat(LOOP[:2]), "id": "named"}]
    for text in (json.dumps(tasks), write.lines(tasks), json.dumps({"results": tasks}, indent=1)):
        assert [(run["id"], run["calls"]) for run in scan.runs(scan.write(text))] == [("run.jsonl", 6), ("named", 1)]
    runs = scan.runs(scan.write([write.anthropic(LOOP)] * 2))
    assert [run["id"] for run in runs] == ["run.jsonl", "run.jsonl#2"]


def test_a_trace_may_have_any_keys_in_any_order(scan):
    run = {
        "type": "experiment",
        "name": "n",
        "trace_id": "t",
        "tags": ["a"],
        "source": "user",
        **write.trace(LOOP),
        "version": 1,
    }
    run["events"][0]["message"] = "Fix the tests."
    assert scan.run(json.dumps(run, sort_keys=True))["id"] == "run-1"
    assert scan.verdicts(run) == LOOP_VERDICTS


def test_a_trace_with_no_events_is_a_run(scan):
    runs = scan.runs(scan.write([{"id": "idle", "events": []}, write.trace(LOOP)]))
    assert [(run["id"], run["calls"]) for run in runs] == [("idle", 0), ("run-1", 6)]


def test_a_later_version_of_the_trace_format_is_refused(scan):
    file = scan.write([{**write.trace(LOOP, "new"), "version": 2}, write.trace(LOOP)])
    assert [run["id"] for run in scan.runs(file, status=2)] == ["run-1"]
    assert "run.jsonl:1: this loopbreak reads version 1" in scan.err


def test_after_a_stop_replay_resumes_at_the_next_prompt(scan):
    verdicts = scan.verdicts(write.trace([PROMPT, *[FAILING] * 9, PROMPT, *[FAILING] * 3]))
    assert [found[:2] for found in verdicts] == [(2, "refuse"), (3, "refuse"), (4, "stop"), (11, "refuse")]


def test_the_database_of_openclaw_is_read_and_left_as_it_was(scan):
    Path("db").mkdir()
    write.openclaw_database("db/openclaw-agent.sqlite", {"a": LOOP, "b": LOOP[:2]})
    before = {file: file.read_bytes() for file in Path("db").iterdir()}
    runs = scan.runs("db")
    assert [(run["id"], run["calls"], len(run["verdicts"])) for run in runs] == [("a", 6, 2), ("b", 1, 0)]
    assert {file: file.read_bytes() for file in Path("db").iterdir()} == before


def test_a_database_that_cannot_be_read_gets_a_clear_error(scan):
    write.openclaw_database("whole.sqlite", {"a": LOOP * 50})
    data = Path("whole.sqlite").read_bytes()
    scan(scan.write(data[:16] + b"?" * 5000, "torn.sqlite"), status=2)
    assert "torn.sqlite: SQLite cannot read it" in scan.err
    scan("-", input=data, status=2)
    assert "name its file" in scan.err


def test_a_damaged_id_in_a_database_is_named(scan):
    with closing(sqlite3.connect("opencode.db")) as database:
        database.executescript("""
            create table session as select cast(x'ff' as text) id, null parent_id, '' directory, 1 time_created;
            create table message (id, session_id, time_created, data);
            create table part (id, message_id, data);
        """)
    scan("opencode.db", status=2)
    assert "opencode.db: an id in the database is not valid text" in scan.err
