"""Riders who walk. An edge of 100 m takes a car 10 s, and a rider 80 s."""

import pytest
from msgspec.structs import replace

from shunlu.errors import attempt
from shunlu.geo import distance_m
from shunlu.matching.items import Order, Route, Scene, Stop, Trip, Window
from shunlu.roads.network import Roads
from tests.matching.engine import NOW, Engine
from tests.towns import draw

FOOTWAY = {"highway": "footway", "maxspeed": None}
# From e, a footway of 200 m leads to c. A car on the high street needs 1,200 m more to fetch a
# rider there. The footway from g, in a park, is 300 m long.
PICTURE = """
    a--------b-----------c-----------------h-----------------------d
             |           :                 :
             |           :                 :
             |           :                 :
             f-----------e                 :
                                           :
                                           g
    """
WAYS = {"abchd": {}, "bfe": {}, "ec": FOOTWAY, "gh": FOOTWAY}
TOWN = draw(PICTURE, ways=WAYS)
TRIP = Trip("trip", TOWN.at("a"), TOWN.at("d"), Window(NOW + 600, NOW + 1500))
ORDER = Order("order", TOWN.at("e"), TOWN.at("d"), Window(NOW + 600), dwell_s=0, max_walk_m=250)


def checked(order=ORDER, trip=TRIP, town=TOWN, **settings):
    """Both searches must agree with the single check."""
    engine = Engine(town.roads, [order, trip], **settings)
    found = engine.check_pair(trip, order)
    assert engine.match_orders(trip).matches.get(order.id) == found.match
    assert engine.match_trips(order).matches.get(trip.id) == found.match
    return found


def stops_of(found, id="order"):
    return [stop for stop in found.plan.trip.stops if stop.order_id == id]


def is_at(stop, place):
    return distance_m(stop.place, place) < 0.1


def test_a_rider_fits_only_by_walking():
    trip = replace(TRIP, max_detour_s=60)
    assert checked(replace(ORDER, max_walk_m=0), trip).reasons == ["DETOUR_TOO_LONG"]
    found = checked(trip=trip)
    pickup, dropoff = stops_of(found)
    assert is_at(pickup, TOWN.at("c"))
    assert (pickup.walk_m, dropoff.walk_m) == (pytest.approx(200, abs=0.2), 0)
    assert found.match.detour_s == 0


def test_a_walk_must_save_enough_driving():
    # The door costs 120 s and two turns, of 3.75 s each. The walk counts as 200 × the weight.
    assert stops_of(checked(walk_weight_s_per_m=0.62))[0].walk_m > 0
    found = checked(walk_weight_s_per_m=0.65)
    assert (stops_of(found)[0].walk_m, found.match.detour_s) == (0, pytest.approx(127.5, abs=0.1))


def test_no_weight_rules_out_the_only_walk():
    # The walk from the park is 900 m. Its weight is the greatest, in an hour with the least factor.
    town = draw(PICTURE, metres_per_edge=300, ways=WAYS)
    manifest = replace(town.roads.manifest, hour_factors=[0.01] * 7 * 24)
    trip = Trip("trip", town.at("a"), town.at("d"), Window(NOW + 600, NOW + 1500))
    order = replace(ORDER, pickup=town.at("g"), dropoff=town.at("d"), max_walk_m=1000)
    engine = Engine(Roads(manifest, town.roads.arrays), walk_weight_s_per_m=100)
    assert engine.check_pair(trip, order).match.pickup_walk_m == pytest.approx(900, abs=1)


def test_the_window_is_the_riders_at_the_door():
    found = checked()
    assert found.match.pickup_time_s == pytest.approx(NOW + 600 + 160, abs=0.2)
    assert found.plan.stop_times_s[0] == pytest.approx(found.match.pickup_time_s, abs=1e-3)
    # The car is at c 70 s after it leaves, and the rider until 160 s after the window's end.
    order = replace(ORDER, window=Window(NOW + 100, NOW + 511))
    assert checked(order).match.pickup_time_s == pytest.approx(NOW + 670, abs=0.1)
    assert checked(replace(order, window=Window(NOW + 100, NOW + 440))).match is None


def test_a_rider_sets_off_no_sooner_than_now():
    trip = replace(TRIP, window=Window(NOW, NOW), max_detour_s=0)
    found = checked(replace(ORDER, window=Window(NOW - 600)), trip)
    assert found.match.pickup_time_s == pytest.approx(NOW + 160, abs=0.2)
    assert found.plan.stop_times_s[0] == pytest.approx(NOW + 160, abs=0.2)


def test_arrive_by_is_the_riders_at_the_door():
    # The car reaches c at 670 s, and the door by road at 690 s and a turn. The walk takes 160 s.
    order = replace(ORDER, pickup=TOWN.at("a"), dropoff=TOWN.at("e"))
    assert stops_of(checked(replace(order, arrive_by_s=NOW + 831)))[1].walk_m > 0
    assert stops_of(checked(replace(order, arrive_by_s=NOW + 700)))[1].walk_m == 0


def test_the_walks_are_at_most_half_the_way():
    # The doors are 200 m apart.
    found = checked(replace(ORDER, dropoff=TOWN.at("c")))
    assert sum(stop.walk_m for stop in stops_of(found)) <= 100


def test_a_door_with_no_road_near_it_has_its_meeting_points():
    order = replace(ORDER, pickup=TOWN.at("g"), max_walk_m=320)
    pickup, _ = stops_of(checked(order))
    assert is_at(pickup, TOWN.at("h"))
    assert pickup.walk_m == pytest.approx(300, abs=0.2)
    refusal = attempt(Engine(TOWN.roads).put, replace(order, max_walk_m=250))
    assert (refusal.reason, refusal.field) == ("OFF_ROAD", "pickup")


def with_a_rider_at(pickup):
    first = replace(ORDER, id="first", pickup=pickup, max_walk_m=0)
    return checked(first).plan.trip


@pytest.mark.parametrize("east_m", [-130, 130])
def test_riders_who_can_share_a_stop_do(east_m):
    door = TOWN.at("h", east_m=400)
    trip = with_a_rider_at(TOWN.at("h", east_m=400 + east_m))
    found = checked(replace(ORDER, pickup=door), trip)
    pickup, _ = stops_of(found)
    assert pickup.place == stops_of(found, "first")[0].place
    assert pickup.walk_m == pytest.approx(130, abs=0.2)
    assert found.plan.legs[1].distance_m == 0
    # Too far to walk.
    assert stops_of(checked(replace(ORDER, pickup=door, max_walk_m=120), trip))[0].walk_m == 0


def test_a_later_booking_keeps_the_stop_and_the_walk():
    trip = checked().plan.trip
    # This rider takes the car past the first one's door.
    found = checked(replace(ORDER, id="second", max_walk_m=0), trip)
    assert stops_of(found) == list(trip.stops)


def test_the_server_measures_a_walk_that_was_not_sent():
    engine, plan = Engine(TOWN.roads), checked().plan
    sent = replace(plan.trip, stops=tuple(replace(s, walk_m=None) for s in plan.trip.stops))
    walks_m = [stop.walk_m for stop in engine.plan_trip(sent).trip.stops]
    assert walks_m == [pytest.approx(200, abs=0.2), 0]


def test_a_stop_with_no_place_is_at_the_door():
    trip = replace(TRIP, booked=(ORDER,), stops=(Stop("order", True), Stop("order", False)))
    assert is_at(Engine(TOWN.roads).plan_trip(trip).trip.stops[0], TOWN.at("e"))


def test_a_check_keeps_to_the_stops_that_were_offered():
    engine = Engine(TOWN.roads)
    at_door = engine.check_pair(TRIP, ORDER, offered=(TOWN.at("e"), None))
    assert stops_of(at_door)[0].walk_m == 0
    for order in (ORDER, replace(ORDER, max_walk_m=0)):
        refused = engine.check_pair(TRIP, order, offered=(None, TOWN.at("b")))
        assert refused.reasons == ["STOP_NOT_OFFERED"]
    tight = replace(TRIP, max_detour_s=60)
    refused = engine.check_pair(tight, ORDER, offered=(TOWN.at("e"), None))
    assert refused.reasons == ["DETOUR_TOO_LONG"]


def test_a_closure_takes_a_meeting_point_out():
    town = draw(
        "a--b-----c--d--------------------k\n   |     :\n   f-----e\n\n   m--------n",
        ways={"ab": {}, "bcd": {}, "dk": {}, "bf": {}, "fe": {}, "fmnd": {}, "ec": FOOTWAY},
    )
    order = replace(ORDER, pickup=town.at("e"), dropoff=town.at("k"), max_walk_m=110)
    trip = replace(TRIP, origin=town.at("a"), destination=town.at("k"))
    engine = Engine(town.roads, [order], walk_weight_s_per_m=0.01)
    assert is_at(stops_of(engine.check_pair(trip, order))[0], town.at("c"))
    engine.index.use_live_speeds(town.live_speeds(bd=0, db=0), NOW)
    found = engine.check_pair(trip, order)
    assert stops_of(found)[0].place.lat == pytest.approx(town.at("e").lat, abs=1e-6)
    assert engine.match_orders(trip).matches == {"order": found.match}


@pytest.mark.parametrize("closed", ["bc", "cd", "cn"])
def test_a_junction_stays_a_meeting_point_while_other_roads_reach_it(closed):
    # The door's own road leads round by m. The footway ends on the junction c.
    town = draw(
        """
        p--n--q
        |  |  |
        b--c--d-----------------k
        |  :
        |  e
        |  |
        m--f
        """,
        ways={way: {} for way in ("pn", "nq", "pb", "cn", "qd", "bc", "cd", "dk", "bmfe")}
        | {"ec": FOOTWAY},
    )
    order = replace(ORDER, pickup=town.at("e"), dropoff=town.at("k"), max_walk_m=101)
    trip = replace(TRIP, origin=town.at("p"), destination=town.at("k"))
    engine = Engine(town.roads, walk_weight_s_per_m=0.01)
    engine.index.use_live_speeds(town.live_speeds(**{closed: 0, closed[::-1]: 0}), NOW)
    assert is_at(stops_of(engine.check_pair(trip, order))[0], town.at("c"))


def test_a_rider_walks_out_of_a_road_that_a_closure_leaves_no_way_into():
    town = draw(
        "a--b-----c--d--------------------k\n   |     :  |\n   f-----e--g",
        ways={"abcdk": {}, "bf": {"oneway": "yes"}, "fegd": {"oneway": "yes"}, "ec": FOOTWAY},
    )
    order = replace(ORDER, pickup=town.at("e"), dropoff=town.at("k"), max_walk_m=110)
    # No budget limits the legs of a nearby trip that has a rider.
    booked = Order("booked", town.at("a"), town.at("b"), Window(NOW + 600))
    stops = Stop("booked", True), Stop("booked", False)
    trip = Trip("trip", town.at("a"), None, TRIP.window, scene=Scene.NEARBY)
    trip = replace(trip, stops=stops, booked=(booked,))
    engine = Engine(town.roads, [order, trip])
    engine.index.use_live_speeds(town.live_speeds(bf=0), NOW)
    match = engine.check_pair(trip, order).match
    assert match.pickup_walk_m >= 100
    for found in (engine.match_orders(trip), engine.match_trips(order)):
        assert [each.points for each in found.matches.values()] == [match.points]


def test_a_rider_walks_out_of_a_closed_street():
    engine = Engine(TOWN.roads, [ORDER, TRIP], snap_radius_m=50)
    engine.index.use_live_speeds(TOWN.live_speeds(be=0, eb=0), NOW)
    assert engine.check_pair(TRIP, replace(ORDER, max_walk_m=0)).reasons == ["NO_ROUTE"]
    found = engine.check_pair(TRIP, ORDER)
    assert is_at(stops_of(found)[0], TOWN.at("c"))
    assert engine.match_orders(TRIP).matches == {"order": found.match}
    assert engine.match_trips(ORDER).matches == {"trip": found.match}


def test_a_trip_that_is_cut_off_on_a_road_faster_than_the_map_takes_no_walker():
    # The booked pickup is 55 s from c on the map's own weights, and the whole link now takes 18 s.
    # So the drive from there to just past h is negative. A sanitized build checks for that.
    rider = Order("r", TOWN.at("h", east_m=-50), TOWN.at("d"), Window(NOW + 600))
    trip = replace(TRIP, booked=(rider,), stops=(Stop("r", True), Stop("r", False)))
    town = draw(PICTURE, ways={"abc": {}, "ch": {"maxspeed": "35"}, "hd": {}, "bfe": {}})
    order = replace(ORDER, pickup=town.at("h", east_m=50))
    # Only a map with several hour factors tracks the measured part of a drive.
    manifest = replace(town.roads.manifest, hour_factors=[1, 2] * 7 * 12)
    engine = Engine(Roads(manifest, town.roads.arrays), [order, trip])
    engine.index.use_live_speeds(town.live_speeds(ab=0, ch=120), NOW)
    assert engine.match_trips(order).matches == {}
    # No time is worked out from such drives, so the rider's deadline is not blamed.
    assert engine.check_pair(trip, replace(order, arrive_by_s=NOW + 601)).reasons == ["NO_ROUTE"]


@pytest.mark.parametrize("is_pickup", [True, False])
def test_a_rider_walks_to_where_a_closure_has_moved_the_stop(is_pickup):
    # The stop is halfway from f to b. It moves to b, which is 100 m and 80 s further on foot.
    doors = (TOWN.at("f"), TOWN.at("d")) if is_pickup else (TOWN.at("a"), TOWN.at("f"))
    rider = Order("r", *doors, Window(NOW + 600), dwell_s=0, max_walk_m=150)
    stops = [Stop("r", True), Stop("r", False)]
    stops[not is_pickup] = Stop("r", is_pickup, TOWN.at("f", north_m=100), 100)
    # The car is at b 30 s after the window opens, and the rider at f 160 s after that.
    rider = replace(rider, arrive_by_s=None if is_pickup else NOW + 780)
    engine = Engine(TOWN.roads)
    engine.index.use_live_speeds(TOWN.live_speeds(be=0, eb=0), NOW)
    plan = engine.plan_trip(replace(TRIP, booked=(rider,), stops=tuple(stops)))
    moved = plan.trip.stops[not is_pickup]
    assert is_at(moved, TOWN.at("b"))
    assert moved.walk_m == pytest.approx(200, abs=0.3)
    if is_pickup:
        assert plan.stop_times_s[0] == pytest.approx(NOW + 600 + 160, abs=0.3)
    else:
        assert [each.reason for each in plan.obstacles] == ["ARRIVAL_TOO_LATE"]


def test_a_nearby_trip_saves_driving_by_an_earlier_dropoff():
    # With no destination the car need not drive on past the door. Each metre that the rider walks
    # along the one-way road saves it 0.1 s, and counts as 0.05 s.
    town = draw(
        """
        a-----------e--------------------b
        |           |                    |
        d-----------f--------------------c
        """,
        ways={"aebcfda": {"oneway": "yes"}, "ef": {}},
    )
    order = replace(ORDER, pickup=town.at("a", east_m=10), dropoff=town.at("b", east_m=-50))
    trip = Trip("trip", town.at("d", north_m=20), None, TRIP.window, scene=Scene.NEARBY)
    engine = Engine(town.roads, [order, trip], walk_weight_s_per_m=0.05)
    for found in (engine.match_orders(trip), engine.match_trips(order)):
        (match,) = found.matches.values()
        assert match.dropoff_walk_m == pytest.approx(250, abs=1)


def test_a_closure_may_leave_an_end_with_no_candidate():
    # The door g has only the meeting point h, in two directions. Which is nearer to the other end
    # depends on the stop there, so the rides fall into several groups.
    town = draw(
        """
           m--q--n
           |     |
           |     |
           |     |
           |     |
           |     |
           |     |
           |     |
        a--b--h--c--d
              :
              :
              :
              :
              :
              g
        """,
        ways={way: {} for way in ("bm", "mqn", "nc", "ab", "cd")}
        | {"bhc": {"highway": "primary"}, "gh": FOOTWAY},
    )
    order = replace(ORDER, pickup=town.at("g"), dropoff=town.at("q"), max_walk_m=310)
    trip = replace(TRIP, origin=town.at("a"), destination=town.at("d"), max_detour_s=600)
    back = replace(order, pickup=order.dropoff, dropoff=order.pickup)
    for each in (order, back):
        engine = Engine(town.roads, [each, trip])
        assert engine.check_pair(trip, each).match
        engine.index.use_live_speeds(town.live_speeds(bc=0, cb=0), NOW)
        assert engine.check_pair(trip, each).reasons == ["NO_ROUTE"]
        assert engine.match_orders(trip).matches == engine.match_trips(each).matches == {}


def test_a_walker_meets_a_car_that_leaves_after_the_window_on_a_map_with_dated_bans():
    ban = {"motor_vehicle:conditional": "no @ (2027 Jan 09)"}
    town = draw(PICTURE, ways=WAYS | {"bfe": ban})
    # The rider is at c 160 s after leaving, at 750 s at the latest, and the car at 670 s.
    order = replace(ORDER, window=Window(NOW + 500, NOW + 590))
    assert checked(order, town=town).match.pickup_time_s == pytest.approx(NOW + 670, abs=0.1)


def test_a_folder_with_no_walking_network_matches_at_the_door():
    arrays = {name: a for name, a in TOWN.roads.arrays.items() if not name.startswith("walk.")}
    engine = Engine(Roads(TOWN.roads.manifest, arrays))
    assert is_at(stops_of(engine.check_pair(TRIP, ORDER))[0], TOWN.at("e"))
    assert engine.cost_model.no_walking == "NO_WALKING_NETWORK"


def test_with_no_map_the_stops_are_the_doors():
    line = tuple((place.lat, place.lng) for place in (TRIP.origin, TRIP.destination))
    found = Engine(None).check_pair(replace(TRIP, route=Route(line)), ORDER)
    assert all(map(is_at, stops_of(found), (ORDER.pickup, ORDER.dropoff)))


def test_legs_have_their_times_distances_and_riders():
    legs = checked().plan.legs
    assert [(leg.duration_s, leg.distance_m) for leg in legs] == [
        pytest.approx(each, abs=0.2) for each in ((70, 700), (140, 1400), (0, 0))
    ]
    assert [leg.order_ids for leg in legs] == [[], ["order"], []]
