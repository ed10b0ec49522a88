"""The package as users get it: built, and installed far from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing

import pytest
from support.claude_code import ClaudeCode, failing_test
from support.commands import registered
from support.sandbox import ROOT, installed

pytestmark = pytest.mark.real_programs

# What pip needs to reach its index.
PIP_ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name in ("HOME", "PATH")
    or name.startswith(("PIP_", "SSL_CERT_", "XDG_CONFIG_"))
    or name.upper().endswith("_PROXY")
}
SOURCES = (".claude-plugin", "plugins", "skills", "src", ".gitignore", "LICENSE", "README.md", "pyproject.toml")


def run(*argv, cwd=None):
    finished = subprocess.run(argv, cwd=cwd, env=PIP_ENVIRONMENT, capture_output=True, text=True, timeout=600)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as it is now, committed."""
    folder = tmp_path_factory.mktemp("repository")
    run("cp", "-RP", *SOURCES, folder, cwd=ROOT)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        run("git", *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def dist(repository, tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, repository)
    return next(folder.glob("*.tar.gz")), next(folder.glob("*.whl"))


def test_the_sdist_and_the_wheel_carry_each_file_once(repository, dist):
    tracked = set(run("git", "ls-files", cwd=repository).splitlines()) - {"plugins/claude-code/loopbreak"}
    with tarfile.open(dist[0]) as sdist:
        assert {name.partition("/")[2] for name in sdist.getnames()} == tracked | {"PKG-INFO"}
    code = {name.removeprefix("src/") for name in tracked if name.startswith("src/")}
    bundled = {f"loopbreak/_bundled/{name}" for name in tracked if "/" in name and not name.startswith("src/")}
    with zipfile.ZipFile(dist[1]) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == code | bundled


@pytest.fixture
def claude(sandbox):
    with closing(ClaudeCode(sandbox)) as claude:
        yield claude


def python_311():
    python = sys.executable if sys.version_info[:2] == (3, 11) else shutil.which("python3.11")
    assert python, "there is no python3.11 on the PATH"
    return python


@pytest.mark.parametrize(("source", "version"), [("wheel", "3.11"), ("git", "3.13")])
def test_it_installs_and_works_outside_the_checkout(repository, dist, claude, sandbox, source, version):
    venv = sandbox.root / "a venv"
    run(python_311() if version == "3.11" else installed("python313/bin/python3"), "-m", "venv", "--without-pip", venv)
    package = dist[1] if source == "wheel" else f"git+{repository.as_uri()}"
    run(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-compile", package)
    (site,) = venv.glob(f"lib/python{version}/site-packages")
    assert [file.relative_to(site).as_posix() for file in site.rglob("entry.py")] == ["loopbreak/hosts/entry.py"]

    def loopbreak(*words):
        finished = sandbox.run(venv / "bin/loopbreak", *words)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout

    sandbox.offer("claude", claude.program)
    output = loopbreak("install", "claude-code", "openclaw", "codex", "gemini", "opencode", "copilot")
    assert f"{site}/loopbreak/_bundled/skills/loop-circuit-breaker" in output and str(ROOT) not in output
    assert str(site) in registered(sandbox.home / ".codex/hooks.json")["PreToolUse"][0]
    shutil.copytree(sandbox.home / ".local/share/loopbreak/openclaw", sandbox.home / ".openclaw/extensions/loopbreak")
    report = loopbreak("doctor", "claude-code", "openclaw", "gemini", "opencode", "copilot")
    assert report.count("was refused at try 3") == 6
    assert "no guarded agent reported" in sandbox.run(venv / "bin/loopbreak", "run", "--", "true").stderr

    claude.plugins = []
    test = failing_test(claude)
    claude.run([test.call] * 3)
    assert test.runs == 2

    call = {"type": "call", "tool": "Bash", "args": {"command": "make"}, "output": "Exit code 2", "error": True}
    (sandbox.project / "run.jsonl").write_text(json.dumps({"id": "run", "events": [call] * 3}) + "\n")
    (verdict,) = json.loads(loopbreak("scan", "--json", "run.jsonl"))["verdicts"]
    assert (verdict["call"], verdict["action"]) == (2, "refuse")
    assert "make" in loopbreak("scan", "run.jsonl")

    assert "refuse" in loopbreak("demo").lower()
