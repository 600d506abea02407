"""Tests the map matching of a car under way. On these roads 10 m take a second."""

import math
import random

import pytest
from msgspec.structs import replace

from shunlu import _native
from shunlu.errors import InvalidInput
from shunlu.geo import Place, distance_m
from shunlu.matching.items import Order, Progress, Route, Stop, Trip, Window
from shunlu.matching.records import FIXES, fix_record, with_fix
from tests.matching.engine import NOW, Engine
from tests.matching.random_towns import RandomTown
from tests.towns import draw

# A lap of the block takes 180 s.
BLOCK = draw(
    """
    a--b--c
    |     |
    f--e--d
    """,
    ways={"abcdefa": {"oneway": "yes"}},
    metres_per_edge=300,
)
# A dual carriageway, 20 m wide and 1,200 m long. Eastbound is the upper one.
DUAL = draw(
    f"""
    a{"-" * 179}b
    |{" " * 179}|
    d{"-" * 179}c
    """,
    ways={"abcda": {"oneway": "yes"}},
    metres_per_edge=20,
)


def in_block(east_m, **options):
    return BLOCK.at("b", east_m=east_m, **options)


def eastbound(east_m, south_m=0, heading_deg=None):
    return DUAL.at("a", east_m=east_m, north_m=-south_m, heading_deg=heading_deg)


def figures(plan):
    return plan.total_detour_s, plan.arrival_s - NOW, [s - NOW for s in plan.stop_times_s]


class Car:
    """A trip that is moved fix by fix."""

    def __init__(self, roads, trip):
        self.engine, self.trip = Engine(roads), trip
        self._snapped = self.engine.snapper.trip(trip, NOW)

    def report(self, place, offset_s):
        self.engine.now_s = time_s = NOW + offset_s
        advance = self.engine.snapper.advance
        self.trip, self._snapped = advance(self.trip, self._snapped, place, time_s, time_s)
        return self.engine.plan_trip(self.trip)


def on_dual():
    return Car(DUAL.roads, Trip("t", eastbound(100), eastbound(1100), Window(NOW)))


def to_pickup(**order_fields):
    """The car starts 200 m before b, for a ride from b to 200 m past it."""
    order = Order("o", in_block(0), in_block(200), Window(NOW, NOW + 25), **order_fields)
    stops = Stop("o", True), Stop("o", False)
    return Trip("t", in_block(-200), in_block(250), Window(NOW), stops=stops, booked=(order,))


NEAR = pytest.mark.parametrize("east_m", [-24, -3, -1, 0, 1, 3, 24])
HEADINGS = pytest.mark.parametrize("heading_deg", [None, 90, 270])


@NEAR
@HEADINGS
def test_a_car_near_a_served_stop_is_at_it(east_m, heading_deg):
    trip = to_pickup(picked_up_s=NOW)
    progress = Progress(in_block(east_m, heading_deg=heading_deg), NOW, (in_block(0),))
    plan = Engine(BLOCK.roads).plan_trip(replace(trip, stops=trip.stops[1:], progress=progress))
    # 20 s to the drop-off, its dwell, and 5 s more.
    assert figures(plan) == (
        pytest.approx(0, abs=0.01),
        pytest.approx(85, abs=0.1),
        [pytest.approx(20, abs=0.1)],
    )


@NEAR
@HEADINGS
def test_a_car_near_its_next_stop_is_at_it(east_m, heading_deg):
    progress = Progress(in_block(east_m, heading_deg=heading_deg), NOW)
    plan = Engine(BLOCK.roads).plan_trip(replace(to_pickup(), progress=progress))
    assert figures(plan) == (
        pytest.approx(0, abs=0.01),
        pytest.approx(145, abs=0.1),
        pytest.approx([0, 80], abs=0.1),
    )


@NEAR
@pytest.mark.parametrize(("end_m", "left_s"), [(-200, 45), (250, 0)])
def test_a_car_near_its_origin_or_destination_is_at_it(east_m, end_m, left_s):
    trip = Trip(
        "t", in_block(-200), in_block(250), progress=Progress(in_block(end_m + east_m), NOW)
    )
    plan = Engine(BLOCK.roads).plan_trip(trip)
    assert figures(plan) == (pytest.approx(0, abs=0.01), pytest.approx(left_s, abs=0.1), [])


def test_a_car_well_past_its_stop_goes_round_the_block():
    plan = Engine(BLOCK.roads).plan_trip(
        replace(to_pickup(), progress=Progress(in_block(100), NOW))
    )
    # The ring is 1,800 m long, and has no junction.
    assert plan.total_detour_s == pytest.approx(180, abs=0.5)


@pytest.mark.parametrize("roads", [BLOCK.roads, None])
def test_a_dwell_counts_from_the_arrival_and_breaks_no_window(roads):
    car = Car(roads, replace(to_pickup(), route=Route((), 45)))
    car.report(in_block(-100), 10)
    for offset_s, east_m, north_m in (20, 0, 0), (35, 12, 8), (50, -15, -9), (79, 9, 14):
        plan = car.report(in_block(east_m, north_m=north_m), offset_s)
        assert figures(plan)[1:] == (pytest.approx(165, abs=0.1), pytest.approx([20, 100], abs=0.1))
        assert not plan.obstacles
    # Once the dwell is over, the car leaves now.
    assert car.report(in_block(0), 90).stop_times_s == pytest.approx(
        [NOW + 20, NOW + 110], abs=0.1, rel=0
    )


def test_a_lap_that_a_car_at_its_stop_is_spared_is_not_reported_as_a_wait():
    # From 10 m past the pickup, the plan drives for 179 s and waits for 221 s.
    trip = replace(to_pickup(), origin=in_block(10), max_detour_s=900)
    car = Car(BLOCK.roads, replace(trip, booked=(replace(*trip.booked, window=Window(NOW + 400)),)))
    assert not car.engine.plan_trip(car.trip).obstacles
    assert not car.report(in_block(10), 0).obstacles


def test_a_car_that_is_first_seen_at_its_stop_arrived_when_the_road_allowed():
    car = Car(BLOCK.roads, to_pickup())
    car.report(in_block(-100), 10)
    assert car.report(in_block(0), 40).stop_times_s[0] - NOW == pytest.approx(20, abs=0.1)


def test_a_new_rider_is_not_picked_up_in_the_past():
    car = Car(BLOCK.roads, Trip("t", in_block(0), in_block(250), Window(NOW)))
    for offset_s in range(0, 301, 60):
        car.report(in_block(0), offset_s)
    checked = car.engine.check_pair(car.trip, Order("o", in_block(0), in_block(200), Window(NOW)))
    assert checked.match.pickup_time_s == checked.plan.stop_times_s[0] == NOW + 300


@pytest.mark.parametrize("heading_deg", [None, 90, 270])
def test_fixes_on_the_wrong_carriageway_add_no_detour(heading_deg):
    car = on_dual()
    for offset_s in range(10, 90, 10):
        plan = car.report(eastbound(100 + 10 * offset_s, 18, heading_deg), offset_s)
        assert figures(plan) == (pytest.approx(0, abs=0.01), pytest.approx(100, abs=0.1), [])


def test_a_car_that_was_booked_under_way_is_still_kept_on_its_route():
    town = draw(
        """
        a--b--c--d
        |  |  |
        e--f--g--h
        """,
        ways={"abcd": {}, "efgh": {}, "ae": {}, "bf": {}, "cg": {}},
        metres_per_edge=300,
    )
    # From e it went by b, which is off the fastest road to h, and now drives east and south.
    car = Car(town.roads, Trip("t", town.at("e"), town.at("h"), Window(NOW)))
    before = car.report(town.at("b", east_m=60), 0)
    car.report(town.at("b", east_m=150), 15)
    # Its fix is 100 m along the road to d, which would add 20 s.
    after = car.report(town.at("c", east_m=100), 45)
    assert after.total_detour_s == pytest.approx(before.total_detour_s, abs=8)


def test_one_wild_fix_moves_nothing():
    car = on_dual()
    car.report(eastbound(200), 10)
    # It is 800 m away after 5 s.
    assert figures(car.report(eastbound(1000, 20, 270), 15))[:2] == pytest.approx((0, 105), abs=0.1)
    assert figures(car.report(eastbound(300), 20))[:2] == pytest.approx((0, 100), abs=0.1)


@pytest.mark.parametrize("heading_deg", [None, 270])
def test_a_car_that_really_drives_the_other_way_is_followed(heading_deg):
    car = Car(DUAL.roads, Trip("t", eastbound(100), eastbound(900), Window(NOW)))
    # It misses its destination, and turns at the far end.
    places = [eastbound(east_m) for east_m in range(200, 1200, 150)]
    places += [eastbound(east_m, 20, heading_deg) for east_m in (1100, 950, 800, 650)]
    plans = [car.report(place, 15 * i) for i, place in enumerate(places)]
    # A lap is 2,440 m.
    assert plans[-1].total_detour_s == pytest.approx(244, abs=0.5)
    assert distance_m(Place(*plans[-1].line[0]), places[-1]) < 1


def test_a_fix_off_the_map_is_refused_and_the_next_one_is_taken():
    car = on_dual()
    with pytest.raises(InvalidInput, match=r"place: .* 980 m from the nearest") as caught:
        car.report(eastbound(200, 1000), 10)
    assert caught.value.reason == "OFF_ROAD"
    assert car.report(eastbound(300), 20).arrival_s - NOW == pytest.approx(100, abs=0.1)


def test_a_car_that_has_never_been_on_the_map_has_a_plan_but_is_not_offered():
    trip = replace(on_dual().trip, progress=Progress(eastbound(200, 1000), NOW))
    order = Order("o", eastbound(400), eastbound(800), Window(NOW))
    engine = Engine(DUAL.roads, [trip, order])
    plan = engine.plan_trip(trip)
    assert plan.arrival_s - NOW == pytest.approx(100, abs=0.1)
    assert [obstacle.reason for obstacle in plan.obstacles] == ["OFF_ROAD"]
    found = engine.match_orders(trip)
    assert [o.reason for o in found.trip_obstacles] == ["OFF_ROAD", "CAR_SILENT"]
    assert not found.matches
    assert not engine.match_trips(order).matches
    assert engine.check_pair(trip, order).reasons == ["CAR_SILENT"]


@pytest.mark.parametrize("seed", range(6))
def test_moving_a_placed_trip_equals_placing_its_stored_fix_afresh(seed):
    def described(snapped):
        (day,) = snapped.days
        itinerary = _native.Itinerary(day, NOW + 200)
        times_s = day.earliest_s, day.latest_s, itinerary.arrival_s, *itinerary.stop_times_s
        return snapped.cells, snapped.expires_s, day.places[0].point, day.spare_map_s, times_s

    town, noise = RandomTown(seed), random.Random(seed)
    place, other = (town.engine().snapper for _ in range(2))
    for i in range(40):
        first = trip = town.trip("t", stop_count=i % 5)
        snapped = place.trip(trip, NOW)
        for time_s in NOW + 10, NOW + 25, NOW + 26, NOW + 150:
            near = noise.choice([town.roads.snap(town.place(), ""), *snapped.points[:2]])
            lat, lng = near.lat_lng
            fix = Place(lat + noise.gauss(0, 1e-4), lng, noise.choice([None, 0, 90, 180, 270]))
            trip, snapped = place.advance(trip, snapped, fix, time_s, time_s)
            stored = with_fix(first, FIXES.decode(fix_record(trip, math.inf)))
            assert described(other.trip(stored, time_s)) == described(snapped)
