"""Three replicas on one store, under rides and searches. A replica is killed, and then the store.

A follower with one cursor can skip a record only while several kinds are written, and rewriting the
record or restarting the replica hides the gap. So every ride has new ids and stops at a step of its
own, and the replicas are compared after every round.
"""

import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import count, cycle, islice
from pathlib import Path

import grpc
from msgspec.structs import replace

from benchmarks.harness import BATCH, FORMAT, Served, served
from benchmarks.workload import CACHE, Workload, data_folder
from shunlu.matching.items import Order, Trip
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1 import safety_watch_pb2 as watch_pb
from shunlu.v1.admin_pb2 import GetStatusRequest
from shunlu.v1.admin_pb2_grpc import AdminServiceStub
from shunlu.v1.safety_pb2_grpc import SafetyServiceStub
from tests.store.valkey import running_valkey

ORDERS, ROUTES, WRITERS, ROUNDS, QUIET_S = 20_000, 100, 3, 5, 5
STEPS = 7
OPEN, BOOKED, GONE = "open", "booked", "gone"


@dataclass
class Acknowledged:
    states: dict[str, set[str]] = field(default_factory=dict)
    """By order id, the states that may be stored: two, if a write was never answered."""
    alert_ids: set[str] = field(default_factory=set)


def ride(replicas: Iterator[Served], trip: Trip, known: Acknowledged) -> Iterator[None]:
    """Yields after each of its STEPS. Each call goes to the next replica."""
    order = Order(f"rider-of-{trip.id}", trip.origin, trip.destination, trip.window)
    ids = {"trip_id": trip.id, "order_id": order.id}
    states = known.states[order.id] = {GONE, OPEN}
    next(replicas).stub.UpsertOrders(pb.UpsertOrdersRequest(orders=[FORMAT.order(order)]))
    states.remove(GONE)
    yield
    next(replicas).stub.UpsertTrips(pb.UpsertTripsRequest(trips=[FORMAT.trip(trip)]))
    yield
    states.add(BOOKED)
    booking = next(replicas).stub.Book(pb.BookRequest(**ids))
    states.remove(OPEN if booking.booked else BOOKED)
    yield
    assert trip.window
    fix = {
        "trip_id": trip.id,
        "place": FORMAT.trip(trip).origin,
        "time": {"seconds": int(trip.window.earliest_s) + 1},
    }
    next(replicas).stub.ReportProgress(pb.ReportProgressRequest(reports=[fix]))
    yield
    known.alert_ids.update(alerts_of_a_watch(replicas, trip))
    yield
    states.add(OPEN)
    cancellation = next(replicas).stub.CancelBooking(pb.CancelBookingRequest(**ids, reopen=True))
    states.intersection_update({OPEN} if cancellation.reopened else states)
    yield
    states.add(GONE)
    next(replicas).stub.CancelTrip(pb.CancelTripRequest(trip_id=trip.id))
    next(replicas).stub.RemoveOrders(pb.RemoveOrdersRequest(removals=[{"id": order.id}]))
    states.intersection_update({GONE})
    yield


def alerts_of_a_watch(replicas: Iterator[Served], trip: Trip) -> list[str]:
    """The car has stood half-way for 20 minutes."""
    one, two, three = (SafetyServiceStub(each.channel) for each in islice(replicas, 3))
    sent, start_s = FORMAT.trip(trip), int(time.time()) - 1200
    stops = [{"place": sent.origin}, {"place": sent.destination}]
    one.StartWatch(
        watch_pb.StartWatchRequest(trip_id=trip.id, stops=stops, start_time={"seconds": start_s})
    )
    half_way = {
        "lat": (sent.origin.lat + sent.destination.lat) / 2,
        "lng": (sent.origin.lng + sent.destination.lng) / 2,
    }
    points = [{"time": {"seconds": start_s + s}, **half_way} for s in range(0, 1200, 20)]
    two.ReportPoints(watch_pb.ReportPointsRequest(trip_id=trip.id, driver_points=points))
    ended = three.EndWatch(watch_pb.EndWatchRequest(trip_id=trip.id))
    return [alert.alert_id for alert in ended.alerts]


def write(
    replicas: list[Served],
    routes: Sequence[Trip],
    name: str,
    known: Acknowledged,
    done: threading.Event,
) -> Counter[str]:
    codes: Counter[str] = Counter()
    in_turn = (replicas[i % len(replicas)] for i in count())
    for number, route in enumerate(cycle(routes)):
        if done.is_set():
            break
        steps = ride(in_turn, replace(route, id=f"{name}-{number}"), known)
        try:
            for _ in islice(steps, 1 + number % STEPS):
                codes["OK"] += 1
        except grpc.RpcError as error:
            codes[error.code().name] += 1
            time.sleep(0.01)
    return codes


def search(replicas: list[Served], route: Trip, done: threading.Event) -> None:
    """Each search has its replica catch up while the others write."""
    request = pb.MatchOrdersRequest(trip=FORMAT.trip(route), limit=1)
    while not done.is_set():
        for replica in replicas:
            with suppress(grpc.RpcError):
                replica.stub.MatchOrders(request)


def listed(replica: Served, route: Trip) -> list[tuple[int, list[bytes]]]:
    """The orders that fit a driver on that route, and the trips that fit a rider."""
    rider = FORMAT.order(Order("rider", route.origin, route.destination, route.window))
    answers = (
        replica.stub.MatchOrders.with_call(pb.MatchOrdersRequest(trip=FORMAT.trip(route))),
        replica.stub.MatchTrips.with_call(pb.MatchTripsRequest(order=rider, limit=1000)),
    )
    assert not any(call.trailing_metadata() for _, call in answers), "it is still stale"
    return [(r.feasible_count, [m.SerializeToString() for m in r.matches]) for r, _ in answers]


def streamed_alert_ids(replica: Served) -> set[str]:
    request, ids = watch_pb.SubscribeAlertsRequest(after_cursor=1), set()
    with suppress(grpc.RpcError):  # Only its deadline ends the stream.
        for news in SafetyServiceStub(replica.channel).SubscribeAlerts(request, timeout=2):
            ids.add(news.alert.alert_id)
    return ids


def stored_states(replica: Served, ids: Sequence[str]) -> dict[str, str]:
    states: dict[str, str] = {}
    for first in range(0, len(ids), BATCH):
        stored = replica.stub.GetOrders(pb.GetOrdersRequest(order_ids=ids[first : first + BATCH]))
        states |= dict.fromkeys(stored.booked_trip_ids, BOOKED)
        states |= {order.order_id: OPEN for order in stored.orders}
    return states


def faults(replicas: list[Served], routes: Sequence[Trip], known: Acknowledged) -> Counter[str]:
    states = stored_states(replicas[0], list(known.states))
    lost = sum(states.get(id, GONE) not in allowed for id, allowed in known.states.items())
    lists = ([listed(each, route) for each in replicas] for route in routes)
    unlike = sum(any(each != first for each in others) for first, *others in lists)
    books = (AdminServiceStub(each.channel).GetStatus(GetStatusRequest()).book for each in replicas)
    open_count = ORDERS + Counter(states.values())[OPEN]
    return Counter(
        {
            "acknowledged writes lost": lost,
            "routes on which the replicas' lists differ": unlike,
            "books unlike the store's": sum(book.open_orders != open_count for book in books),
            "alerts missing from a stream": sum(
                len(known.alert_ids - streamed_alert_ids(each)) for each in replicas
            ),
        }
    )


if __name__ == "__main__":
    workload = Workload(data_folder(__doc__))
    routes, known = workload.trips(ROUTES), Acknowledged()
    codes: Counter[str] = Counter()
    found: Counter[str] = Counter()
    with ExitStack() as running, ThreadPoolExecutor(WRITERS + 1) as callers:
        folder = running.enter_context(tempfile.TemporaryDirectory(dir=CACHE))
        store = running.enter_context(running_valkey(Path(folder)))

        def replica() -> Served:
            return running.enter_context(served("--roads", workload.folder, "--store", store.url))

        replicas = [replica() for _ in range(3)]
        replicas[0].push_orders(workload.orders(ORDERS))
        for number in range(ROUNDS):
            done = threading.Event()
            searching = callers.submit(search, replicas, routes[0], done)
            writing = [
                callers.submit(write, replicas, routes[i::WRITERS], f"{number}-{i}", known, done)
                for i in range(WRITERS)
            ]
            try:
                time.sleep(QUIET_S)
                pids = replicas[number % 3].pids()
                subprocess.run(["kill", "-KILL", *map(str, pids)], check=True)
                time.sleep(1)
                store.kill()
                time.sleep(1)
                store.start()
                replicas[number % 3] = replica()
                time.sleep(QUIET_S)
            finally:
                done.set()
            searching.result()
            codes += sum((each.result() for each in writing), Counter())
            found.update(faults(replicas, routes, known))
    print(f"{ROUNDS} rounds of both kills; steps of rides by status: {dict(codes)}")
    booked = sum(states == {BOOKED} for states in known.states.values())
    print(f"{len(known.states):,} rides, {booked:,} left booked, {len(known.alert_ids):,} alerts")
    for what, how_many in found.items():
        print(f"{how_many} {what}")
    sys.exit(found.total() > 0)
