"""The timed calls of the matching, event and roads services, on the standard workload."""

import time
from collections.abc import Sequence
from itertools import product

from msgspec.structs import replace

from benchmarks.harness import FORMAT
from benchmarks.interfaces.calls_timer import LARGE_CALLS, SMALL_CALLS, Timer
from shunlu.matching.items import Order, Trip, Window
from shunlu.rpc.services.converters import stamp
from shunlu.v1 import events_pb2, roads_pb2
from shunlu.v1 import matching_pb2 as pb

BATCH, SEARCHES, RIDERS, RIDES = 1000, 300, 6, 30


def time_match_orders(timer: Timer, trips: Sequence[Trip]) -> list[pb.MatchOrdersResponse]:
    """Returns the replies to the large requests."""
    sent = [FORMAT.trip(trip) for trip in trips[:SEARCHES]]
    timer.time("20 matches", (pb.MatchOrdersRequest(trip=each) for each in sent), _has_matches)
    requests = (pb.MatchOrdersRequest(trip=each, limit=1000) for each in sent[:RIDES])
    return timer.time("up to 1,000 matches", requests, _has_matches)


def time_searches(timer: Timer, orders: Sequence[Order], trips: Sequence[Trip]) -> None:
    shown = [
        {"kind": "KIND_SHOWN", "request_id": reply.request_id, "item_id": match.order_id}
        for reply in time_match_orders(timer, trips)
        for match in reply.matches
    ]
    now = stamp(time.time())
    timer.time_sizes(
        "event",
        BATCH,
        lambda ns: events_pb2.RecordEventsRequest(events=[shown[n] | {"time": now} for n in ns]),
    )

    def by_order(number: int, limit: int = 20) -> pb.MatchTripsRequest:
        return pb.MatchTripsRequest(order=FORMAT.order(orders[number]), limit=limit)

    timer.time("20 matches", map(by_order, range(SMALL_CALLS)), _has_matches)
    timer.time("up to 1,000 matches", (by_order(n, 1000) for n in range(RIDES)), _has_matches)
    timer.time_sizes(
        "trip",
        100,
        lambda ns: pb.BatchMatchOrdersRequest(
            requests=[{"trip": FORMAT.trip(trips[n])} for n in ns]
        ),
        lambda reply: any(each.response.matches for each in reply.results),
    )
    timer.time_sizes(
        "order",
        100,
        lambda ns: pb.BatchMatchTripsRequest(requests=map(by_order, ns)),
        lambda reply: any(each.response.matches for each in reply.results),
    )
    for count, calls in ((1, SMALL_CALLS), (100, 3)):
        parts = (trips[count * n : count * (n + 1)] for n in range(calls))
        requests = (pb.AssignRequest(trip_ids=[t.id for t in part], steps=1000) for part in parts)
        input = f"{count} {'trip' if count == 1 else 'trips'}, 1,000 steps"
        timer.time(input, requests, lambda reply: reply.served_count)


def time_book(timer: Timer, orders: Sequence[Order], trips: Sequence[Trip]) -> None:
    """Writes copies of the orders and trips, reads them, and removes them."""

    def ids(numbers: range) -> list[str]:
        return [f"copy-{number}" for number in numbers]

    def copies(items: Sequence, numbers: range) -> list:
        return [replace(items[n], id=id) for n, id in zip(numbers, ids(numbers), strict=True)]

    def removals(numbers: range) -> list[dict[str, str]]:
        return [{"id": id} for id in ids(numbers)]

    for noun, request in (
        ("order", lambda ns: pb.UpsertOrdersRequest(orders=map(FORMAT.order, copies(orders, ns)))),
        ("trip", lambda ns: pb.UpsertTripsRequest(trips=map(FORMAT.trip, copies(trips, ns)))),
        ("order", lambda ns: pb.GetOrdersRequest(order_ids=ids(ns))),
        ("trip", lambda ns: pb.GetTripsRequest(trip_ids=ids(ns))),
        ("order", lambda ns: pb.ListOrdersRequest(page_size=len(ns))),
        ("trip", lambda ns: pb.ListTripsRequest(page_size=len(ns))),
        ("order", lambda ns: pb.RemoveOrdersRequest(removals=removals(ns))),
        ("trip", lambda ns: pb.RemoveTripsRequest(removals=removals(ns))),
    ):
        timer.time_sizes(noun, BATCH, request, lambda reply: reply.ListFields())


def time_rides(timer: Timer, trips: Sequence[Trip]) -> None:
    """Takes trips that leave now from their bookings to their first pickups."""
    now_s = time.time()
    leaving = [replace(trip, window=Window(now_s - 60, now_s + 600), seats=8) for trip in trips]
    for riders in (1, RIDERS):
        own = [replace(trip, id=f"{trip.id}-with-{riders}") for trip in leaving[:RIDES]]
        _time_bookings(timer, own, riders)

    moving = [replace(trip, id=f"moving-{trip.id}") for trip in leaving[:BATCH]]
    timer.call(pb.UpsertTripsRequest(trips=map(FORMAT.trip, moving)))

    def report(number: int) -> pb.ProgressReport:
        trip = moving[number % BATCH]
        place = {"lat": trip.origin.lat, "lng": trip.origin.lng}
        return pb.ProgressReport(trip_id=trip.id, place=place, time=stamp(now_s + number // BATCH))

    timer.time_sizes("trip", BATCH, lambda ns: pb.ReportProgressRequest(reports=map(report, ns)))


def time_roads(timer: Timer, trips: Sequence[Trip]) -> None:
    places = [{"lat": trip.origin.lat, "lng": trip.origin.lng} for trip in trips]
    for count, calls in ((2, SMALL_CALLS), (100, LARGE_CALLS)):
        parts = (places[count * n : count * (n + 1)] for n in range(calls))
        timer.time(f"{count} places", (roads_pb2.RouteRequest(places=part) for part in parts))
    for side, calls in ((1, SMALL_CALLS), (200, LARGE_CALLS)):
        parts = [places[side * n : side * (n + 1)] for n in range(calls + 1)]
        requests = (
            roads_pb2.TableRequest(origins=parts[n], destinations=parts[n + 1])
            for n in range(calls)
        )
        timer.time(f"{side} × {side} places", requests)


def _time_bookings(timer: Timer, trips: Sequence[Trip], riders: int) -> None:
    """Every rider goes the driver's whole way, so that each booking is feasible."""
    input = "1 rider" if riders == 1 else f"{riders} riders"

    def rider(trip: Trip, number: int = 0) -> pb.Order:
        return FORMAT.order(
            Order(f"{trip.id}-{number}", trip.origin, trip.destination, trip.window)
        )

    def ids(trip: Trip, number: int = 0) -> dict[str, str]:
        return {"trip_id": trip.id, "order_id": f"{trip.id}-{number}"}

    def stored() -> list[pb.Trip]:
        return timer.call(pb.GetTripsRequest(trip_ids=[trip.id for trip in trips])).trips

    timer.call(pb.UpsertTripsRequest(trips=map(FORMAT.trip, trips)))
    timer.call(pb.UpsertOrdersRequest(orders=[rider(t, n) for t in trips for n in range(riders)]))
    for trip, number in product(trips, range(1, riders)):
        timer.call(pb.BookRequest(**ids(trip, number)))
    pairs = zip(stored(), map(rider, trips), strict=True)
    timer.time(input, (pb.CheckPairRequest(trip=trip, order=order) for trip, order in pairs))
    bookings = [pb.BookRequest(**ids(trip)) for trip in trips]
    timer.time(input, bookings)
    timer.time(input, (pb.PlanTripRequest(trip=trip) for trip in stored()))
    timer.time(input, (pb.CancelBookingRequest(**ids(trip), reopen=True) for trip in trips))
    for booking in bookings:
        timer.call(booking)
    pickups = (
        pb.CompleteStopRequest(trip_id=t.trip_id, order_id=t.stops[0].order_id, kind="KIND_PICKUP")
        for t in stored()
    )
    timer.time(input, pickups)
    timer.time(input, (pb.CancelTripRequest(trip_id=trip.id) for trip in trips))


def _has_matches(reply: pb.MatchOrdersResponse | pb.MatchTripsResponse) -> bool:
    return bool(reply.matches)
