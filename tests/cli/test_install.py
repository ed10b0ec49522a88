"""`install` and `uninstall`, as far as they need no real host."""

import json
import os
import re
import shlex
import shutil
import sys

import pytest
from support.commands import registered, snapshot, write
from support.sandbox import WINDOWS

from loopbreak.hosts.codex import live as codex
from loopbreak.hosts.gemini import live as gemini
from loopbreak.installers import bundle, command_hooks, trial
from loopbreak.installers.base import Diagnosis

FILES = {"codex": ".codex/hooks.json", "gemini": ".gemini/settings.json"}
EVENTS = {"codex": codex.EVENTS, "gemini": gemini.EVENTS}
THEIRS = {"hooks": [{"type": "command", "command": "echo mine"}]}
USUAL = json.dumps({"é": 1.0, "hooks": {"SessionStart": [THEIRS], "Other": [THEIRS]}}, indent=4, ensure_ascii=False)

each_host = pytest.mark.parametrize("host", FILES)


def ending(host):
    return f"' {host}; exit 0" if WINDOWS else f" {host} || true"


@pytest.fixture(autouse=True)
def no_test_loop(monkeypatch):
    """These tests are about files. test_install_failures.py and test_doctor.py run the loop."""
    with monkeypatch.context() as patch:
        patch.setattr(trial, "run", lambda *_: Diagnosis("ok", "The test loop was left out."))
        yield patch.undo


@each_host
def test_it_registers_each_event_once_and_keeps_the_users_hooks(loopbreak, sandbox, host):
    file = write(sandbox.home / FILES[host], USUAL)
    loopbreak("install", host)
    once = snapshot(sandbox.home)
    assert "done" not in loopbreak("install", host).split()
    assert snapshot(sandbox.home) == once
    commands = registered(file)
    assert commands.pop("Other") == [commands["SessionStart"].pop(0)] == ["echo mine"]
    assert commands.keys() == set(EVENTS[host])
    for (command,) in commands.values():
        assert command.endswith(f"loopbreak/hosts/entry.py{ending(host)}")


@each_host
@pytest.mark.parametrize(
    "content",
    [
        USUAL,
        USUAL.replace("\n", "\r\n").replace("    ", "\t") + "\r\n\r\n",
        json.dumps(json.loads(USUAL), separators=(",", ":")),
        "\ufeff" + USUAL,
        "",
        " \n",
        "{}",
        "{\n}\n",
        '{"hooks": {}}',
        '{"hooks": {"SessionStart": [], "Other": []}, "empty": {}}',
        '{"a": 1, "a": 2, "big": 1e999, "long": 0.10000000000000000001, "escaped": "\\ud800\\/"}',
    ],
)
def test_uninstall_gives_back_the_same_bytes(loopbreak, sandbox, host, content):
    file = write(sandbox.home / FILES[host], content)
    file.chmod(0o600)
    before = snapshot(sandbox.home)
    has_mark = content.startswith("\ufeff")
    assert ("byte order mark" in loopbreak("install", host, status=int(has_mark))) == has_mark
    assert registered(file).keys() >= set(EVENTS[host])
    assert WINDOWS or file.stat().st_mode & 0o777 == 0o600
    loopbreak("uninstall")
    assert snapshot(sandbox.home) == before


@each_host
def test_uninstall_removes_the_file_and_folder_that_install_made(loopbreak, sandbox, host):
    loopbreak("install", host)
    loopbreak("uninstall", host)
    assert snapshot(sandbox.home) == {}
    assert not (sandbox.home / FILES[host]).parent.exists()
    assert "Not installed." in loopbreak("uninstall", host)


def test_comments_in_geminis_settings_survive(loopbreak, sandbox):
    content = '// mine\n{\n  "url": "http://x/*y", /* why */\n  "hooks": {\n    // none yet\n  } // last\n}\n'
    file = write(sandbox.home / FILES["gemini"], content)
    loopbreak("install", "gemini")
    assert all(comment in file.read_text() for comment in ("// mine", "/* why */", "// none yet", "} // last"))
    loopbreak("doctor", "gemini")
    loopbreak("uninstall", "gemini")
    assert file.read_text() == content


def test_comments_that_the_user_added_among_our_hooks_survive(loopbreak, sandbox):
    file = sandbox.home / FILES["gemini"]
    loopbreak("install", "gemini")
    text = file.read_text().replace('"BeforeTool": [', '"BeforeTool": [ // slow on NFS', 1)
    file.write_text(text.replace('"timeout":', '/* was 5 s */ "timeout": // ask Ops\n', 1))
    loopbreak("uninstall", "gemini")
    left = file.read_text()
    assert re.findall(r"/[/*].*", left) == ["/* was 5 s */", "// ask Ops", "// slow on NFS"]
    assert json.loads(re.sub(r"/[/*].*", "", left)) == {}


def test_a_file_keeps_its_hard_links(loopbreak, sandbox):
    file, twin = write(sandbox.home / FILES["codex"], USUAL), sandbox.home / "dotfiles.json"
    twin.hardlink_to(file)
    loopbreak("install", "codex")
    assert registered(twin).keys() >= set(EVENTS["codex"])
    loopbreak("uninstall", "codex")
    assert (twin.samefile(file), twin.read_text()) == (True, USUAL)


@pytest.mark.posix("it needs owners or permission bits")
def test_a_file_keeps_its_owner(loopbreak, sandbox):
    file = write(sandbox.home / FILES["codex"], USUAL)
    # Only root can give a file away. Anyone else can give it to another of their groups.
    owner = (4242, 4243) if os.getuid() == 0 else (os.getuid(), max(os.getgroups() or [os.getgid()]))
    os.chown(file, *owner)
    for command in ("install", "uninstall"):
        loopbreak(command, "codex")
        assert (file.stat().st_uid, file.stat().st_gid) == owner


@each_host
def test_what_the_user_changed_after_install_stays(loopbreak, sandbox, host):
    file = sandbox.home / FILES[host]
    loopbreak("install", host)
    settings = json.loads(file.read_text())
    first, second = EVENTS[host][:2]
    settings["hooks"][first][0]["hooks"][0]["timeout"] = 77
    settings["hooks"][first][0]["hooks"] += THEIRS["hooks"]
    settings["hooks"][second].append(THEIRS)
    file.write_text(edited := json.dumps({**settings, "theme": "dark"}))
    loopbreak("install", host)
    assert file.read_text() == edited
    assert ("some of your own move up" in loopbreak("uninstall")) == (host == "codex")
    assert json.loads(file.read_text()) == {"hooks": {first: [THEIRS], second: [THEIRS]}, "theme": "dark"}


def test_hooks_of_an_earlier_install_are_updated_in_place(loopbreak, sandbox):
    old = {"hooks": [{"type": "command", "command": "'/o ld/python' '/o ld/loopbreak/hosts/entry.py' codex || true"}]}
    file = write(
        sandbox.home / FILES["codex"], json.dumps({"hooks": {"PreToolUse": [old, THEIRS, old], "Gone": [old]}})
    )
    loopbreak("install", "codex")
    commands = registered(file)
    assert commands["PreToolUse"] == [*commands["PostToolUse"], "echo mine"]
    assert "/o ld/" not in file.read_text()


@pytest.mark.parametrize(
    ("host", "content", "cause"),
    [
        ("gemini", '{\n  "a": 1,\n}', "line 3" if sys.version_info < (3, 13) else "line 2"),
        ("gemini", "[]", "does not hold a JSON object"),
        ("gemini", '{"hooks": []}', '"hooks" that is not an object'),
        ("gemini", '{"hooks": {"BeforeTool": {}}}', '"hooks.BeforeTool" that is not a list'),
        ("gemini", "{}".encode("utf-16"), "not UTF-8"),
        ("gemini", "[" * 100_000, "nested too deeply"),
        ("codex", "{} // Codex takes no comments", "not valid JSON"),
        ("claude-code", '{"theme": ', "not valid JSON"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_parsed_is_left_alone_and_the_other_hosts_go_on(loopbreak, sandbox, host, content, cause):
    file = write(sandbox.home / FILES.get(host, ".claude/settings.json"), content)
    before = snapshot(file.parent)
    output = loopbreak("install", host, "openclaw", status=1)
    assert str(file) in output and cause in output
    assert snapshot(file.parent) == before
    assert [folder.name for folder in (sandbox.home / ".local/share/loopbreak").iterdir()] == ["openclaw"]


def test_uninstall_leaves_a_file_that_has_been_broken_since(loopbreak, sandbox):
    loopbreak("install", "gemini")
    file = sandbox.home / FILES["gemini"]
    file.write_text(broken := file.read_text() + "}")
    assert "not valid JSON" in loopbreak("uninstall", status=1)
    assert file.read_text() == broken


def test_a_read_only_file_is_left_alone(loopbreak, sandbox, monkeypatch):
    file = write(sandbox.home / FILES["gemini"], USUAL)
    file.chmod(0o444)
    # Root may write anything.
    monkeypatch.setattr(os, "access", lambda path, mode: bool(os.stat(path).st_mode & mode << 6))
    assert f"{file} is read-only" in loopbreak("install", "gemini", status=1)
    assert snapshot(sandbox.home).keys() == {FILES["gemini"]} and file.read_text() == USUAL


@pytest.mark.posix("it makes symbolic links")
def test_a_linked_file_stays_a_link(loopbreak, sandbox):
    target = write(sandbox.home / "dotfiles/gemini.json", USUAL)
    link = sandbox.home / FILES["gemini"]
    link.parent.mkdir()
    link.symlink_to(target)
    loopbreak("install", "gemini")
    assert link.is_symlink() and "BeforeTool" in registered(target)
    loopbreak("uninstall")
    assert link.is_symlink() and target.read_text() == USUAL


def test_a_dry_run_shows_the_changes_and_makes_none(loopbreak, sandbox):
    hosts = ("claude-code", "openclaw", "codex", "gemini")
    output = loopbreak("install", "--dry-run", *hosts)
    assert list(sandbox.home.iterdir()) == []
    assert f"register hooks in {sandbox.home / FILES['codex']}" in output and f"entry.py{ending('gemini')}" in output
    loopbreak("install", *hosts)
    installed = snapshot(sandbox.home)
    assert loopbreak("uninstall", "--dry-run").count("would") == len(hosts)
    assert snapshot(sandbox.home) == installed


def test_it_finds_agents_by_their_program_or_their_folder(loopbreak, sandbox):
    assert "found no coding agent" in loopbreak("install", status=1)
    (sandbox.root / "true.cmd").write_text("@exit 0")
    sandbox.offer("codex", shutil.which("true") or sandbox.root / "true.cmd")
    (sandbox.home / ".gemini").mkdir()
    output = loopbreak("install")
    assert [line for line in output.splitlines() if not line.startswith(" ")][:-1] == ["Codex", "Gemini CLI"]
    assert "is not one of" in loopbreak("install", "cursor", status=2)


def test_the_hosts_own_variables_choose_their_folders(loopbreak, sandbox):
    places = {name: sandbox.root / name for name in ("CODEX_HOME", "GEMINI_CLI_HOME", "XDG_DATA_HOME")}
    loopbreak("install", "codex", "gemini", "openclaw", env={name: str(place) for name, place in places.items()})
    assert "PreToolUse" in registered(places["CODEX_HOME"] / "hooks.json")
    assert "BeforeTool" in registered(places["GEMINI_CLI_HOME"] / FILES["gemini"])
    assert (places["XDG_DATA_HOME"] / "loopbreak/openclaw/index.js").exists()
    assert snapshot(sandbox.home) == {}


@pytest.mark.posix("it runs sh or its tools")
def test_an_odd_path_stays_one_word_and_a_missing_python_blocks_nothing(loopbreak, sandbox, monkeypatch, no_test_loop):
    no_test_loop()
    odd = sandbox.root / 'it\'s $HOME; `touch oops` "é"'
    odd.mkdir()
    (odd / "python").symlink_to(sys.executable)
    shutil.copytree(bundle.PACKAGE, odd / "loopbreak")
    monkeypatch.setattr(sys, "executable", str(odd / "python"))
    monkeypatch.setattr(command_hooks, "PACKAGE", odd / "loopbreak")
    loopbreak("install", "gemini")
    assert "refused at try 3" in loopbreak("doctor", "gemini")
    (command,) = registered(sandbox.home / FILES["gemini"])["BeforeTool"]
    assert "$HOME" not in command, "Gemini CLI would expand it"
    shutil.rmtree(odd)
    assert sandbox.run("sh", "-c", command).returncode == 0
    assert not (sandbox.project / "oops").exists()
    loopbreak("uninstall")
    assert snapshot(sandbox.home) == {}


@pytest.mark.posix("it runs sh or its tools")
def test_trust_steps_are_told_and_not_taken(loopbreak, sandbox):
    spy = write(sandbox.bin / "openclaw", '#!/bin/sh\necho "$@" >> "$HOME/asked"\n')
    spy.chmod(0o755)
    output = loopbreak("install", "codex", "openclaw")
    assert "Hooks need review" in output
    assert f"openclaw plugins install {sandbox.home}/.local/share/loopbreak/openclaw\n" in output
    assert {name for name in snapshot(sandbox.home) if not name.startswith(".local")} == {FILES["codex"], "asked"}
    assert (sandbox.home / "asked").read_text() == "--version\n"


def test_openclaws_plugin_carries_the_engine_and_no_more(loopbreak, sandbox):
    loopbreak("install", "openclaw")
    plugin = sandbox.home / ".local/share/loopbreak/openclaw"
    assert (plugin / "python-path").read_text() == f"{sys.executable}\n"
    assert not {"cli", "scan", "install", "transcripts", "redis"} & {item.stem for item in plugin.rglob("*")}
    assert not any(item.is_symlink() for item in plugin.rglob("*"))


def test_openclaw_is_told_of_each_step_that_is_left(loopbreak, sandbox):
    loopbreak("install", "openclaw")
    ours, theirs = sandbox.home / ".local/share/loopbreak/openclaw", sandbox.home / ".openclaw/extensions/loopbreak"
    shutil.copytree(ours, theirs)
    assert "Already installed." in loopbreak("install", "openclaw")
    (theirs / "index.js").write_text("// an older version")
    assert f"openclaw plugins install {shlex.quote(str(ours))} --force" in loopbreak("install", "openclaw")
    config = write(
        theirs.parent.parent / "openclaw.json", '{"plugins": {"entries": {"loopbreak": {"enabled": false}}}}'
    )
    assert "openclaw plugins enable loopbreak" in loopbreak("install", "openclaw", status=1)
    config.write_text(f"{{plugins: {{load: {{paths: ['{ours}']}}}}}}")
    assert "openclaw plugins uninstall loopbreak" in loopbreak("uninstall", "openclaw")
    assert ours.exists(), "OpenClaw still links to it"
    config.write_text("{}")
    assert "openclaw plugins uninstall loopbreak" in loopbreak("uninstall", "openclaw")
    assert not ours.exists() and theirs.exists()


def test_without_claudes_program_the_user_gets_the_slash_commands(loopbreak, sandbox):
    output = loopbreak("install", "claude-code")
    assert f"/plugin marketplace add {sandbox.home / '.local/share/loopbreak/claude-code'}" in output
    assert "/plugin install loopbreak@loopbreak" in output
    loopbreak("uninstall")
    assert snapshot(sandbox.home) == {}
