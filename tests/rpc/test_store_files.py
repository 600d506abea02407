"""What a real server does with, and leaves in, the files of its store."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from shunlu.v1 import travel_pb2
from shunlu.v1.travel_pb2_grpc import TravelServiceStub
from tests.high_street import TOWN
from tests.rpc.backend import order, refusal, serving, wait_until
from tests.rpc.workers import logged
from tests.store.test_sqlite_files import DAMAGES, zero_page_of

FORMAT_1 = Path(__file__).parents[1] / "store" / "format_1.sql"


def change(state, script):
    with closing(sqlite3.connect(state / "store.sqlite")) as db:
        db.executescript(script)


def complaint(state, workers=1):
    flags = ["--no-map", "--state", state, "--port", "0", "--workers", str(workers)]
    command = [sys.executable, "-m", "shunlu", "serve", *flags]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1
    (line,) = ended.stderr.splitlines()
    return line


@pytest.fixture
def state(tmp_path):
    change(tmp_path, FORMAT_1.read_text(encoding="utf-8"))
    change(tmp_path, "UPDATE records SET expires_s = 9e999 WHERE payload NOT NULL")
    return tmp_path


@pytest.mark.parametrize(
    ("workers", "update", "name"),
    [
        (1, "records SET payload = x'c1' WHERE sequence = 1", "order 'plain'"),
        (2, "records SET payload = 'text' WHERE id = 'nearby'", "trip 'nearby'"),
        (1, "records SET payload = x'' WHERE id = 'grid'", "experiment 'grid'"),
        (1, "journal SET payload = x'9101' WHERE sequence = 2", "journal entry 2"),
    ],
)
def test_a_start_names_a_damaged_payload(state, workers, update, name):
    change(state, f"UPDATE {update}")
    assert complaint(state, workers).startswith(f"shunlu: the stored {name} is damaged")


@pytest.mark.parametrize(("workers", "damage"), [(1, "first page"), (2, "no bytes")])
def test_a_start_names_a_damaged_file(state, workers, damage):
    DAMAGES[damage](file := state / "store.sqlite")
    assert complaint(state, workers).startswith(f"shunlu: {file} is damaged")


@pytest.mark.parametrize("workers", [1, 2])
def test_damage_under_a_running_server_ends_its_health(tmp_path, workers):
    with serving("--roads", TOWN.folder, "--state", tmp_path, "--workers", workers) as backend:
        backend.put(*(order(rider_id=f"rider-{i}") for i in range(300)))
        change(tmp_path, "PRAGMA wal_checkpoint(FULL)")
        zero_page_of(tmp_path / "store.sqlite", b"rider-150")
        # Another's write empties the server's cache of pages.
        change(tmp_path, "PRAGMA user_version = 1")
        failure = refusal(lambda: list(backend.pages("orders")))
        assert failure[:2] == ("UNAVAILABLE", "STORE_DAMAGED")
        wait_until(lambda: not backend.is_serving())
        assert not backend.is_serving("shunlu.writes")
        wait_until(lambda: logged(backend, "store lost"))
        assert "store.sqlite is damaged" in logged(backend, "store lost")[0]["why"]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_deleted_user_s_text_is_in_no_file_and_no_file_is_open_to_others(tmp_path, workers):
    def files():
        return [file for file in tmp_path.rglob("*") if file.is_file()]

    def holds(text):
        return any(text.encode() in file.read_bytes() for file in files())

    tmp_path.chmod(0o755)
    with serving("--no-map", "--state", tmp_path, "--workers", workers) as backend:
        travel = TravelServiceStub(backend.channel)
        for i in range(20):
            actions = [
                {"user_id": user, "kind": "KIND_SEARCH", "activity": f"{user}'s clinic {i}"}
                for user in ("mei", "ana")
            ]
            travel.RecordActions(travel_pb2.RecordActionsRequest(actions=actions))
        assert holds("mei's clinic")
        travel.DeleteUser(travel_pb2.DeleteUserRequest(user_id="mei"))
        assert (holds("mei's clinic"), holds("ana's clinic")) == (False, True)
        assert {file.stat().st_mode & 0o777 for file in files()} == {0o600}
