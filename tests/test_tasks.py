"""Offline jobs give the same results on two Ray nodes as in one process."""

import re
import shutil
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from shunlu import tasks
from shunlu.errors import InvalidInput, Unavailable
from shunlu.models.distribution import Distribution
from shunlu.optimize.knapsack import Limit, choose, pricing
from shunlu.tables import chunks as chunks
from tests.cli.run import shunlu
from tests.incentives.known_model import rows_of, save_model, write
from tests.matching.training.tables_of_logs import choices, imported
from tests.ray_cluster import two_nodes

PAGE = (Path(__file__).parents[1] / "docs/ray.md").read_text("utf-8")
COMMANDS = re.findall(r"^shunlu (.*) --ray \S+$", PAGE, re.M)
USERS, CITIES = 600, ("Lima", "Oslo", "Pune")


def write_inputs(home):
    random = np.random.default_rng(0)
    save_model(home / "uplift")
    users = [f"{n:04},{CITIES[n % 3]},{random.uniform(0, 0.5):.6f},-" for n in range(USERS)]
    write(home / "users.csv", "user_id,city,x,note", *users[:-1], users[-1] + ",stray")
    options = [
        f"{n},{CITIES[n % 3]},{coupon},{random.random()},{random.uniform(1, 5)}"
        for n in range(USERS)
        for coupon in "ab"
    ]
    write(home / "options.csv", "user_id,city,coupon,gain,cost", *options)
    write(home / "cities.csv", "city,budget", "Lima,50", "Oslo,", "Pune,400")
    assert not imported(home, choices(60)).error
    regular = [row | {"request_id": f"r{row['request_id']}"} for row in choices(70)]
    assert not imported(home, regular, "--scene", "regular").error


def files_in(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    # An archive holds the time of its writing.
    return {
        file.relative_to(folder): (
            {name: array.tobytes() for name, array in np.load(file).items()}
            if file.suffix == ".npz"
            else file.read_bytes()
        )
        for file in files
    }


def leaving_a_trace(trace):
    """The tasks run as ever, and note on which node."""

    def run(release, task, shared, item):
        import ray

        from shunlu.tasks import _run

        with trace.open("a") as file:
            print(task.__name__, ray.get_runtime_context().get_node_id(), file=file)
        return _run(release, task, shared, item)

    return run


# One test, so that one cluster is started however the tests are spread over processes.
def test_on_two_nodes(tmp_path, monkeypatch, subtests):
    here, there, trace = tmp_path / "here", tmp_path / "there", tmp_path / "trace"
    here.mkdir()
    trace.touch()
    write_inputs(here)
    shutil.copytree(here, there)
    monkeypatch.setattr(chunks, "CELLS_IN_A_CHUNK", 400)
    monkeypatch.setattr(pricing, "GROUPS_IN_A_SHARD", 250)
    monkeypatch.setattr(tasks, "_run", leaving_a_trace(trace))
    assert [command.split()[1] for command in COMMANDS] == ["score", "allocate", "plan", "train"]

    with two_nodes() as cluster, tasks.tasks_on(cluster.address) as on_ray:
        for command in COMMANDS:
            # They share one session, since each new one would start its own workers.
            with subtests.test(command), patch("ray.init"), patch("ray.shutdown"):
                before = len(trace.read_text())
                monkeypatch.chdir(here)
                local = shunlu(*command.split())
                monkeypatch.chdir(there)
                assert shunlu(*command.split(), "--ray", cluster.address) == local
                assert not local.error
                assert files_in(there) == files_in(here)
                assert len(trace.read_text()) > before
        names, nodes = zip(*map(str.split, trace.read_text().splitlines()), strict=True)
        # Six chunks of 100 rows, and the empty one that ends a text file.
        assert (Counter(names)["_score"], Counter(names)["_train_scene"]) == (7, 2)
        assert set(nodes) == {node.node_id for node in cluster.list_all_nodes()}

        with subtests.test("input checks"), patch("ray.init"), patch("ray.shutdown"):
            model = save_model(tmp_path / "checked", inputs={"x": Distribution(low=50, high=51)})
            flags = "--model", model, "--out", tmp_path / "no.csv", "--ray", cluster.address
            stopped = shunlu("uplift", "score", here / "users.csv", *flags)
            assert "x is far out of range in 599 of 599" in stopped.error
            assert not (tmp_path / "no.csv").exists()

        def refuse(_, item):
            raise InvalidInput("BAD_VALUE", "it is odd.", "x") if item else KeyError("a bug")

        with subtests.test("errors"):
            with pytest.raises(InvalidInput, match=r"^x: it is odd\.$") as raised:
                list(on_ray(refuse, None)([1]))
            assert (raised.value.reason, raised.value.field) == ("BAD_VALUE", "x")
            with pytest.raises(Unavailable, match=r"(?s)a task failed.*a bug"):
                list(on_ray(refuse, None)([0]))
            monkeypatch.setattr(tasks, "_release", lambda: "0.0.1")
            with pytest.raises(Unavailable, match=r"Install 0\.0\.1 there"):
                list(on_ray(refuse, None)([0]))

        # While the variables that keep Ray to loopback are set.
        with subtests.test("a port that is not Ray's"), socket.create_server(("127.0.0.1", 0)) as s:
            command = [*COMMANDS[0].split(), "--ray", f"127.0.0.1:{s.getsockname()[1]}"]
            ran = subprocess.run(
                [sys.executable, "-m", "shunlu", *command], capture_output=True, timeout=120
            )
            assert b"ray start --head" in ran.stderr.splitlines()[-1]

    assert [row["user_id"] for row in rows_of(there / "scored.csv")] == [
        f"{n:04}" for n in range(USERS)
    ]
    spends = Counter()
    for row in rows_of(there / "chosen.csv"):
        spends[row["city"]] += float(row["cost"])
    assert 49 < spends["Lima"] <= 50
    assert 499 < spends.total() <= 500


@pytest.fixture
def score(tmp_path):
    users, model = write(tmp_path / "users.csv", "x", "1"), save_model(tmp_path / "model")
    flags = "--model", model, "--out", tmp_path / "out.csv"
    return lambda address: shunlu("uplift", "score", users, *flags, "--ray", address).error


def test_without_ray_the_error_names_the_extra(score, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "pip install ray" in score("127.0.0.1:1")


def test_an_address_that_does_not_answer(score):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        error = score(f"127.0.0.1:{closed.getsockname()[1]}")
    assert re.search("nothing answers at .* ray start --head", error.replace("`", ""))


@pytest.mark.parametrize("address", ["", "local", "localhost:x", "localhost:99999", ":1"])
def test_what_is_no_address(score, address):
    assert "neither HOST:PORT nor auto" in score(address)


def test_a_scene_that_cannot_be_trained_does_not_stop_the_others(tmp_path):
    imported(tmp_path, choices(60))
    train = "rank", "train", tmp_path / "logs", "--models", tmp_path / "m", "--ranker", "lr"
    ran = shunlu(*train, "--scene", "nearby", "--scene", "one_off")
    assert "0 requests of the scene nearby" in ran.out
    assert "Wrote one_off/1" in ran.out
    assert "No ranker could be trained for nearby." in ran.error
    assert "'nearbye' is none of one_off" in shunlu(*train, "--scene", "one_off,nearbye").error


def test_shards_do_not_change_what_a_plan_gains(monkeypatch):
    # Each of 1,000 groups costs 1, so the best plan takes the 100 that gain most.
    gain = np.random.default_rng(0).permutation(1000) + 1.0
    monkeypatch.setattr(pricing, "GROUPS_IN_A_SHARD", 300)
    choice = choose(np.arange(1001), gain, [Limit("the budget", np.ones(1000), 100)])
    assert choice.gain == sum(range(901, 1001))
    assert choice.bound == pytest.approx(choice.gain)
