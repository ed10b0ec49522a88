"""What a release stored, installed and documented keeps working. make_fixtures.py made the files in its folder."""

import inspect
import json
import pkgutil
import re
import shlex
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from langchain_core.messages import messages_from_dict
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai import DeferredToolResults
from pydantic_ai.messages import ModelMessagesTypeAdapter
from support import commands
from support.agent import fails, play
from support.redis_server import Server
from support.sandbox import ROOT
from upgrade import stories

from loopbreak import Config, Guard
from loopbreak.core import saving
from loopbreak.core.messages import REFUSAL_MARK
from loopbreak.frameworks.langchain import stop_verdict
from loopbreak.hosts import registry
from loopbreak.stores import RedisStore, SQLiteStore

NAMES = [json.loads(file.read_text("utf-8")) for file in sorted(Path(__file__).parent.glob("v*/names.json"))]
PYTHON_NAMES, FLAGS = (sorted({pair for each in NAMES for pair in each[kind].items()}) for kind in ("python", "flags"))
with_limits = pytest.mark.parametrize("release", ["0.2.0"])


@pytest.fixture
def store(sandbox, written):
    sandbox.store_file.parent.mkdir(parents=True)
    with closing(sqlite3.connect(sandbox.store_file)) as database:
        database.executescript(written("state.sql"))
    return SQLiteStore(sandbox.store_file)


def shape(value):
    """The paths of all keys."""
    if isinstance(value, dict):
        return {f"{key}.{below}" for key, item in value.items() for below in ("", *shape(item))}
    return set().union(*map(shape, value)) if isinstance(value, list) else set()


@pytest.fixture
def config(written, tmp_path):
    return Config.load(commands.write(tmp_path / "settings.toml", written("settings.toml")))


def test_a_file_with_every_setting_is_read_and_obeyed(config):
    assert play([fails(output="Exit code 127\nnpm: command not found")] * 5, Guard(config)) == "....X"
    assert play([fails("gh run view 7")] * 6, Guard(config)) == "......"


@pytest.mark.parametrize("name", stories.STORIES)
def test_a_story_ends_as_if_there_had_been_no_upgrade(store, name):
    start, end, settings = stories.STORIES[name]
    marks = play(end, Guard(Config(**settings), conversation=name, store=store))
    assert marks == play(start + end, **settings)[len(start) :]
    assert marks != play(end, **settings)


@with_limits
def test_a_limit_in_the_file_is_obeyed(config):
    assert play([stories.REFUND] * 2, Guard(config)) == ".X"


def assert_the_limits_hold(store):
    for name, (start, end, settings) in stories.LIMIT_STORIES.items():
        guard = Guard(Config(**settings), conversation=name, store=store)
        if name != "turn-limit":
            guard.reset()
        assert (name, play(end, guard)) == (name, "." * (len(end) - 1) + "X")
        assert "X" not in play(end, **settings) + play(start, **settings)


@with_limits
def test_limits_hold(store):
    assert_the_limits_hold(store)


def test_looking_leaves_the_file_to_older_workers_and_the_first_step_takes_it_from_them(store, sandbox):
    """Both releases keep their hands off a file whose format is above 1."""
    before = sandbox.store_file.read_bytes()
    assert store.incidents() and store.histories(0)["blocked"].agents and store.counts() == {}
    assert sandbox.store_file.read_bytes() == before
    play([fails()], Guard(store=store))
    with closing(sqlite3.connect(sandbox.store_file)) as database:
        assert database.execute("PRAGMA user_version").fetchone()[0] > 1


def test_every_history_moves_over_whole(store):
    before = store.histories(0)
    for name in before:
        store.update(name, lambda history: None)
    after = store.histories(0)
    assert all(history.agents for history in before.values())
    assert {name: json.loads(saving.dumps(history)) for name, history in after.items()} == {
        name: json.loads(saving.dumps(history)) for name, history in before.items()
    }


def test_status_shows_the_same_streaks_and_incidents(store, sandbox, written):
    then = json.loads(written("status.json"))
    now = json.loads(commands.run(sandbox, "status", "--json", "--limit", "100"))
    assert len(then["streaks"]) > 3 and len(then["incidents"]) > 3
    assert shape(now) >= shape(then)
    stuck_then, stuck_now = ({(one["conversation"], one["rule"]) for one in each["streaks"]} for each in (then, now))
    assert stuck_now >= stuck_then
    assert all(new.items() >= old.items() for new, old in zip(now["incidents"], then["incidents"], strict=True))
    assert "npm test" in commands.run(sandbox, "status")


def test_an_open_incident_is_continued_and_closed(store):
    (before,) = store.incidents("refused-twice")
    guard = Guard(conversation="refused-twice", store=store)
    play([fails()] * 2, guard)
    guard.reset()
    (after,) = store.incidents("refused-twice")
    assert (after["first"], after["action"], after["resolution"]) == (before["first"], "stop", "reset")


@pytest.mark.posix("it runs sh or its tools")
@pytest.mark.parametrize("host", stories.HOOK_FILES)
def test_its_hook_command_lines_go_on_with_the_streak(store, sandbox, written, host):
    paths = {"PYTHON": sys.executable, "SITE": str(ROOT / "src")}
    text = re.sub("PYTHON|SITE", lambda name: shlex.quote(paths[name[0]]), written(f"{host}-hooks.json"))
    file = commands.write(sandbox.home / stories.HOOK_FILES[host], text)
    before, _ = stories.failing_call(host, 3)
    (command,) = commands.registered(file)[before["hook_event_name"]]
    assert REFUSAL_MARK in sandbox.run("sh", "-c", command, input=json.dumps(before)).stdout
    commands.run(sandbox, "unstick", f"{host}:old")
    before, _ = stories.failing_call(host, 4)
    assert sandbox.run("sh", "-c", command, input=json.dumps(before)).stdout == ""
    commands.run(sandbox, "install", host)
    assert set(commands.registered(file)) == set(registry.installer(host).events)
    assert ("LOOPBREAK_RUN" in file.read_text()) == (host == "gemini")
    commands.run(sandbox, "uninstall", host)
    assert "entry.py" not in file.read_text()


@pytest.fixture
def server(tmp_path, written):
    server, data = Server(tmp_path), json.loads(written("redis.json"))
    server.start()
    for key, fields in data["hashes"].items():
        server.client.hset(key, mapping=fields)
        if "server" in fields:  # As if this very server had taken the write.
            server.client.hset(key, "server", server.client.info("server")["run_id"])
    server.client.zadd("loopbreak:incidents", data["index"])
    yield server
    server.stop()


@pytest.mark.real_programs
def test_redis_data_goes_on_and_is_taken_from_older_workers(server):
    store = RedisStore(server.url, timeout=60)
    (incident,) = json.loads(server.client.hget("loopbreak:incidents:chat", "data"))
    assert incident in store.incidents()
    assert play([fails()] * 2, Guard(conversation="chat", store=store)) == "XS"
    assert [one["action"] for one in store.incidents("chat")] == ["stop"]
    fields = server.client.hgetall("loopbreak:history:chat")
    assert int(fields[b"format"]) > 1 and not fields.keys() & {b"data", b"agent:"}


@pytest.mark.real_programs
@with_limits
def test_redis_has_the_same_limits_and_histories_as_sqlite(server, store):
    in_redis = RedisStore(server.url, timeout=60)
    for name, (_, end, settings) in stories.STORIES.items():
        marks = [play(end, Guard(Config(**settings), conversation=name, store=each)) for each in (in_redis, store)]
        assert marks[0] == marks[1], name
    assert_the_limits_hold(in_redis)


def saver_with(text):
    saved, saver = json.loads(text), InMemorySaver()
    checkpoint = saved["checkpoint"]
    checkpoint["channel_values"]["messages"] = messages_from_dict(checkpoint["channel_values"]["messages"])
    saver.put(stories.THREAD, checkpoint, saved["metadata"], checkpoint["channel_versions"])
    return saver


def test_a_langgraph_thread_goes_on_from_its_checkpoint(written):
    ran = []
    result = stories.stuck_graph(saver_with(written("checkpoint.json")), ran, "new").invoke(None, stories.THREAD)
    assert (ran, stop_verdict(result).rule) == ([], "repeated-failure")


@with_limits
def test_a_langgraph_thread_keeps_its_streak_and_its_limits(written):
    saver, ran = saver_with(written("checkpoint-with-limits.json")), []
    result = stories.limited_graph(saver, ran, "new", stories.AFTER_PAUSE).invoke(None, stories.THREAD)
    assert (ran, str(result["messages"]).count(REFUSAL_MARK)) == ([], 2)
    stories.limited_graph(saver, ran, "next", stories.AFTER_PAUSE).invoke({"messages": ["Again."]}, stories.THREAD)
    assert ran == ["deploy"]


@with_limits
def test_a_paused_run_of_pydantic_ai_keeps_its_streak_and_its_limits(written):
    messages, ran = ModelMessagesTypeAdapter.validate_json(written("pydantic-ai.json")), []
    approval = DeferredToolResults(approvals={"old3": True})
    agent = stories.limited_agent(ran, "new", stories.AFTER_PAUSE)
    result = agent.run_sync(message_history=messages, deferred_tool_results=approval)
    assert (ran, str(result.new_messages()).count(REFUSAL_MARK)) == ([], 2)


@pytest.mark.parametrize(("name", "parameters"), PYTHON_NAMES)
def test_a_documented_name_takes_its_arguments(name, parameters):
    value = pkgutil.resolve_name(name)
    assert callable(value)
    if parameters:
        words, signature = parameters.split(), inspect.signature(value)
        in_order = [word for word in words if word[0] != "*"]
        assert list(signature.parameters)[: len(in_order)] == in_order
        signature.bind(*in_order, **{word[1:]: None for word in words if word[0] == "*"})


@pytest.mark.parametrize(("command", "flags"), FLAGS)
def test_a_command_has_its_flags(sandbox, command, flags):
    assert set(re.findall(r"--?[a-z-]+", commands.run(sandbox, command, "--help"))) >= set(flags.split())


def test_scan_prints_its_json_keys(sandbox, monkeypatch, written):
    monkeypatch.chdir(sandbox.project)
    commands.write(sandbox.project / "run.json", json.dumps(stories.TRACE))
    now = json.loads(commands.run(sandbox, "scan", "--json", "--details", "run.json"))
    assert shape(now) >= shape(json.loads(written("names.json"))["scan"])
