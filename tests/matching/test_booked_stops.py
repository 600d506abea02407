"""Booked stops through upserts, cancellations and completions, on a main road."""

import pytest
from msgspec.structs import replace

from shunlu.geo import distance_m
from shunlu.matching.items import Order, Stop, Trip, Window
from shunlu.matching.life_cycle import cancel_booking, complete_stop
from tests.matching.books import EIGHT_S, NOW_S, booking, opened_book, put, read_order, read_trip
from tests.walking_town import walking_town

TOWN = walking_town("primary")
TRIP = Trip("t", TOWN.at("a"), TOWN.at("d"), Window(EIGHT_S), max_detour_s=600, version=1)
ORDER = Order("o", TOWN.at("e"), TOWN.at("g"), Window(EIGHT_S), max_walk_m=250)
BARE_STOPS = Stop("o", True), Stop("o", False)


@pytest.fixture
def book(tmp_path):
    with opened_book(tmp_path, roads=TOWN.folder) as book:
        put(book, TRIP)
        put(book, ORDER)
        yield book


@pytest.fixture
def booked(book):
    assert booking(book, "t", "o") == "t"
    return read_trip(book, "t")


def resend(book, trip, **changes):
    """Upserts the next version twice, as a retry would, and returns the stops that are stored."""
    sent = replace(trip, version=trip.version + 1, **changes)
    assert [put(book, sent)[0].applied for _ in range(2)] == [True, True]
    return read_trip(book, "t").stops


def with_rider(trip, **changes):
    return replace(trip, booked=(replace(trip.booked[0], **changes),))


def planned(book, now_s=NOW_S):
    return book.matcher.plan_stored(read_trip(book, "t", now_s), now_s)


def test_stops_that_are_sent_without_places_keep_them(book, booked):
    assert resend(book, booked, stops=BARE_STOPS, seats=2) == booked.stops
    # The doors would cost 1,200 m each.
    assert book.view.trips["t"].snapped.days[0].stop_places[0][1] == pytest.approx(200, abs=0.2)


@pytest.mark.parametrize("has_places", [True, False])
def test_a_moved_door_drops_only_its_own_stale_place(book, booked, has_places):
    moved = with_rider(booked, pickup=TOWN.at("e", east_m=-100))
    stops = resend(book, moved, stops=booked.stops if has_places else BARE_STOPS)
    assert stops == (BARE_STOPS[0], booked.stops[1])
    assert planned(book).trip.stops[0].walk_m == 0


def test_a_moved_door_keeps_a_new_place_and_its_walk_is_measured(book, booked):
    pickup = Stop("o", True, TOWN.at("b", heading_deg=90))
    stops = resend(book, with_rider(booked, pickup=TOWN.at("f")), stops=(pickup, booked.stops[1]))
    assert stops[0] == pickup
    assert planned(book).trip.stops[0].walk_m == pytest.approx(200, abs=0.6)


@pytest.mark.parametrize(("max_walk_m", "is_kept"), [(0, False), (150, False), (220, True)])
def test_a_walk_that_the_rider_no_longer_allows_is_dropped(book, booked, max_walk_m, is_kept):
    stops = resend(book, with_rider(booked, max_walk_m=max_walk_m))
    assert stops == (booked.stops if is_kept else BARE_STOPS)


def test_another_place_at_the_same_version_is_stale(book, booked):
    pickup = replace(booked.stops[0], place=TOWN.at("c", east_m=-20, heading_deg=90))
    assert put(book, booked)[0].applied
    assert not put(book, replace(booked, stops=(pickup, booked.stops[1])))[0].applied


def test_a_reopened_order_walks_again_and_its_co_rider_keeps_the_stop(book):
    # The first rider's door is on the high street, 30 m before c, and the walker joins them there.
    door = TOWN.at("c", east_m=-30)
    put(book, replace(ORDER, id="first", pickup=door))
    assert [booking(book, "t", id) for id in ("first", "o")] == ["t", "t"]
    shared = [stop for stop in read_trip(book, "t").stops if stop.order_id == "o"]
    assert distance_m(shared[0].place, door) < 0.1
    assert shared[0].walk_m == pytest.approx(230, abs=0.2)

    cancel_booking(book, "t", "first", None, NOW_S, reopen=False)
    assert planned(book).trip.stops[0].walk_m == shared[0].walk_m
    assert list(read_trip(book, "t").stops) == shared

    cancel_booking(book, "t", "o", None, NOW_S, reopen=True)
    assert read_order(book, "o") == ORDER
    booking(book, "t", "o")
    assert read_trip(book, "t").stops[0].walk_m == pytest.approx(200, abs=0.2)


@pytest.mark.parametrize("has_places", [True, False], ids=["booked", "stored-without-places"])
def test_a_car_leaves_a_completed_stop_as_it_arrived(book, has_places):
    # The rider goes back west from c, so the car must drive on to a dead end to turn.
    rider = Order("r", TOWN.at("c"), TOWN.at("f"), Window(EIGHT_S))
    trip = replace(TRIP, destination=TOWN.at("f"), version=2)
    pickup = Stop("r", True, TOWN.at("c", heading_deg=90) if has_places else None)
    put(book, replace(trip, booked=(rider,), stops=(pickup, Stop("r", False))))
    before = planned(book)
    time_s = before.stop_times_s[0] + 60  # The dwell.

    done = complete_stop(book, "t", Stop("r", True), time_s, None, time_s)

    after = planned(book, time_s)
    assert done.progress.served == (before.trip.stops[0].place,)
    # A turn at c would add only twice the 400 m from b.
    assert before.total_detour_s > 200
    assert after.total_detour_s == pytest.approx(before.total_detour_s, abs=0.1)
    assert after.arrival_s == pytest.approx(before.arrival_s, abs=0.1)


def test_a_stop_that_a_closure_has_moved_is_served_where_the_car_stopped(book):
    rider = replace(ORDER, id="r", pickup=TOWN.at("f"), dropoff=TOWN.at("d"))
    pickup = Stop("r", True, TOWN.at("f", north_m=100), 100)
    put(book, replace(TRIP, booked=(rider,), stops=(pickup, Stop("r", False)), version=2))
    book.matcher.index.use_live_speeds(TOWN.live_speeds(be=0, eb=0), EIGHT_S)

    done = complete_stop(book, "t", Stop("r", True), None, None, EIGHT_S + 90)

    assert distance_m(done.progress.served[0], TOWN.at("b")) < 1
    assert planned(book, EIGHT_S + 90).total_detour_s == pytest.approx(0, abs=0.1)


def test_a_booked_stop_outlasts_a_map_without_its_footway(tmp_path):
    with opened_book(tmp_path, roads=TOWN.folder) as book:
        put(book, TRIP)
        put(book, ORDER)
        booking(book, "t", "o")
        before = planned(book)
    with opened_book(tmp_path, roads=walking_town("primary", has_footways=False).folder) as book:
        after = planned(book)
    assert after.stop_times_s == pytest.approx(before.stop_times_s, abs=0.1)
    assert [stop.walk_m for stop in after.trip.stops] == pytest.approx([200, 200], abs=0.2)


def test_a_place_beyond_the_walk_is_still_measured_on_foot(book, booked):
    # From e to b is 447 m in a straight line, and 400 + 200 m on foot.
    resend(book, booked, stops=(Stop("o", True, TOWN.at("b", heading_deg=90)), booked.stops[1]))
    assert planned(book).trip.stops[0].walk_m == pytest.approx(600, abs=1)
