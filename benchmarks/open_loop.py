"""Generates open-loop load at a fixed rate."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

import grpc

from shunlu.rpc.clients.load.open_loop import call_on_schedule


def call_at_rate(
    address: str, method: str, requests: Iterable[bytes], per_s: float, duration_s: float
) -> dict[str, list[float]]:
    """Returns latencies by status code, each measured from its call's scheduled time."""
    latencies_ms, endless = defaultdict(list), itertools.cycle(requests)
    with grpc.insecure_channel(address) as channel:
        grpc.channel_ready_future(channel).result()
        call = channel.unary_unary(f"/shunlu.v1.MatchingService/{method}")
        for outcome in call_on_schedule(
            lambda: (method, call.future(next(endless), timeout=30)),
            (number / per_s for number in range(round(per_s * duration_s))),
        ):
            latencies_ms[outcome.code].append(outcome.latency_ms)
    return dict(latencies_ms)
