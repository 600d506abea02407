"""Searches a second on the standard workload: in batch calls, in unary calls, and in process.

The served rates stand beside the bare server's empty calls a second, in turns.
"""

from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import numpy as np
from msgspec.structs import replace

from benchmarks.flood import flood
from benchmarks.harness import FORMAT, MATCH_ORDERS, Served, bare_server, served, timed_ms
from benchmarks.workload import DRIVERS, Workload, data_folder, trained_models
from shunlu.matching.batches import SearchPool
from shunlu.matching.items import Order, Person, Trip
from shunlu.matching.matcher import DEFAULT_LIMIT, SearchRequest
from shunlu.stopwatch import Stopwatch
from shunlu.v1 import matching_pb2 as pb

ORDERS, TRIPS, BATCH, AT_ONCE, ROUNDS, ROUND_S = 100_000, 6000, 200, 64, 3, 3


def batched_per_s(server: Served, batches: list[bytes]) -> float:
    """Two callers take turns, so that the server does not wait while one reads its reply."""
    call = server.channel.unary_unary("/shunlu.v1.MatchingService/BatchMatchOrders")
    started_s = perf_counter()
    with ThreadPoolExecutor(2) as callers:
        replies = list(callers.map(call, batches))
    elapsed_s = perf_counter() - started_s
    results = [
        r for reply in replies for r in pb.BatchMatchOrdersResponse.FromString(reply).results
    ]
    assert all(result.HasField("response") for result in results)
    return len(results) / elapsed_s


def print_served(server: Served, requests: list[pb.MatchOrdersRequest]) -> None:
    bodies = [request.SerializeToString() for request in requests]
    batches = [
        pb.BatchMatchOrdersRequest(requests=requests[first : first + BATCH]).SerializeToString()
        for first in range(0, len(requests), BATCH)
    ]
    address = server.launched.address
    with bare_server() as bare:
        rounds = [
            (
                flood(bare, "Bare/Empty", [b""], ROUND_S, at_once=AT_ONCE).answers_per_s,
                batched_per_s(server, batches),
                flood(address, MATCH_ORDERS, bodies, ROUND_S, at_once=AT_ONCE).answers_per_s,
            )
            for _ in range(ROUNDS)
        ]
    empty, batched, unary = np.median(rounds, axis=0)
    print(f"The bare server answers {empty:,.0f} empty calls a second")
    print(f"In batches of {BATCH}: {batched:,.0f} searches a second, or {batched / empty:.0%}")
    print(f"Unary, {AT_ONCE} at once: {unary:,.0f} searches a second, or {unary / empty:.0%}")

    with ThreadPoolExecutor(1) as background:
        running, lone_ms = background.submit(batched_per_s, server, batches), []
        while not running.done():
            lone_ms.append(timed_ms(server.stub.MatchOrders, requests[len(lone_ms)])[0])
    p50, p99 = np.percentile(lone_ms, [50, 99])
    print(f"A lone search beside the batches: p50 {p50:.1f} ms, p99 {p99:.1f} ms")
    assert not server.metrics()[("shunlu_unlogged_responses",)]


def print_threads(workload: Workload, orders: list[Order], trips: list[Trip]) -> None:
    workload.load(orders)
    requests = [SearchRequest(trip, DEFAULT_LIMIT, workload.now_s) for trip in trips]
    pools = SearchPool(1), SearchPool(2)

    def per_s(pool: SearchPool) -> float:
        started_s = perf_counter()
        parts = pool.map(lambda part: len(workload.matcher.search(part, Stopwatch())), requests)
        return sum(parts) / (perf_counter() - started_s)

    one, two = np.median([[per_s(pool) for pool in pools] for _ in range(ROUNDS)], axis=0)
    print(f"In process: {one:,.0f} a second on one thread, and {two / one:.2f}× that on two")


def main() -> None:
    data = data_folder(__doc__)
    models = trained_models(data)
    workload = Workload(data, models=models)
    orders = workload.orders(ORDERS)
    trips = [
        replace(trip, driver=Person(f"driver-{i % DRIVERS}"))
        for i, trip in enumerate(workload.trips(TRIPS))
    ]
    with served("--roads", workload.folder, "--models", models) as server:
        server.push_orders(orders)
        print_served(server, [pb.MatchOrdersRequest(trip=FORMAT.trip(trip)) for trip in trips])
    print_threads(workload, orders, trips)


if __name__ == "__main__":
    main()
