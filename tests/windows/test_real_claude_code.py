"""Claude Code for Windows, with each of the two shells that it may find there. `make test-windows` provides them."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support.claude_code import MARKETPLACE, ClaudeCode, own_copy, refused, without_mod
from support.commands import write
from support.sandbox import LOOPBREAK, ROOT, Sandbox

pytestmark = [pytest.mark.real_programs, pytest.mark.windows("it starts Claude Code for Windows")]


@pytest.fixture
def sandbox(tmp_path):
    sandbox = Sandbox(tmp_path / "José O'Neil")
    del sandbox.env["HOME"], sandbox.env["XDG_DATA_HOME"]
    return sandbox


@pytest.fixture
def claude(sandbox, request):
    claude = ClaudeCode(sandbox, program=os.environ["WINDOWS_CLAUDE"])
    if getattr(request, "param", None) == "Git Bash":
        sandbox.env["CLAUDE_CODE_GIT_BASH_PATH"] = os.environ["WINDOWS_BASH"]
    # As the Microsoft Store's stub, it comes first on the PATH, and fails.
    for name in ("python.exe", "python3.exe"):
        shutil.copy(Path(sandbox.env["SYSTEMROOT"], "System32/find.exe"), sandbox.bin / name)
    yield claude
    claude.close()


def put_python_on_path(claude):
    claude.sandbox.env["PATH"] += os.pathsep + os.path.dirname(sys.executable)


def be_patient(file):
    """Under wine, PowerShell alone may take seconds to start."""
    file.write_text(re.sub(r'"timeout": \d+', '"timeout": 30', file.read_text()))


def use(claude, route):
    be_patient(own_copy(claude) / "hooks/hooks.json")
    if route == "classic":
        without_mod(claude)


def failing(claude):
    """It needs no shell. Those of Claude Code's own tools are slow under wine."""
    return "Read", {"file_path": str(claude.project / "échec.txt")}


# Under wine, bash now and then hangs. So it is tried only beside the mod, where its hooks must count nothing twice.
@pytest.mark.parametrize(
    ("claude", "route"), [("PowerShell", "mod"), ("PowerShell", "classic"), ("Git Bash", "mod")], indirect=["claude"]
)
def test_the_plugin_refuses_and_stops_with_a_python_behind_the_stores_stub(claude, route):
    put_python_on_path(claude)
    use(claude, route)
    events = claude.run([failing(claude)] * 8)
    results = claude.model.results()
    assert all("does not exist" in result for result in results[:2])
    assert refused(results) == [2, 3]
    assert ("/unstick" in results[2]) == (route == "mod")
    assert "loopbreak stopped the turn" in json.dumps(events)
    assert claude.incidents() == [("repeated-failure", "stop")]


def test_with_no_python_it_says_so_and_lets_everything_through(claude):
    use(claude, "mod")
    events = claude.run([failing(claude)] * 3)
    assert all("does not exist" in result for result in claude.model.results())
    assert sum("no Python 3.9 or newer" in json.dumps(event) for event in events) == 1


def test_a_clone_without_symbolic_links_has_its_engine(claude):
    put_python_on_path(claude)
    clone = claude.sandbox.root / "clone"
    for folder in MARKETPLACE:
        left_out = ("types", "loopbreak") if folder.startswith("plugins") else ()
        shutil.copytree(ROOT / folder, clone / folder, ignore=shutil.ignore_patterns(*left_out))
    claude.plugins = [write(clone / "plugins/claude-code/loopbreak", "../../src/loopbreak").parent]
    claude.run([failing(claude)] * 3)
    assert refused(claude.model.results()) == [2]


def test_it_is_guarded_from_install_to_uninstall_with_no_python_on_the_path(claude, sandbox):
    claude.plugins = []
    sandbox.offer("claude", claude.program)
    installed = sandbox.loopbreak("install", "claude-code")
    assert installed.returncode == 0, installed.stdout
    report = sandbox.loopbreak("doctor", "claude-code", timeout=600)
    assert " ".join(report.stdout.split()).count("was refused at try 3") == 2, report.stdout
    claude.run([failing(claude)] * 3)
    assert refused(claude.model.results()) == [2]
    assert "failed 2× in a row" in sandbox.loopbreak("status").stdout
    assert "repeated-failure" in sandbox.loopbreak("scan", "--json").stdout
    assert sandbox.loopbreak("uninstall", "claude-code").returncode == 0
    claude.run([failing(claude)] * 3, prompt="again")
    assert refused(claude.model.results("again")) == []


def test_a_projects_hooks_are_harmless_without_loopbreak_and_guard_with_it(claude, sandbox):
    claude.plugins = []
    assert "cannot find loopbreak" in sandbox.loopbreak("install", "--project", "claude-code").stdout
    be_patient(claude.project / ".claude/settings.json")
    events = claude.run([failing(claude)], prompt="without")
    assert "does not exist" in claude.model.results("without")[0]
    assert "not on your PATH" in json.dumps(events)
    sandbox.offer("loopbreak", LOOPBREAK)
    claude.run([failing(claude)] * 3)
    assert refused(claude.model.results()) == [2]


def test_run_starts_it_by_its_batch_file_and_tells_of_the_stop(claude, sandbox):
    put_python_on_path(claude)
    sandbox.offer("claude", claude.program)
    claude.model.scripts["go"] = [("PowerShell", {"command": "echo '1 failed'; exit 1"})] * 8
    done = sandbox.loopbreak("run", "--", "claude", *claude.argv()[1:], "-p", "go", timeout=600)
    assert done.returncode == 3, done.stderr
    assert "loopbreak stopped the turn" in done.stdout
