"""The standard workload at three times the server's capacity, for a minute."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np

from benchmarks.harness import FORMAT, served, timed_ms
from benchmarks.open_loop import call_at_rate
from benchmarks.workload import Workload, data_folder, trained_models
from shunlu.v1 import matching_pb2 as pb

ORDERS, CALLS, DURATION_S = 100_000, 3000, 60

if __name__ == "__main__":
    workload = Workload(data_folder(__doc__))
    requests = [pb.MatchOrdersRequest(trip=FORMAT.trip(trip)) for trip in workload.trips(CALLS)]
    with (
        served("--roads", workload.folder, "--models", trained_models(workload.data)) as server,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as load,
    ):
        server.push_orders(workload.orders(ORDERS))
        with ThreadPoolExecutor(4) as callers:
            elapsed_ms, _ = timed_ms(lambda: list(callers.map(server.stub.MatchOrders, requests)))
        capacity = 1000 * CALLS / elapsed_ms
        print(f"Capacity, with four callers: {capacity:.0f} calls a second")

        raw = [request.SerializeToString() for request in requests]
        target = server.launched.address, "MatchOrders", raw
        running = load.submit(call_at_rate, *target, 3 * capacity, DURATION_S)
        memory_mb = []
        while not running.done():
            memory_mb.append(server.memory_mb())
            time.sleep(10)
        for code, latencies_ms in running.result().items():
            p50, p99 = np.percentile(latencies_ms, [50, 99])
            rate = len(latencies_ms) / DURATION_S
            print(
                f"{code}: {len(latencies_ms):,} calls, {rate:.0f} a second; p50 {p50:.0f} ms, "
                f"p99 {p99:.0f} ms"
            )
        refused = server.metrics()["shunlu_rejections_total", "MatchOrders", "OVERLOADED"]
        print(f"Refusals in the metrics: {refused:,.0f}")
        print(f"Memory every 10 s, in MB: {', '.join(f'{mb:.0f}' for mb in memory_mb)}")
        print(f"A call afterwards: {timed_ms(server.stub.MatchOrders, requests[0])[0]:.1f} ms")
