"""The time to report 10 points, and the memory of a trip, with 50,000 trips under watch in Porto.

Each trip is a real one, and is given its first 10 minutes at a point every 5 s from both phones,
which is all that the server keeps of any rate. The timed reports carry the next 10 points.
Two workers hold no points in memory and wait for the disk. They have no target, and fewer trips.
"""

import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import grpc
import numpy as np

from benchmarks.harness import empty_call, served, timed_ms
from benchmarks.safety.porto_trips import taxi_trips
from benchmarks.workload import data_folder, free_flow_roads
from shunlu.roads.network import Roads
from shunlu.simulator import trace_driving
from shunlu.v1 import safety_watch_pb2 as pb
from shunlu.v1.safety_pb2_grpc import SafetyServiceStub

TRIPS, TIMED = 50_000, 2_000
SHARED_TRIPS, SHARED_TIMED = 1_500, 500
DRIVEN_S, EVERY_S = 600, 5
IN_FLIGHT = 8


def real_drives(data: Path, roads: Roads, start_s: int) -> list[trace_driving.Path]:
    return [
        trace_driving.Path(np.array(trip.points) + np.array([start_s - trip.points[0][0], 0, 0]))
        for trip in taxi_trips(data, validation=False)
        if trip.points[-1].time_s - trip.points[0].time_s > DRIVEN_S + 300
        and roads.map.snap(*trip.destination, None, 200)
    ]


def points(drive: trace_driving.Path, from_s: int, count: int, every_s: int) -> list[pb.GpsPoint]:
    times_s = int(drive.start_s) + from_s + every_s * np.arange(count)
    rows = zip(times_s.tolist(), drive.places(times_s).tolist(), strict=True)
    return [pb.GpsPoint(time={"seconds": t}, lat=lat, lng=lng) for t, (lat, lng) in rows]


def call_all(method: Any, requests: Iterable[Any]) -> None:
    futures: deque[Any] = deque()
    for request in requests:
        futures.append(method.future(request))
        if len(futures) >= IN_FLIGHT:
            futures.popleft().result()
    for future in futures:
        future.result()


def fill(stub: SafetyServiceStub, drives: list[trace_driving.Path], trips: int) -> None:
    starts, reports = [], []
    for drive in drives:
        lat, lng = drive.place(drive.end_s)
        stops, start = [{"place": {"lat": lat, "lng": lng}}], {"seconds": int(drive.start_s)}
        starts.append(pb.StartWatchRequest(stops=stops, start_time=start))
        so_far = points(drive, 0, DRIVEN_S // EVERY_S, EVERY_S)
        reports.append(pb.ReportPointsRequest(driver_points=so_far, rider_points=so_far))

    def numbered(requests: list[Any]) -> Iterable[Any]:
        for number in range(trips):
            requests[number % len(drives)].trip_id = f"trip-{number}"
            yield requests[number % len(drives)]

    call_all(stub.StartWatch, numbered(starts))
    call_all(stub.ReportPoints, numbered(reports))


def measure(data: Path, trips: int, timed: int, workers: int) -> None:
    folder = free_flow_roads(data, "porto")
    drives = real_drives(data, Roads.load(folder), round(time.time()) - 3600)
    # Filling takes minutes, in which the first trips would all raise an alert for their silence.
    with (
        served(
            "--roads", folder, "--workers", workers, SHUNLU_SAFETY__WATCH__LOST_SIGNAL_S="3600"
        ) as server,
        grpc.insecure_channel(server.launched.address) as channel,
        empty_call() as empty,
    ):
        stub, before_mb = SafetyServiceStub(channel), server.memory_mb()
        fill(stub, drives, trips)
        print(f"\n{trips:,} trips, --workers {workers}.\n")
        ratio = "ratio (≤ 2)" if workers == 1 else "ratio"
        print(f"| 10 points | p50, ms | empty call | {ratio} | p99 | empty call |")
        print("|---|---|---|---|---|---|")
        numbers = np.random.default_rng(0).permutation(trips)[: 3 * timed].reshape(3, -1)
        for every_s, some in zip((1, 5, 15), numbers.tolist(), strict=True):
            ours_ms, empty_ms = [], []
            for number in some:
                batch = points(drives[number % len(drives)], DRIVEN_S, 10, every_s)
                request = pb.ReportPointsRequest(trip_id=f"trip-{number}", driver_points=batch)
                empty_ms.append(timed_ms(empty)[0])
                call_ms, reply = timed_ms(stub.ReportPoints, request)
                assert not reply.rejected_count
                ours_ms.append(call_ms)
            (p50, p99), (floor, floor_p99) = np.percentile([ours_ms, empty_ms], (50, 99), axis=1).T
            figures = (f"{each:.2f}" for each in (p50, floor, p50 / floor, p99, floor_p99))
            print(f"| {every_s} s apart | {' | '.join(figures)} |")
        if workers == 1:
            assert server.metrics()["shunlu_watched_trips",] == trips
            kb = 1024 * (server.memory_mb() - before_mb) / trips
            print(f"\nResident memory: {kb:.1f} KB a trip (≤ 20).")


if __name__ == "__main__":
    folder = data_folder(__doc__)
    measure(folder, TRIPS, TIMED, workers=1)
    measure(folder, SHARED_TRIPS, SHARED_TIMED, workers=2)
