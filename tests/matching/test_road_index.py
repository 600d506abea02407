"""On a map of many cells, a search sweeps only some of them. It must lose no match."""

import numpy as np
import pytest
from msgspec.structs import replace

from shunlu.matching.items import Window
from shunlu.roads.build import build_roads
from shunlu.roads.network import Roads
from shunlu.simulator.city import write_city
from shunlu.simulator.demand import Districts, draw_orders, draw_trips, on_roads
from tests.matching.engine import NOW, Engine


@pytest.fixture(scope="module")
def city(tmp_path_factory):
    """Every other trip has a rider on it. A single pair is checked with no bounds at all."""
    folder = tmp_path_factory.mktemp("city")
    write_city(folder / "city.osm")
    build_roads(folder / "city.osm", folder / "roads")
    roads, random = Roads.load(folder / "roads"), np.random.default_rng(0)
    demand, window = Districts(roads, 0), Window(NOW + 60, NOW + 3000)
    orders, trips = (
        [replace(item, window=window) for item in on_roads(roads, draw(demand, count, NOW, random))]
        for draw, count in ((draw_orders, 300), (draw_trips, 40))
    )
    engine = Engine(roads, ())
    for i in range(0, len(trips), 2):
        checks = (engine.check_pair(trips[i], replace(order, id="on")) for order in orders)
        trips[i] = next((check.plan.trip for check in checks if check.match), trips[i])
    feasible = {(t.id, o.id) for t in trips for o in orders if engine.check_pair(t, o).match}
    assert len(feasible) > 100
    assert sum(bool(trip.stops) for trip in trips) > 5
    return roads, orders, trips, feasible


def test_the_drivers_side(city):
    roads, orders, trips, feasible = city
    engine = Engine(roads, orders)
    assert {(t.id, id) for t in trips for id in engine.match_orders(t).matches} == feasible


def test_the_riders_side(city):
    roads, orders, trips, feasible = city
    engine = Engine(roads, trips)
    assert {(id, o.id) for o in orders for id in engine.match_trips(o).matches} == feasible
