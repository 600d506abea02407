"""The standard workload at three times the server's capacity, for a minute.

The flood comes from h2load, since a Python client would take the server's cores. It can send only
one request, so it sends the trip with the median number of matches. A Python client watches the
latency with 50 more calls a second.
"""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.harness import FORMAT, MATCH_ORDERS, Served, flood, served, timed_ms
from benchmarks.open_loop import call_at_rate
from benchmarks.workload import Workload, data_folder, trained_models
from shunlu.v1 import matching_pb2 as pb

ORDERS, TRIPS, DURATION_S, CONNECTIONS = 100_000, 3000, 60, 8


def calls(server: Served, code: str) -> float:
    return server.metrics()["shunlu_calls_total", code, "MatchOrders"]


if __name__ == "__main__":
    workload = Workload(data_folder(__doc__))
    requests = [pb.MatchOrdersRequest(trip=FORMAT.trip(trip)) for trip in workload.trips(TRIPS)]
    with (
        served("--roads", workload.folder, "--models", trained_models(workload.data)) as server,
        ThreadPoolExecutor(2) as threads,
    ):
        server.push_orders(workload.orders(ORDERS))
        by_matches = sorted(requests, key=lambda each: server.stub.MatchOrders(each).feasible_count)
        target = server.launched.address, MATCH_ORDERS, by_matches[TRIPS // 2].SerializeToString()
        flood(*target, 30, "-c", CONNECTIONS)
        capacity = (calls(server, "OK") - TRIPS) / 30
        print(f"Capacity, with {CONNECTIONS} callers: {capacity:.0f} calls a second")

        before = {code: calls(server, code) for code in ("OK", "RESOURCE_EXHAUSTED")}
        flooding = threads.submit(
            flood,
            *target,
            DURATION_S,
            "-c",
            CONNECTIONS,
            "-m",
            1000,
            "--rps",
            3 * capacity / CONNECTIONS,
        )
        raw = [request.SerializeToString() for request in requests]
        watching = threads.submit(
            call_at_rate, server.launched.address, "MatchOrders", raw, 50, DURATION_S
        )
        memory_mb = [server.memory_mb()]
        while not flooding.done():
            time.sleep(10.1)
            memory_mb.append(server.memory_mb())
        flooding.result()
        for code, latencies_ms in watching.result().items():
            p50, p99 = np.percentile(latencies_ms, [50, 99])
            count = calls(server, code) - before.get(code, 0)
            print(f"{code}: {count:,.0f} in the metrics; p50 {p50:.0f} ms, p99 {p99:.0f} ms")
        print(f"Memory every 10 s, in MB: {', '.join(f'{mb:.0f}' for mb in memory_mb)}")
        print(f"A call afterwards: {timed_ms(server.stub.MatchOrders, requests[0])[0]:.1f} ms")
