"""A load test: one step at each rate, and what each measured."""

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
from shunlu.rpc.clients.load.traffic import Traffic

ALL = "all"
PERCENTILES = (50, 90, 99, 99.9)
# A refusal is quick, and would flatter the percentiles. A call that timed out was slow.
_TIMED = ("OK", "DEADLINE_EXCEEDED")


@dataclass(frozen=True)
class Figures:
    calls: int
    failures: dict[str, int]
    latency_ms: dict[str, float]
    """The keys are percentiles, such as p99. It is empty if no call was answered."""

    @classmethod
    def of(cls, outcomes: Sequence[CallOutcome]) -> "Figures":
        timed = [each.latency_ms for each in outcomes if each.code in _TIMED]
        return cls(
            len(outcomes),
            dict(Counter(each.code for each in outcomes if each.code != "OK")),
            {f"p{q}": float(np.percentile(timed, q)) for q in PERCENTILES if timed},
        )


@dataclass(frozen=True)
class Step:
    rate_per_s: float
    by_call: dict[str, Figures]
    sent_late_p99_ms: float
    """If that is most of the latency, the tool was the bottleneck."""

    @classmethod
    def of(cls, rate_per_s: float, outcomes: Sequence[CallOutcome]) -> "Step":
        names = sorted({each.name for each in outcomes})
        by_call = {name: Figures.of([o for o in outcomes if o.name == name]) for name in names}
        late_ms = float(np.percentile([each.sent_late_ms for each in outcomes], 99))
        return cls(rate_per_s, {ALL: Figures.of(outcomes), **by_call}, late_ms)


def run_step(traffic: Traffic, mix: Mapping[str, float], rate_per_s: float, lasts_s: float) -> Step:
    """The calls arrive at random, as those of many independent users do."""
    count = max(round(rate_per_s * lasts_s), 1)
    offsets_s = np.sort(np.random.default_rng(0).uniform(0, lasts_s, count)).tolist()
    return Step.of(rate_per_s, call_on_schedule(partial(traffic.send, mix), offsets_s))


@contextmanager
def traffic_to(
    client: AdminClient,
    connections: int,
    journeys: tuple[Sequence[Order], Sequence[Trip]],
    datum: Datum,
    ahead_s: float,
) -> Iterator[Traffic]:
    """What it has posted is withdrawn at the end, even after Ctrl-C."""
    with ExitStack() as opened:
        channels = [opened.enter_context(client.channel()) for _ in range(connections)]
        traffic = Traffic(channels, client.metadata(), journeys, datum, ahead_s)
        try:
            try:
                yield traffic
            finally:
                traffic.withdraw_all()
        except grpc.RpcError as error:
            raise Unavailable(error.code().name, f"{client.address}: {error.details()}") from error
