"""One server of two workers."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

from shunlu.v1 import experiments_pb2
from shunlu.v1.experiments_pb2_grpc import ExperimentServiceStub
from shunlu.v1.matching_pb2 import BookRequest
from tests.high_street import TOWN
from tests.rpc.backend import APPLIED, order, refusal, serving, shown, trip, wait_until
from tests.rpc.workers import logged, one_client_each


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    shutil.copytree(TOWN.folder, folder / "roads")
    flags = "--roads", folder / "roads", "--state", folder / "state", "--http-port", 0
    variables = {"LOG_LEVEL": "debug", "DRAIN_S": "0", "LOGS__WRITE_EVERY_S": "0.5"}
    env = os.environ | {f"SHUNLU_{name}": value for name, value in variables.items()}
    with serving(*flags, "--workers", 2, env=env) as backend:
        backend.folder = folder
        yield backend
    assert backend.server.process.returncode == 0


@pytest.fixture
def clients(server):
    with one_client_each(server) as by_worker:
        yield by_worker
        next(iter(by_worker.values())).clear()


def listed(client):
    return [match.order_id for match in client.match(trip()).matches]


def test_a_write_on_one_worker_is_seen_at_once_on_the_other(clients):
    one, other = clients.values()
    for _ in range(10):
        sent = one.stored(order())
        assert listed(other) == [sent.order_id]
        other.remove(sent)
        assert listed(one) == []


def test_two_workers_book_an_order_once(clients):
    one, other = clients.values()
    wanted, trips = one.stored(order()), [one.stored(trip()), other.stored(trip())]
    bookings = [
        client.matching.Book.future(BookRequest(trip_id=each.trip_id, order_id=wanted.order_id))
        for client, each in zip((one, other), trips, strict=True)
    ]
    assert sorted(booking.result().booked for booking in bookings) == [False, True]


def test_an_event_finds_the_worker_that_gave_its_response_and_is_logged(server, clients):
    one, other = clients.values()
    sent = one.stored(order())
    (result,) = other.record(shown(one.match(trip()).request_id, sent.order_id))
    assert (result.outcome, result.reason) == (APPLIED, "")

    def rows():
        files = [str(file) for file in server.folder.glob("state/logs/events/*/*.parquet")]
        found = files and duckdb.read_parquet(files).filter(f"item_id = '{sent.order_id}'")
        return found and found.order("sequence").select("kind, topic").fetchall()

    wait_until(lambda: ("shown", "order") in (rows() or []))
    assert rows() == [("posted", "order"), ("shown", ""), ("shown", "order")]


def test_an_experiment_s_layer_is_taken_on_every_worker(clients):
    def start(client, name):
        experiment = {"name": name, "layer": "ranking", "arms": [{"name": "a"}, {"name": "b"}]}
        request = experiments_pb2.StartExperimentRequest(experiment=experiment)
        return ExperimentServiceStub(client.channel).StartExperiment(request)

    one, other = clients.values()
    start(one, "first")
    assert refusal(start, other, "second").reason == "LAYER_IN_USE"


def mapped_roads(pid):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {line.split(maxsplit=5)[5] for line in lines if ".npy" in line}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_workers_map_one_copy_of_the_roads_and_all_move_to_a_new_one(server, clients):
    first, second = clients
    before = mapped_roads(first)
    assert before == mapped_roads(second)
    assert {Path(file).parent.parent.name for file in before} == {"roads-in-use"}
    clients[first].reload()
    new = {file for file in mapped_roads(first) if "(deleted)" not in file}
    assert len(new) == len(before)
    assert not new & before
    wait_until(lambda: new <= mapped_roads(second))


def test_two_workers_reload_at_once(clients):
    with ThreadPoolExecutor(2) as pool:
        books = pool.map(lambda client: [client.reload() for _ in range(20)], clients.values())
        assert [len(each) for each in books] == [20, 20]


def test_a_dead_worker_is_replaced_and_its_counts_stay(server, clients):
    def plans():
        return server.metric("shunlu_calls_total", method="PlanTrip", code="OK")

    (doomed, one), (_, other) = clients.items()
    sent = one.stored(order())
    for client in (one, one, other):
        client.plan(trip())
    wait_until(lambda: plans() == 3)
    assert server.metric("shunlu_book_size", kind="order") == 1
    os.kill(doomed, signal.SIGKILL)
    assert listed(other) == [sent.order_id]
    wait_until(lambda: logged(server, "worker replaced"))
    with one_client_each(server) as now:
        assert doomed not in now
        assert [listed(client) for client in now.values()] == [[sent.order_id]] * 2
    assert (plans(), server.metric("shunlu_workers")) == (3, 2)


def metrics_folder_of(backend):
    worker = logged(backend, "serving")[0]["workers"][0]
    lines = Path(f"/proc/{worker}/maps").read_text().splitlines()
    (folder,) = {Path(line.split()[5]).parent for line in lines if line.endswith(".db")}
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_worker_is_replaced_after_the_files_of_metrics_were_removed(tmp_path):
    with serving("--no-map", "--state", tmp_path, "--workers", 2) as backend:
        shutil.rmtree(metrics_folder_of(backend))
        os.kill(logged(backend, "serving")[0]["workers"][0], signal.SIGKILL)
        wait_until(lambda: logged(backend, "worker replaced"))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_files_of_metrics_are_off_the_disk_and_do_not_pile_up(tmp_path):
    folders = []
    for _ in range(2):
        with serving("--no-map", "--state", tmp_path, "--workers", 2) as backend:
            folder = metrics_folder_of(backend)
            assert folder.parent == Path("/dev/shm")
            if not folders:
                backend.server.process.kill()
            folders.append(folder)
    assert not any(folder.exists() for folder in folders)


def test_a_second_server_gets_neither_the_port_nor_the_folder(server, tmp_path):
    def complaint(state, port):
        flags = ["--no-map", "--workers", "2", "--state", state, "--port", port]
        command = [sys.executable, "-m", "shunlu", "serve", *flags]
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stderr

    assert "cannot listen" in complaint(tmp_path, server.server.address.partition(":")[2])
    assert "another server is using" in complaint(server.folder / "state", "0")


def test_a_worker_that_cannot_start_stops_the_server_with_the_cause(tmp_path):
    flags = ["--no-map", "--workers", "2", "--state", tmp_path, "--models", tmp_path / "none"]
    command = [sys.executable, "-m", "shunlu", "serve", "--port", "0", *flags]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (
        1,
        f"shunlu: models: {tmp_path / 'none'} is not a folder.\n",
    )
