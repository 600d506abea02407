"""ReportProgress in batches of 1,000, for 50,000 simulated cars under way in Manhattan.

Each follows a real ride's route with 10 m of noise and no heading, and every other one has a rider
to pick up. One caller sends to one process, and two callers to two workers.
"""

import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from statistics import harmonic_mean
from time import perf_counter

import grpc
import numpy as np
from msgspec.structs import replace

from benchmarks.harness import BATCH, OWN_CONNECTION, served, stepped_clock, timed_ms
from benchmarks.workload import CACHE, Workload, data_folder
from shunlu.geo import Place
from shunlu.matching.items import Order, Stop, Trip, Window
from shunlu.simulator import trace_driving
from shunlu.v1 import matching_pb2 as pb

TRIPS, ROUTES, ROUNDS, EVERY_S, NOISE_M = 50_000, 5000, 9, 5, 10
CONNECTIONS = 16
METHOD = "/shunlu.v1.MatchingService/ReportProgress"


def fleet(workload: Workload, start_s: int) -> tuple[list[Trip], list[list[bytes]]]:
    """Returns the trips, and each round's requests."""
    random = np.random.default_rng(0)
    driver, window = trace_driving.Car(workload.roads, random), Window(start_s, start_s + 1800)
    routes = workload.trips(ROUTES)
    ends = ((workload.roads.snap(x, "") for x in (r.origin, r.destination)) for r in routes)
    paths = [driver.drive(start, end, 1) for start, end in ends]
    trips, rounds = [], [[] for _ in range(ROUNDS)]
    for i in range(TRIPS):
        trip, path = replace(routes[i % ROUTES], id=f"trip-{i}", window=window), paths[i % ROUTES]
        if i % 2:
            pickup = Place(*path.place(path.end_s / 2))
            rider = Order(f"rider-{i}", pickup, trip.destination, window)
            trip = replace(
                trip, booked=(rider,), stops=(Stop(rider.id, True), Stop(rider.id, False))
            )
        trips.append(trip)
        points = trace_driving.reported(path.until(ROUNDS * EVERY_S), random, EVERY_S, NOISE_M)
        for reports, (time_s, lat, lng) in zip(rounds, points, strict=False):
            time = {"seconds": start_s + round(time_s)}
            reports.append({"trip_id": trip.id, "place": {"lat": lat, "lng": lng}, "time": time})
    return trips, [
        [
            pb.ReportProgressRequest(reports=reports[first : first + BATCH]).SerializeToString()
            for first in range(0, TRIPS, BATCH)
        ]
        for reports in rounds
    ]


def measure(roads: Path, trips: list[Trip], rounds: list[list[bytes]], workers: int) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=CACHE)))
        clock, variables = stepped_clock(folder, trips[0].window.earliest_s)
        server = stack.enter_context(served("--roads", roads, "--workers", workers, **variables))
        channels = (
            stack.enter_context(grpc.insecure_channel(server.launched.address, OWN_CONNECTION))
            for _ in range(CONNECTIONS)
        )
        calls = [channel.unary_unary(METHOD) for channel in channels]
        callers = stack.enter_context(ThreadPoolExecutor(workers))
        server.push_trips(trips)
        rates, answers = [], []
        for requests in rounds:
            started_s = perf_counter()
            answers.append(list(callers.map(timed_ms, calls * len(requests), requests)))
            rates.append(TRIPS / (perf_counter() - started_s))
            clock += EVERY_S
        memory_mb = server.memory_mb()
    calls_ms, replies = zip(*chain(*answers[1:]), strict=True)
    results = (x for raw in replies for x in pb.ReportProgressResponse.FromString(raw).results)
    faults = Counter(reason for x in results for reason in (x.reason, *x.watch_fallbacks) if reason)
    print(
        f"{workers} worker(s), {'watched' if trips[0].watched else 'not watched'}: "
        f"{harmonic_mean(rates[1:]):,.0f} fixes a second ({rates[0]:,.0f} for first fixes); "
        f"a batch p50 {np.median(calls_ms):.0f} ms, p99 {np.percentile(calls_ms, 99):.0f} ms; "
        f"{memory_mb:,.0f} MB; not taken: {dict(faults)}"
    )


if __name__ == "__main__":
    workload = Workload(data_folder(__doc__))
    trips, rounds = fleet(workload, round(workload.now_s))
    for is_watched in (False, True):
        for workers in (1, 2):
            measure(
                workload.folder, [replace(x, watched=is_watched) for x in trips], rounds, workers
            )
