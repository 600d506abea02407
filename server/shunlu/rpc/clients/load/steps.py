"""Runs one step of a load test at each rate, and summarises its latencies and failures."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import grpc
import numpy as np

from shunlu.errors import Unavailable
from shunlu.geo import Datum
from shunlu.matching.items import Order, Trip
from shunlu.rpc.clients.admin import AdminClient
from shunlu.rpc.clients.load.open_loop import CallOutcome, call_on_schedule
from shunlu.rpc.clients.load.traffic import TrafficGenerator

ALL = "all"
PERCENTILES = (50, 90, 99, 99.9)
# A refusal is quick, and would flatter the percentiles. A call that timed out was slow.
_TIMED = ("OK", "DEADLINE_EXCEEDED")


@dataclass(frozen=True)
class CallStats:
    calls: int
    failures: dict[str, int]
    latency_ms: dict[str, float]
    """The keys are percentiles, such as p99. It is empty if no call was answered."""

    @classmethod
    def of(cls, outcomes: Sequence[CallOutcome]) -> "CallStats":
        timed = [each.latency_ms for each in outcomes if each.code in _TIMED]
        return cls(
            len(outcomes),
            dict(Counter(each.code for each in outcomes if each.code != "OK")),
            {f"p{q}": float(np.percentile(timed, q)) for q in PERCENTILES if timed},
        )


@dataclass(frozen=True)
class LoadStep:
    rate_per_s: float
    by_call: dict[str, CallStats]
    sent_late_p99_ms: float
    """If this lag is most of the latency, the load generator was the bottleneck."""

    @classmethod
    def of(cls, rate_per_s: float, outcomes: Sequence[CallOutcome]) -> "LoadStep":
        names = sorted({each.name for each in outcomes})
        by_call = {name: CallStats.of([o for o in outcomes if o.name == name]) for name in names}
        late_ms = float(np.percentile([each.sent_late_ms for each in outcomes], 99))
        return cls(rate_per_s, {ALL: CallStats.of(outcomes), **by_call}, late_ms)


def run_step(
    traffic: TrafficGenerator, mix: Mapping[str, float], rate_per_s: float, lasts_s: float
) -> LoadStep:
    """Sends Poisson arrivals at the rate, as many independent users would."""
    count = max(round(rate_per_s * lasts_s), 1)
    offsets_s = np.sort(np.random.default_rng(0).uniform(0, lasts_s, count)).tolist()
    return LoadStep.of(rate_per_s, call_on_schedule(partial(traffic.send, mix), offsets_s))


@contextmanager
def traffic_to(
    client: AdminClient,
    connections: int,
    journeys: tuple[Sequence[Order], Sequence[Trip]],
    datum: Datum,
    ahead_s: float,
) -> Iterator[TrafficGenerator]:
    """Connects a traffic generator, and removes what it has posted at the end, even on Ctrl-C."""
    with ExitStack() as opened:
        channels = [opened.enter_context(client.channel()) for _ in range(connections)]
        traffic = TrafficGenerator(channels, client.metadata(), journeys, datum, ahead_s)
        try:
            try:
                yield traffic
            finally:
                traffic.remove_all()
        except grpc.RpcError as error:
            raise Unavailable(error.code().name, f"{client.address}: {error.details()}") from error
