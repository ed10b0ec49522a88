"""What every store must do, and the means to test one."""

import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from loopbreak import Call, Config, Guard, Result

WORKER = Path(__file__).with_name("store_worker.py")
DAY = 24 * 3600
CAUGHT = ["allow", "allow", "refuse"]
UNGUARDED = ["allow", "allow", "allow"]
ODD_NAMES = ["", "a\0b", "a\0c", "a", "\ud800", "\\ud800", "\udc80", "😀", "' OR 1 --", "%", "*", "1", "01", "a\nb"]


def attempt(guard, command="npm test", output="Exit code 1", **keywords):
    """One try of a failing command."""
    call = Call("Bash", {"command": command}, **keywords)
    verdict = guard.before(call)
    if verdict.action == "allow":
        guard.after(call, Result(output, failed=True))
    return verdict.action


def loop(store, conversation="chat", tries=3, config=None, **keywords):
    """Each try has a guard of its own, so all that it knows comes from the store."""
    return [attempt(Guard(config, conversation=conversation, store=store), **keywords) for _ in range(tries)]


def reads_in_turn(guard, agents):
    calls = [Call("Read", {"file_path": "a"}, agent=f"agent {number}") for number in range(agents)]
    return [guard.after(call, Result("the same")).action for call in calls]


def faults(caplog):
    return [record.getMessage() for record in caplog.records if "after a fault" in record.getMessage()]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)


def incident(**fields):
    now = time.time()
    usual = {"event": "LOOP_DETECTED", "conversation": "chat", "agent": None, "rule": "repeated-failure"}
    usual |= {"label": "npm test", "action": "refuse", "count": 2, "first": now, "last": now, "resolution": None}
    return usual | fields


def calls_counted(store, conversation="chat"):
    return store.update(conversation, lambda history: history.results)


@contextmanager
def workers(address, jobs, python=sys.executable):
    """Processes that all begin at once. Each prints a line for each call that it has finished counting."""
    flags = ["-I"] if "://" in str(address) else ["-I", "-S"]
    with ExitStack() as stack:
        started = []
        for job in jobs:
            command = [python, *flags, WORKER, address, str(job)]
            started.append(stack.enter_context(subprocess.Popen(command, stdin=-1, stdout=-1, text=True)))
            stack.callback(started[-1].kill)
        assert [process.stdout.readline() for process in started] == ["ready\n"] * len(started)
        for process in started:
            process.stdin.close()
        yield started


def finished(processes):
    return sum(process.stdout.read().count("\n") for process in processes)


class StoreSuite:
    """A subclass provides the fixtures `address` and `connect`, which makes another store on the same data."""

    @pytest.fixture
    def store(self, connect):
        return connect()

    def test_a_loop_is_caught_across_stores(self, connect):
        assert [attempt(Guard(conversation="chat", store=connect())) for _ in range(3)] == CAUGHT

    def test_conversations_are_kept_apart(self, store):
        loop(store, "one")
        assert loop(store, "two") == CAUGHT

    def test_a_reset_reaches_every_guard_and_closes_the_incident(self, store, connect):
        loop(store)
        Guard(conversation="chat", store=connect()).reset()
        assert loop(store) == CAUGHT
        assert [found["resolution"] for found in store.incidents()] == [None, "reset"]

    def test_one_loop_is_one_incident_at_its_strongest_step(self, store):
        assert loop(store, tries=6)[-2:] == ["stop", "refuse"]
        (found,) = store.incidents("chat")
        assert (found["event"], found["label"], found["action"]) == ("LOOP_DETECTED", "npm test", "stop")
        assert found["first"] < found["last"]

    def test_details_are_kept_on_request_and_shown_only_once_there_is_an_incident(self, store):
        config = Config(details=True)
        loop(store, tries=2, config=config, output="no such script")
        assert store.incidents() == []
        loop(store, tries=1, config=config)
        (found,) = store.incidents()
        assert (found["arguments"], found["error"]) == ('{"command": "npm test"}', "no such script")

    def test_resolving_drops_drafts_and_does_not_count_them(self, store):
        store.record(incident(action=None, error="from before"))
        assert store.resolve("chat", "done") == 0
        store.record(incident())
        assert "error" not in store.incidents()[0]

    def test_incidents_come_newest_first_up_to_the_limit(self, store):
        now = time.time()
        for age, conversation in [(3, "a"), (1, "b"), (4, "c"), (2, "a"), (5, "b")]:
            store.record(incident(conversation=conversation, label=f"age {age}", last=now - age))
        assert [found["label"] for found in store.incidents(limit=3)] == ["age 1", "age 2", "age 3"]
        assert [found["label"] for found in store.incidents("b")] == ["age 1", "age 5"]
        assert store.incidents(limit=0) == store.incidents("nobody") == []

    @pytest.mark.parametrize("limit", [-1, "3", None])
    def test_a_bad_limit_is_named(self, store, limit):
        with pytest.raises(ValueError, match="limit"):
            store.incidents(limit=limit)

    def test_resolving_picks_by_agent(self, store):
        for agent, label in [(None, "make"), (None, "npm test"), ("helper", "make")]:
            store.record(incident(agent=agent, label=label))
        assert store.resolve("chat", "first", agent="") == 2
        assert store.resolve("chat", "second", agent="helper") == 1
        assert store.resolve("other", "never") == 0
        assert store.resolve("chat", "third") == 0
        assert {(found["agent"], found["label"]): found["resolution"] for found in store.incidents()} == {
            (None, "make"): "first",
            ("helper", "make"): "second",
            (None, "npm test"): "first",
        }

    def test_old_incidents_go(self, store):
        store.record(incident(conversation="a", last=time.time() - 91 * DAY))
        store.record(incident(conversation="b", last=time.time() - 89 * DAY))
        assert [found["conversation"] for found in store.incidents()] == ["b"]

    def test_odd_names_come_back_as_they_were_and_stay_distinct(self, store, caplog):
        for name in ODD_NAMES:
            assert loop(store, name, agent=name[:3]) == CAUGHT, repr(name)
            assert len(store.incidents(name)) == 1
        for name in ODD_NAMES:
            store.record(incident(conversation="labels", label=name, agent=name))
            assert store.incidents("labels")[0]["label"] == store.incidents(name)[0]["conversation"] == name
            assert store.resolve("labels", name + ".", agent=name) == 1
        assert faults(caplog) == []

    def test_a_change_that_raises_saves_nothing(self, store):
        def change(history):
            history.results = 99
            raise KeyError("midway")

        loop(store, tries=1)
        with pytest.raises(KeyError):
            store.update("chat", change)
        assert calls_counted(store) == 1

    @pytest.mark.parametrize(("threads", "conversations"), [(32, 1), (200, 200)])
    def test_threads_lose_no_count(self, store, caplog, threads, conversations):
        together = threading.Barrier(threads)

        def work(thread):
            guard = Guard(conversation=str(thread % conversations), store=store)
            call = Call("read", {"page": thread})
            together.wait()
            guard.before(call)
            guard.after(call, Result(thread))

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, range(threads)))
        assert faults(caplog) == []
        assert sum(calls_counted(store, str(number)) for number in range(conversations)) == threads

    def test_seventy_agents_that_take_turns_are_all_guarded(self, store):
        guard = Guard(conversation="chat", store=store)
        assert [reads_in_turn(guard, 70).count("remind") for _ in range(3)] == [0, 0, 70]

    def test_an_agent_that_was_forgotten_does_not_come_back(self, store):
        assert loop(store, agent="helper") == CAUGHT
        Guard(conversation="chat", store=store).reset(agent="helper")
        assert loop(store, agent="helper") == CAUGHT

    def test_a_fault_in_one_worker_may_hide_the_fix_from_another(self, store, connect):
        loop(store, tries=2)
        broken = Config(tools=[{"match": "fix", "failed": lambda output: 1 / 0}])
        Guard(broken, conversation="chat", store=connect()).after(Call("fix", {}), Result("done"))
        assert loop(store) == CAUGHT

    def test_a_store_that_was_closed_has_lost_nothing_and_opens_again(self, connect):
        with connect() as store:
            loop(store, tries=2)
        store.close()
        assert loop(store, tries=1) == ["refuse"]

    def test_workers_that_take_turns_see_each_others_steps(self, connect):
        stores, alone, chance, actions = [connect(), connect()], Guard(), random.Random(0), []
        for _ in range(60):
            agent, shared = chance.choice([None, "a", "b"]), Guard(conversation="chat", store=chance.choice(stores))
            actions.append(attempt(shared, agent=agent))
            assert actions[-1] == attempt(alone, agent=agent)
        assert "refuse" in actions

    def test_a_worker_that_is_alone_decodes_nothing_again(self, store, connect):
        def entry(store):
            return store.update("chat", lambda history: next(iter(history.agents[""].entries.values())))

        loop(store, tries=1)
        assert entry(store) is entry(store)
        earlier = entry(store)
        loop(connect(), tries=1)
        assert entry(store) is not earlier

    def test_a_forgotten_agent_that_this_worker_never_loaded_does_not_come_back(self, store, connect):
        for agent in ("a*", "ab"):
            loop(store, agent=agent, tries=1)
        connect().update("chat", lambda history: history.agents.pop("a*"))
        loop(store, agent="a*", tries=1, command="make")
        assert {name: len(agent.entries) for name, agent in store.history("chat").agents.items()} == {"a*": 1, "ab": 1}

    def test_each_tools_calls_are_counted(self, store, connect):
        for each in (store, connect()):
            each.count("a\t\ud800", {"calls": 2, "refuse": 1})
        loop(store)
        assert store.counts() == {"a\t\ud800": {"calls": 4, "refuse": 2}, "Bash": {"calls": 3, "refuse": 1}}
        assert store.counts(time.time() + DAY) == {}

    def test_a_clock_that_is_a_year_ahead_for_a_while_deletes_nothing(self, store, monkeypatch):
        for conversation in ("chat", "another"):
            loop(store, conversation)
        store.resolve("chat", "done")
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda real=time.time: real() + 365 * DAY)
            for conversation in ("chat", "new", "newer"):
                loop(store, conversation)
        assert [found["conversation"] for found in store.incidents()[3:]] == ["another", "chat"]
        assert loop(store, "another", tries=1) == ["refuse"]

    def test_eight_processes_on_one_conversation_lose_no_count(self, store, address):
        with workers(address, [10] * 8) as processes:
            assert finished(processes) == 80
        assert calls_counted(store) == 80
