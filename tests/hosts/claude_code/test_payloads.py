"""The details of Claude Code's two routes. tests/hosts shows the same code in the real host."""

import itertools
import json
import os
import re
import tomllib

import pytest
from click.testing import CliRunner

from loopbreak.cli import main
from loopbreak.hooks import held
from loopbreak.hooks.faults import log_file
from loopbreak.hosts.process import answer
from loopbreak.stores import SQLiteStore
from loopbreak.stores.resident import ResidentStore


class Route:
    def __init__(self, project):
        self.project, self.store, self.ids = project, SQLiteStore(), itertools.count()

    def send(self, event):
        return answer("claude-code", json.dumps(event).encode(), self.store)[1]


class Mod(Route):
    session = "s"

    def ask(self, op, **fields):
        return self.send({"op": op, "session": self.session, "root": str(self.project), **fields})

    def is_refused(self, tool="Bash", args=None, **result):
        self.call = {"tool": tool, "args": args or {"command": "npm test"}, "id": next(self.ids)}
        if "deny" in self.ask("before", call=self.call):
            return True
        self.ask("after", call=self.call, result=result or {"text": "Exit code 1\nno", "failed": True})
        return False


class Hooks(Route):
    def hook(self, name, **fields):
        return self.send({"hook_event_name": name, "session_id": "s", "cwd": str(self.project), **fields})

    def is_refused(self):
        use = {"tool_name": "Bash", "tool_input": {"command": "npm test"}, "tool_use_id": next(self.ids)}
        refused = bool(self.hook("PreToolUse", **use))
        if not refused:
            self.hook("PostToolUseFailure", error="Exit code 1\nno", **use)
        self.hook("PostToolBatch", tool_calls=[{**use, "tool_response": "Exit code 1\nno"}])
        return refused


@pytest.fixture
def mod(tmp_path):
    return Mod(tmp_path)


@pytest.fixture
def hooks(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s")
    return Hooks(tmp_path)


@pytest.mark.parametrize(
    ("origin", "clears"),
    [("composer", True), ("bridge", True), ("sdk", True), ("scheduled-trigger", False), ("peer", False)],
)
def test_only_a_human_prompt_clears_the_mods_history(mod, origin, clears):
    assert [mod.is_refused() for _ in range(3)] == [False, False, True]
    mod.ask("prompt", origin=origin)
    assert mod.is_refused() != clears


@pytest.mark.parametrize(
    ("name", "fields", "clears"),
    [
        ("UserPromptSubmit", {"prompt": "try again"}, True),
        ("UserPromptSubmit", {"prompt": "check the build"}, False),
        ("UserPromptSubmit", {"prompt": "<task-notification>done"}, False),
        ("SessionStart", {"source": "resume"}, True),
        ("SessionStart", {"source": "clear"}, True),
        ("SessionStart", {"source": "compact"}, False),
        ("SubagentStop", {"agent_id": "a"}, False),
    ],
)
def test_what_clears_the_classic_hooks_history(hooks, name, fields, clears):
    assert [hooks.is_refused() for _ in range(3)] == [False, False, True]
    hooks.hook("Stop", session_crons=[{"prompt": "check the build"}])
    hooks.hook(name, **fields)
    assert hooks.is_refused() != clears


def test_the_end_of_a_background_job_that_writes_earns_one_more_try(mod):
    mod.is_refused(args={"command": "pip install x", "run_in_background": True}, text="started", failed=False)
    assert [mod.is_refused() for _ in range(3)] == [False, False, True]
    mod.ask("prompt", origin="task-notification", text="<task-notification>")
    assert [mod.is_refused() for _ in range(2)] == [False, True]


def test_pictures_tell_results_apart(mod):
    def look(picture, file="shot.png"):
        record = {"type": "image", "file": {"base64": picture}}
        return mod.is_refused("Read", {"file_path": file}, text="", record=record, failed=False)

    assert not any(look(str(n)) for n in range(12))
    assert any(look("same", "still.png") for _ in range(12))


def test_settings_are_read_afresh_at_each_human_prompt(mod):
    mod.ask("prompt", origin="composer")
    (mod.project / "loopbreak.toml").write_text("mode = 3")
    assert any(mod.is_refused() for _ in range(3))
    assert "loopbreak.toml: mode must be" in mod.ask("prompt", origin="composer")["notice"]
    assert not mod.ask("prompt", origin="composer")["notice"]
    assert not any(mod.is_refused() for _ in range(3))
    assert "loopbreak.toml: mode must be" in mod.ask("command", words="status")["text"]


@pytest.mark.parametrize(
    ("words", "match", "why"),
    [
        ("allow", "Bash(deploy *now*)", "a false alarm"),
        ("allow --why the API is slow", "Bash(deploy *now*)", "the API is slow"),
        ("allow Bash(gh run view *) CI is slow", "Bash(gh run view *)", "CI is slow"),
        ('allow "WebFetch" --why "it polls"', "WebFetch", "it polls"),
        ("allow mcp__ci__status it polls", "mcp__ci__status", "it polls"),
    ],
)
def test_allow(mod, words, match, why):
    mod.is_refused(args={"command": "cd app && deploy --token hunter2 now"})
    assert "is now allowed" in mod.ask("command", words=words, call=mod.call)["text"]
    [entry] = tomllib.loads((mod.project / "loopbreak.toml").read_text())["tools"]
    assert (entry["match"], entry["why"]) == (match, why)


def is_ever_refused(mod, command):
    return any(mod.is_refused(args={"command": command}) for _ in range(3))


@pytest.mark.parametrize(
    ("command", "variant", "other"),
    [
        ("npm test", "npm test -- -x", "npm run build"),
        ("make", "make -j4", "cmake ."),
        ("pytest tests/a.py", "pytest -x tests/a.py -q", "pytest tests/b.py"),
        ("pytest -q tests/a.py 2>&1 | tail -5", "pytest tests/a.py", "pytest -q"),
        ("python -m pytest", "python -m pytest -x", "python app.py"),
        ("make  lint &&\n  make test", "make  lint &&\n  make test -k", "make lint"),
    ],
)
def test_an_allow_covers_variants_and_can_be_undone(mod, command, variant, other):
    assert is_ever_refused(mod, command)
    mod.ask("command", words="allow", call=mod.call)
    assert [is_ever_refused(mod, each) for each in (command, variant, other)] == [False, False, True]
    assert "does not allow" in mod.ask("command", words="disallow Bash(x)")["text"]
    assert "no longer" in mod.ask("command", words="disallow")["text"]
    mod.ask("prompt", origin="composer")
    assert is_ever_refused(mod, command)


def test_a_pause_outlasts_prompts_and_holds_for_its_session_alone(mod):
    mod.ask("command", words="pause")
    mod.ask("prompt", origin="composer")
    assert not is_ever_refused(mod, "make")
    assert "Paused" in mod.ask("command", words="status")["text"]
    mod.session = "another"
    assert is_ever_refused(mod, "make")
    mod.session = "s"
    mod.ask("command", words="resume")
    assert is_ever_refused(mod, "make")


def test_a_subagents_report_is_what_it_handed_back(mod):
    def delegate(task):
        call = {"tool": "Agent", "args": {"prompt": task}, "id": task}
        stub = [{"type": "text", "text": "The subagent has handed its report back, as a message of its own."}]
        record = {"content": stub, "handbackReport": {"text": f"I have looked at the {task}, and found it in order."}}
        return mod.ask("after", call=call, result={"text": stub[0]["text"], "record": record, "failed": False})

    assert not any("note" in delegate(task) for task in ("parser", "lexer", "printer", "linker"))


@pytest.mark.parametrize(
    ("words", "reply"),
    [("allow", "No call has been"), ("disallow", "allows nothing"), ("mode x", "The modes"), ("x", "Usage")],
)
def test_a_wrong_command_changes_nothing(mod, words, reply):
    assert reply in mod.ask("command", words=words)["text"]
    assert not (mod.project / "loopbreak.toml").exists()


@pytest.mark.parametrize(
    "data", [b"", b"\xff", b"[]", b"{}", b"[" * 100_000, b'{"hook_event_name": "PostToolBatch", "session_id": "s"}']
)
def test_a_malformed_event_gets_no_opinion_and_is_logged(data):
    assert answer("claude-code", data, SQLiteStore()) == (None, {})
    with open(log_file()) as log:
        assert re.search(r"Error at .*process.py", log.read())


def test_another_window_sees_that_a_held_child_is_stuck_and_can_lift_it_once(mod):
    mod.store = ResidentStore()
    assert [mod.is_refused() for _ in range(2)] == [False, False]
    assert "stuck  claude-code:s  npm test failed 2× in a row" in CliRunner().invoke(main, ["status"]).output
    assert "Cleared claude-code:s" in CliRunner().invoke(main, ["unstick"]).output
    assert [mod.is_refused() for _ in range(3)] == [False, False, True]
    mod.ask("prompt", origin="composer")
    assert held.stuck_in(SQLiteStore(), "claude-code:s") == []


def test_the_hooks_do_nothing_for_a_host_that_leaves_fields_out(hooks, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "the session in which that host was started")
    for _ in range(30):
        use = {"tool_name": "Bash", "tool_input": {"command": "npm test"}}
        assert hooks.hook("PreToolUse", **use) == hooks.hook("PostToolUse", tool_result={"text": "no"}, **use) == {}
    assert hooks.send({"hook_event_name": "preToolUse", "conversation_id": "s"}) == {}
    assert not os.path.exists(log_file())


@pytest.mark.parametrize(
    ("result", "refused"),
    [
        (lambda number: ("PostToolUse", {"tool_response": {"stdout": f"{number} rows"}}), []),
        (lambda number: ("PostToolUse", {"tool_response": {"stdout": "ok"}}), [10]),
        (lambda number: ("PostToolUseFailure", {"error": "Exit code 1"}), list(range(2, 14))),
    ],
    ids=["new results", "a likely loop", "a proven loop"],
)
def test_a_host_that_never_ends_a_message_is_judged_by_its_results_alone(hooks, monkeypatch, result, refused):
    monkeypatch.delenv("CLAUDE_CODE_SESSION_ID")
    found = []
    for number in range(14):
        use = {"tool_name": "Bash", "tool_input": {"command": "./add"}, "tool_use_id": f"call {number}"}
        answer = hooks.hook("PreToolUse", **use)
        assert "continue" not in answer
        if answer:
            found.append(number)
        else:
            name, fields = result(number)
            hooks.hook(name, **use, **fields)
    assert found == refused
