"""A project's slow `noise` pattern in the real Gemini CLI, which waits for a hook that hangs."""

from contextlib import closing

import pytest
from support.command_hooks import install, steps
from support.commands import write
from support.gemini import Gemini, shell

pytestmark = pytest.mark.real_programs


def test_the_pattern_is_named_and_the_loop_is_still_refused(sandbox):
    write(sandbox.project / "loopbreak.toml", r"noise = ['(\w+\s?)+ took \d+']")
    write(sandbox.project / "check", "echo The build could not find the module that the configuration names.; exit 1")
    with closing(Gemini(sandbox)) as gemini:
        install(sandbox, "gemini")
        assert steps(gemini.run(*[shell("sh check")] * 3).results) == "..x"
    assert gemini.process.stderr.count("skips the noise pattern") == 1
