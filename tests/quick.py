"""With `--quick`, a test is skipped as soon as it starts a process or looks for torch.

So no test needs a mark for either, and none can be forgotten.
"""

import gc
import sys
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="start no process and train no network")


def pytest_configure(config):
    # With xdist the first process only starts the workers, which see no `numprocesses`.
    if config.getoption("quick") and not config.getoption("numprocesses"):
        sys.addaudithook(_skip_processes)
        sys.meta_path.insert(0, _SkipTorch)


def pytest_collection_finish(session):
    # Scanning the imported modules for garbage, again and again, takes 6 s of each worker.
    if session.config.getoption("quick"):
        gc.freeze()
        gc.set_threshold(50_000)


class _SkipTorch:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "torch":
            pytest.skip("it trains a network", allow_module_level=True)


def _skip_processes(event, arguments):
    if event == "subprocess.Popen" and not _is_system_probe(arguments[1]):
        pytest.skip("it starts a process", allow_module_level=True)


def _is_system_probe(command):
    """Libraries run these while they are imported."""
    return Path(command[0]).name in ("fc-list", "ldconfig", "uname", "lscpu")
