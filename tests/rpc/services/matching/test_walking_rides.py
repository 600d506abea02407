"""A walker's ride over gRPC, in each datum. The car stops after 700, 1,700 and 2,500 m."""

import pytest

from shunlu.geo import Datum, Place, decode_line, distance_m
from tests.rpc.backend import APPLIED, at, fix, offset_s, order, reasons, refusal, serving, trip
from tests.walking_town import walking_town


class Street:
    def __init__(self, backend, highway, datum):
        self.backend, self.town, self.datum = backend, walking_town(highway), datum
        self.heading_deg = 90 if highway == "primary" else None

    def at(self, name, **offsets):
        place = self.town.at(name, **offsets)
        return self.datum.from_wgs84(place.lat, place.lng)

    def pair(self, **fields):
        driver = trip(self.at("a"), self.at("d"), version=1, max_detour_s=60)
        driver.departure_window.latest.seconds = driver.departure_window.earliest.seconds
        early = {"earliest": at(-300)}
        rider = order(self.at("e"), self.at("g"), max_walk_m=250, pickup_window=early, **fields)
        return self.backend.stored(driver), self.backend.stored(rider)

    def is_at(self, point, name):
        heading_deg = round(point.heading_deg) if point.HasField("heading_deg") else None
        apart_m = distance_m(Place(point.lat, point.lng), Place(*self.at(name)))
        return apart_m < 0.1 and heading_deg == self.heading_deg


@pytest.fixture(
    scope="module",
    params=[("residential", Datum.WGS84), ("primary", Datum.GCJ02), ("primary", Datum.BD09)],
    ids=lambda param: "-".join(param),
)
def served(request, tmp_path_factory):
    highway, datum = request.param
    flags = "--roads", walking_town(highway).folder, "--datum", datum.value
    with serving(*flags, "--state", tmp_path_factory.mktemp("state")) as backend:
        yield Street(backend, highway, datum)


@pytest.fixture
def street(served):
    served.backend.clear()
    return served


def points(match):
    return {"pickup_point": match.pickup_point, "dropoff_point": match.dropoff_point}


def test_every_reply_says_where_the_car_stops(street):
    backend, (driver, rider) = street.backend, street.pair()
    assert backend.get(rider).max_walk_m == 250
    checked = backend.check(driver, rider)
    for match in (*backend.match(driver).matches, *backend.match(rider).matches, checked.match):
        assert street.is_at(match.pickup_point, "c")
        assert street.is_at(match.dropoff_point, "h")
        assert [match.pickup_walk_m, match.dropoff_walk_m] == pytest.approx([200, 200], abs=0.2)

    plan = backend.book(driver, rider, **points(checked.match)).plan
    (progress,) = backend.report(fix(driver, street.at("a"), 0))
    for stops in (
        checked.plan.trip.stops,
        plan.trip.stops,
        backend.get(driver).stops,
        progress.stops,
    ):
        assert [stop.place for stop in stops] == list(points(checked.match).values())
        assert [stop.walk_m for stop in stops] == pytest.approx([200, 200], abs=0.2)


def test_a_plan_has_its_legs(street):
    driver, rider = street.pair()
    plan = street.backend.book(driver, rider).plan
    assert [leg.distance_m for leg in plan.legs] == pytest.approx([700, 1000, 800], abs=0.3)
    assert [leg.duration_s for leg in plan.legs] == pytest.approx([70, 100, 80], abs=0.1)
    assert [leg.order_ids for leg in plan.legs] == [[], [rider.order_id], []]
    assert plan.distance_m == pytest.approx(2500, abs=0.3)
    ride = decode_line(plan.legs[1].route_polyline6, 6, "")
    assert [*ride[0], *ride[-1]] == pytest.approx([*street.at("c"), *street.at("h")], abs=2e-6)


def test_a_car_that_follows_its_plan_stays_on_it(street):
    backend, (driver, rider) = street.backend, street.pair()
    plan = backend.book(driver, rider).plan
    # Each stop has a dwell of 60 s.
    times_s, arrival_s = [70, 230], 370
    for start_m, start_s, stop in zip(
        (0, 700, 1700), (0, 130, 290), [*plan.trip.stops, None], strict=True
    ):
        end_s = times_s[0] if stop else arrival_s
        for time_s in range(start_s + 5, end_s + 1, 5):
            place = street.at("a", east_m=start_m + 10 * (time_s - start_s))
            (result,) = backend.report(fix(driver, place, time_s))
            assert (result.reason, reasons(result)) == ("", [])
            planned_s = [offset_s(each.planned_time) for each in result.stops]
            assert planned_s == pytest.approx(times_s, abs=1)
            assert offset_s(result.arrival_time) == pytest.approx(arrival_s, abs=1)
        if stop:
            reply = backend.complete(driver, rider, stop.kind, time=at(times_s.pop(0)))
            assert (reply.completed, reasons(reply)) == (True, [])
            assert reply.plan.trip.progress.served[-1] == stop.place
            assert reply.plan.total_detour_s == pytest.approx(0, abs=0.1)


def test_book_takes_the_offered_stops_or_nothing(street):
    backend, (driver, rider) = street.backend, street.pair()
    (match,) = backend.match(driver).matches
    elsewhere = dict(zip(("lat", "lng"), street.at("a", east_m=100), strict=True))
    assert reasons(backend.book(driver, rider, pickup_point=elsewhere)) == ["STOP_NOT_OFFERED"]
    # The door is a candidate, but too far out of the way.
    assert reasons(backend.book(driver, rider, pickup_point=rider.pickup)) == ["DETOUR_TOO_LONG"]
    refused = refusal(backend.book, driver, rider, dropoff_point={"lat": 91})
    assert (refused.reason, refused.field) == ("BAD_PLACE", "dropoff_point")

    first = backend.book(driver, rider, **points(match))
    assert first.booked
    assert backend.book(driver, rider, **points(match)) == first
    assert backend.book(driver, rider) == first
    assert reasons(backend.book(driver, rider, pickup_point=elsewhere)) == ["ORDER_TAKEN"]
    assert backend.get(driver).version == 2


def test_a_plan_that_is_sent_back_is_the_same_trip(street):
    backend, (driver, rider) = street.backend, street.pair()
    plan = backend.book(driver, rider).plan
    assert backend.put(plan.trip)[0].outcome == APPLIED
    assert list(backend.plan(plan.trip).plan.legs) == list(plan.legs)


@pytest.mark.parametrize("walk_m", [-1, float("nan"), float("inf"), 10_001])
def test_a_walk_that_is_no_distance_is_refused(street, walk_m):
    sent = street.backend.check(*street.pair()).plan.trip
    sent.stops[1].walk_m = walk_m
    refused = refusal(street.backend.plan, sent)
    assert (refused.reason, refused.field) == ("BAD_VALUE", "trip.stops[1].walk_m")
