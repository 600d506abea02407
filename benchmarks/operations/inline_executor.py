"""A lone search and an empty call, with InlineExecutor and with only the thread pool.

Two servers hold the standard workload. Each request goes to both, in random order, so that a busy
moment on the machine slows both. The empty call is GetCoupons for no users.
"""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from benchmarks.harness import FORMAT, empty_call, served, timed_ms
from benchmarks.workload import Workload, data_folder, trained_models
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1.coupons_pb2 import GetCouponsRequest
from shunlu.v1.incentives_pb2_grpc import IncentiveServiceStub

ORDERS, CALLS, WARM_UP_CALLS = 100_000, 5000, 200
PATCHED = "every call takes the thread pool"
# Python ignores an error in sitecustomize, so the patch says that it has run.
SITECUSTOMIZE = f"""
import sys
from shunlu.rpc.runtime.executors import BoundedExecutor, InlineExecutor

InlineExecutor.run = BoundedExecutor.run
print({PATCHED!r}, file=sys.stderr)
"""

Rpc = Callable[[Any], object]


def compare(title: str, inline: Rpc, pooled: Rpc, requests: Sequence[object]) -> None:
    random, rows = np.random.default_rng(0), []
    with empty_call() as bare:
        calls = inline, pooled, lambda _: bare()
        for request in [*requests[:WARM_UP_CALLS], *requests]:
            by_call = {i: timed_ms(calls[i], request)[0] for i in random.permutation(len(calls))}
            rows.append([by_call[i] for i in range(len(calls))])
    inline_ms, pooled_ms, bare_ms = np.transpose(rows[-len(requests) :])
    print(f"{title}: {len(requests):,} calls to each server")
    for q in (50, 99):
        with_ms, without_ms, floor_ms = np.percentile([inline_ms, pooled_ms, bare_ms], q, axis=1)
        print(
            f"  p{q} inline {with_ms:.3f} ms, thread pool {without_ms:.3f} ms: "
            f"{with_ms / without_ms:.2f}×; the bare server {floor_ms:.3f} ms"
        )
    saved_us = 1000 * (pooled_ms - inline_ms)
    low, high = stats.quantile_test(saved_us).confidence_interval()
    print(
        f"  median paired saving {np.median(saved_us):.0f} µs "
        f"(95% confidence interval {low:.0f} to {high:.0f})"
    )


def main(data: Path) -> None:
    workload = Workload(data)
    flags = "--roads", workload.folder, "--models", trained_models(data)
    orders = workload.orders(ORDERS)
    searches = [pb.MatchOrdersRequest(trip=FORMAT.trip(trip)) for trip in workload.trips(CALLS)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text(SITECUSTOMIZE)
        path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        with served(*flags) as inline, served(*flags, PYTHONPATH=path) as pooled:
            assert f"{PATCHED}\n" in pooled.launched.log, "the second server was not patched"
            for server in (inline, pooled):
                server.push_orders(orders)
            compare("MatchOrders", inline.stub.MatchOrders, pooled.stub.MatchOrders, searches)
            first, second = (IncentiveServiceStub(s.channel).GetCoupons for s in (inline, pooled))
            compare("An empty call", first, second, [GetCouponsRequest()] * CALLS)


if __name__ == "__main__":
    main(data_folder(__doc__))
