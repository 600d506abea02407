import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from shunlu.v1 import matching_pb2 as pb
from tests.rpc.backend import APPLIED, at, offset_s, order, refusal, trip


def assign(backend, **fields):
    return backend.matching.Assign(pb.AssignRequest(**fields))


def test_it_plans_and_then_books(backend):
    driver = backend.stored(trip(version=3))
    riders = backend.stored(order("b", "e")), backend.stored(order("f", "d"))

    planned = assign(backend)

    (each,) = planned.assignments
    assert (each.trip_id, each.booked) == (driver.trip_id, False)
    assert sorted(each.order_ids) == [rider.order_id for rider in riders]
    assert (planned.served_count, planned.upper_bound, planned.in_turn_count) == (2, 2, 2)
    assert (planned.trip_count, planned.order_count, planned.pair_count) == (1, 2, 2)
    # The side street costs two edges and two turns.
    assert planned.added_driving_s == pytest.approx(207.5, abs=0.2)
    assert offset_s(each.plan.trip.stops[0].planned_time) == pytest.approx(100, abs=0.5)
    assert each.plan == backend.plan(each.plan.trip).plan
    assert backend.get(driver).version == 3

    (booked,) = assign(backend, commit=True).assignments

    stored = backend.get(driver)
    assert (booked.booked, stored.version, stored.booked) == (True, 4, each.plan.trip.booked)
    assert [backend.get(rider) for rider in riders] == [None, None]


def test_a_plan_can_be_stored_in_place_of_a_commit(backend):
    driver, rider = backend.stored(trip(version=1)), backend.stored(order())
    planned = assign(backend).assignments[0].plan.trip
    planned.version += 1
    assert backend.put(planned)[0].outcome == APPLIED
    assert (backend.get(rider), len(backend.get(driver).booked)) == (None, 1)


def test_assignments_that_race_never_book_an_order_twice(backend):
    drivers = [backend.stored(trip(seats=1)) for _ in range(12)]
    riders = [backend.stored(order("a", "e")) for _ in range(8)]
    halves = [[each.trip_id for each in drivers[i::2]] for i in (0, 1)]

    with ThreadPoolExecutor(2) as pool:
        replies = list(pool.map(lambda ids: assign(backend, trip_ids=ids, commit=True), halves))

    booked = [(a.trip_id, id) for r in replies for a in r.assignments for id in a.order_ids]
    held = [(d.trip_id, o.order_id) for d in drivers for o in backend.get(d).booked]
    assert sorted(booked) == sorted(held)
    assert sum(reply.served_count for reply in replies) == len({id for _, id in held}) == len(held)
    assert len(held) == sum(backend.get(rider) is None for rider in riders) >= 6


def test_the_highest_score_is_that_of_the_search(backend):
    driver = backend.stored(trip())
    backend.put(order(), order("a", "e"))
    best = backend.match(driver).matches[0]
    (each,) = assign(backend, objective="OBJECTIVE_HIGHEST_SCORE").assignments
    assert (each.order_ids, each.score) == ([best.order_id], best.score)


def test_a_full_reply_loses_routes_and_then_plans_but_no_booking(backend):
    backend.put(*(trip(seats=1) for _ in range(20)))
    backend.put(*(order("a", "e") for _ in range(20)))
    whole = assign(backend, steps=0)
    assert all(each.plan.route_polyline6 for each in whole.assignments)
    assert not whole.fallbacks

    for max_bytes, has_all_plans in ((whole.ByteSize(), True), (whole.ByteSize() // 2, False)):
        reply = assign(backend, steps=0, max_reply_bytes=max_bytes)
        assert reply.ByteSize() <= max_bytes
        assert [each.reason for each in reply.fallbacks] == ["REPLY_FULL"]
        assert [a.order_ids for a in reply.assignments] == [a.order_ids for a in whole.assignments]
        assert all(each.HasField("plan") for each in reply.assignments) == has_all_plans
        assert not reply.assignments[-1].plan.route_polyline6
    assert backend.metric("shunlu_fallbacks_total", method="Assign", reason="REPLY_FULL") >= 2


def test_with_nothing_to_assign_the_counts_say_why(backend):
    assert assign(backend) == pb.AssignResponse()
    backend.put(trip())
    assert assign(backend, time_limit_s=600) == pb.AssignResponse(trip_count=1)
    backend.put(order("d", "a"))
    for objective in pb.Objective.values():
        assert assign(backend, objective=objective) == pb.AssignResponse(
            trip_count=1, order_count=1
        )


def test_unknown_ids_are_named_and_the_others_assigned(backend):
    driver, rider = backend.stored(trip()), backend.stored(order())
    reply = assign(backend, trip_ids=["t?", driver.trip_id], order_ids=[rider.order_id, "o?"])
    assert (reply.served_count, reply.missing_trip_ids, reply.missing_order_ids) == (
        1,
        ["t?"],
        ["o?"],
    )


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"time_limit_s": -1}, "time_limit_s"),
        ({"time_limit_s": math.nan}, "time_limit_s"),
        ({"time_limit_s": 601}, "time_limit_s"),
        ({"objective": 7}, "objective"),
        ({"order_ids": ["a", " "]}, "order_ids[1]"),
        ({"pickup_window": {"earliest": at(1), "latest": at(0)}}, "pickup_window"),
    ],
)
def test_a_bad_field_is_named(backend, fields, field):
    refused = refusal(assign, backend, **fields)
    assert (refused.code, refused.field) == ("INVALID_ARGUMENT", field)
