"""A real redis-server on loopback."""

import shutil
import socket
import subprocess

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from support.stores import wait_until


class Server:
    def __init__(self, folder):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        self.folder = folder
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, socket_timeout=60, retry=Retry(NoBackoff(), 0))

    def start(self):
        assert shutil.which("redis-server"), "redis-server is missing; run: make test-hosts"
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        wait_until(self._answers)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, "redis-server exited"
        try:
            return self.client.info()["process_id"] == self.process.pid
        except redis.ConnectionError:
            return False
