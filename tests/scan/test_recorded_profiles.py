"""What a trace knows of the benchmarks' agents, and `Guard()` does not."""

import pytest
from support.agent import play, sh, step


def refused(scan, tool, args, output, error):
    call = {"type": "call", "tool": tool, "args": args, "output": output, "error": error}
    return [index for index, action, _ in scan.verdicts({"events": [call] * 3}) if action == "refuse"]


@pytest.mark.parametrize(
    "output",
    [
        "<returncode>1</returncode>\n<output>\nboom\n</output>",
        "Chunk ID: a1\nWall time: 0.1 seconds\nProcess exited with code 1\nOutput:\nboom",
        "<untrusted_context>\nOutput: boom\nExit Code: 3\nProcess Group PGID: 284\n</untrusted_context>",
        '{"output": "boom", "exit_code": 2, "error": null}',
    ],
)
def test_an_exit_status_in_a_frame_is_a_failure_whatever_the_flag(scan, output):
    assert refused(scan, "bash", {"command": "make"}, output, False) == [2]


@pytest.mark.parametrize(("tool", "command"), [("edit", "edit 1:1"), ("bash", "edit 1:1\nopen(f)\nend_of_edit")])
def test_a_rejected_edit_is_a_failure(scan, tool, command):
    assert refused(
        scan, tool, {"command": command}, "Your proposed edit has introduced new syntax error(s).", None
    ) == [2]


def test_plain_words_mean_nothing_special_in_someones_own_agent():
    assert play([step("task", {"description": f"job {n}"}, "not found", True) for n in range(3)]) == "..."
    assert play([step("todo", {"item": "milk"}, "not found", True)] * 3) == "..X"
    failing = sh("npm test", "1 failed", True)
    assert play([failing, failing, sh("goto staging", "switched"), failing]) == "...."


def test_a_name_that_one_host_keeps_for_bookkeeping_is_real_work_in_a_trace(scan):
    tries = [
        {"type": "call", "tool": "sql", "args": {"query": f"SELECT {n} FROM t"}, "output": "bad table", "error": True}
        for n in range(4)
    ]
    assert scan.verdicts({"events": tries}) == [(3, "remind", "dead-end")]
