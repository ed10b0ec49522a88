"""A coding agent with no plugin of ours, behind the real proxy."""

import json

import pytest
from support.litellm_proxy import KEY
from support.opencode import Opencode

from loopbreak.wire.message import STOP_TEXT

pytestmark = pytest.mark.real_programs


def test_its_failures_are_seen_without_a_flag(provider, example, sandbox):
    opencode = Opencode(sandbox)
    settings = json.loads((opencode.folder / "opencode.json").read_text())["provider"]
    settings["mock"] |= {"options": {"baseURL": f"{example.url}/v1", "apiKey": KEY}, "models": {"gpt": {}}}
    opencode.configure(provider=settings, model="mock/gpt")
    provider.script([("read", {"filePath": str(sandbox.project / "gone.txt")})] * 8)
    done = opencode.command("run", "--title", "A test", "Do it.")
    opencode.close()
    results = [item.text for item in provider.requests[-1] if item.kind == "result"]
    assert [text.startswith("File not found") for text in results] == [True] * 2 + [False] * 2
    assert STOP_TEXT in done.stdout
