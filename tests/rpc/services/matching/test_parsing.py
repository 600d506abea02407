from math import inf, nan

import pytest

from shunlu.v1 import matching_pb2 as pb
from tests.rpc.backend import APPLIED, REJECTED, at, order, place, refusal, route, trip

COMMUTE = {"weekdays": [1], "local_time": "08:00", "time_zone": "UTC"}


def regular(**fields):
    return {"pickup_window": None, "recurrence": COMMUTE | fields}


def window(earliest, latest=None):
    return {"pickup_window": {"earliest": earliest, "latest": latest}}


def with_riders(count):
    riders = [order() for _ in range(count)]
    kinds = ("KIND_PICKUP", "KIND_DROPOFF")
    stops = [{"order_id": rider.order_id, "kind": kind} for rider in riders for kind in kinds]
    return {"booked": riders, "stops": stops}


BAD_ORDERS = [
    ({"start": (nan, 10)}, "BAD_PLACE", "pickup", "nan"),
    ({"end": (0.01, inf)}, "BAD_PLACE", "dropoff", "inf"),
    ({"start": (120.15, 30.25)}, "BAD_PLACE", "pickup", "swapped"),
    ({"start": (place("b").lng, place("b").lat)}, "OFF_ROAD", "pickup", "swapped"),
    # 0.01 degrees north of the street is 1,106 m.
    ({"end": (place("d").lat + 0.01, place("d").lng)}, "OFF_ROAD", "dropoff", "1,106 m"),
    ({"end": None}, "MISSING_PLACE", "dropoff", "unset"),
    ({"end": "b"}, "EMPTY_RIDE", "dropoff", "same"),
    ({"pickup": {"lat": 1, "heading_deg": nan}}, "BAD_PLACE", "pickup.heading_deg", "nan"),
    ({"pickup_window": None}, "MISSING_WINDOW", "pickup_window.earliest", "unset"),
    (window(None, at(0)), "MISSING_WINDOW", "pickup_window.earliest", "unset"),
    (window(at(60), at(0)), "BAD_WINDOW", "pickup_window", "before it starts"),
    (window(at(-86_400)), "WINDOW_PASSED", "pickup_window", "passed"),
    (window({"seconds": 1_800_000_000_000}), "BAD_TIME", "pickup_window.earliest", "milliseconds"),
    (window(at(0), {"nanos": -1}), "BAD_TIME", "pickup_window.latest", "nanos"),
    ({"arrive_by": at(-1)}, "BAD_WINDOW", "arrive_by", "before"),
    ({"price_minor": -1}, "BAD_VALUE", "price_minor", "negative"),
    ({"picked_up_time": at(0)}, "BAD_VALUE", "picked_up_time", "booked"),
    ({"blocked_ids": ["a", ""]}, "MISSING_ID", "blocked_ids[1]", "empty"),
    ({"recurrence": COMMUTE}, "BAD_VALUE", "pickup_window", "recurrence"),
    (regular(weekdays=[0]), "BAD_VALUE", "recurrence.weekdays", "Monday"),
    (regular(local_time="8 am"), "BAD_TIME", "recurrence.local_time", "08:00"),
    (regular(time_zone="Berlin"), "BAD_TIMEZONE", "recurrence.time_zone", "IANA"),
    (regular(except_dates=["26.3."]), "BAD_TIME", "recurrence.except_dates", "date"),
    (regular(last_date="2020-01-01"), "WINDOW_PASSED", "recurrence.last_date", "passed"),
]
BAD_TRIPS = [
    ({"start": None}, "MISSING_PLACE", "origin", "unset"),
    ({"end": None}, "MISSING_PLACE", "destination", "nearby"),
    ({"end": (1, 11)}, "OFF_ROAD", "destination", "km from the map"),
    ({"departure_window": None}, "MISSING_WINDOW", "departure_window.earliest", "unset"),
    ({"departure_window": {"earliest": at(-86_400)}}, "WINDOW_PASSED", "departure_window", "pass"),
    ({"scene": 99}, "BAD_VALUE", "scene", "99"),
    ({"scene": pb.SCENE_NEARBY}, "BAD_VALUE", "destination", "nearby"),
    ({"stops": [{"order_id": "x"}]}, "BAD_STOPS", "stops[0].kind", "KIND_PICKUP"),
    ({"stops": with_riders(1)["stops"]}, "BAD_STOPS", "stops[0].order_id", "booked"),
    ({"booked": [order()]}, "BAD_STOPS", "stops", "a pickup and then a drop-off"),
    ({"booked": [order(end=None)]}, "MISSING_PLACE", "booked[0].dropoff", "unset"),
    ({"progress": {"place": place("b")}}, "BAD_TIME", "progress.time", "unset"),
    ({"route": route(precision=6)}, "BAD_POLYLINE", "route.polyline", "has precision 6"),
]


@pytest.mark.parametrize(
    ("make", "fields", "reason", "field", "words"),
    [(order, *row) for row in BAD_ORDERS] + [(trip, *row) for row in BAD_TRIPS],
)
def test_a_bad_field_is_named_in_a_query_and_in_a_batch(
    backend, make, fields, reason, field, words
):
    bad = make(**fields)
    refused = refusal(backend.match, bad)
    assert refused[:3] == ("INVALID_ARGUMENT", reason, f"{make.__name__}.{field}")
    assert words in refused.message

    rejected, applied = backend.put(bad, make())
    assert (rejected.outcome, rejected.reason, applied.outcome) == (REJECTED, reason, APPLIED)
    assert rejected.message.startswith(f"{field}: ")


@pytest.mark.parametrize("id", ["", "  "])
def test_what_is_stored_needs_an_id(backend, id):
    results = [*backend.put(order(order_id=id)), *backend.put(trip(trip_id=id))]
    assert [(result.reason, result.message) for result in results] == [
        ("MISSING_ID", "order_id: is empty."),
        ("MISSING_ID", "trip_id: is empty."),
    ]


def test_a_query_needs_no_id(backend):
    assert backend.check(trip(trip_id=""), order(order_id="")).feasible


def test_bytes_that_are_no_request(backend):
    call = backend.channel.unary_unary("/shunlu.v1.MatchingService/MatchOrders")
    assert refusal(call, b"\xff\xff")[:2] == ("INVALID_ARGUMENT", "BAD_MESSAGE")


def names(count):
    return [f"n{i}" for i in range(count)]


def under_way(served):
    return {"progress": {"place": place("b"), "time": at(0), "served": [place("a")] * served}}


def rider(fields):
    return lambda backend, n: backend.match(order(**fields(n)))


def driver(fields):
    return lambda backend, n: backend.match(trip(**fields(n)))


def call(method, fields):
    request = getattr(pb, f"{method}Request")
    return lambda backend, n: getattr(backend.matching, method)(request(**fields(n)))


def long_route(points):
    # "??" repeats the point before it.
    return {"route": {"polyline": route("ae").polyline + "??" * (points - 2)}}


WEEK_S = 7 * 86_400
LIMITS = [
    ("orders", 10_000, call("UpsertOrders", lambda n: {"orders": [{}] * n})),
    ("trips", 10_000, call("UpsertTrips", lambda n: {"trips": [{}] * n})),
    ("removals", 10_000, call("RemoveOrders", lambda n: {"removals": [{"id": "x"}] * n})),
    ("order_ids", 1000, call("GetOrders", lambda n: {"order_ids": names(n)})),
    ("trip_ids", 1000, call("GetTrips", lambda n: {"trip_ids": names(n)})),
    ("page_size", 1000, call("ListTrips", lambda n: {"page_size": n})),
    ("limit", 1000, lambda backend, n: backend.match(trip(), limit=n)),
    ("order.order_id", 64, rider(lambda n: {"order_id": "é" * n})),  # Two bytes each.
    ("order.order_id", 117, rider(lambda n: {"order_id": "x" * n} | regular())),
    ("order.rider_id", 128, rider(lambda n: {"rider_id": "x" * n})),
    ("order.offered_tags[0]", 128, rider(lambda n: {"offered_tags": ["x" * n]})),
    ("order.blocked_ids", 1000, rider(lambda n: {"blocked_ids": names(n)})),
    ("order.required_car_tags", 32, rider(lambda n: {"required_car_tags": names(n)})),
    ("order.seats", 100, rider(lambda n: {"seats": n})),
    ("order.dwell_s", WEEK_S, rider(lambda n: {"dwell_s": n})),
    ("order.pickup_window", WEEK_S, rider(lambda n: window(at(0), at(n)))),
    ("order.recurrence.window_s", 43_200, rider(lambda n: regular(window_s=n))),
    (
        "order.recurrence.except_dates",
        366,
        rider(lambda n: regular(except_dates=["2099-01-01"] * n)),
    ),
    ("trip.trip_id", 128, driver(lambda n: {"trip_id": "x" * n})),
    ("trip.required_tags", 32, driver(lambda n: {"required_tags": names(n)})),
    ("trip.max_detour_s", WEEK_S, driver(lambda n: {"max_detour_s": n})),
    ("trip.stops", 8, driver(with_riders)),  # Two stops each.
    ("trip.progress.served", 64, driver(under_way)),
    ("trip.route.polyline", 100_000, driver(long_route)),
    ("places", 100, lambda backend, n: backend.route(*"a" * n)),
    ("destinations", 1000, lambda backend, n: backend.table("a", "b" * n)),
    ("origins", 200, lambda backend, n: backend.table("a" * n, "b" * 200)),  # 40,000 pairs.
]


@pytest.mark.parametrize(("field", "limit", "send"), LIMITS, ids=[row[0] for row in LIMITS])
def test_a_limit_may_be_reached_but_not_passed(backend, field, limit, send):
    send(backend, limit)
    assert refusal(send, backend, limit + 1)[:3] == ("INVALID_ARGUMENT", "TOO_LARGE", field)


def test_a_message_may_have_32_mib(backend):
    def send(size):
        return backend.match(trip(route={"polyline": "?" * size}))

    assert "characters" in refusal(send, (32 << 20) - 1000).message
    assert refusal(send, 32 << 20).code == "RESOURCE_EXHAUSTED"


def test_the_reply_to_a_batch_of_overlong_ids_fits_a_default_client(backend):
    results = backend.put(*[order(order_id="长" * 300)] * 10_000)
    assert {result.reason for result in results} == {"TOO_LARGE"}
