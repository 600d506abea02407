"""New speeds on a tenth of Porto's ways, with 100,000 orders stored, under searches and writes."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count, cycle, takewhile

import grpc
import numpy as np
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status

from benchmarks.harness import FORMAT, OWN_CONNECTION, Served, served, timed_ms
from benchmarks.matching.country_demand import CountryDemand, Period
from benchmarks.matching.country_map import PORTO, City
from benchmarks.workload import data_folder, free_flow_roads, trained_models
from shunlu.matching.items import Trip
from shunlu.roads.network import Roads
from shunlu.rpc.clients.load.open_loop import CallOutcome, call_on_schedule
from shunlu.units import HOUR_S
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1 import roads_pb2
from shunlu.v1.matching_pb2_grpc import MatchingServiceStub
from shunlu.v1.roads_pb2_grpc import RoadsServiceStub

ORDERS, ORDERS_SPAN_S = 100_000, 4 * HOUR_S
CHANGED_SHARE, CLOSED_SHARE, SLOWEST_SHARE = 0.1, 0.005, 0.2
WAYS_A_REQUEST = 100_000
SEARCHES_PER_S, WRITES_PER_S, DEADLINE_S, PHASE_S = 50, 10, 10, 10
# With this many connections, one of two workers is left out in under 1% of runs.
CONNECTIONS, ROUTES, REQUESTS = 8, 10, 2000
PHASES = BEFORE, DURING, AFTER = "before", "during", "after"


def random_speeds(roads: Roads) -> list[roads_pb2.UpdateTrafficRequest]:
    """Slows a tenth of the drivable ways to a random share of their speed, and closes a few."""
    random, streets = np.random.default_rng(0), roads.streets
    speeds_kmh = (streets.speed_kmh * roads.map.drivable()).reshape(-1, 2).max(axis=1)
    links = np.flatnonzero(speeds_kmh)
    _, firsts = np.unique(streets.way_id[links], return_index=True)
    links = random.choice(links[firsts], round(CHANGED_SHARE * len(firsts)), replace=False)
    new_kmh = np.maximum(speeds_kmh[links] * random.uniform(SLOWEST_SHARE, 1, len(links)), 1)
    new_kmh[: round(CLOSED_SHARE * len(links))] = 0
    ways = [
        roads_pb2.WaySpeed(way_id=id, speed_kmh=kmh)
        for id, kmh in zip(streets.way_id[links].tolist(), new_kmh.tolist(), strict=True)
    ]
    return [
        roads_pb2.UpdateTrafficRequest(
            ways=ways[first : first + WAYS_A_REQUEST],
            expire_time={"seconds": round(time.time() + 2 * HOUR_S)},
            more_follows=first + WAYS_A_REQUEST < len(ways),
        )
        for first in range(0, len(ways), WAYS_A_REQUEST)
    ]


def reason_of(error: grpc.RpcError) -> str:
    info, status = ErrorInfo(), rpc_status.from_call(error)
    return info.reason if status and status.details[0].Unpack(info) else error.code().name


class SteadyLoad:
    """Sends calls at a fixed rate, and notes each under the phase in which it was sent."""

    def __init__(self) -> None:
        self.phase = BEFORE
        self.stop = threading.Event()
        self._reasons: list[tuple[str, str]] = []

    def send(
        self, methods: Sequence[Callable[..., object]], requests: Sequence[object], per_s: float
    ) -> list[CallOutcome]:
        calls = zip(cycle(methods), cycle(requests))

        def send_next() -> tuple[str, grpc.Future]:
            (method, request), phase = next(calls), self.phase
            future = method.future(request, timeout=DEADLINE_S)
            future.add_done_callback(partial(self._note_reasons, phase))
            return phase, future

        offsets_s = takewhile(lambda _: not self.stop.is_set(), count(0, 1 / per_s))
        return call_on_schedule(send_next, offsets_s)

    def _note_reasons(self, phase: str, future: grpc.Future) -> None:
        if error := future.exception():
            self._reasons.append((phase, reason_of(error)))
        else:
            results = getattr(future.result(), "results", ())
            self._reasons += [(phase, each.reason) for each in results if each.reason]

    def print_failures(self, calls: int) -> None:
        failed = Counter(self._reasons)
        # Every place had a route before the update, so only a closure can cut one off.
        cut_off = sum(failed.pop((phase, "NO_ROUTE"), 0) for phase in (DURING, AFTER))
        print(f"  {failed.total()} of {calls:,} calls failed; {cut_off} had a place cut off")
        for (phase, reason), times in failed.items():
            print(f"    {reason} {phase} the update: {times}")


def route_times_s(stubs: Sequence[RoadsServiceStub], trips: Sequence[Trip]) -> np.ndarray:
    """Returns the durations by trip and connection. One without a route is infinite."""

    def duration_s(stub: RoadsServiceStub, trip: Trip) -> float:
        request = roads_pb2.RouteRequest(
            places=[{"lat": end.lat, "lng": end.lng} for end in (trip.origin, trip.destination)],
            departure_time={"seconds": round(trip.window.earliest_s)},
        )
        try:
            return stub.Route(request, timeout=DEADLINE_S).duration_s
        except grpc.RpcError as error:
            if reason_of(error) != "NO_ROUTE":
                raise
            return np.inf

    return np.array([[duration_s(stub, trip) for stub in stubs] for trip in trips])


def update_under_load(server: Served, roads: Roads, demand: CountryDemand, stored: Period) -> None:
    """Times an update of a server whose stored orders lie in that period."""
    now_s, update = time.time(), random_speeds(roads)
    # Only trips that leave within the hour use live speeds.
    soon = Period(max(stored.from_s, now_s + 15 * 60), now_s + 55 * 60)
    trips = demand.trips(REQUESTS, soon)
    searches = [pb.MatchOrdersRequest(trip=FORMAT.trip(trip)) for trip in trips]
    orders = demand.orders(REQUESTS, soon, "written")
    writes = [pb.UpsertOrdersRequest(orders=[FORMAT.order(order)]) for order in orders]

    load, memory_before_mb = SteadyLoad(), server.memory_mb()
    with ExitStack() as stack:
        channels = [
            stack.enter_context(grpc.insecure_channel(server.launched.address, OWN_CONNECTION))
            for _ in range(CONNECTIONS)
        ]
        matching = [MatchingServiceStub(channel) for channel in channels]
        routing = [RoadsServiceStub(channel) for channel in channels]
        before_s = route_times_s(routing, trips[:ROUTES])
        pool = stack.enter_context(ThreadPoolExecutor(2))
        stack.callback(load.stop.set)
        searching = pool.submit(
            load.send, [s.MatchOrders for s in matching], searches, SEARCHES_PER_S
        )
        writing = pool.submit(load.send, [s.UpsertOrders for s in matching], writes, WRITES_PER_S)
        time.sleep(PHASE_S)
        load.phase = DURING
        update_ms, replies = timed_ms(list, map(routing[0].UpdateTraffic, update))
        load.phase = AFTER
        at_once_s = route_times_s(routing, trips[:ROUTES])
        time.sleep(PHASE_S)
        later_s = route_times_s(routing, trips[:ROUTES])

    speeds_kmh = [way.speed_kmh for request in update for way in request.ways]
    print(
        f"  {len(speeds_kmh):,} ways, {speeds_kmh.count(0):,} of them closed: UpdateTraffic "
        f"returned after {update_ms / 1000:.2f} s, with {sum(r.applied_count for r in replies):,} "
        f"applied and {replies[-1].unconfirmed_count} workers unconfirmed"
    )
    print(
        f"  Of {at_once_s.size} routes asked for at once, {(at_once_s != before_s).sum()} had "
        f"changed, and {(at_once_s != later_s).sum()} differed from the answer {PHASE_S} s later"
    )
    if (at_once_s == before_s).all() or (at_once_s != later_s).any():
        print("  The new speeds were NOT in force when the call returned")
    load.print_failures(len(searching.result()) + len(writing.result()))
    print_latencies("Searches", searching.result())
    print_latencies("Writes", writing.result())
    print(
        f"  Resident memory, summed over processes: {memory_before_mb:,.0f} MB before, "
        f"{server.memory_mb():,.0f} after, {server.memory_mb('VmHWM'):,.0f} at the peak"
    )


def print_latencies(title: str, outcomes: Sequence[CallOutcome]) -> None:
    for phase in PHASES:
        if latencies_ms := [each.latency_ms for each in outcomes if each.name == phase]:
            p50, p99 = np.percentile(latencies_ms, (50, 99))
            print(f"  {title} {phase}: {len(latencies_ms):,}, p50 {p50:.1f} ms, p99 {p99:.1f} ms")


def main() -> None:
    data = data_folder(__doc__)
    folder, models = free_flow_roads(data, PORTO.name), trained_models(data)
    roads = Roads.load(folder)
    demand = CountryDemand(data, [City(PORTO, PORTO.centre)], roads)
    first_s = time.time() + 15 * 60
    period = Period(first_s, first_s + ORDERS_SPAN_S)
    orders = demand.orders(ORDERS, period)
    for title, workers in (("One process", 1), ("Two workers", 2)):
        with served("--roads", folder, "--models", models, "--workers", workers) as server:
            server.push_orders(orders)
            print(f"{title}, with {len(orders):,} orders", flush=True)
            update_under_load(server, roads, demand, period)


if __name__ == "__main__":
    main()
