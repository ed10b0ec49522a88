"""`doctor` names the places where Gemini CLI runs without our hooks."""

import json

import pytest
from support.command_hooks import install
from support.commands import run

from loopbreak.installers import trial
from loopbreak.installers.base import Diagnosis


@pytest.fixture
def folder(sandbox):
    (sandbox.home / ".gemini").mkdir()
    install(sandbox, "gemini")
    return sandbox.home / ".gemini"


@pytest.fixture
def doctor(sandbox, monkeypatch):
    """The test loop, which takes a process for each event, is shown in tests/cli."""
    monkeypatch.chdir(sandbox.project)
    monkeypatch.setattr(trial, "run", lambda *_: Diagnosis("ok", "The test loop was left out."))
    return lambda status=0, **env: " ".join(run(sandbox, "doctor", status=status, env=env).split())


@pytest.mark.parametrize(
    ("chosen", "variable", "is_lost"),
    [
        ("docker", "", True),
        ({"enabled": True, "command": "podman"}, "", True),
        (False, "docker", True),
        ("docker", "0", False),
    ],
)
def test_a_container_has_no_hooks(sandbox, folder, doctor, chosen, variable, is_lost):
    (sandbox.project / ".gemini").mkdir()
    (sandbox.project / ".gemini/settings.json").write_text(json.dumps({"tools": {"sandbox": chosen}}))
    assert ("in a container" in doctor(int(is_lost), GEMINI_SANDBOX=variable)) == is_lost


def test_the_nearest_rule_decides_whether_a_folder_is_trusted(sandbox, folder, doctor):
    rules = {}
    for rule, is_trusted in [
        ({}, False),
        ({str(sandbox.home): "TRUST_PARENT"}, True),
        ({str(sandbox.project): "DO_NOT_TRUST"}, False),
    ]:
        rules.update(rule)
        (folder / "trustedFolders.json").write_text(json.dumps(rules))
        assert ("runs no hooks in" not in doctor()) == is_trusted
