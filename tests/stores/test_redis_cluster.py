"""The Redis store on ready clients: a cluster of three real servers, and a master behind a sentinel."""

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from support.redis_server import Server, free_port
from support.stores import CAUGHT, UNGUARDED, StoreSuite, faults, loop, wait_until

from loopbreak import Guard
from loopbreak.stores import RedisStore

pytestmark = pytest.mark.real_programs
SLOTS = [(0, 5460), (5461, 10922), (10923, 16383)]


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    buses = [free_port() for _ in SLOTS]
    options = ("--cluster-enabled", "yes", "--cluster-port")
    nodes = [Server(tmp_path_factory.mktemp("node"), *options, str(bus)) for bus in buses]
    try:
        for node, slots in zip(nodes, SLOTS, strict=True):
            node.start()
            node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])
        wait_until(lambda: is_up(nodes))
        yield nodes
    finally:
        for node in nodes:
            node.stop()


def is_up(nodes):
    return all(node.client.execute_command("CLUSTER INFO")["cluster_state"] == "ok" for node in nodes)


class TestCluster(StoreSuite):
    @pytest.fixture
    def address(self, nodes):
        for node in nodes:
            node.client.flushall()
        return nodes[0].url.replace("redis:", "cluster:")

    @pytest.fixture
    def connect(self, nodes, address):
        return lambda: RedisStore(redis.RedisCluster.from_url(nodes[0].url, retry=Retry(NoBackoff(), 0)))

    def test_conversations_spread_over_all_nodes(self, store, nodes):
        assert all(loop(store, f"chat {number}") == CAUGHT for number in range(12))
        assert all(node.client.keys("loopbreak:history:*") for node in nodes)
        assert len(store.incidents()) == 12

    def test_a_node_restarts(self, connect, nodes, caplog):
        one, other = connect(), connect()
        loop(other, tries=2)
        (node,) = [node for node in nodes if node.client.keys("loopbreak:history:chat")]
        node.shut_down()
        Guard(conversation="chat", store=one).reset()
        assert loop(one) == UNGUARDED and len(faults(caplog)) == 1
        node.start()
        wait_until(lambda: is_up(nodes))
        assert node.client.exists("loopbreak:history:chat")
        wait_until(lambda: not one._outage._is_probing())
        assert loop(other) == CAUGHT
        assert loop(one, tries=1) == ["refuse"]


def test_a_sentinels_client(tmp_path):
    master, sentinel = Server(tmp_path), Server(tmp_path, "--sentinel", file="sentinel.conf")
    (tmp_path / "sentinel.conf").write_text(f"sentinel monitor main 127.0.0.1 {master.port} 1\n")
    try:
        master.start()
        sentinel.start()
        assert loop(RedisStore(redis.Sentinel([("127.0.0.1", sentinel.port)]).master_for("main"))) == CAUGHT
        assert master.client.exists("loopbreak:history:chat")
    finally:
        sentinel.stop()
        master.stop()
