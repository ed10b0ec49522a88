"""Installing the plugin, finding a Python, and what happens when something of ours is broken."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.claude_code import (
    MARKETPLACE,
    PLUGIN,
    bash,
    failing_test,
    make_an_earlier_release,
    own_copy,
    refused,
    wait_until,
)
from support.sandbox import LOOPBREAK, ROOT, installed

from loopbreak import __version__
from loopbreak.stores import SQLiteStore

pytestmark = pytest.mark.real_programs

both_kinds = pytest.mark.parametrize("route", ["held", "classic"])
ENTRY = "loopbreak/hosts/entry.py"


def only_these_pythons(sandbox, **pythons):
    """A PATH with the system's other programs, but none of its Pythons."""
    (sandbox.bin / "python3").unlink(missing_ok=True)
    for name in ("sh", "bash", "env", "date", "git", "cat", "uname", "ps"):
        if program := shutil.which(name, path="/usr/bin:/bin"):
            sandbox.offer(name, program)
    for name, program in pythons.items():
        sandbox.offer(name, program)
    sandbox.env["PATH"] = str(sandbox.bin)


@pytest.fixture
def repository(sandbox):
    """The working tree's marketplace."""
    repository = sandbox.root / "served/loopbreak.git"
    for folder in MARKETPLACE:
        ignored = shutil.ignore_patterns("__pycache__", "types")
        shutil.copytree(ROOT / folder, repository / folder, symlinks=True, ignore=ignored)
    commit(sandbox, repository)
    return repository


def commit(sandbox, repository):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "--all"], [*author, "commit", "-m", "Test"]):
        assert sandbox.run("git", "-C", repository, *words).returncode == 0


@pytest.fixture
def git_url(sandbox, repository):
    """Served by `git http-backend` on loopback."""

    class Backend(BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            request = {
                "GIT_PROJECT_ROOT": str(repository.parent),
                "GIT_HTTP_EXPORT_ALL": "1",
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("content-type", ""),
            }
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            done = subprocess.run(["git", "http-backend"], input=body, env=sandbox.env | request, capture_output=True)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + done.stdout)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Backend) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/loopbreak.git"
        server.shutdown()


def add_marketplace(claude, source):
    claude.plugins = []
    for words in (["marketplace", "add", source], ["install", "loopbreak@loopbreak"]):
        done = claude.sandbox.run(claude.program, "plugin", *words)
        assert done.returncode == 0, done.stderr


def assert_the_mod_guards(claude):
    test = failing_test(claude)
    claude.run([test.call] * 3)
    assert test.runs == 2
    assert "/unstick" in claude.model.results()[2]


@pytest.mark.parametrize("symlinks", ["true", "false"])
def test_it_installs_from_a_git_url_with_its_engine(claude, git_url, symlinks):
    claude.sandbox.run("git", "config", "--global", "core.symlinks", symlinks)
    add_marketplace(claude, git_url)
    shutil.rmtree(claude.sandbox.root / "served")
    assert_the_mod_guards(claude)


def test_it_installs_from_a_clone_without_symbolic_links(claude, repository):
    clone = claude.sandbox.root / "clone"
    claude.sandbox.run("git", "clone", "-c", "core.symlinks=false", repository, clone)
    assert (clone / "plugins/claude-code/loopbreak").is_file()
    add_marketplace(claude, clone)
    assert_the_mod_guards(claude)


def test_doctor_names_a_moved_clone_and_install_mends_it(claude, repository):
    claude.sandbox.offer("claude", claude.program)
    add_marketplace(claude, repository)
    repository.rename(repository.with_name("moved"))
    done = claude.sandbox.loopbreak("doctor")
    assert done.returncode == 1
    assert "moved or deleted" in " ".join(done.stdout.split())
    assert claude.sandbox.loopbreak("install", "claude-code").returncode == 0
    assert_the_mod_guards(claude)


def assert_it_is_upgraded(claude):
    """The earlier release's incident is still there, and the next one is recorded by today's code."""
    listed = json.loads(claude.sandbox.run(claude.program, "plugin", "list", "--json").stdout)
    assert [plugin["version"] for plugin in listed if plugin["id"] == "loopbreak@loopbreak"] == [__version__]
    test = failing_test(claude)
    claude.run([test.call] * 3, prompt="again")
    assert (test.runs, refused(claude.model.results("again"))) == (4, [2])
    assert [one["event"] for one in SQLiteStore(claude.sandbox.store_file).incidents()] == ["LOOP_DETECTED", "EARLIER"]


def test_an_earlier_release_is_upgraded_by_the_hosts_own_commands(claude, repository, git_url):
    make_an_earlier_release(repository)
    commit(claude.sandbox, repository)
    add_marketplace(claude, git_url)
    assert_the_mod_guards(claude)

    assert claude.sandbox.run("git", "-C", repository, "checkout", "--no-overlay", "HEAD~", ".").returncode == 0
    commit(claude.sandbox, repository)
    for words in (["marketplace", "update", "loopbreak"], ["update", "loopbreak@loopbreak"]):
        done = claude.sandbox.run(claude.program, "plugin", *words)
        assert done.returncode == 0, done.stderr
    assert_it_is_upgraded(claude)


def test_what_an_earlier_release_installed_is_upgraded_by_install(claude, sandbox):
    claude.plugins = []
    sandbox.offer("claude", claude.program)
    make_an_earlier_release(sandbox.root / "release")
    old = {"PYTHONPATH": str(sandbox.root / "release/src")}
    assert "0.0.1" in sandbox.run(sys.executable, "-m", "loopbreak", "--version", env=old).stdout
    assert sandbox.run(sys.executable, "-m", "loopbreak", "install", "claude-code", env=old).returncode == 0
    assert_the_mod_guards(claude)

    assert "claude plugin update" in sandbox.loopbreak("install", "claude-code").stdout
    assert_it_is_upgraded(claude)


def test_a_projects_hooks_guard_alone_and_step_aside_for_the_plugin(claude, sandbox):
    sandbox.offer("loopbreak", LOOPBREAK)
    assert sandbox.loopbreak("install", "--project", "claude-code").returncode == 0
    assert str(LOOPBREAK.parent) not in (claude.project / ".claude/settings.json").read_text()
    assert_the_mod_guards(claude)
    assert claude.incidents() == [("repeated-failure", "refuse")]

    claude.plugins = []
    claude.model.scripts["again"] = [failing_test(claude).call] * 6
    done = sandbox.run(*claude.argv(), "-p", "again")
    assert refused(claude.model.results("again")) == [2, 3]
    assert "loopbreak stopped the turn: npm test failed" in done.stderr
    assert "refused at try 3" in " ".join(sandbox.loopbreak("doctor", "claude-code").stdout.split())


def test_a_plugin_without_its_engine_says_so(claude):
    shutil.rmtree(own_copy(claude) / "loopbreak")
    assert "lacks its engine" in json.dumps(claude.run([bash("echo hello")]))


def test_the_host_finds_the_plugin_valid(claude):
    done = claude.sandbox.run(claude.program, "plugin", "validate", PLUGIN)
    assert done.returncode == 0, done.stdout


@both_kinds
def test_it_works_on_python_39(start_claude, route):
    claude = start_claude(route)
    only_these_pythons(claude.sandbox, python3=installed("python39/bin/python3"))
    test = failing_test(claude)
    flips = [("Write", {"file_path": "w.txt", "content": content}) for content in "ABABAB"]
    claude.run([*[test.call] * 3, *flips])
    assert refused(claude.model.results()) == [2, 8]


def test_python_39_reads_a_configuration_file_and_records_a_false_alarm(claude):
    only_these_pythons(claude.sandbox, python3=installed("python39/bin/python3"))
    claude.configure("# Ours\nretries.deterministic = 3\n")
    test = failing_test(claude)
    claude.run([test.call] * 5)
    assert refused(claude.model.results()) == [4]
    claude.run([], prompt="/loopbreak allow Bash(npm test *) it is flaky")
    assert 'match = "Bash(npm test *)"' in (claude.project / "loopbreak.toml").read_text()


def test_the_newest_python_that_works_is_taken(claude):
    newest = installed("python313/bin/python3")
    pythons = {"python3": installed("python39/bin/python3"), "python3.13": newest, "python3.14": "/bin/false"}
    only_these_pythons(claude.sandbox, **pythons)
    found = claude.sandbox.run("/bin/sh", PLUGIN / "hooks/find-python.sh").stdout.splitlines()[0]
    assert os.path.samefile(found, newest)


@both_kinds
def test_with_no_python_it_says_so_once_and_lets_everything_through(start_claude, route):
    claude = start_claude(route)
    only_these_pythons(claude.sandbox)
    test = failing_test(claude)
    events = claude.run([test.call] * 4)
    assert test.runs == 4
    assert sum("no Python 3.9 or newer" in json.dumps(event) for event in events) == 1
    assert "no Python" not in claude.model.everything_sent()


@both_kinds
@pytest.mark.parametrize(
    ("file", "content"),
    [
        (ENTRY, None),
        ("hooks/classic.sh", None),
        ("loopbreak/core/engine.py", "this is no Python"),
        (ENTRY, "print('not JSON', flush=True); raise SystemExit(2)"),
        (ENTRY, "import time; time.sleep(60)"),
    ],
    ids=["no engine", "no launcher", "crash", "rubbish", "hang"],
)
def test_a_fault_of_ours_changes_no_call(start_claude, route, file, content):
    claude = start_claude(route)
    broken = own_copy(claude) / file
    broken.write_text(content) if content else broken.unlink()
    claude.run([bash("echo one; exit 3")])
    assert [result.strip() for result in claude.model.results()] == ["Exit code 3\none"]
    assert "hook" not in json.dumps(claude.model.requests[-1]["messages"][-2:])


@pytest.mark.parametrize("fate", ["SIGKILL", "SIGSTOP"], ids=["killed", "hung"])
def test_the_engine_comes_back_by_itself(claude, fate):
    test = failing_test(claude)
    pids = claude.sandbox.root / "engine.pids"
    entry = own_copy(claude) / ENTRY
    note_pid = f"    if 'serve' in sys.argv: print(os.getpid(), file=open({str(pids)!r}, 'a'), flush=True)\n"
    entry.write_text(entry.read_text().replace('"__main__":\n', f'"__main__":\n{note_pid}'))

    def harm_the_engine():
        os.kill(int(pids.read_text()), signal.Signals[fate])
        return bash("echo unharmed")

    def once_it_is_back():
        wait_until(lambda: len(pids.read_text().split()) == 2)
        return test.call

    claude.run([bash("echo first"), harm_the_engine, once_it_is_back, test.call, test.call])
    assert "unharmed" in claude.model.results()[1]
    assert (test.runs, refused(claude.model.results())) == (2, [4])
