"""The example for the Claude Agent SDK in docs/claude-code.md, run as it stands."""

import pytest
from support.claude_code import failing_test, refused
from support.examples import blocks
from support.sandbox import ROOT, installed

pytestmark = pytest.mark.real_programs


def test_the_documented_program_is_guarded(claude):
    [program] = blocks("claude-code.md", "python")
    (claude.project / "loopbreak").symlink_to(ROOT)
    test = failing_test(claude)
    claude.model.scripts["Fix the tests."] = [test.call] * 10
    done = claude.sandbox.run(installed("claude-agent-sdk/bin/python"), "-I", "-c", program)
    assert (test.runs, refused(claude.model.results("Fix the tests."))) == (2, [2, 3])
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("loopbreak stopped the turn: npm test failed")
