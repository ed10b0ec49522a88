"""A job that the guard stopped in the real Codex, whose event stream leaves the refused calls out."""

from contextlib import closing

import pytest
from support import codex
from support.command_hooks import add_failing_check, install

pytestmark = pytest.mark.real_programs


def test_neither_the_stream_nor_the_rollout_passes_a_check(scan, sandbox):
    with closing(codex.Codex(sandbox)) as host:
        add_failing_check(sandbox)
        install(sandbox, "codex")
        host.run(*[codex.shell("./check")] * 5)
    stream, [rollout] = scan.write(host.process.stdout), host.rollouts()
    assert "Cannot tell whether 1 of 1 run looped (2 calls)" in scan(stream, "--fail-on", "refuse", status=2)
    assert "leaves out refused calls" in scan.err
    [run] = scan.runs(stream, rollout, "--fail-on", "stop", status=1)
    assert (run["format"], run["refused_calls"], run["stopped_turns"]) == ("codex", 3, 1)
