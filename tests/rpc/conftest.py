import os

import pytest

from tests.high_street import TOWN
from tests.rpc.backend import serving


@pytest.fixture(scope="session")
def shared_backend(tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    env = os.environ | {"SHUNLU_LOG_LEVEL": "debug", "SHUNLU_DRAIN_S": "0"}
    with serving("--roads", TOWN.folder, "--state", state, "--http-port", 0, env=env) as backend:
        backend.state = state
        yield backend


@pytest.fixture
def backend(shared_backend):
    """Yields the shared server, with an empty book."""
    yield shared_backend
    shared_backend.clear()


@pytest.fixture(autouse=True)
def _no_drain(monkeypatch):
    monkeypatch.setenv("SHUNLU_DRAIN_S", "0")
