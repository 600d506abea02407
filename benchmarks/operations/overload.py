"""The standard workload at three times the server's capacity, for a minute, with distinct trips."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.flood import flood
from benchmarks.harness import FORMAT, MATCH_ORDERS, served, timed_ms
from benchmarks.workload import Workload, data_folder, trained_models
from shunlu.v1 import matching_pb2 as pb

ORDERS, TRIPS, DURATION_S, CALLERS, MAX_OPEN_CALLS = 100_000, 3000, 60, 32, 10_000

if __name__ == "__main__":
    workload = Workload(data_folder(__doc__))
    requests = [pb.MatchOrdersRequest(trip=FORMAT.trip(trip)) for trip in workload.trips(TRIPS)]
    with (
        served("--roads", workload.folder, "--models", trained_models(workload.data)) as server,
        ThreadPoolExecutor(1) as thread,
    ):
        server.push_orders(workload.orders(ORDERS))
        target = server.launched.address, MATCH_ORDERS, [r.SerializeToString() for r in requests]
        capacity = flood(*target, 15, at_once=CALLERS).answers_per_s
        print(f"Capacity, with {CALLERS} callers: {capacity:.0f} calls a second")

        for times, duration_s in ((1.5, DURATION_S / 3), (3, DURATION_S)):
            flooding = thread.submit(
                flood, *target, duration_s, at_once=MAX_OPEN_CALLS, per_s=times * capacity
            )
            memory_mb = [server.memory_mb()]
            while not flooding.done():
                time.sleep(10.1)
                memory_mb.append(server.memory_mb())
            flooded = flooding.result()
            print(
                f"At {times} times that, answers are {flooded.answers_per_s / capacity:.0%} of it"
            )
            for name, ms in (("answered", flooded.answered_ms), ("refused", flooded.refused_ms)):
                p50, p99 = np.percentile(ms or [np.nan], [50, 99])
                print(f"  {name}: {len(ms):,}; p50 {p50:.0f} ms, p99 {p99:.0f} ms")
            print(f"  memory every 10 s, in MB: {', '.join(f'{mb:.0f}' for mb in memory_mb)}")
        print(f"A call afterwards: {timed_ms(server.stub.MatchOrders, requests[0])[0]:.1f} ms")
