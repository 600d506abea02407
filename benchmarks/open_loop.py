"""Calls at a fixed rate, whatever becomes of the earlier ones."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import grpc

Latencies = dict[str, list[float]]


def call_at_rate(
    address: str, method: str, requests: Iterable[bytes], per_s: float, duration_s: float
) -> Latencies:
    """Milliseconds by status code, each from when its call was due."""
    latencies_ms: Latencies = defaultdict(list)

    def finished(due_s: float, future: grpc.Future) -> None:
        latencies_ms[future.code().name].append(1000 * (time.perf_counter() - due_s))

    count = round(per_s * duration_s)
    with grpc.insecure_channel(address) as channel:
        grpc.channel_ready_future(channel).result()
        call = channel.unary_unary(f"/shunlu.v1.MatchingService/{method}")
        started_s = time.perf_counter()
        for number, request in enumerate(itertools.islice(itertools.cycle(requests), count)):
            due_s = started_s + number / per_s
            time.sleep(max(due_s - time.perf_counter(), 0))
            call.future(request, timeout=30).add_done_callback(partial(finished, due_s))
        while sum(map(len, list(latencies_ms.values()))) < count:
            time.sleep(0.05)
    return dict(latencies_ms)
