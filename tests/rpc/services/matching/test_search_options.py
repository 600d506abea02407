import os
from datetime import UTC, datetime

import pytest

from shunlu.v1 import matching_pb2 as pb
from tests.rpc.backend import START_S, at, offset_s, order, refusal, route, serving, trip


@pytest.fixture(scope="module")
def without_map(tmp_path_factory):
    flags = ["--no-map", "--http-port", 0, "--state", tmp_path_factory.mktemp("state")]
    with serving(*flags, env=os.environ | {"SHUNLU_DRAIN_S": "0"}) as backend:
        yield backend


@pytest.fixture(params=["shared_backend", "without_map"])
def either(request):
    backend = request.getfixturevalue(request.param)
    yield backend
    backend.clear()


@pytest.fixture(params=["whole", "by id"])
def search(request, either):
    """Returns a search on either server, for an item that is sent whole or named by its id."""

    def by_id(item, **fields):
        either.stored(item)
        if isinstance(item, pb.Order):
            return either.matching.MatchTrips(
                pb.MatchTripsRequest(order_id=item.order_id, **fields)
            )
        return either.matching.MatchOrders(pb.MatchOrdersRequest(trip_id=item.trip_id, **fields))

    return either.match if request.param == "whole" else by_id


def driver(start="a", leaves_s=0, **fields):
    usual = {"departure_window": {"earliest": at(leaves_s)}, "max_detour_s": 900}
    return trip(start, route=route(f"{start}e", duration_s=400), **usual | fields)


def test_a_driver_filters_and_sorts_orders(either, search):
    late = order("b", "d", price_minor=100, pickup_window={"earliest": at(600)})
    aside, dear = order("f", "d", price_minor=200), order("c", "d", price_minor=300)
    either.put(late, aside, dear)

    def listed(**fields):
        by_id = {each.order_id: each for each in (late, aside, dear)}
        return [by_id[match.order_id] for match in search(driver(), **fields).matches]

    assert listed(sort_by=pb.SORT_BY_PRICE) == [dear, aside, late]
    # Their pickups are 1, 2 and 3 km from a.
    assert listed(sort_by=pb.SORT_BY_APPROACH) == [late, dear, aside]
    assert listed(sort_by=pb.SORT_BY_PICKUP_TIME) == [dear, aside, late]
    assert listed(sort_by=pb.SORT_BY_DETOUR)[-1] == aside
    assert listed(filter={}) == listed()
    assert listed(filter={"min_price_minor": 200}) == [dear, aside]
    assert listed(filter={"max_detour_s": 5}) == [late, dear]
    assert listed(filter={"pickup_window": {"earliest": at(600)}}) == [late]
    assert listed(filter={"pickup_window": {"latest": at(599)}}) == [dear, aside]
    assert listed(filter={"exclude_ids": [late.order_id, "unknown"]}) == [dear, aside]


def test_a_rider_filters_and_sorts_trips(either, search):
    soon, near = driver("a"), driver("b", 500)
    either.put(soon, near)

    def listed(**fields):
        return [match.trip_id for match in search(order("c", "d"), **fields).matches]

    assert listed(sort_by=pb.SORT_BY_PICKUP_TIME) == [soon.trip_id, near.trip_id]
    assert listed(sort_by=pb.SORT_BY_APPROACH) == [near.trip_id, soon.trip_id]
    assert listed(filter={"exclude_ids": [near.trip_id]}) == [soon.trip_id]
    assert listed(filter={"min_price_minor": 1}) == []


@pytest.mark.parametrize("day", [0, 3])
def test_a_pickup_window_picks_among_the_days_of_regular_routes(either, search, day):
    clock = f"{datetime.fromtimestamp(START_S, UTC):%T}"
    daily = {"recurrence": {"weekdays": range(1, 8), "local_time": clock, "time_zone": "UTC"}}
    rider = either.stored(order(pickup_window=None, **daily))
    car = either.stored(driver(departure_window=None, **daily))
    for asking in (car, rider):
        from_day = {"pickup_window": {"earliest": at(day * 86_400)}}
        reply = search(asking, filter=from_day, explain=True)
        # It is listed once, with the first day that passes. The car is at b after 100 s.
        (match,) = reply.matches
        assert offset_s(match.pickup_time) == pytest.approx(day * 86_400 + 100, abs=1)
        assert (reply.feasible_count, "FILTERED" in reply.fallen) == (1, False)
        between_days = {"pickup_window": {"earliest": at(3600), "latest": at(7200)}}
        none = search(asking, filter=between_days, explain=True)
        assert (none.feasible_count, none.fallen["FILTERED"]) == (0, 1)
    (booked, _) = either.book(car, rider, pickup_time=match.pickup_time).plan.trip.stops
    assert booked.planned_time == match.pickup_time


def test_items_come_as_they_are_read_back(either, search):
    rider, car = order(price_minor=700, offered_tags=["pets"]), driver(driver_id="Ada")
    either.put(rider), either.put(car)
    (of_car,) = search(car, with_items=True).matches
    (of_rider,) = search(rider, with_items=True).matches
    assert (of_car.order, of_car.HasField("trip")) == (either.get(rider), False)
    assert (of_rider.trip, of_rider.HasField("order")) == (either.get(car), False)
    of_car.ClearField("order")
    assert list(search(car).matches) == [of_car]


def test_routes_are_those_of_the_plans(either, search):
    rider, car = either.stored(order("f", "d")), either.stored(driver())
    has_map = not either.check(car, rider).match.estimated
    for asking in (car, rider):
        (match,) = search(asking, with_routes=True).matches
        assert match.route_polyline6 == either.check(car, rider).plan.route_polyline6
        assert bool(match.route_polyline6) == match.HasField("route_overlap") == has_map
        # The side street is a spur, so the whole street is still driven.
        assert match.route_overlap == pytest.approx(1 if has_map else 0)


def test_prices_compare_exactly_where_a_float_would_tie(backend):
    prices = [2**53, 2**53 + 1, 2**24, 2**24 + 1]
    backend.put(*(order(price_minor=price) for price in prices))
    for least in prices:
        options = {"filter": {"min_price_minor": least}, "sort_by": pb.SORT_BY_PRICE}
        matches = backend.match(trip(), with_items=True, **options).matches
        expected = sorted((price for price in prices if price >= least), reverse=True)
        assert [match.order.price_minor for match in matches] == expected


def test_the_counts_still_add_up_under_a_filter(backend):
    backend.put(order(price_minor=5), order(), order(), order("d", "b", price_minor=5))
    reply = backend.match(trip(), filter={"min_price_minor": 5}, explain=True)
    assert (reply.feasible_count, reply.fallen) == (1, {"FILTERED": 2, "DETOUR_TOO_LONG": 1})


def test_a_window_of_a_matchs_own_pickup_time_holds_it(backend):
    backend.put(order("f", "d"))
    (match,) = backend.match(mine := trip()).matches
    window = {"earliest": match.pickup_time, "latest": match.pickup_time}
    assert list(backend.match(mine, filter={"pickup_window": window}).matches) == [match]


@pytest.mark.parametrize("asking", [order, trip])
@pytest.mark.parametrize(
    ("fields", "reason", "field"),
    [
        ({"sort_by": 9}, "BAD_VALUE", "sort_by"),
        (
            {"filter": {"pickup_window": {"earliest": at(1), "latest": at(0)}}},
            "BAD_WINDOW",
            "filter.pickup_window",
        ),
        (
            {"filter": {"pickup_window": {"latest": {"seconds": 1_800_000_000_000}}}},
            "BAD_TIME",
            "filter.pickup_window.latest",
        ),
        ({"filter": {"exclude_ids": ["x"] * 10_001}}, "TOO_LARGE", "filter.exclude_ids"),
        ({"filter": {"exclude_ids": ["x", "é" * 65]}}, "TOO_LARGE", "filter.exclude_ids"),
    ],
)
def test_a_bad_option_is_refused(backend, asking, fields, reason, field):
    assert refusal(backend.match, asking(), **fields)[:3] == ("INVALID_ARGUMENT", reason, field)


def test_as_many_ids_as_the_limit_may_be_excluded(backend):
    first, second = order(), order()
    backend.put(first, second)
    ids = [*(f"{i:0128}" for i in range(9_999)), first.order_id]
    (match,) = backend.match(trip(), filter={"exclude_ids": ids}).matches
    assert match.order_id == second.order_id
