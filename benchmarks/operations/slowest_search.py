"""Health checks, small writes and ordinary searches, alone and during the slowest search.

That is a trip with 14 stops and a week of detour, against regular orders that all fit on every
day. It runs on one process and on two workers, where every call goes to the worker that searches.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import time as time_of_day
from itertools import count
from threading import Event

import grpc
import numpy as np
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub
from msgspec.structs import replace

from benchmarks.harness import FORMAT, Served, served, timed_ms
from benchmarks.workload import Workload, data_folder
from shunlu.matching.checks import MAX_DURATION_S, MAX_REGULAR_WINDOW_S, MAX_SEATS
from shunlu.matching.items import Order, Recurrence, Stop, Trip, Window
from shunlu.matching.matcher import MAX_LIMIT
from shunlu.v1 import matching_pb2 as pb

ORDERS, RIDERS, DURATION_S = 50_000, 7, 20
DAILY = Recurrence((1, 2, 3, 4, 5, 6, 7), time_of_day(8), "UTC", MAX_REGULAR_WINDOW_S)

Calls = dict[str, Callable[[], object]]


def regular(order: Order) -> Order:
    return replace(order, window=None, recurrence=DAILY, max_extra_ride_s=MAX_DURATION_S)


def slowest_trip(workload: Workload) -> Trip:
    """No limit rules out an insertion, so the search tries them all."""
    week = Window(workload.now_s, workload.now_s + MAX_DURATION_S - 1)
    booked = tuple(
        replace(order, window=week, max_extra_ride_s=MAX_DURATION_S)
        for order in workload.orders(RIDERS, "booked")
    )
    stops = tuple(Stop(order.id, is_pickup) for is_pickup in (True, False) for order in booked)
    limits = {"window": week, "seats": MAX_SEATS, "max_detour_s": MAX_DURATION_S}
    return replace(workload.trips(1)[0], stops=stops, booked=booked, **limits)


def other_calls(server: Served, workload: Workload) -> Calls:
    health, versions = HealthStub(server.channel), count(1)
    order = workload.orders(1, "written")[0]
    search = pb.MatchOrdersRequest(trip=FORMAT.trip(workload.trips(1)[0]))
    return {
        "health check": lambda: health.Check(HealthCheckRequest()),
        "small write": lambda: server.push_orders([replace(order, version=next(versions))]),
        "ordinary search": lambda: server.stub.MatchOrders(search),
    }


def print_latencies(calls: Calls) -> None:
    def repeat(call: Callable[[], object]) -> list[float]:
        latencies_ms, until_s = [], time.monotonic() + DURATION_S
        while time.monotonic() < until_s:
            latencies_ms.append(timed_ms(call)[0])
            time.sleep(0.02)
        return latencies_ms

    with ThreadPoolExecutor(len(calls)) as threads:
        for name, latencies_ms in zip(calls, threads.map(repeat, calls.values()), strict=True):
            p50, p99, most = np.percentile(latencies_ms, [50, 99, 100])
            print(f"    {name}: p50 {p50:.1f} ms, p99 {p99:.1f} ms, at most {most:.1f} ms")


def search_until(done: Event, server: Served, request: pb.MatchOrdersRequest) -> None:
    while not done.is_set():
        server.stub.MatchOrders(request)


def processor_s_when_late(server: Served, request: pb.MatchOrdersRequest, search_s: float) -> float:
    before_s = server.cpu_s()
    late = server.stub.MatchOrders.future(request, timeout=search_s / 4)
    assert late.code() is grpc.StatusCode.DEADLINE_EXCEEDED
    time.sleep(search_s)
    return server.cpu_s() - before_s


def measure(server: Served, workload: Workload) -> None:
    request = pb.MatchOrdersRequest(trip=FORMAT.trip(slowest_trip(workload)), limit=MAX_LIMIT)
    search_ms, reply = timed_ms(server.stub.MatchOrders, request)
    print(f"  the slowest search takes {search_ms:,.0f} ms, and {reply.feasible_count:,} fit")
    calls, done = other_calls(server, workload), Event()
    print("  alone:")
    print_latencies(calls)
    print("  during it:")
    with ThreadPoolExecutor(1) as thread:
        searching = thread.submit(search_until, done, server, request)
        try:
            print_latencies(calls)
        finally:
            done.set()
        searching.result()
    used_ms = 1000 * processor_s_when_late(server, request, search_ms / 1000)
    print(f"  with a quarter of its time as its deadline, it uses {used_ms:,.0f} ms of processor")


if __name__ == "__main__":
    workload = Workload(data_folder(__doc__))
    orders = [regular(order) for order in workload.orders(ORDERS)]
    for name, workers in (("One process", 1), ("Two workers", 2)):
        print(name)
        with served("--roads", workload.folder, "--workers", workers) as server:
            server.push_orders(orders)
            measure(server, workload)
