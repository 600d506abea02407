"""A real Valkey or Redis server of a test's own."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest
import redis

from tests.rpc.backend import wait_until

PROGRAM = shutil.which("valkey-server") or shutil.which("redis-server")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Valkey:
    def __init__(self, folder, *flags):
        folder.mkdir(exist_ok=True)
        self.port = port = free_port()
        self.url = f"redis://127.0.0.1:{port}/0"
        self.client = redis.Redis.from_url(self.url, retry=None)
        self._command = [PROGRAM, "--bind", "127.0.0.1", "--port", str(port), "--dir", folder]
        self._command += ["--appendonly", "yes", "--appendfsync", "always", "--save", "", *flags]

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        while True:
            assert self.process.poll() is None, "the store did not start"
            try:
                return self.client.ping()
            except redis.AuthenticationError:
                return None
            except redis.ConnectionError:
                time.sleep(0.01)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Sentinel(Valkey):
    """This Sentinel watches a primary under the name `rides`."""

    def __init__(self, folder, primary, *lines):
        super().__init__(folder)
        file = folder / "sentinel.conf"
        watch = f"sentinel monitor rides 127.0.0.1 {primary.port} 1"
        settings = "bind 127.0.0.1", f"port {self.port}", f"dir {folder}", watch, *lines
        file.write_text("\n".join(settings))
        self._command = [PROGRAM, file, "--sentinel"]


def swap(old, new):
    """Makes a planned failover from the primary to its replica."""
    wait_until(lambda: old.client.info().get("slave0", {}).get("state") == "online")
    old.client.execute_command("FAILOVER")
    wait_until(lambda: old.client.info()["master_failover_state"] == "no-failover")
    assert new.client.info()["role"] == "master"


def running_valkey(folder, *flags):
    return running(Valkey(folder, *flags))


@contextmanager
def running(server):
    if PROGRAM is None:
        pytest.skip("neither valkey-server nor redis-server is on PATH; `make test` installs one")
    server.start()
    try:
        yield server
    finally:
        server.kill()
        server.client.close()
