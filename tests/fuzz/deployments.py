"""Two processes on one store. Either can be killed, and so can Valkey."""

import os
import signal
from contextlib import ExitStack, contextmanager

import grpc

from tests.high_street import TOWN
from tests.rpc.backend import serving, trip, wait_until
from tests.rpc.workers import logged, one_client_each
from tests.store.valkey import running_valkey


class Workers:
    VICTIMS = 2

    def __init__(self, stack, folder, env):
        flags = "--roads", TOWN.folder, "--state", folder, "--workers", 2
        self._server = stack.enter_context(serving(*flags, env=env | {"SHUNLU_LOG_LEVEL": "debug"}))
        self._channels, self._kills = stack.enter_context(ExitStack()), 0
        self.recover(None)

    def kill(self, victim):
        os.kill(self._pids[victim], signal.SIGKILL)
        self._kills += 1

    def recover(self, victim):
        wait_until(lambda: len(logged(self._server, "worker replaced")) == self._kills)
        self._channels.close()
        by_pid = self._channels.enter_context(one_client_each(self._server))
        self._pids, self.backends = list(by_pid), list(by_pid.values())
        # Or reading the log would take ever longer.
        self._server.server.log[:] = [x for x in self._server.server.log if '"call"' not in x]


class Replicas:
    VICTIMS = 3

    def __init__(self, stack, folder, env):
        self._stack, self._folder, self._env = stack, folder, env
        self._valkey = stack.enter_context(running_valkey(folder / "store"))
        self.backends = [self._started(0), self._started(1)]

    def kill(self, victim):
        process = self._valkey.process if victim == 2 else self.backends[victim].server.process
        process.kill()
        process.wait()

    def recover(self, victim):
        if victim == 2:
            self._valkey.start()
        else:
            self.backends[victim] = self._started(victim)
        wait_until(lambda: all(map(_is_in_step, self.backends)))

    def _started(self, number):
        flags = "--roads", TOWN.folder, "--state", self._folder / str(number)
        env = self._env | {"SHUNLU_MAX_STALE_S": "0"}
        return self._stack.enter_context(serving(*flags, "--store", self._valkey.url, env=env))


@contextmanager
def deployed(kind, folder, variables):
    with ExitStack() as stack:
        yield kind(stack, folder, os.environ | {"SHUNLU_DRAIN_S": "0"} | variables)


def _is_in_step(backend):
    try:
        backend.match(trip())
    except grpc.RpcError:
        return False
    return True
