"""The Redis store, on a real redis-server."""

import gc
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis.asyncio
from support.examples import programs
from support.redis_server import Server
from support.stores import (
    CAUGHT,
    DAY,
    UNGUARDED,
    StoreSuite,
    calls_counted,
    faults,
    finished,
    loop,
    wait_until,
    workers,
)

from loopbreak import Config, Guard
from loopbreak.stores import RedisStore

pytestmark = pytest.mark.real_programs


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path)
    server.start()
    yield server
    server.stop()


@pytest.fixture
def store(server):
    return RedisStore(server.url, timeout=60)


class TestRedis(StoreSuite):
    @pytest.fixture
    def address(self, server):
        return server.url

    @pytest.fixture
    def connect(self, address):
        return lambda: RedisStore(address, timeout=60)


def recovers(store):
    wait_until(lambda: loop(store, os.urandom(4).hex()) == CAUGHT)


def test_every_key_expires_and_carries_the_prefix(server):
    assert loop(RedisStore(server.url, prefix="shop", timeout=60)) == CAUGHT
    days = {key: round(server.client.ttl(key) / DAY) for key in server.client.scan_iter()}
    counts = [days.pop(key) for key in list(days) if key.startswith(b"shop:counts:")]
    assert (days, set(counts)) == ({b"shop:history:chat": 1, b"shop:incidents:chat": 90, b"shop:incidents": 90}, {90})


def test_a_history_with_a_limit_lasts_for_90_days(server, store):
    loop(store, config=Config(tools=[{"match": "Bash", "max_calls": 9, "per": "conversation"}]))
    assert round(server.client.ttl("loopbreak:history:chat") / DAY) == 90


def test_closing_ends_its_own_connections_and_the_probe_and_leaves_a_ready_client(server, store):
    ready = redis.Redis.from_url(server.url, client_name="ready")
    for each in (RedisStore(server.url, client_name="own", timeout=60), RedisStore(ready)):
        with each:
            loop(each)
    wait_until(lambda: {client["name"] for client in server.client.client_list()} == {"", "ready"})
    server.stop()
    loop(store)
    probe = store._outage._probe
    store.close()
    assert not probe.is_alive()


def test_no_secret_reaches_redis(server, store):
    assert loop(store, command="curl -u ann:hunter2 https://example.com/private", output="denied: swordfish") == CAUGHT
    stored = repr([server.client.hgetall(key) for key in server.client.scan_iter("*:chat")])
    assert "curl" in stored and not any(secret in stored for secret in ("hunter2", "private", "swordfish"))


def test_format_1_is_read(server, store):
    record = '{"conversation": "caf\\u00e9", "agent": null, "rule": "dead-end", "label": "make", "action": "remind",'
    record += ' "first": 4000000000, "last": 4000000000, "resolution": null}'
    fields = {"format": "1", "stamp": "0123456789abcdef", "saved": "4000000000.0"}
    server.client.hset("loopbreak:history:caf\\xe9", mapping={**fields, "data": '{"agents": {}, "ran": 7}'})
    server.client.hset("loopbreak:incidents:caf\\xe9", mapping={**fields, "data": f"[{record}]"})
    server.client.zadd("loopbreak:incidents", {"loopbreak:incidents:caf\\xe9": 4000000000})
    assert calls_counted(store, "café") == 7
    assert store.resolve("café", "done") == 1
    assert [(found["label"], found["resolution"]) for found in store.incidents()] == [("make", "done")]


def test_a_newer_versions_conversation_is_left_alone(server, store, caplog):
    fields = {b"format": b"3", b"data": b"something else"}
    server.client.hset("loopbreak:history:chat", mapping=fields)
    assert loop(store) == UNGUARDED
    assert server.client.hgetall("loopbreak:history:chat") == fields
    (warning,) = faults(caplog)
    assert "newer loopbreak" in warning
    assert loop(store, "another") == CAUGHT


def test_data_that_cannot_be_read_starts_over(server, store):
    loop(store)
    for kind in ("history", "incidents"):
        server.client.hset(f"loopbreak:{kind}:chat", mapping={"data": b"\xff{", "history/agents/": b"\xff\n{"})
    server.client.hset("loopbreak:history:chat", mapping={"history": "", "stamp": "new"})
    store.close()
    assert loop(store) == CAUGHT
    assert len(store.incidents()) == 1


OUTAGES = {
    "refused": (Server.stop, Server.start),
    "hung": (
        lambda server: server.process.send_signal(signal.SIGSTOP),
        lambda server: server.process.send_signal(signal.SIGCONT),
    ),
    "writes held back": (
        lambda server: server.client.client_pause(600_000, all=False),
        lambda server: server.client.client_unpause(),
    ),
}


@pytest.mark.parametrize("outage", OUTAGES)
def test_while_redis_is_down_one_call_asks_it_and_one_warning_is_logged(server, caplog, monkeypatch, outage):
    begin, end = OUTAGES[outage]
    store = RedisStore(server.url)
    for _ in range(2):
        recovers(store)
        caplog.clear()
        asked, ask = [], store._client.eval
        with monkeypatch.context() as patch:
            patch.setattr(store._client, "eval", lambda *words, asked=asked, ask=ask: asked.append(1) or ask(*words))
            begin(server)
            until = time.monotonic() + 1.5  # Long enough for a probe to come and go.
            while loop(store) == UNGUARDED and time.monotonic() < until:
                time.sleep(0.05)
            assert loop(store) == UNGUARDED
        assert len(asked) == len(faults(caplog)) == 1
        with pytest.raises(OSError, match="Redis"):
            store.incidents()
        end(server)
    recovers(store)


def test_a_service_may_start_before_redis(server):
    server.stop()
    store = RedisStore(server.url)
    assert loop(store) == UNGUARDED
    server.start()
    recovers(store)


def test_the_probe_ends_when_the_store_is_dropped(server):
    server.stop()
    store = RedisStore(server.url)
    loop(store)
    probe = store._outage._probe
    assert probe.is_alive()
    del store
    wait_until(lambda: gc.collect() >= 0 and not probe.is_alive())


def test_a_connection_that_redis_closed_while_idle_costs_no_call(server, store, caplog):
    loop(store, tries=2)
    server.client.client_kill_filter(_type="normal", skipme=True)
    assert loop(store, tries=1) == ["refuse"]
    assert faults(caplog) == []


def test_a_reset_lost_to_a_full_redis_does_not_get_the_next_try_refused(server, store, caplog):
    loop(store, tries=2)
    server.client.config_set("maxmemory", 1)
    Guard(conversation="chat", store=store).reset()
    assert loop(store, "another") == UNGUARDED
    server.client.config_set("maxmemory", 0)
    assert loop(store) == CAUGHT
    (warning,) = faults(caplog)
    assert "OutOfMemory" in warning


@pytest.mark.parametrize("outage", ["restart", "hung", "full"])
def test_after_an_outage_no_worker_refuses_on_what_it_knew(server, store, outage):
    """The worker that missed the reset has ended before Redis is back, and the other saw no fault."""
    begin, end = {
        "restart": (Server.shut_down, Server.start),
        "hung": OUTAGES["hung"],
        "full": (lambda it: it.client.config_set("maxmemory", 1), lambda it: it.client.config_set("maxmemory", 0)),
    }[outage]
    assert loop(store, tries=5)[-1] == "stop"
    program = f"""
import sys
from loopbreak import Guard
from loopbreak.stores import RedisStore
store = RedisStore({server.url!r})
print(store.incidents() and "ready", flush=True)
sys.stdin.read()
Guard(conversation="chat", store=store).reset()
"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1, stderr=-1, text=True) as worker:
        assert worker.stdout.readline() == "ready\n"
        begin(server)
        assert "after a fault" in worker.communicate("")[1]
    end(server)
    assert server.client.exists("loopbreak:history:chat")
    assert loop(store) == CAUGHT


def test_a_worker_that_alone_was_cut_off_tells_the_others_once_it_is_back(server, store):
    server.client.acl_setuser("cut-off", enabled=False, nopass=True, keys=["*"], commands=["+@all"])
    cut_off = RedisStore(server.url, username="cut-off", password="any", timeout=60)
    loop(store, tries=2)
    loop(store, "another", tries=2)
    Guard(conversation="chat", store=cut_off).reset()
    server.client.acl_setuser("cut-off", enabled=True)
    wait_until(lambda: not cut_off._outage._is_probing())
    assert loop(store) == CAUGHT
    assert loop(store, "another", tries=1) == ["refuse"]


def test_a_user_who_may_not_run_info_is_guarded(server):
    server.client.acl_setuser("app", enabled=True, nopass=True, keys=["loopbreak:*"], commands=["+@all", "-@dangerous"])
    assert loop(RedisStore(server.url, username="app", password="any", timeout=60)) == CAUGHT


def test_a_small_pool_is_no_outage(server, caplog):
    store = RedisStore(redis.Redis.from_url(server.url, max_connections=2))
    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(lambda number: loop(store, str(number)), range(20))) == [CAUGHT] * 20
    assert faults(caplog) == []


def test_32_processes_on_one_conversation_lose_no_count(server, store):
    with workers(server.url, [2] * 32) as processes:
        assert finished(processes) == 64
    assert calls_counted(store) == 64


def test_a_forgotten_agent_leaves_no_field(server, store):
    loop(store, agent="helper")
    assert server.client.hexists("loopbreak:history:chat", "history/agents/helper")
    Guard(conversation="chat", store=store).reset()
    assert not server.client.hexists("loopbreak:history:chat", "history/agents/helper")


def test_a_wrong_password_is_reported_and_not_quoted(server, caplog):
    server.client.config_set("requirepass", "right")
    assert loop(RedisStore(server.url.replace("//", "//:hunter2@"), timeout=60)) == UNGUARDED
    assert "password" in faults(caplog)[0] and "hunter2" not in caplog.text
    assert loop(RedisStore(server.url, password="right", decode_responses=True, timeout=60)) == CAUGHT


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"url": "127.0.0.1:1"}, "redis://"),
        ({"url": None}, "url must be"),
        ({"url": redis.asyncio.Redis()}, "synchronous"),
        ({"url": redis.Redis(), "db": 2}, "takes no options here: db"),
        ({"timeout": 0}, "timeout"),
        ({"prefix": ""}, "prefix"),
        ({"pasword": "typo"}, "pasword"),
    ],
)
def test_bad_options_fail_at_construction(server, options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        RedisStore(**{"url": server.url, **options})


def test_the_documented_example(server, sandbox):
    ((program, output),) = [example for example in programs("production.md") if "RedisStore" in example[0]]
    # The example keeps the default timeout, which a busy machine may exceed.
    done = sandbox.run(sys.executable, "-c", program, env={"REDIS_URL": f"{server.url}?socket_timeout=60"})
    assert done.stdout == output, done.stderr
