"""Whether a command may change something, and whether it waits."""

import pytest
from support.agent import fails, play, sh, step


@pytest.mark.parametrize(
    "command",
    [
        "./scripts/test",
        "bin/cat",
        "./get-deps",
        "curl -X POST localhost/reset",
        "curl -so data.json localhost/data",
        "sed -zi s/a/b/ x",
        "sort -uo x x",
        "sudo -u cat make",
        "git branch fix",
        "docker compose up",
        "psql -c 'DELETE FROM jobs'",
    ],
)
def test_after_a_command_that_writes_the_failing_call_may_run_again(command):
    assert play([fails(), fails(), sh(command), fails()]) == "...."


@pytest.mark.parametrize(
    "command",
    [
        "git branch",
        "git stash list",
        "curl -sS localhost/docs",
        "docker compose ps",
        "sed -n 1,5p x",
        "sudo -u postgres psql -c 'SELECT 1 FROM jobs'",
        "Get-Content a.txt | Select-String total",
    ],
)
def test_after_one_that_only_reads_it_may_not(command):
    assert play([fails(), fails(), sh(command), fails()]) == "...X"


@pytest.mark.parametrize(
    ("query", "last"), [("SELECT * FROM jobs", "X"), ("WITH x AS (DELETE FROM jobs) SELECT 1", ".")]
)
def test_a_select_is_a_read(query, last):
    assert play([fails(), fails(), step("run_sql", {"sql": query}, "3 rows"), fails()])[-1] == last


@pytest.mark.parametrize(
    "sleep",
    [
        "sleep 1m",
        "sleep .5",
        "/bin/sleep $DELAY",
        "Start-Sleep -Seconds 30",
        "timeout /t 30",
        "python -c 'import time; time.sleep(30)'",
        "node -e 'setTimeout(() => {}, 30000)'",
    ],
)
def test_every_spelling_of_a_sleep_is_a_wait(sleep):
    assert "X" not in play([sh(sleep), sh("cat progress.txt", "0 rows")] * 9)


def test_a_call_that_blocked_and_says_running_is_a_wait():
    assert "X" not in play([step("get_job", {}, "status: running", duration=30)] * 50)


def test_a_passing_test_may_be_rerun_to_confirm_a_fix():
    assert "X" not in play([sh("pytest flaky.py", "1 passed in 0.1s")] * 20)


def test_an_echo_of_a_variable_is_no_command_that_does_nothing():
    assert play([sh(f"echo ${name}", name.lower()) for name in ("HOME", "USER", "SHELL", "LANG", "TERM")]) == "....."


def test_a_read_is_waiting_while_a_job_runs_that_the_shell_has_started():
    reads = [sh("cat out.txt", "no rows")] * 6
    assert play([sh("./import"), *reads])[-1] == "X"
    assert "X" not in play([sh("./import &"), *reads])


def test_the_text_of_a_here_document_is_no_command():
    note = sh("cat > notes.txt <<EOF\nsleep 60\n./import &\nEOF")
    assert play([note, *[sh("cat out.txt", "no rows")] * 6])[-1] == "X"


def test_an_empty_command_only_asks_for_more_output():
    assert "X" not in play([sh("", "no new output")] * 20)
