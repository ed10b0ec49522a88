import pytest
from support.agent import edit, fails, play, read, sh, step, verdicts

from loopbreak import Call, Guard, Result

TEST = fails()


@pytest.mark.parametrize(
    ("call", "tries"),
    [
        (TEST, 2),
        (step("api", {}, "missing required parameter: id", True), 2),
        (step("api", {}, "something odd happened", True), 3),
        (step("api", {}, "429 Too Many Requests", True), 4),
        (step("api", {}, TimeoutError("read timed out"), True), 4),
        (fails("curl -s localhost", "Exit code 7"), 4),
        (fails("npm ci", "Exit code 1\nnpm error code ECONNRESET"), 4),
        (fails("pytest", 'Exit code 1\n  File "a.py", line 429\nAssertionError'), 2),
        (fails("pytest", "Exit code 1\nFAILED test_timeout - assert 1 == 2\n503 passed"), 2),
        (fails("pytest", "Exit code 1\n    get(url, timeout=5)\nFAILED test_rate_limit_header"), 2),
        (step("mcp__box__run_command", {"command": "make"}, "boom", True), 2),
    ],
)
def test_retries_follow_the_error_class(call, tries):
    assert play([call] * (tries + 1)) == "." * tries + "X"


@pytest.mark.parametrize("output", ["Exit code 3\nboom"])
def test_a_non_zero_exit_is_a_failure_whatever_the_flag(output):
    assert play([sh("make", output, failed=False)] * 3) == "..X"


@pytest.mark.parametrize(
    ("tool", "args", "output"),
    [
        ("get_user", {}, "Error: user not found"),
        ("bash", {"command": "python x.py"}, "python: can't open file 'x.py': [Errno 2] No such file or directory"),
        ("open", {"path": "x.py"}, "File x.py not found"),
        ("goto", {"line_number": 0}, "Error: <line> is invalid"),
    ],
)
def test_without_a_flag_a_plain_error_is_a_failure(tool, args, output):
    assert play([step(tool, args, output, None)] * 3) == "..X"


@pytest.mark.parametrize(
    "call",
    [
        fails("grep needle a.txt", "Exit code 1"),
        step("Grep", {"pattern": "needle"}, "No matches found", True),
        sh("cat notes.txt", "how to read it:\nValueError: means a bad value", None),
        step("Read", {"file_path": "r.json"}, '{"error": null, "rows": 3}', None),
    ],
)
def test_these_are_no_failures(call):
    assert play([call] * 6) == "..r.rX"


@pytest.mark.parametrize(
    "change",
    [
        edit("a", "b"),
        sh("pip install left-pad"),
        fails("make generate"),
        sh("echo fix > a.py"),
        sh("find . -name '*.pyc' -delete"),
        sh("cd ../other"),
        sh("cd ../other && ls"),
        sh("export DEBUG=1"),
        sh("open -a Docker"),
        step("some_unknown_tool", {}),
        step("get_fresh_token", {}),
        step("AskUserQuestion", {}, "done"),
        edit("a", "b", agent="helper"),
        step("Bash", {"command": "npm install", "run_in_background": True}),
    ],
)
def test_a_change_ends_the_streak(change):
    assert play([TEST, TEST, change, TEST, TEST, TEST]) == ".....X"


@pytest.mark.parametrize(
    "harmless",
    [
        read("a.py"),
        sh("git status && git --no-pager diff | head -5"),
        sh("grep -rn 'a > b' src 2>/dev/null"),
        sh("sed -n '1,5p' a.py"),
        step("TodoWrite", {"todos": []}),
        step("Edit", {"file_path": "a.py"}, "not found", True),
        step("mcp__wiki__page", {}, annotations={"readOnlyHint": True}),
    ],
)
def test_what_changes_nothing_does_not(harmless):
    assert play([TEST, harmless, TEST, harmless, TEST])[::2] == "..X"


@pytest.mark.parametrize("again", [edit("a", "b"), sh("git checkout main"), sh("git stash"), sh("cd /app")])
def test_some_changes_count_even_when_they_are_old(again):
    assert "X" not in play([again, TEST, TEST, again, TEST, TEST], rules={"no-progress": {"enabled": False}})


def test_another_old_write_earns_one_more_try_once():
    build = sh("make", "ok")
    steps = [build, TEST, TEST, build, TEST, build, TEST]
    assert play(steps, rules={"no-progress": {"enabled": False}}) == "......X"


def test_two_failing_commands_cannot_excuse_each_other():
    assert play([TEST, fails("make", "no rule")] * 3, rules={"no-progress": {"enabled": False}}) == ".....X"


def test_only_the_first_read_of_the_file_helps_a_failed_edit():
    failed = step("Edit", {"file_path": "/p/a.py"}, "File has not been read yet", True)
    steps = [read("/p/a.py"), failed, failed, read("/p/a.py"), failed, failed, read("/p/a.py"), failed]
    assert play(steps, rules={"no-progress": {"enabled": False}}) == ".......X"


def test_opening_another_file_changes_what_an_edit_by_line_does():
    failed = step("edit", {"command": "edit 1:1"}, "No file open. Use the open command first.", None)
    assert play([failed, failed, step("open", {"path": "a.py"}, "[File: a.py]"), failed]) == "...."


def test_a_failure_that_began_before_a_change_is_ignored():
    guard, slow = Guard(), Call("Bash", {"command": "npm test"})
    guard.before(slow)
    play([edit("a", "b")], guard)
    guard.after(slow, Result("Exit code 1\n1 failed", True))
    assert play([TEST] * 3, guard) == "..X"


def test_a_fix_that_is_still_running_lets_the_rerun_through():
    guard = Guard()
    play([TEST, TEST], guard)
    guard.before(Call("Edit", {"file_path": "a.py"}, id="fix", batch=7))
    assert guard.before(Call("Bash", {"command": "npm test"}, id="rerun", batch=7)).action == "allow"


def test_interrupted_calls_count_neither_way():
    guard = Guard()
    for _ in range(9):
        call = Call("Read", {"file_path": "a"})
        assert guard.before(call).action == "allow"
        assert guard.after(call, Result("stopped", True, interrupted=True)).action == "allow"


def test_a_test_known_to_be_flaky_gets_more_tries():
    assert play([sh("npm test", "ok"), *[TEST] * 6]) == "......X"


def test_a_refusal_says_why_and_what_to_do():
    *_, verdict = verdicts([fails(id="a"), read("x"), fails(id="b"), fails(id="c")])
    assert (verdict.rule, verdict.count, verdict.evidence) == ("repeated-failure", 2, ("a", "b"))
    assert verdict.reason == "npm test failed 2× in a row"
    for words in ("npm test failed 2×", "Remove the cause", "offer to fix, skip or abort", "new message"):
        assert words in verdict.message
