"""Codex's recordings, written by the tests."""

import json

from support.command_hooks import scan
from support.transcripts import codex_record


def test_a_web_search_has_its_arguments_in_its_action(sandbox):
    search = {"type": "web_search_call", "status": "completed", "action": {"type": "search", "query": "uv lock"}}
    records = [codex_record("session_meta", {"id": "s1"}), codex_record("response_item", search)]
    file = sandbox.root / "rollout.jsonl"
    file.write_text("\n".join(map(json.dumps, records)))
    said = sandbox.loopbreak("scan", file).stderr
    assert ("arguments" in said, "lacks this call's result" in said) == (False, True)
    assert scan(sandbox, file)[0]["calls"] == 1
