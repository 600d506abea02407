"""The standard workload while 500 single-order writes a second arrive from another process."""

import json
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.harness import FORMAT, Served, empty_call, served, timed_ms
from benchmarks.open_loop import call_at_rate
from benchmarks.workload import Workload, data_folder, trained_models
from shunlu.v1 import matching_pb2 as pb

ORDERS, WRITES_A_SECOND = 100_000, 500
ROUNDS, CALLS_A_ROUND, WRITING_S = 5, 1000, 12


def search(
    server: Served, empty: Callable[[], object], requests: list[pb.MatchOrdersRequest]
) -> list[tuple[float, float, float]]:
    """Returns each call's milliseconds inside the server, at the client, and for an empty call."""
    first = len(server.launched.log)
    outside_ms, empty_ms = [], []
    for request in requests:
        empty_ms.append(timed_ms(empty)[0])
        outside_ms.append(timed_ms(server.stub.MatchOrders, request)[0])
    time.sleep(0.2)
    lines = map(json.loads, server.launched.log[first:])
    inside_ms = [line["ms"] for line in lines if line.get("method") == "MatchOrders"]
    return list(zip(inside_ms, outside_ms, empty_ms, strict=True))


if __name__ == "__main__":
    workload = Workload(data_folder(__doc__))
    orders = workload.orders(ORDERS)
    requests = [pb.MatchOrdersRequest(trip=FORMAT.trip(t)) for t in workload.trips(CALLS_A_ROUND)]
    # They replace stored orders with new places and times, so that the book keeps its size.
    writes = [
        pb.UpsertOrdersRequest(orders=[FORMAT.order(order)]).SerializeToString()
        for order in workload.orders(WRITES_A_SECOND * WRITING_S)
    ]
    flags = "--roads", workload.folder, "--models", trained_models(workload.data)
    quiet, busy, writes_ms = [], [], []
    refused = 0
    with (
        served(*flags, SHUNLU_LOG_LEVEL="debug") as server,
        empty_call() as empty,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as writer,
    ):
        server.push_orders(orders)
        target = server.launched.address, "UpsertOrders", writes, WRITES_A_SECOND
        writer.submit(call_at_rate, *target, 0.1).result()
        for _ in range(ROUNDS):
            quiet += search(server, empty, requests)
            writing = writer.submit(call_at_rate, *target, WRITING_S)
            time.sleep(0.5)
            busy += search(server, empty, requests)
            assert not writing.done(), "the searches outlasted the writes"
            refused += sum(len(each) for code, each in writing.result().items() if code != "OK")
            writes_ms += writing.result()["OK"]
    for q in (50, 99):
        without, with_writes = np.percentile(quiet, q, axis=0), np.percentile(busy, q, axis=0)
        for i, where in enumerate(("inside the server", "at the client", "of an empty call")):
            ratio = with_writes[i] / without[i]
            print(f"p{q} {where}: {with_writes[i]:.2f} ms, {without[i]:.2f} without: {ratio:.2f}×")
    print(f"A write: p50 {np.median(writes_ms):.1f} ms, p99 {np.percentile(writes_ms, 99):.1f} ms")
    print(f"{len(writes_ms):,} writes were acknowledged, and {refused:,} refused")
