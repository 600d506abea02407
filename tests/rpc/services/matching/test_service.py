import pytest

from shunlu.geo import decode_line
from shunlu.v1 import matching_pb2 as pb
from tests.rpc.backend import at, offset_s, order, place, trip, wait_until

PICKUP, DROPOFF = pb.Stop.KIND_PICKUP, pb.Stop.KIND_DROPOFF


def test_a_driver_gets_the_orders_that_fit_best_first(backend):
    aside, on_the_way = order("f", "d"), order("b", "d")
    backwards, tomorrow = order("d", "b"), order(pickup_window={"earliest": at(86_400)})
    backend.put(aside, on_the_way, backwards, tomorrow)
    mine = trip()

    reply = backend.match(mine, explain=True)

    assert [match.order_id for match in reply.matches] == [on_the_way.order_id, aside.order_id]
    assert (reply.feasible_count, reply.ranker, reply.ranker_fallback) == (2, "rule", "")
    # Going back from d to b and on again adds 400 s, and the budget is 300.
    assert reply.fallen == {"OUTSIDE_TIME": 1, "DETOUR_TOO_LONG": 1}
    match = reply.matches[1]
    assert (match.trip_id, match.pickup_index, match.dropoff_index) == (mine.trip_id, 0, 1)
    assert not match.estimated
    # Down the side street and up again: two edges and two turns.
    assert (match.detour_s, match.detour_m) == pytest.approx((207.5, 2000), abs=1)
    # The trip grows from 4 km to 6, of which the rider shares 2.
    assert (match.overlap, match.shared_fraction) == pytest.approx((4 / 6, 2 / 6), abs=0.001)
    # Three edges and a turn; then 60 s of dwell, two edges and a turn.
    times_s = [offset_s(t) for t in (match.departure_time, match.pickup_time, match.dropoff_time)]
    assert [*times_s, match.approach_s] == pytest.approx([0, 303.75, 567.5, 303.75], abs=0.5)


def test_the_limit_cuts_the_list_but_not_the_count(backend):
    backend.put(*(order() for _ in range(25)))
    usual, short = backend.match(trip()), backend.match(trip(), limit=3)
    assert (len(usual.matches), len(short.matches), short.feasible_count) == (20, 3, 25)
    assert not usual.fallen
    assert usual.request_id != short.request_id


def test_both_sides_and_the_pair_check_agree(backend):
    driver, rider = backend.stored(trip()), backend.stored(order("f", "d"))
    backend.stored(trip("e", "d"))
    (match,) = backend.match(driver).matches
    assert list(backend.match(rider).matches) == [match]
    assert backend.check(driver, rider).match == match


def test_a_pair_that_fits_comes_with_its_plan(backend):
    rider = order("f", "d")
    reply = backend.check(trip(), rider)
    assert reply.feasible
    assert [(stop.order_id, stop.kind) for stop in reply.plan.trip.stops] == [
        (rider.order_id, PICKUP),
        (rider.order_id, DROPOFF),
    ]
    # 567.5 s to the drop-off, its dwell, and the last edge.
    assert offset_s(reply.plan.arrival_time) == pytest.approx(727.5, abs=0.5)
    assert decode_line(reply.plan.route_polyline6, 6, "").tolist() == [
        pytest.approx([place(name).lat, place(name).lng], abs=1e-6) for name in "acfcde"
    ]
    assert backend.plan(reply.plan.trip).plan == reply.plan


def test_a_pair_that_does_not_fit_names_every_obstacle(backend):
    reply = backend.check(trip(seats=1), order("d", "b", seats=2))
    assert not reply.feasible
    assert {o.reason: (o.figure, o.limit) for o in reply.obstacles} == {
        "DETOUR_TOO_LONG": pytest.approx((400, 300), abs=0.5),
        "NO_SEAT": (2, 1),
    }


@pytest.mark.parametrize(
    ("driver", "rider", "reason"),
    [
        ({"driver_id": "ann"}, {"rider_id": "ann"}, "SAME_PERSON"),
        ({"blocked_ids": ["bo"]}, {"rider_id": "bo"}, "BLOCKED"),
        ({"driver_id": "ann"}, {"blocked_ids": ["ann"]}, "BLOCKED"),
        ({"required_tags": ["woman"]}, {}, "MISSING_TAG"),
        ({}, {"required_car_tags": ["luggage"]}, "MISSING_TAG"),
        ({"max_detour_s": 0}, {"pickup": place("f")}, "DETOUR_TOO_LONG"),
        ({}, {"arrive_by": at(300)}, "ARRIVAL_TOO_LATE"),
    ],
)
def test_wishes_reach_the_search(backend, driver, rider, reason):
    backend.stored(order(**rider))
    reply = backend.match(trip(**driver), explain=True)
    assert (reply.feasible_count, reply.fallen) == (0, {reason: 1})


def test_a_driver_with_no_destination_gets_the_nearest_first(backend):
    far, near = order("d", "e"), order("b", "a")
    backend.put(far, near)
    matches = backend.match(trip(end=None, scene=pb.SCENE_NEARBY)).matches
    assert [(m.order_id, round(m.approach_s)) for m in matches] == [
        (near.order_id, 100),
        (far.order_id, 300),
    ]
    assert not matches[0].HasField("overlap")


def test_a_late_car_names_its_late_stop_and_still_matches(backend):
    waiting = order("b", "c", pickup_window={"earliest": at(0), "latest": at(150)})
    late = backend.check(trip(), waiting).plan.trip
    late.progress.MergeFrom(pb.Progress(place=place("a"), time=at(200)))
    further_on = backend.stored(order("d", "e"))

    reply = backend.match(late)

    assert [match.order_id for match in reply.matches] == [further_on.order_id]
    (obstacle,) = reply.trip_obstacles
    assert (obstacle.reason, obstacle.order_id) == ("PICKUP_TOO_LATE", waiting.order_id)
    # At b by 300 s, where 150 was promised.
    assert obstacle.figure - obstacle.limit == pytest.approx(150, abs=0.5)
    assert backend.plan(late).obstacles == reply.trip_obstacles


def test_an_order_expires_by_itself(backend):
    brief = order(pickup_window={"earliest": {"seconds": 1}})
    brief.pickup_window.earliest.GetCurrentTime()
    brief.pickup_window.latest.seconds = brief.pickup_window.earliest.seconds + 2
    backend.stored(brief)
    wait_until(lambda: backend.status().book.open_orders == 0)
    assert backend.get(brief) is None
