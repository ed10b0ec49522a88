"""Model-written loops and healthy look-alikes, most after public bug reports."""

import json

import pytest
from support.sandbox import ROOT

from loopbreak import Config
from loopbreak.scan.replay import replay

SCENARIOS = [json.loads(line) for line in (ROOT / "tests/scenarios.jsonl").read_text().splitlines()]
STRENGTH = {"remind": 1, "refuse": 2, "stop": 3}
DUE = {"warn_by": 1, "block_by": 2, "stop_by": 3}
FORBIDDEN = {"silent": 1, "no_block": 2, "no_stop": 3}


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario["id"])
def test_scenario(scenario):
    found = [(index, STRENGTH[verdict.action]) for index, verdict in replay(scenario["events"], Config())]
    [(kind, bound)] = scenario["expect"].items()
    if kind in FORBIDDEN:
        assert [index for index, strength in found if strength >= FORBIDDEN[kind]] == []
    else:
        assert any(index <= bound and strength >= DUE[kind] for index, strength in found)
        assert not any(index < 2 and strength > 1 for index, strength in found)
