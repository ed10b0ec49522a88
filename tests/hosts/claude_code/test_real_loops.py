"""What the real Claude Code does with a model that goes round in circles, and with one that does not."""

import json

import pytest
from support.claude_code import Counted, bash, failing_test, refused, subagent, wait_until

from loopbreak.stores import SQLiteStore

pytestmark = pytest.mark.real_programs

every_route = pytest.mark.parametrize("route", ["held", "per-event", "classic"])
both_kinds = pytest.mark.parametrize("route", ["held", "classic"])


def edit(path, old, new):
    return "Edit", {"file_path": str(path), "old_string": old, "new_string": new}


def write(path, content):
    return "Write", {"file_path": str(path), "content": content}


def read(path):
    return "Read", {"file_path": str(path)}


@every_route
def test_the_third_try_is_refused_and_the_third_refusal_ends_the_turn(start_claude, route):
    claude = start_claude(route)
    test, told = failing_test(claude), claude.sandbox.root / "told"
    claude.sandbox.user_config.parent.mkdir(parents=True)
    claude.sandbox.user_config.write_text(f"""notify = 'echo "$LOOPBREAK_REASON" >> {told}'""")

    events = claude.run([test.call] * 10)

    results = claude.model.results()
    assert test.runs == 2
    assert refused(results) == [2, 3]
    assert results[4:] == [None]
    assert "npm test failed 2× in a row" in results[2]
    assert ("new message" if route == "classic" else "/unstick") in results[2]
    assert "loopbreak stopped the turn: npm test failed 2× in a row." in json.dumps(events, ensure_ascii=False)
    assert wait_until(lambda: told.exists() and told.read_text()) == "npm test failed 2× in a row\n"
    [incident] = SQLiteStore(claude.sandbox.store_file).incidents()
    assert (incident["label"], incident["action"], incident["count"]) == ("npm test", "stop", 2)


@both_kinds
def test_a_plain_headless_run_prints_why_it_stopped(start_claude, route):
    claude = start_claude(route)
    claude.model.scripts["go"] = [failing_test(claude).call] * 10
    done = claude.sandbox.run(*claude.argv(), "-p", "go")
    assert "loopbreak stopped the turn: npm test failed" in (done.stderr if route == "classic" else done.stdout)


@both_kinds
def test_a_plain_headless_run_tells_of_a_bad_configuration_and_of_nothing_else(start_claude, route):
    claude = start_claude(route)
    assert claude.sandbox.run(*claude.argv(), "-p", "go").stderr == ""
    claude.configure("reminders = [1]\n")
    done = claude.sandbox.run(*claude.argv(), "-p", "go")
    assert (done.returncode, done.stdout) == (0, "All done.\n")
    assert done.stderr.count("loopbreak.toml: reminders must be") == 1


def test_a_refusal_names_only_tools_that_are_on_offer(claude):
    claude.run([failing_test(claude).call] * 3, "--tools", "Bash,Write")
    refusal = claude.model.results()[2]
    assert ("Write" in refusal, "Edit" in refusal) == (True, False)


def test_an_incident_names_its_project_and_transcript_and_closes_with_the_session(claude):
    claude.run([failing_test(claude).call] * 3)
    [incident] = SQLiteStore(claude.sandbox.store_file).incidents()
    assert (incident["project"], [incident["transcript"]]) == (str(claude.project), [*map(str, claude.transcripts())])
    assert incident["resolution"]


@every_route
def test_copies_in_one_message_are_one_strike(start_claude, route):
    claude = start_claude(route)
    test = failing_test(claude)
    claude.run([[test.call] * 8, bash("echo onwards")])
    assert test.runs == 2
    assert refused(claude.model.results()) == [2, 3, 4, 5, 6, 7]
    assert "onwards" in claude.model.results()[8]


@every_route
def test_reminders_arrive_once_each(start_claude, route):
    claude = start_claude(route)
    (claude.project / "notes.txt").write_text("the same as ever\n")
    claude.run([bash("cat notes.txt")] * 6)
    assert claude.model.notes() == [0, 0, 0, 1, 1, 2, 2]
    assert refused(claude.model.results()) == [5]


@every_route
def test_a_file_read_for_ever_is_refused(start_claude, route):
    claude = start_claude(route)
    (claude.project / "notes.txt").write_text("the same as ever\n")
    claude.run([read(claude.project / "notes.txt")] * 6)
    assert refused(claude.model.results()) == [5]


@both_kinds
def test_every_kind_of_fix_lets_the_rerun_through_and_adds_nothing(start_claude, route):
    claude = start_claude(route)
    test = failing_test(claude)
    Counted(claude, "echo Successfully installed", name="pip")
    fixes = [
        write("a.txt", "one"),
        edit("a.txt", "one", "two"),
        bash("pip install left-pad"),
        bash("echo generated > ~/generated; exit 1"),
        subagent("fix-it"),
    ]
    steps = [step for fix in fixes for step in (test.call, test.call, fix)]
    claude.run([*steps, test.call], **{"fix-it": [bash("touch ~/fixed")]})
    assert test.runs == 11
    assert "all passed" in claude.model.results()[-1]
    assert "[loopbreak" not in claude.model.everything_sent()
    assert "unstick" not in claude.model.everything_sent()


@both_kinds
def test_a_fix_in_the_persons_own_editor_lets_the_rerun_through(start_claude, route):
    claude = start_claude(route)
    test = failing_test(claude)

    def after_the_persons_fix():
        (claude.project / "fixed").touch()
        return test.call

    claude.run([test.call] * 3 + [after_the_persons_fix])
    assert refused(claude.model.results()) == [2]
    assert "all passed" in claude.model.results()[3]


@both_kinds
def test_a_failure_behind_a_pipe_and_a_denied_command_are_refused_at_the_third_try(start_claude, route):
    claude = start_claude(route)
    test = failing_test(claude)
    claude.run(
        [*[bash("npm test | tail -5")] * 3, *[bash("touch forbidden")] * 3], "--disallowedTools", "Bash(touch *)"
    )
    assert (test.runs, refused(claude.model.results())) == (2, [2, 5])


def test_calls_that_never_run_are_refused_too(claude):
    (claude.project / "a.txt").write_text("one\n")
    loops = [edit("a.txt", "absent", "x"), ("Bash", {"cmd": 5}), bash("touch forbidden")]
    claude.run([call for call in loops for _ in range(3)], "--disallowedTools", "Bash(touch *)")
    results = claude.model.results()
    assert "not found" in results[1]
    assert "InputValidationError" in results[4]
    assert "denied" in results[7]
    assert refused(results) == [2, 5, 8]


@pytest.mark.parametrize(
    ("route", "call"),
    [("held", ("Frobnicate", {"x": 1})), ("classic", ("Frobnicate", {"x": 1})), ("classic", edit("a.txt", "no", "x"))],
)
def test_a_loop_that_cannot_be_refused_is_told_off_and_then_stopped(start_claude, route, call):
    claude = start_claude(route)
    (claude.project / "a.txt").write_text("one\n")
    claude.run([call] * 12)
    assert claude.model.notes() == [0, 0, 0, 1, 2]


def test_different_arguments_to_an_unknown_tool_are_different_calls(claude):
    claude.run([("Frobnicate", {"x": x}) for x in range(8)])
    assert len(claude.model.results()) == 8
    assert None not in claude.model.results()


@both_kinds
def test_a_subagents_stop_leaves_the_parent_working(start_claude, route):
    claude = start_claude(route)
    test = failing_test(claude)
    claude.run([subagent("spin"), test.call, bash("echo onwards")], spin=[*[test.call] * 5, bash("echo more")])
    assert refused(claude.model.results("spin")) == [2, 3, 4, 5]
    assert "Report back" in claude.model.results("spin")[5]
    assert test.runs == 3
    assert "onwards" in claude.model.results()[2]


@both_kinds
def test_flip_flops_are_seen_in_the_whole_file(start_claude, route):
    claude = start_claude(route)
    crlf, large, notebook = (claude.project / name for name in ("crlf.txt", "large.txt", "n.ipynb"))
    crlf.write_bytes(b"a = 1\r\nb = 1\r\n")
    large.write_text("first\n" + "filler line\n" * 400_000)
    cell = {"cell_type": "code", "id": "c1", "metadata": {}, "source": ["x=0"], "outputs": [], "execution_count": None}
    notebook.write_text(json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}))

    def set_cell(source):
        return "NotebookEdit", {"notebook_path": str(notebook), "cell_id": "c1", "new_source": source}

    flips = [
        # No edit here is the inverse of the one before: only the file's content shows the flips.
        edit("crlf.txt", "a = 1\nb", "a = 2\nb"),
        edit(crlf, "2", "1"),
        edit("./crlf.txt", "a = 1", "a = 2"),
        edit(crlf, "= 2\n", "= 1\n"),
        edit("crlf.txt", "1\nb", "2\nb"),
        *[edit(large, "first", "second"), edit(large, "second", "first")] * 2,
        edit(large, "first\n", "second\n"),
        *[write("w.txt", content) for content in "ABABAB"],
        ("ToolSearch", {"query": "select:NotebookEdit"}),
        read(notebook),
        *[set_cell(f"x={value}") for value in "10101"],
    ]
    claude.run(flips)
    results = claude.model.results()
    assert refused(results) == [4, 9, 15, 22]
    assert all("flipped" in results[index] for index in refused(results))
    assert crlf.read_bytes() == b"a = 1\r\nb = 1\r\n"
    assert large.read_text().startswith("first\n")


def test_a_call_larger_than_one_send_reaches_the_engine(claude):
    padding = "".join(f"😀 {number}\n" for number in range(450_000))
    claude.run([write("large.txt", version + padding) for version in "ABABAB"])
    assert refused(claude.model.results()) == [5]


@both_kinds
def test_a_background_notification_does_not_clear_the_history(start_claude, route):
    claude = start_claude(route)
    test = failing_test(claude)
    gate = claude.sandbox.root / "gate"
    gate.touch()

    def end_the_job():
        gate.unlink()
        return "Waiting for the job."

    job = bash(f"while [ -e {gate} ]; do sleep 0.1; done", run_in_background=True)
    claude.model.scripts["go"] = [job, test.call, test.call, end_the_job, test.call, "Giving up."]
    with claude.terminal() as terminal:
        terminal.type("go")
        terminal.wait_for("Giving up.")
        assert "<task-id>" in claude.model.everything_sent()
        assert (test.runs, refused(claude.model.results())) == (2, [3])

        claude.model.scripts["again"] = [test.call, "Tried again."]
        terminal.type("again")
        terminal.wait_for("Tried again.")
        assert test.runs == 3


@both_kinds
def test_a_bad_configuration_is_shown_once_and_the_guard_only_reminds(start_claude, route):
    claude = start_claude(route)
    test = failing_test(claude)
    (claude.project / "loopbreak.toml").write_text("reminders = [1]\n")
    events = claude.run([test.call] * 4)
    assert (test.runs, claude.model.notes()[-1]) == (4, 1)
    assert sum("loopbreak.toml: reminders must be" in json.dumps(event) for event in events) == 1
    assert "loopbreak.toml:" not in claude.model.everything_sent()


def test_an_agent_cannot_switch_the_guard_off_within_its_turn(claude):
    test = failing_test(claude)
    claude.run([write("loopbreak.toml", 'mode = "off"\n'), *[test.call] * 3])
    assert test.runs == 2
