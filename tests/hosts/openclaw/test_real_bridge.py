"""The plugin's JavaScript in Node, against a stand-in for OpenClaw: what is too slow to vary in the real one."""

import json
import shutil

import pytest
from support.commands import write
from support.sandbox import ROOT, installed

pytestmark = pytest.mark.real_programs

GUARDED = [False] * 2 + [True] * 5


@pytest.fixture
def plugin(sandbox):
    folder = shutil.copytree(ROOT / "plugins/openclaw", sandbox.root / "my plugins/loopbreak")
    (folder / "loopbreak").symlink_to(ROOT / "src/loopbreak")
    sandbox.env["PATH"] = str(sandbox.bin)
    return folder


def loop(sandbox, folder, *quirks):
    finished = sandbox.run(installed("node/bin/node"), ROOT / "tests/support/openclaw_stand_in.mjs", folder, *quirks)
    assert finished.returncode == 0, finished.stderr
    report = json.loads(finished.stdout)
    return report["blocked"], [line for line in report["warnings"] if "refused a call" not in line]


def engine(plugin, code):
    """Runs this code in place of the engine, and then the real one."""
    (plugin / "loopbreak").unlink()
    entry = ROOT / "src/loopbreak/hosts/entry.py"
    write(
        plugin / "loopbreak/hosts/entry.py", f"{code}\nimport runpy; runpy.run_path({str(entry)!r}, None, '__main__')"
    )


def program(file, body):
    write(file, f"#!/bin/sh\n{body}\n").chmod(0o755)


def offer_39(sandbox):
    sandbox.offer("python3", installed("python39/bin/python3"))


def test_python_39_will_do_and_refusals_go_on_where_there_is_no_abort(sandbox, plugin):
    offer_39(sandbox)
    blocked, (warning,) = loop(sandbox, plugin)
    assert blocked == GUARDED
    assert "cannot end the run" in warning


@pytest.mark.parametrize("how", ["path", "python-path"])
def test_a_newer_python_is_preferred(sandbox, plugin, how):
    offer_39(sandbox)
    if how == "path":
        sandbox.offer("python3.13", installed("python313/bin/python3"))
        (plugin / "python-path").write_text("/removed/since/python\n")
    else:
        (plugin / "python-path").write_text(f"{installed('python313/bin/python3')}\r\n")
    engine(plugin, "import sys; open('version', 'w').write(sys.version)")
    loop(sandbox, plugin)
    assert (sandbox.project / "version").read_text().startswith("3.13")


def test_with_no_python_it_says_so_once_and_lets_calls_through(sandbox, plugin):
    for name, body in {"python3": "echo 8", "python3.12": "exit 1"}.items():
        program(sandbox.bin / name, body)
    blocked, (warning,) = loop(sandbox, plugin)
    assert not any(blocked)
    assert "no Python 3.9 or newer" in warning


def test_an_interpreter_that_cannot_start_lets_calls_through(sandbox, plugin):
    (plugin / "python-path").write_text(str(plugin / "package.json"))
    blocked, (warning,) = loop(sandbox, plugin)
    assert not any(blocked)
    assert "package.json" in warning


def test_a_copy_without_the_engine_names_the_remedy(sandbox, plugin):
    offer_39(sandbox)
    (plugin / "loopbreak").unlink()
    blocked, (warning,) = loop(sandbox, plugin)
    assert not any(blocked)
    assert "run: loopbreak install openclaw" in warning


def test_in_a_clone_it_uses_the_clones_engine(sandbox):
    offer_39(sandbox)
    assert loop(sandbox, ROOT / "plugins/openclaw")[0] == GUARDED


def test_an_event_that_cannot_be_sent_may_have_been_the_fix(sandbox, plugin):
    offer_39(sandbox)
    assert loop(sandbox, plugin, "cyclic") == ([False] * 4 + [True] * 3, [])


@pytest.mark.parametrize(("xcode_select", "is_started"), [("exit 2", False), ("echo /Library/Developer", True)])
def test_the_macs_stub_is_not_started_without_the_developer_tools(sandbox, plugin, xcode_select, is_started):
    program(sandbox.bin / "python3", "echo > dialog; exit 1")
    program(sandbox.bin / "xcode-select", xcode_select)
    sandbox.env["PATH"] += f":{installed('python39/bin')}"
    assert loop(sandbox, plugin)[0] == GUARDED
    assert (sandbox.project / "dialog").exists() == is_started


def test_an_engine_that_ends_is_started_again(sandbox, plugin):
    offer_39(sandbox)
    engine(plugin, "import os\nif not os.path.exists('../died'): open('../died', 'w'); os._exit(1)")
    blocked, warnings = loop(sandbox, plugin)
    assert blocked == GUARDED
    assert warnings[0].startswith("loopbreak starts its engine again: the engine stopped")


def test_an_engine_that_keeps_ending_is_left_alone(sandbox, plugin):
    offer_39(sandbox)
    engine(plugin, "print(file=open('starts', 'a'), flush=True); raise SystemExit")
    blocked, (_, warning) = loop(sandbox, plugin)
    assert not any(blocked) and (sandbox.project / "starts").read_text() == "\n\n"
    assert warning.startswith("loopbreak is letting all calls through: the engine stopped")
