import shutil

import pytest

from shunlu.v1 import matching_pb2 as pb
from tests.roads.test_folder import FORMAT_1
from tests.rpc.backend import APPLIED, REJECTED, order, polyline, serving, trip

# These lie on the top street of FORMAT_1, a folder that has no walking network.
START, END = (0.0095, 10.0025), (0.0095, 10.004)
ROUTE = pb.SoloRoute(polyline=polyline([START, END], 5))


@pytest.mark.parametrize("reason", ["NO_MAP", "NO_WALKING_NETWORK"])
def test_riders_who_would_walk_are_matched_at_the_door_and_told(tmp_path, reason):
    roads = shutil.copytree(FORMAT_1, tmp_path / "roads")
    flags = ["--no-map"] if reason == "NO_MAP" else ["--roads", roads]
    with serving(*flags, "--state", tmp_path / "state", "--http-port", 0) as backend:
        driver, at_door = backend.stored(trip(START, END, route=ROUTE)), order(START, END)
        assert not backend.put(at_door)[0].reason
        quiet = backend.match(driver), backend.match(at_door), backend.check(driver, at_door)
        assert [reply.walk_fallback for reply in quiet] == [""] * 3

        walker = order(START, END, max_walk_m=300)
        applied, rejected = backend.put(walker, order(START, END, max_walk_m=300, seats=999))
        assert (applied.outcome, applied.reason, rejected.outcome) == (APPLIED, reason, REJECTED)
        assert rejected.reason != reason
        of_driver, of_rider = backend.match(driver), backend.match(walker)
        assert (of_driver.feasible_count, of_rider.feasible_count) == (2, 1)
        full = trip(START, END, route=ROUTE, seats=0)
        checks = backend.check(driver, walker), backend.check(full, walker)
        assert [check.feasible for check in checks] == [True, False]
        (why,) = {reply.walk_fallback for reply in (of_driver, of_rider, *checks)}
        assert ("no map" if reason == "NO_MAP" else "shunlu roads build") in why
        assert why in applied.message

        counts = {"UpsertOrders": 1, "MatchOrders": 1, "MatchTrips": 1, "CheckPair": 2}
        for method, count in counts.items():
            assert backend.metric("shunlu_fallbacks_total", method=method, reason=reason) == count


def test_nothing_is_said_where_walking_works(backend):
    driver, walker = trip(), order(max_walk_m=300)
    assert not backend.put(walker)[0].reason
    replies = backend.match(driver), backend.match(walker), backend.check(driver, walker)
    assert [reply.walk_fallback for reply in replies] == [""] * 3
