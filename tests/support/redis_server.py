"""A real redis-server on loopback."""

import shutil
import socket
import subprocess

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from support.stores import wait_until


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


class Server:
    def __init__(self, folder, *options, file=None):
        self.port, self.process = free_port(), None
        self.options = [*filter(None, [file]), "--bind", "127.0.0.1", "--port", str(self.port), *options]
        self.folder = folder
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, socket_timeout=60, retry=Retry(NoBackoff(), 0))

    def start(self):
        assert shutil.which("redis-server"), "redis-server is missing; run: make test-hosts"
        command = ["redis-server", *self.options, *([] if "--sentinel" in self.options else ["--save", ""])]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        wait_until(self._answers)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def shut_down(self):
        """It keeps its data."""
        self.client.save()
        self.stop()

    def _answers(self):
        assert self.process.poll() is None, "redis-server exited"
        try:
            info = self.client.info()
            return info["process_id"] == self.process.pid and not info.get("loading")
        except redis.ConnectionError:
            return False
