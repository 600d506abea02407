"""Planning a million classes again, and quoting from them.

python -m benchmarks.incentives.subsidy_scale
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import grpc
import h3.api.basic_int as h3
import numpy as np

from benchmarks.harness import empty_call, served, timed_ms
from benchmarks.workload import CACHE
from shunlu.incentives.planning.subsidy.allocation import SpendTarget
from shunlu.incentives.planning.subsidy.campaign import SubsidyCampaign
from shunlu.incentives.planning.subsidy.control import Controller
from shunlu.incentives.planning.subsidy.forecast import Forecast
from shunlu.incentives.subsidy.cells import backoff_steps, to_area
from shunlu.incentives.subsidy.dictionary import KIND, ClassLayout, Slots
from shunlu.model_kinds import model_registry
from shunlu.models.repository import Artifact
from shunlu.simulator.city import CENTRE
from shunlu.simulator.subsidy_market import AMOUNTS, ZONE
from shunlu.tables import write_table
from shunlu.v1.incentives_pb2_grpc import IncentiveServiceStub
from shunlu.v1.subsidies_pb2 import GetSubsidyRequest

RESOLUTION, SLOTS, CLASSES_A_SLOT = 8, 168, 6000
LOGGED, CALLS = 500_000, 5000
CELLS = np.array(h3.grid_disk(h3.latlng_to_cell(*CENTRE, RESOLUTION), 20))


def campaign_from(start_s: int, random: np.random.Generator) -> SubsidyCampaign:
    """Classes on every back-off step, so that many look-ups back off far."""
    ends = random.choice(CELLS, (2, 1500))
    steps = [np.column_stack([a.of(ends[0]), b.of(ends[1])]) for a, b in backoff_steps(RESOLUTION)]
    pairs = np.unique(np.vstack(steps), axis=0)
    kept = np.sort(random.choice(np.arange(1, len(pairs)), CLASSES_A_SLOT - 1, replace=False))
    origins, destinations = np.tile(pairs[[0, *kept]].T, SLOTS)
    area = np.unique(to_area(RESOLUTION).of(CELLS))
    layout = ClassLayout(area, CLASSES_A_SLOT * np.arange(SLOTS + 1), origins, destinations)
    count = len(origins)
    queries, fare = random.gamma(3, 1.2, count), 9 + random.gamma(3, 5, (count, 1))
    log_odds = random.normal(-0.3, 0.5, (count, 1))
    log_odds = log_odds + random.lognormal(0.6, 0.5, (count, 1)) * (AMOUNTS / fare) ** 0.85
    orders = queries[:, None] / (1 + np.exp(-log_odds))
    slots = Slots(start_s, 3600, SLOTS)
    forecast = Forecast(slots, AMOUNTS, layout, queries, orders * AMOUNTS, orders * fare)
    target = SpendTarget(budget=round(0.05 * forecast.revenue[:, 0].sum()))
    return SubsidyCampaign(Controller(forecast, target), RESOLUTION, ZONE)


def write_log(path: Path, start_s: int, random: np.random.Generator) -> None:
    times_s = np.sort(start_s + random.integers(86_400, size=LOGGED))
    columns = {
        "time": times_s.astype("datetime64[s]"),
        "price": (9 + random.gamma(3, 5, LOGGED)).round(1),
        "subsidy": random.integers(3, size=LOGGED),
        "ordered": random.integers(2, size=LOGGED),
    }
    write_table(path, columns)


def quote_times_ms(models: Path, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    places = [dict(zip(("lat", "lng"), h3.cell_to_latlng(c), strict=True)) for c in CELLS.tolist()]
    requests = [
        GetSubsidyRequest(origin=places[a], destination=places[b])
        for a, b in random.integers(len(places), size=(CALLS, 2))
    ]
    ours_ms, empty_ms = [], []
    with (
        served("--no-map", "--models", models) as server,
        grpc.insecure_channel(server.launched.address) as channel,
        empty_call() as empty,
    ):
        call = IncentiveServiceStub(channel).GetSubsidy
        for request in requests:
            empty_ms.append(timed_ms(empty)[0])
            call_ms, reply = timed_ms(call, request)
            assert not reply.reason, reply
            ours_ms.append(call_ms)
    return np.array(ours_ms), np.array(empty_ms)


def main() -> None:
    random, start_s = np.random.default_rng(0), int(time.time()) // 3600 * 3600 - 86_400
    campaign = campaign_from(start_s, random)
    plan_ms, planned = timed_ms(campaign.controller.plan)
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        models, log = Path(folder, "models"), Path(folder, "log.csv")
        manifest, _, arrays = campaign.artifact(planned)
        registry = model_registry(models)
        registry.promote(KIND, registry.repository.add(KIND, Artifact(manifest, arrays=arrays)))
        write_log(log, start_s, random)
        command = [sys.executable, "-m", "shunlu", "subsidy", "replan", log, "--models", models]
        replan_ms, _ = timed_ms(subprocess.check_output, [*command, "--promote"])
        ours_ms, empty_ms = quote_times_ms(models, random)

    size = f"{len(planned.plan.levels):,} classes × {len(AMOUNTS)} levels"
    print("| what (simulated) | time | target |\n|---|---|---|")
    print(f"| Solving {size} | {plan_ms / 1000:.1f} s | 15 s |")
    print(
        f"| `subsidy replan` after a day of {LOGGED:,} queries, from CSV to a promoted version "
        f"| {replan_ms / 1000:.1f} s | 15 s |"
    )
    for q, aim in ((50, "1.3×"), (99, "")):
        ours, floor = np.percentile(ours_ms, q), np.percentile(empty_ms, q)
        print(f"| `GetSubsidy` p{q} | {ours:.2f} ms, {ours / floor:.2f}× an empty call | {aim} |")


if __name__ == "__main__":
    main()
