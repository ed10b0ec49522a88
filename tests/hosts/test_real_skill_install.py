"""The skill, put in place by the real `skills` installer and run from there on Python 3.9."""

import shutil

import pytest
from support.sandbox import LOOPBREAK, ROOT, installed

pytestmark = pytest.mark.real_programs

NAME = "loop-circuit-breaker"


@pytest.mark.parametrize(("agent", "folder"), [("openclaw", ".openclaw"), ("claude-code", ".claude")])
def test_the_installed_copy_works(sandbox, agent, folder):
    def skills(*argv):
        program = installed("skills/node_modules/.bin/skills")
        finished = sandbox.run(program, *argv, "-a", agent, "-g", "-y", env={"DISABLE_TELEMETRY": "1"})
        assert finished.returncode == 0, finished.stdout + finished.stderr

    def record():
        argv = ["--record", "--tool", "read", "--args", "{}", "--error", "path is required"]
        return sandbox.run(installed("python39/bin/python3"), copy / "check.py", *argv)

    sandbox.offer("node", installed("node/bin/node"))
    copy = sandbox.home / folder / "skills" / NAME
    skills("add", ROOT, "--skill", NAME)
    assert sorted(file.name for file in copy.iterdir() if file.is_file()) == [
        "SKILL.md",
        "check.py",
        "state.example.json",
        "state.schema.json",
    ]

    without_engine = record()
    assert without_engine.returncode == 1
    assert "pip install ." in without_engine.stderr

    sandbox.offer("loopbreak", LOOPBREAK)
    assert record().returncode == 0

    # The engine that comes with the plugin serves as well.
    (sandbox.bin / "loopbreak").unlink()
    shutil.copytree(ROOT / "src/loopbreak", sandbox.home / ".openclaw/extensions/loopbreak/loopbreak")
    tripped = record()
    assert tripped.returncode == 2, tripped.stderr
    assert tripped.stdout.startswith("LOOP_DETECTED")

    skills("remove", NAME)
    assert not copy.exists()
