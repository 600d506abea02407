"""The standard workload over gRPC with a walk of 300 m on every order, against that at the door.

Two servers hold the same orders, and answer the same trips in turns.
"""

from contextlib import ExitStack

import numpy as np
from msgspec.structs import replace

from benchmarks.harness import FORMAT, print_stages, served, timed_ms
from benchmarks.workload import DRIVERS, Workload, data_folder, trained_models
from shunlu.matching.items import Person
from shunlu.v1 import matching_pb2 as pb

ORDERS, CALLS, CALLS_A_TURN = 100_000, 3000, 100
WALKS_M = 0, 300

if __name__ == "__main__":
    workload = Workload(data_folder(__doc__))
    orders, models = workload.orders(ORDERS), trained_models(workload.data)
    trips = enumerate(workload.trips(CALLS))
    driven = (replace(trip, driver=Person(f"driver-{i % DRIVERS}")) for i, trip in trips)
    requests = [pb.MatchOrdersRequest(trip=FORMAT.trip(trip)) for trip in driven]
    with ExitStack() as stack:
        flags = "--roads", workload.folder, "--models", models
        servers = {walk_m: stack.enter_context(served(*flags)) for walk_m in WALKS_M}
        for walk_m, server in servers.items():
            loading_s = server.push_orders([replace(each, max_walk_m=walk_m) for each in orders])
            print(f"{walk_m} m: loads {ORDERS / loading_s:,.0f} orders a second")
        times_ms: dict[int, list[float]] = {walk_m: [] for walk_m in WALKS_M}
        counts: dict[int, list[int]] = {walk_m: [] for walk_m in WALKS_M}
        for first in range(0, CALLS, CALLS_A_TURN):
            for walk_m, server in servers.items():
                for request in requests[first : first + CALLS_A_TURN]:
                    call_ms, reply = timed_ms(server.stub.MatchOrders, request)
                    times_ms[walk_m].append(call_ms)
                    counts[walk_m].append(reply.feasible_count)
        for walk_m, server in servers.items():
            p50_ms, p99_ms = np.percentile(times_ms[walk_m], [50, 99])
            print(
                f"{walk_m} m: p50 {p50_ms:.2f} ms, {p50_ms / np.median(times_ms[0]):.2f}× that at "
                f"the door; p99 {p99_ms:.2f} ms; {np.median(counts[walk_m]):,.0f} feasible; "
                f"{server.memory_mb('VmHWM'):,.0f} MB at the peak"
            )
            print_stages(server.metrics(), "MatchOrders")
