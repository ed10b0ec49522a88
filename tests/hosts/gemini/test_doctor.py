"""`doctor` names the places where Gemini CLI runs without our hooks."""

import json

import pytest
from support.command_hooks import install


@pytest.fixture
def folder(sandbox):
    (sandbox.home / ".gemini").mkdir()
    install(sandbox, "gemini")
    return sandbox.home / ".gemini"


def doctor(sandbox, **env):
    process = sandbox.loopbreak("doctor", env=env)
    return process.returncode, " ".join(process.stdout.split())


@pytest.mark.parametrize(
    ("chosen", "variable", "is_lost"),
    [
        ("docker", "", True),
        ({"enabled": True, "command": "podman"}, "", True),
        (False, "docker", True),
        ("docker", "0", False),
    ],
)
def test_a_container_has_no_hooks(sandbox, folder, chosen, variable, is_lost):
    (sandbox.project / ".gemini").mkdir()
    (sandbox.project / ".gemini/settings.json").write_text(json.dumps({"tools": {"sandbox": chosen}}))
    status, said = doctor(sandbox, GEMINI_SANDBOX=variable)
    assert (status != 0, "in a container" in said) == (is_lost, is_lost)


def test_the_nearest_rule_decides_whether_a_folder_is_trusted(sandbox, folder):
    rules = {}
    for rule, is_trusted in [
        ({}, False),
        ({str(sandbox.home): "TRUST_PARENT"}, True),
        ({str(sandbox.project): "DO_NOT_TRUST"}, False),
    ]:
        rules.update(rule)
        (folder / "trustedFolders.json").write_text(json.dumps(rules))
        assert ("runs no hooks in" not in doctor(sandbox)[1]) == is_trusted
