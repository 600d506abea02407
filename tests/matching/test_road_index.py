"""Searches on a map: over many cells, on live speeds, and under dated bans."""

from concurrent.futures import ThreadPoolExecutor
from datetime import time
from itertools import pairwise

import numpy as np
import pytest
from msgspec.structs import replace

from shunlu.errors import attempt
from shunlu.matching.items import Order, Progress, Recurrence, Scene, Trip, Window
from shunlu.roads.build import build_roads
from shunlu.roads.network import Roads
from shunlu.roads.weights import WeightSelector
from shunlu.simulator.city import write_city
from shunlu.simulator.demand import Districts, draw_orders, draw_trips, on_roads
from tests.bypass import PICTURE, TOWN, WAYS
from tests.matching.books import opened_book
from tests.matching.engine import NOW, Engine
from tests.towns import draw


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


class Chain:
    """Its 9,000 junctions make several districts. An edge of 100 m takes 10 s."""

    def __init__(self):
        self.names = "".join(chr(0x4E00 + i) for i in range(9001))
        self.town = draw("--".join(self.names), ways={a + b: {} for a, b in pairwise(self.names)})

    def order(self, id, first, last):
        return Order(id, self._at(first), self._at(last), Window(NOW, NOW + 9000))

    def trip(self, id, first, last, **fields):
        return Trip(id, self._at(first), self._at(last), Window(NOW), **fields)

    def _at(self, junction):
        return self.town.at(self.names[junction])


@pytest.fixture(scope="module")
def chain():
    return Chain()


def test_orders_in_far_districts_are_never_tried(chain):
    town, order, trip = chain.town, chain.order, chain.trip
    orders = order("short", 10, 20), order("long", 10, 290), order("far", 8900, 8990)
    engine = Engine(town.roads, [*orders, trip("near", 0, 30), trip("far", 8900, 8930)])
    found = engine.match_orders(trip("", 0, 300, scene=Scene.CROSS_CITY))
    assert ([*found.matches], found.fallen) == (
        ["long"],
        {"RIDE_OUT_OF_BAND": 1, "OUTSIDE_AREA": 1},
    )
    found = engine.match_trips(orders[0])
    assert ([*found.matches], found.fallen) == (["near"], {"OUTSIDE_AREA": 1})


def test_a_trip_that_live_speeds_file_elsewhere_is_counted_once(chain):
    # In its 5,000 s it gets 50 km at the map's top speed, and 150 km at the live one.
    engine = Engine(chain.town.roads, [chain.trip("far", 8400, 8900, max_detour_s=0)])
    engine.index.use_live_speeds(chain.town.live_speeds(**{chain.names[:2]: 108}), NOW)
    assert engine.match_trips(chain.order("", 10, 20)).fallen == {"OUTSIDE_AREA": 1}


# From a to d, past two junctions straight on, or two at a right angle.
DIRECT_S, ROUND_S = (pytest.approx(each, abs=0.1) for each in (300, 507.5))


def across(kind, id, ahead_s=0, town=TOWN, **fields):
    window = Window(NOW + ahead_s)
    if kind is Order:
        return Order(id, town.at("a"), town.at("d"), window, dwell_s=0)
    return Trip(id, town.at("a"), town.at("d"), window, **fields)


def rides_s(engine, item):
    search = engine.match_orders if isinstance(item, Trip) else engine.match_trips
    return {id: m.dropoff_time_s - m.pickup_time_s for id, m in search(item).matches.items()}


def test_a_stored_trip_takes_the_live_speeds_once_it_leaves_soon():
    trip, order = across(Trip, "trip", 4000), across(Order, "order", 4000)
    engine = Engine(TOWN.roads, [trip, order])
    engine.index.use_live_speeds(TOWN.live_speeds(bc=0), NOW)
    assert (rides_s(engine, trip), rides_s(engine, order)) == (
        {"order": DIRECT_S},
        {"trip": DIRECT_S},
    )
    engine.now_s += 400
    assert (rides_s(engine, trip), rides_s(engine, order)) == (
        {"order": ROUND_S},
        {"trip": ROUND_S},
    )
    engine.index.use_live_speeds(None, engine.now_s)
    assert (rides_s(engine, trip), rides_s(engine, order)) == (
        {"order": DIRECT_S},
        {"trip": DIRECT_S},
    )


SLOW_AT_NINE = Roads(
    replace(TOWN.roads.manifest, hour_factors=[2.0 if hour == 9 else 1.0 for hour in range(168)]),
    TOWN.roads.arrays,
)


@pytest.mark.parametrize("updated_s", [2000, 3650])
@pytest.mark.parametrize("opens_s", [3000, 3700])
def test_a_live_road_takes_its_time_however_the_window_was_written(opens_s, updated_s):
    trip = replace(across(Trip, "trip"), window=Window(NOW + opens_s, NOW + 4000))
    order = across(Order, "order", 3700)
    engine = Engine(SLOW_AT_NINE, [trip, order], now_s=NOW + updated_s)
    engine.index.use_live_speeds(TOWN.live_speeds(ab=36, bc=36), engine.now_s)
    # Two live edges of 100 s, and one that the hour doubles.
    expected_s = pytest.approx(400, abs=0.1)
    assert rides_s(engine, trip) == {"order": expected_s}
    assert rides_s(engine, order) == {"trip": expected_s}


def test_a_detour_on_live_roads_is_not_slowed_by_the_next_hour():
    town = draw(
        PICTURE,
        ways={way: {} for way in ("ab", "bc", "cd", "be", "ef", "fc")},
        metres_per_edge=1000,
    )
    roads = Roads(
        replace(town.roads.manifest, hour_factors=SLOW_AT_NINE.manifest.hour_factors),
        town.roads.arrays,
    )
    trip = across(Trip, "", 3600, max_detour_s=120)
    order = Order("order", TOWN.at("e", east_m=500), TOWN.at("d"), Window(NOW + 3600), dwell_s=0)
    engine = Engine(roads, [order], now_s=NOW + 3000)
    engine.index.use_live_speeds(town.live_speeds(be=36, ef=36, fc=36), engine.now_s)
    (match,) = engine.match_orders(trip).matches.values()
    # After 09:00 bc takes 200 s, and the three live edges 300 s. The turn out of ab is doubled, and
    # that out of fc is not. Before 09:00 the detour would be over 200 s.
    assert match.detour_s == pytest.approx(100 + 2 * 3.75 + 3.75, abs=0.1)


def test_writes_and_expiry_reach_the_books_on_live_speeds():
    engine = Engine(TOWN.roads, [across(Order, id) for id in ("removed", "moved", "kept")])
    engine.index.use_live_speeds(TOWN.live_speeds(bc=0), NOW)
    engine.remove(across(Order, "removed"))
    # Far beyond the orders that the update has prepared.
    engine.put(across(Order, "moved", 86_400), across(Order, "new"))
    assert rides_s(engine, across(Trip, "")) == {"kept": ROUND_S, "new": ROUND_S}
    engine.now_s += 86_400
    engine.expire(engine.now_s)
    assert rides_s(engine, across(Trip, "", 86_400)) == {"moved": ROUND_S}


def banned_on(**dates):
    bans = {way: {"motor_vehicle:conditional": f"no @ ({date})"} for way, date in dates.items()}
    return draw(PICTURE, ways=WAYS | bans, metres_per_edge=1000)


def test_each_day_of_a_regular_route_has_the_bans_of_its_date():
    town = banned_on(bc="2027 Jan 05")
    orders = [across(Order, f"day {day}", 86_400 * day, town) for day in range(3)]
    trips = [across(Trip, f"day {day}", 86_400 * day, town) for day in range(3)]
    engine, expected = Engine(town.roads, [*orders, *trips]), [DIRECT_S, ROUND_S, DIRECT_S]
    daily = {"window": None, "recurrence": Recurrence(tuple(range(1, 8)), time(8), "UTC")}
    for regular in (replace(trips[0], scene=Scene.REGULAR, **daily), replace(orders[0], **daily)):
        assert [each for _, each in sorted(rides_s(engine, regular).items())] == expected


def test_no_search_for_a_trip_that_leaves_after_midnight_has_to_make_weights(monkeypatch):
    town, late_s = banned_on(bc="2027 Jan 04", befc="2027 Jan 05"), 15.5 * 3600
    engine = Engine(town.roads, [across(Order, "order", late_s + 2400, town)], now_s=NOW + late_s)
    engine.index.use_live_speeds(town.live_speeds(ab=18), engine.now_s)
    monkeypatch.setattr(WeightSelector, "_customized", None)
    # At 00:10 bc is open again, and ab takes 100 s longer.
    trip = across(Trip, "", late_s + 2400, town)
    assert rides_s(engine, trip) == {"order": pytest.approx(400, abs=0.1)}


def test_other_writes_go_on_while_weights_are_made_for_a_trips_date(tmp_path, monkeypatch):
    town, customized = banned_on(bc="2027 Jan 06"), WeightSelector._customized
    with opened_book(tmp_path, NOW, town.folder) as book, ThreadPoolExecutor(1) as pool:
        written = []

        def with_a_write_meanwhile(*arguments):
            order = across(Order, "order", town=town)
            written.extend(pool.submit(book.upsert, Order.KIND, [order], NOW).result(timeout=20))
            return customized(*arguments)

        monkeypatch.setattr(WeightSelector, "_customized", with_a_write_meanwhile)
        book.upsert(Trip.KIND, [across(Trip, "trip", 2 * 86_400, town)], NOW)
        assert (len(written), book.open_count(Order.KIND), book.open_count(Trip.KIND)) == (1, 1, 1)


def test_a_search_sees_one_set_of_speeds_while_they_change():
    orders, trips = ([across(kind, str(i)) for i in range(40)] for kind in (Order, Trip))
    engine, seen = Engine(TOWN.roads, [*orders, *trips]), set()

    def update_and_write():
        for i in range(150):
            engine.index.use_live_speeds(TOWN.live_speeds(bc=(18, 12)[i % 2]), NOW)
            engine.put(orders[i % 40], trips[i % 40])
            engine.expire(NOW)

    with ThreadPoolExecutor(1) as pool:
        updates = pool.submit(update_and_write)
        while not updates.done():
            for query in (orders[0], trips[0]):
                found = rides_s(engine, query)
                assert len(found) == 40
                (only_s,) = {round(each / 10) * 10 for each in found.values()}
                seen.add(only_s)
        updates.result()
    assert {400, 500} <= seen <= {300, 400, 500}


@pytest.mark.parametrize(("stored", "asking"), [(Order, Trip), (Trip, Order)])
def test_searches_that_fill_a_book_miss_nothing_that_is_written_meanwhile(stored, asking):
    ban = {"motor_vehicle:conditional": "no @ (2027 Jan 05-2027 Jan 20)"}
    town = draw(PICTURE, ways=WAYS | {"bc": ban}, metres_per_edge=1000)
    # Each search is two hours after the last, so it reweights more of the book.
    times_s = range(86_400, 10 * 86_400, 7200)
    items = [across(stored, f"{at_s} {i}", at_s, town) for at_s in times_s for i in range(3)]
    engine = Engine(town.roads, items)

    def search():
        for at_s in times_s:
            found = rides_s(engine, across(asking, "", at_s, town))
            assert found == {f"{at_s} {i}": ROUND_S for i in range(3)}

    with ThreadPoolExecutor(2) as pool:
        searches = [pool.submit(search) for _ in range(2)]
        while not all(each.done() for each in searches):
            engine.put(*items)
            engine.expire(NOW)
        for each in searches:
            each.result()


def test_a_cut_off_order_is_counted_and_its_own_search_is_refused():
    order = across(Order, "order")
    engine = Engine(TOWN.roads, [order])
    engine.index.use_live_speeds(TOWN.live_speeds(cd=0), NOW)
    to_c = replace(across(Trip, ""), destination=TOWN.at("c"))
    assert engine.match_orders(to_c).fallen == {"NO_ROUTE": 1}
    assert engine.check_pair(to_c, order).reasons == ["NO_ROUTE"]
    assert attempt(engine.match_trips, order).reason == "NO_ROUTE"
    for call in (engine.match_orders, engine.plan_trip):
        assert attempt(call, across(Trip, "")).reason == "NO_ROUTE"


def test_a_jam_behind_a_car_spends_none_of_its_detour():
    # It came by bc, which now takes 3,600 s. The way round would seem 3,292 s shorter.
    car = Progress(TOWN.at("c", east_m=500, heading_deg=90), NOW)
    engine = Engine(TOWN.roads)
    engine.index.use_live_speeds(TOWN.live_speeds(bc=1), NOW)
    plan = engine.plan_trip(across(Trip, "", progress=car, max_detour_s=0))
    assert (plan.total_detour_s, plan.obstacles) == (0, [])


def test_a_car_that_goes_round_a_closure_is_on_plan():
    car = Progress(TOWN.at("e", east_m=500, heading_deg=90), NOW)
    trip, engine = across(Trip, "", progress=car, max_detour_s=0), Engine(TOWN.roads)
    assert [each.reason for each in engine.plan_trip(trip).obstacles] == ["DETOUR_TOO_LONG"]
    engine.index.use_live_speeds(TOWN.live_speeds(bc=0), NOW)
    assert engine.plan_trip(trip).obstacles == []


def test_a_car_that_faces_a_closure_turns_round():
    ways = {"ab": {}, "be": {}, "ef": {}, "fc": {}, "bc": {}, "cd": {}}
    town = draw(PICTURE, ways=ways, metres_per_edge=1000)
    engine = Engine(town.roads)
    engine.index.use_live_speeds(town.live_speeds(fc=0), NOW)
    car = Progress(town.at("e", east_m=500, heading_deg=90), NOW)
    # Back to e and b, a right turn, and on past c.
    plan = engine.plan_trip(across(Trip, "", town=town, progress=car))
    assert plan.arrival_s - NOW == pytest.approx(50 + 100 + 3.75 + 200, abs=0.1)


def reported(engine, trip, *fixes):
    """Applies (place, seconds from now) in turn. Returns the trip, at the time of the last."""
    snapped = engine.snapper.trip(trip, NOW)
    for place, after_s in fixes:
        engine.now_s = time_s = NOW + after_s
        trip, snapped = engine.snapper.advance(trip, snapped, place, time_s, time_s)
    return trip


def test_a_fix_between_two_roads_is_on_the_one_that_the_live_plan_takes():
    # ef runs 30 m south of bc, and the fix is 16 m south of it.
    town = draw("a--b" + "-" * 59 + "c--d\n\n   e" + " " * 59 + "f", ways=WAYS, metres_per_edge=30)
    engine = Engine(town.roads)
    engine.index.use_live_speeds(town.live_speeds(bc=3), NOW)
    fix = town.at("b", north_m=-16, east_m=300, heading_deg=90)
    trip = reported(engine, across(Trip, "", town=town), (town.at("a"), 0), (fix, 40))
    assert trip.progress.track.lat == pytest.approx(town.at("e").lat, abs=1e-6)


def test_a_car_at_a_stop_that_a_closure_has_moved_is_at_that_stop():
    # The pickup is 100 m down the closed side street, so it moves to b.
    ways = {"ab": {}, "bc": {}, "cd": {}, "be": {"oneway": "yes"}, "efc": {}}
    town = draw(PICTURE, ways=ways, metres_per_edge=1000)
    engine = Engine(town.roads)
    engine.index.use_live_speeds(town.live_speeds(be=0), NOW)
    order = Order("order", town.at("b", north_m=-100), town.at("d"), Window(NOW), dwell_s=60)
    booked = engine.check_pair(across(Trip, "", town=town), order).plan.trip
    trip = reported(engine, booked, (town.at("b"), 100), (town.at("b", east_m=8), 130))
    # Its dwell began at 100 s. Then come 2,000 m, and the drop-off's dwell.
    assert engine.plan_trip(trip).arrival_s - NOW == pytest.approx(100 + 60 + 200 + 60, abs=0.1)
