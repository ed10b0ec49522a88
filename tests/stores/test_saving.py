"""A history in rows: whatever the steps do to it, the rows give it back, and a step writes few of them."""

import json
import random
from copy import deepcopy

import pytest

from loopbreak import Call, Result
from loopbreak.core import saving
from loopbreak.core.engine import Engine
from loopbreak.core.events import CallEnded, Reset
from loopbreak.core.general_profile import GENERAL
from loopbreak.core.saving import SavedHistory
from loopbreak.core.settings import Settings
from loopbreak.core.state import Agent, History

LIMITS = {"tools": [{"match": "Read", "max_calls": 10**6, "per": "conversation"}]}
AGENTS = ["", "a", "a/b", "\ud800\n", "*"]


def steps(count, agents=("",), seed=0):
    """Pairs of an agent and an event. Calls recur, some are forgotten by age, and now and then a reset comes."""
    chance, now = random.Random(seed), 1000
    for number in range(count):
        agent = chance.choice(agents)
        now += chance.choice([1] * 50 + [3000])
        if chance.random() < 0.03:
            yield agent, Reset("reset", agent or None)
        call = Call("Read", {"file_path": chance.randrange(12)}, id=f"call/{number}", agent=agent or None, t=now)
        yield agent, call
        yield agent, CallEnded(call, Result(chance.randrange(2), chance.random() < 0.3))


def apply(changes, rows):
    for key, row in changes.items():
        if key.endswith(saving.ALL_BELOW):
            for gone in [other for other in rows if other.startswith(key[:-1])]:
                del rows[gone]
        elif row is None:
            del rows[key]
        else:
            rows[key] = row


def content(history):
    """With the order of each table, which says what is forgotten first."""
    orders = {name: (list(agent.entries), list(agent.settled)) for name, agent in history.agents.items()}
    return json.loads(saving.dumps(history)), list(orders.items())


@pytest.mark.parametrize("way", ["kept", "copied", "loaded whole", "loaded for one agent", "loaded as needed"])
def test_the_rows_give_what_a_history_in_memory_has(way):
    engine, in_memory, saved, rows = Engine(Settings(LIMITS), GENERAL), History(), SavedHistory(), {}
    for number, (agent, event) in enumerate(steps(150, AGENTS)):
        if way == "copied":
            saved = saved.copy()
        elif way == "loaded whole":
            saved = SavedHistory(dict(sorted(rows.items())))
        elif way == "loaded for one agent" or (way == "loaded as needed" and number % 9 == 0):
            wanted = (saving.OUTLINE, saving.agent_prefix(agent))
            saved = SavedHistory({key: row for key, row in rows.items() if key.startswith(wanted)}, [agent])
        if not saved.has_loaded(agent):
            saved.load_agent(agent, {key: rows[key] for key in rows if key.startswith(saving.agent_prefix(agent))})
        assert engine.judge(saved.history, event).verdict == engine.judge(in_memory, event).verdict
        apply(saved.changes(), rows)
        assert saved.changes() == {}
    whole = SavedHistory(rows).history
    assert {key.split("/")[1] for key in rows if key.startswith("agent/")} <= {
        saving.agent_prefix(name).split("/")[1] for name in whole.agents
    }
    assert all(key.isascii() and key.isprintable() for key in rows)
    if "agent" not in way and "needed" not in way:  # There, old entries of the other agents stay until their own step.
        assert content(whole) == content(in_memory)
        assert saved.rows() == rows


def test_a_step_writes_as_little_at_call_500_as_at_call_10():
    engine, saved, written = Engine(Settings({}), GENERAL), SavedHistory(), []
    for number in range(500):
        call = Call("Read", {"file_path": number}, id=str(number), t=1000)
        engine.judge(saved.history, call)
        engine.judge(saved.history, CallEnded(call, Result(number)))
        written.append(sum(len(row or "") for row in saved.changes().values()))
    # Only the sketches of recent steps grow, until they are full.
    assert written[-1] < min(2 * written[10], 1.05 * written[150])


def test_a_copy_goes_its_own_way():
    engine, saved = Engine(Settings({}), GENERAL), SavedHistory()
    for _, event in steps(5):
        engine.judge(saved.history, event)
    saved.changes()
    before, copy = content(saved.history), saved.copy()
    for _, event in steps(9, seed=1):
        engine.judge(copy.history, event)
    assert copy.changes()
    assert content(saved.history) == content(SavedHistory(saved.rows()).history) == before


@pytest.mark.parametrize("garbage", ["", "{", "00000000", '000000002 {"@":"Entry","nonsense":1}', "000000002 7"])
def test_a_row_that_cannot_be_read_starts_over_alone(garbage):
    engine, saved = Engine(Settings({}), GENERAL), SavedHistory()
    calls = [Call("Bash", {"command": name}) for name in ("cat a", "cat b")]
    for call in calls * 2:
        engine.judge(saved.history, CallEnded(call, Result("No such file or directory", True)))
    rows = {**saved.changes(), f"agent//entries/{engine.describe(calls[0]).key}": garbage}
    saved = SavedHistory(rows)
    assert [engine.judge(saved.history, call).verdict.action for call in calls] == ["allow", "refuse"]
    assert saved.changes()


def test_a_history_whose_agent_has_no_notes_can_be_copied():
    """The skill tries a call out on a copy."""
    history = History(agents={"": Agent()})
    copy = deepcopy(history)
    copy.agents[""].calls += 1
    assert (history.agents[""].calls, copy.agents[""].calls) == (0, 1)
