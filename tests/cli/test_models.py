import pytest

from tests.cli.run import shunlu
from tests.high_street import TOWN
from tests.models.graphs import add, times
from tests.rpc.backend import order, serving, trip, wait_until


@pytest.mark.parametrize("through", ["server", "folder"])
def test_promote_shadow_and_roll_back(tmp_path, monkeypatch, through):
    monkeypatch.setenv("SHUNLU_DRAIN_S", "0")
    models = tmp_path / "models"
    for onnx in (times(1), times(2), b"cut short"):
        add(models, onnx)
    with serving("--roads", TOWN.folder, "--state", tmp_path, "--models", models) as backend:
        where = {"server": ("--address", backend.server.address), "folder": ("--models", models)}
        backend.stored(order())

        def run(*arguments):
            return shunlu("models", *arguments, *where[through])

        def roles():
            return [line.split()[1] for line in run("list").out.splitlines()]

        def serves(ranker):
            if through == "folder":
                wait_until(lambda: backend.match(trip()).ranker == ranker)
            return backend.match(trip()).ranker == ranker

        assert roles() == ["candidate"] * 3
        assert run("promote", "one_off/1").out == "Promoted one_off/1.\n"
        assert run("shadow", "one_off/2").out == "one_off/2 runs in the shadow.\n"
        assert roles() == ["promoted", "shadow", "candidate"]
        assert "one_off/3 is not a usable model" in run("promote", "one_off").error
        assert "its newest is 3" in run("promote", "one_off/4").error
        assert "nothing called one_of. It has one_off." in run("promote", "one_of").error
        assert "neither a name" in run("rollback", "../models").error
        assert serves("one_off/1")

        run("promote", "one_off/2")
        assert roles() == ["replaced", "promoted", "candidate"]
        assert serves("one_off/2")
        run("shadow", "one_off/1")
        assert run("shadow", "one_off", "--stop").out == "one_off has no shadow.\n"
        assert run("rollback", "one_off").out == "one_off/1 serves again.\n"
        assert run("rollback", "one_off").out == "No version of one_off serves now.\n"
        assert "no version of one_off is promoted" in run("rollback", "one_off").error
        assert serves("rule")
