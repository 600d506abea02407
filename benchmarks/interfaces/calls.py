"""Every unary RPC against an empty call, with a small input and a large one.

Matching has the standard workload, and watches have Porto's taxi trips. Every model, dictionary,
delivery, chat and traveller is simulated.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np

from benchmarks.eta import eta_speed
from benchmarks.harness import Served, empty_call, served
from benchmarks.incentives.subsidy_scale import campaign_from
from benchmarks.interfaces import calls_admin, calls_domains, calls_matching
from benchmarks.interfaces.calls_timer import METHODS, Ratios, Timer
from benchmarks.matching.without_map import with_route
from benchmarks.roads.live_traffic import random_speeds
from benchmarks.safety.watch import real_drives
from benchmarks.workload import CACHE, Workload, free_flow_roads, trained_models
from shunlu.incentives.coupons import dictionary as coupons
from shunlu.incentives.subsidy import dictionary as subsidies
from shunlu.model_kinds import model_registry
from shunlu.models.repository import Artifact
from shunlu.roads.network import Roads

ORDERS, TRIPS, COUPON_USERS = 100_000, 10_000, 100_000
STREAMS = {"SubscribeAlerts": "it stays open, and sends nothing until another call raises an alert"}
Serving = Callable[..., AbstractContextManager[tuple[Served, Timer]]]


def print_calls(data: Path) -> None:
    with empty_call() as empty, _every_model(data) as models:
        ratios: Ratios = defaultdict(dict)

        @contextmanager
        def serving(*flags: object, variant: str = "") -> Iterator[tuple[Served, Timer]]:
            with served(*flags) as server:
                yield server, Timer(server.channel, empty, ratios, variant)

        _time_matching(serving, data, models)
        _time_domains(serving, data, models)

    streams = {method.name for method in METHODS.values() if method.server_streaming}
    unary = [method.name for method in METHODS.values() if method.name not in streams]
    assert streams == set(STREAMS)
    assert not (missing := set(unary) - {name for name, _ in ratios}), missing
    print("| RPC | small input | p50 ÷ empty call | large input | p50 ÷ empty call |")
    print("|---|---|--:|---|--:|")
    for name, variant in sorted(ratios, key=lambda row: (unary.index(row[0]), row[1])):
        cells = [f"{input} | {ratio:,.1f}×" for input, ratio in ratios[name, variant].items()]
        small, large, *_ = *cells, " | "
        print(f"| {f'`{name}` {variant}'.strip()} | {small} | {large} |")
    print("\nThe models, campaigns, deliveries, chats and travellers are simulated.")
    for name, why in STREAMS.items():
        print(f"\n`{name}` is a stream, and is not timed: {why}.")


def _time_matching(serving: Serving, data: Path, models: Path) -> None:
    workload = Workload(data)
    orders, trips = workload.orders(ORDERS), workload.trips(TRIPS + calls_matching.BATCH)
    with serving("--roads", workload.folder, "--models", models) as (server, timer):
        calls_admin.time_status(timer, "an empty book")
        server.push_orders(orders)
        server.push_trips(trips[:TRIPS])
        calls_matching.time_searches(timer, orders, trips)
        calls_matching.time_roads(timer, trips)
        calls_admin.time_status(timer, f"{ORDERS:,} orders, {TRIPS:,} trips")
        calls_matching.time_book(timer, orders, trips)
        calls_matching.time_rides(timer, trips)
        ways = [way for request in random_speeds(workload.roads) for way in request.ways]
        calls_admin.time_traffic(timer, [way for way in ways if way.speed_kmh])
    with serving("--no-map", "--models", models, variant="with `--no-map`") as (server, timer):
        server.push_orders(orders)
        routed = [with_route(workload.roads, trip) for trip in trips[: calls_matching.SEARCHES]]
        calls_matching.time_match_orders(timer, routed)


def _time_domains(serving: Serving, data: Path, models: Path) -> None:
    porto, deliveries = free_flow_roads(data, "porto"), eta_speed.simulated_source()
    drives = real_drives(data, Roads.load(porto), round(time.time()) - 3600)
    with serving("--roads", porto, "--models", models) as (_, timer):
        calls_domains.time_watches(timer, drives)
        calls_domains.time_reports(timer, drives)
        calls_domains.time_risk(timer, drives)
        calls_domains.time_incentives(timer)
        calls_domains.time_predictions(timer, deliveries)
        calls_domains.time_delivery_events(timer)
        calls_domains.time_travel(timer)
        calls_admin.time_models(timer)
        calls_admin.time_experiments(timer)
    with serving("--roads", porto, "--workers", 2, variant="with two workers") as (_, timer):
        calls_domains.time_reports(timer, drives)
    if not (attending := CACHE / "eta-with-couriers").exists():
        eta_speed.promote(deliveries, attending)
    with serving("--no-map", "--models", attending, variant="with couriers") as (_, timer):
        calls_domains.time_predictions(timer, deliveries)


@contextmanager
def _every_model(data: Path) -> Iterator[Path]:
    """Yields a copy of the demo's models, with Manhattan's ranker and campaigns that run now."""
    demo, ranker = CACHE / "demo", calls_admin.RANKER
    if not (demo / "models" / "travel").exists():
        shutil.rmtree(demo, ignore_errors=True)
        command = [sys.executable, "-m", "shunlu", "demo", "--all", "--out", demo]
        subprocess.run(command, check=True, stdout=sys.stderr)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        models = Path(folder)
        replaced = shutil.ignore_patterns(ranker, coupons.KIND, subsidies.KIND)
        shutil.copytree(demo / "models", models, ignore=replaced, dirs_exist_ok=True)
        shutil.copytree(trained_models(data) / ranker, models / ranker)
        shutil.copytree(models / ranker / "1", models / ranker / "2")
        _promote_campaigns(models)
        yield models


def _promote_campaigns(models: Path) -> None:
    now_s, registry = int(time.time()), model_registry(models)
    offer = coupons.Campaign(name="", starts_s=0, ends_s=now_s + 3600, coupons=list("abcde"))
    users = np.arange(COUPON_USERS)
    subsidy = campaign_from(now_s // 3600 * 3600, np.random.default_rng(0))
    for kind, (manifest, _, arrays) in {
        coupons.KIND: coupons.dictionary_of(offer, list(map(str, users)), users % 5),
        subsidies.KIND: subsidy.artifact(subsidy.controller.plan()),
    }.items():
        registry.promote(kind, registry.repository.add(kind, Artifact(manifest, arrays=arrays)))
