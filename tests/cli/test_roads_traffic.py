"""`shunlu roads traffic`. A node's id is its letter's code: c is 99, and f is 102."""

import os
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from shunlu.roads.folder import write_folder
from tests.cli.run import shunlu
from tests.high_street import TOWN
from tests.rpc.backend import serving


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    home = tmp_path_factory.mktemp("traffic")
    manifest = replace(TOWN.roads.manifest, timezone="Asia/Shanghai")
    write_folder(home / "roads", manifest, TOWN.roads.arrays)
    flags = "--roads", home / "roads", "--state", home / "state"
    with serving(*flags, env=os.environ | {"SHUNLU_DRAIN_S": "0"}) as backend:
        yield backend


@pytest.fixture
def send(backend, tmp_path):
    def send(content, *flags):
        (path := tmp_path / "speeds.csv").write_text(content)
        return shunlu("roads", "traffic", path, "--address", backend.server.address, *flags)

    yield send
    assert send("way_id\n1\n2\n", "--clear").out == "Cleared the roads of 2 of 2 rows.\n"
    assert backend.status().traffic.live_segments == 0


def test_it_says_what_was_applied_and_skipped(backend, send):
    day = datetime.now(UTC).date() + timedelta(3)
    ran = send("99,102,0\n97,102,30\n97,98,x\n97,98,20\n", "--until", f"{day} 18:00")
    assert ran.out.splitlines() == [
        "Set aside 2 of 4 rows of speeds.csv:",
        "  1 UNKNOWN_NODE_PAIR, such as speeds.csv, row 2: no way of the map leads a car from the "
        "first node to the second.",
        "  1 BAD_VALUE, such as speeds.csv, row 3: speed_kmh: 'x' is not a number.",
        f"Applied 2 of 4 rows, until {day} 18:00:00 Asia/Shanghai.",
    ]
    status = shunlu("status", "--address", backend.server.address)
    assert "live:   2 segments, of which 1 are closed" in status.out


def test_ways_keep_their_directions(backend, send):
    assert not send("way_id,speed_kmh,direction\n1,0,backward\n2,30,\n").error
    traffic = backend.status().traffic
    assert (traffic.live_segments, traffic.closed_segments) == (4, 2)


def test_a_long_file_goes_in_several_requests(backend, send, monkeypatch):
    monkeypatch.setattr("shunlu.rpc.clients.traffic.MAX_ENTRIES", 2)
    ran = send("99,102,30\n102,99,0\nx,1,1\n97,98,30\n99,102,0\n1,2,30\n")
    assert "UNKNOWN_NODE_PAIR, such as speeds.csv, row 6" in ran.out
    assert "Applied 4 of 6 rows" in ran.out
    traffic = backend.status().traffic
    assert (traffic.live_segments, traffic.closed_segments) == (3, 2)


def test_it_fails_if_nothing_can_be_applied(send):
    ran = send("way_id,speed_kmh\n77,30\n")
    assert "1 UNKNOWN_WAY" in ran.out
    assert "could be applied" in ran.error
    assert "no usable rows" in send("way_id,speed_kmh\n1,\n").error
    assert "the update expired" in send("99,102,0\n", "--until", "2020-01-01").error
