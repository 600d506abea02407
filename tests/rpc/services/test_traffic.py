"""UpdateTraffic on real servers. The high street is way 1, and the side street way 2."""

import math
import os
import time

import pytest

from shunlu.v1 import roads_pb2 as pb
from shunlu.v1.matching_pb2 import ProgressReport
from tests.high_street import TOWN
from tests.rpc.backend import order, place, refusal, serving, trip, wait_until
from tests.rpc.workers import one_client_each
from tests.store.valkey import running_valkey

SIDE_STREET_CLOSED = [{"way_id": 2, "speed_kmh": 0}]


def pair(letters, speed_kmh):
    return {"from_node_id": ord(letters[0]), "to_node_id": ord(letters[1]), "speed_kmh": speed_kmh}


def live_and_closed(backend):
    traffic = backend.status().traffic
    return traffic.live_segments, traffic.closed_segments


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    flags = "--roads", TOWN.folder, "--state", tmp_path_factory.mktemp("state"), "--http-port", 0
    with serving(*flags, env=os.environ | {"SHUNLU_DRAIN_S": "0"}) as backend:
        yield backend


@pytest.fixture
def backend(own_server):
    yield own_server
    own_server.update_traffic(ways=[{"way_id": 1}, {"way_id": 2}], clear=True)
    assert live_and_closed(own_server) == (0, 0)


def test_the_reply_and_the_metrics_count_what_was_applied_and_skipped(backend):
    applied = backend.metric("shunlu_applied_speeds_total")
    reply = backend.update_traffic(
        ways=[
            {"way_id": 1, "direction": pb.DIRECTION_BACKWARD, "speed_kmh": 20},
            {"way_id": 1},
            {"way_id": 1, "direction": 9, "speed_kmh": 20},
            {"way_id": 2**62, "speed_kmh": 20},
        ],
        node_pairs=[pair("cf", 0), pair("af", 20), pair("ab", math.nan), pair("ab", -1)],
    )
    assert (reply.applied_count, reply.unknown_count, reply.invalid_count) == (2, 2, 4)
    assert [(each.list, each.reason, each.indexes) for each in reply.skipped] == [
        ("ways", "MISSING_SPEED", [1]),
        ("ways", "BAD_DIRECTION", [2]),
        ("ways", "UNKNOWN_WAY", [3]),
        ("node_pairs", "MISSING_SPEED", [2]),
        ("node_pairs", "BAD_SPEED", [3]),
        ("node_pairs", "UNKNOWN_NODE_PAIR", [1]),
    ]
    # They are ec, ca and cf.
    assert live_and_closed(backend) == (3, 1)
    assert [backend.metric(f"shunlu_{x}_segments") for x in ("live", "closed")] == [3, 1]
    assert backend.metric("shunlu_applied_speeds_total") == applied + 2
    labels = {"method": "UpdateTraffic", "reason": "MISSING_SPEED"}
    assert backend.metric("shunlu_rejections_total", **labels) == 2


def test_a_route_that_leaves_soon_has_the_live_speeds(backend):
    backend.update_traffic(node_pairs=[pair("ac", 18), pair("cf", 0)])
    tomorrow = {"seconds": int(time.time()) + 86_400}
    # The 2,000 m take 400 s at 5 m/s, and 200 s at the map's 10 m/s.
    assert backend.route("a", "c").duration_s == pytest.approx(400, abs=5)
    assert backend.route("c", "a").duration_s == pytest.approx(200, abs=5)
    assert backend.route("a", "c", departure_time=tomorrow).duration_s == pytest.approx(200, abs=5)
    assert refusal(backend.route, "a", "f").reason == "NO_ROUTE"


def test_an_update_expires_by_itself(backend):
    backend.update_traffic(node_pairs=[pair("ab", 20)])
    backend.update_traffic(ways=SIDE_STREET_CLOSED, expire_time={"seconds": int(time.time()) + 4})
    assert live_and_closed(backend) == (3, 2)
    wait_until(lambda: not backend.table("c", "f").rows[0].legs[0].reason)
    assert live_and_closed(backend) == (1, 0)


def test_an_expired_update_and_an_oversized_one_are_refused(backend):
    expired = refusal(backend.update_traffic, ways=SIDE_STREET_CLOSED, expire_time={"seconds": 9})
    assert expired[:3] == ("INVALID_ARGUMENT", "ALREADY_EXPIRED", "expire_time")
    oversized = refusal(backend.update_traffic, ways=SIDE_STREET_CLOSED * 100_001)
    assert oversized[:3] == ("INVALID_ARGUMENT", "TOO_LARGE", "ways")
    assert live_and_closed(backend) == (0, 0)


def test_updates_hold_after_a_reload(backend):
    backend.update_traffic(ways=SIDE_STREET_CLOSED)
    backend.reload()
    assert refusal(backend.route, "a", "f").reason == "NO_ROUTE"


def check_each_sees_the_others_updates(first, second):
    for writer, reader, speed_kmh in [(first, second, 18), (second, first, 9)] * 3:
        assert writer.update_traffic(node_pairs=[pair("ac", speed_kmh)]).unconfirmed_count == 0
        # It is 2 km from a to c.
        assert reader.route("a", "c").duration_s == pytest.approx(7200 / speed_kmh, abs=10)


def test_every_worker_has_an_update_at_the_reply_and_after_a_restart(tmp_path):
    flags, env = ("--roads", TOWN.folder, "--state", tmp_path), {"SHUNLU_LOG_LEVEL": "debug"}
    with (
        serving(*flags, "--workers", 2, env=os.environ | env) as backend,
        one_client_each(backend) as clients,
    ):
        check_each_sees_the_others_updates(*clients.values())
        backend.update_traffic(ways=SIDE_STREET_CLOSED)
    with serving(*flags) as restarted:
        assert refusal(restarted.route, "a", "f").reason == "NO_ROUTE"


def test_every_replica_has_an_update_at_the_reply(tmp_path):
    with running_valkey(tmp_path / "store") as store:
        flags = "--roads", TOWN.folder, "--store", store.url, "--state"
        with serving(*flags, tmp_path / "1") as first:
            with serving(*flags, tmp_path / "2") as second:
                check_each_sees_the_others_updates(first, second)
            # A replica that has stopped is not waited for.
            assert first.update_traffic(ways=SIDE_STREET_CLOSED).unconfirmed_count == 0


def test_a_booked_trip_shows_what_an_update_breaks(backend):
    now = {"seconds": int(time.time())}
    rider = backend.stored(order("f", "d", pickup_window={"earliest": now}))
    driver = backend.stored(trip(departure_window={"earliest": now}, max_detour_s=900))
    booked = backend.book(driver, rider).plan.trip

    def obstacles():
        now = {"seconds": int(time.time())}
        (result,) = backend.report(
            ProgressReport(trip_id=driver.trip_id, place=place("a"), time=now)
        )
        planned, reported = (
            [(o.reason, o.order_id) for o in x.obstacles] for x in (backend.plan(booked), result)
        )
        assert planned == reported
        return planned

    assert obstacles() == []
    # The side street then takes 500 s, and the pickup is 400 s after its promise.
    backend.update_traffic(node_pairs=[pair("cf", 7.2)])
    assert obstacles() == [("PROMISE_BROKEN", rider.order_id)]
    backend.update_traffic(ways=SIDE_STREET_CLOSED)
    assert obstacles() == [("NO_ROUTE", rider.order_id)]
    assert not backend.cancel(driver, rider).obstacles
