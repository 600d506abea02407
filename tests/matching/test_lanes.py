"""Searches in SIMD lanes agree with single pairs, which take no bounds and no lanes.

The reference is too slow for books and trips that fill more than one vector.
"""

import pytest
from msgspec.structs import replace

from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Place
from shunlu.matching.items import Scene, Window
from tests.matching.engine import NOW
from tests.matching.random_towns import LARGE, RandomTown
from tests.matching.reference_cases import is_same


def assert_same(found, expected):
    expected = {id: match for id, match in expected.items() if match}
    assert found.keys() == expected.keys()
    assert all(is_same(found[id], expected[id]) for id in found)


@pytest.mark.parametrize("seed", [2, 9, 15])
def test_many_orders_for_an_empty_car(seed):
    town = RandomTown(seed, LARGE)
    orders = [town.order(f"order-{i}", is_patient=i % 2 == 0) for i in range(400)]
    engine, counts = town.engine(orders), []
    for i in range(8):
        trip = town.trip(f"trip-{i}", stop_count=0)
        trip = replace(trip, max_detour_s=3000) if trip.destination else trip
        found = engine.match_orders(trip).matches
        assert_same(found, {order.id: engine.check_pair(trip, order).match for order in orders})
        counts.append(len(found))
    assert max(counts) > 64


@pytest.mark.parametrize("seed", [2, 9, 15])
def test_many_empty_cars_for_an_order_as_time_passes(seed):
    town = RandomTown(seed, LARGE)
    trips = [town.trip(f"trip-{i}", stop_count=0) for i in range(400)]
    window = Window(NOW, NOW + 2000)
    trips = [
        replace(trip, window=window, max_detour_s=3000)
        if trip.window and trip.scene is not Scene.NEARBY
        else trip
        for trip in trips
    ]
    engine, counts = town.engine(trips), []
    # In Nepal the hour changes after 900 s.
    for engine.now_s in (NOW, NOW + 600, NOW + 1200):
        for i in range(3):
            order = town.order(f"order-{i}", is_patient=True)
            found = engine.match_trips(order).matches
            pairs = {trip.id: attempt(engine.check_pair, trip, order) for trip in trips}
            assert_same(found, {id: getattr(pair, "match", None) for id, pair in pairs.items()})
            counts.append(len(found))
    assert max(counts) > 64


@pytest.mark.parametrize("seed", [2, 9])
def test_a_trip_with_more_gaps_than_lanes(seed):
    town = RandomTown(seed, LARGE)
    orders = [town.order(f"order-{i}", is_patient=True) for i in range(80)]
    engine, dropoff_indices = town.engine(orders), set()
    for stop_count in (7, 8, 10, 12, 14) * 2:
        trip = replace(town.trip("trip", stop_count), seats=20, arrive_by_s=None)
        trip = replace(trip, max_detour_s=40_000) if trip.destination else trip
        found = engine.match_orders(trip).matches
        assert_same(found, {order.id: engine.check_pair(trip, order).match for order in orders})
        dropoff_indices |= {match.dropoff_index for match in found.values()}
    # The ninth gap is the first of the second vector.
    assert max(dropoff_indices) >= 9


def test_a_batch_of_orders_is_placed_as_each_is_alone():
    town = RandomTown(9, LARGE)
    orders = [town.order(f"order-{i}") for i in range(300)]
    orders[3] = replace(orders[3], dropoff=Place(50, 50))
    orders[70] = replace(orders[70], dropoff=orders[70].pickup)
    orders[71] = replace(orders[71], max_walk_m=100)
    alone, together = town.engine(), town.engine()
    reasons = {}
    for order, snapped in zip(orders, together.snapper.orders(orders, NOW), strict=True):
        if isinstance(snapped, InvalidInput):
            reasons[order.id] = snapped.reason, snapped.field
        else:
            together.index.put(order.KIND, order.id, snapped)
            alone.put(order)
    assert reasons == {"order-3": ("OFF_ROAD", "dropoff"), "order-70": ("EMPTY_RIDE", "dropoff")}
    trips = [town.trip(f"trip-{i}", stop_count=0) for i in range(10)]
    found = [(together.match_orders(t).matches, alone.match_orders(t).matches) for t in trips]
    for ours, expected in found:
        assert_same(ours, expected)
    assert any(ours for ours, _ in found)
