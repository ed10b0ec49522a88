import os

import pytest
from support.sandbox import Sandbox

HOSTS = ("CLAUDE", "CODEX_", "COPILOT_", "GEMINI_", "OPENCLAW_", "OPENCODE_")


@pytest.fixture(autouse=True)
def throw_away_home(tmp_path_factory, monkeypatch):
    """No test reads or writes the real user's settings or state."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    for name in list(os.environ):
        if name.startswith(("XDG_", "LOOPBREAK_", "ANTHROPIC_", "OPENAI_", *HOSTS)):
            monkeypatch.delenv(name)


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)
