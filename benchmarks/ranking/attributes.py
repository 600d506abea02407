"""Measures the shortlist under imported models that lean on attributes, and what attributes cost.

The book is the standard workload's. Its attributes, and the choices that train LightGBM, are
simulated. The timed servers run side by side, and take each request in turn.
"""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks.harness import FORMAT, empty_call, print_stages, served, timed_ms
from benchmarks.ranking import attribute_data
from benchmarks.ranking.shortlist import (
    NO_DEMOTIONS,
    NO_SHORTLIST,
    TOP,
    ranker_of,
    top_and_shortlists,
)
from benchmarks.workload import Workload, data_folder, trained_models
from shunlu import api
from shunlu.learning.bootstrap import bootstrap_mean
from shunlu.matching.items import Order
from shunlu.matching.ranking.options import SearchOptions
from shunlu.matching.ranking.settings import RULE
from shunlu.v1 import matching_pb2 as pb

ORDERS, TRIPS, CALLS = 100_000, 500, 4000


def imported(file: Path, name: str, roads: Path | None) -> Path:
    models = file.with_name(f"{file.stem} {name}")
    api.import_model(file, name="one_off", models=models, roads=roads, promote=True, quiet=True)
    return models


def print_recall(workload: Workload, file: Path, random: np.random.Generator) -> None:
    on_roads, no_map = imported(file, "roads", workload.folder), imported(file, "no map", None)
    exhaustive = ranker_of(on_roads, "one_off", **NO_SHORTLIST, **NO_DEMOTIONS)
    rankers = {
        "distilled with --roads": ranker_of(on_roads, "one_off"),
        "distilled with no map": ranker_of(no_map, "one_off"),
        "the rule in its place": ranker_of(no_map, "one_off", ranker=RULE),
    }
    requests = attribute_data.as_attributes(attribute_data.drawn("request", TRIPS, random))
    recalls = []
    for trip, attributes in zip(workload.trips(TRIPS), requests, strict=True):
        asked = [*rankers.values()], workload.now_s, SearchOptions(attributes=attributes)
        if found := top_and_shortlists(workload.matcher, trip, exhaustive, *asked):
            recalls.append([len(found[1] & ids) / TOP for ids in found[2]])
    print(f"A model of {file.stem}, simulated, on {len(recalls):,} trips with over 100 matches:")
    for name, shares in zip(rankers, np.array(recalls).T, strict=True):
        print(f"  {name:24}{bootstrap_mean(shares):.1%}")


def print_times(
    workload: Workload, orders: list[Order], setups: dict[str, tuple[Path, bool]], seed: int
) -> None:
    """Each setup has its models, and says whether it is sent attributes. The first is the base."""
    drawn = attribute_data.drawn("request", CALLS, np.random.default_rng(seed))
    asked = zip(workload.trips(CALLS), attribute_data.as_attributes(drawn), strict=True)
    plain = [replace(order, attributes={}) for order in orders]
    times_ms: dict[str, list[float]] = {name: [] for name in setups}
    with ExitStack() as stack:
        servers, empty, empty_ms = {}, stack.enter_context(empty_call()), []
        for name, (models, has_attributes) in setups.items():
            servers[name] = stack.enter_context(
                served("--roads", workload.folder, "--models", models)
            )
            loading_s = servers[name].push_orders(orders if has_attributes else plain)
            print(f"{name}: loads {ORDERS / loading_s:,.0f} orders a second")
        for trip, attributes in asked:
            for name, (_, has_attributes) in setups.items():
                own = attributes if has_attributes else {}
                request = pb.MatchOrdersRequest(trip=FORMAT.trip(trip), attributes=own)
                empty_ms.append(timed_ms(empty)[0])
                call_ms, reply = timed_ms(servers[name].stub.MatchOrders, request)
                assert reply.ranker != RULE
                assert not reply.missing_features
                times_ms[name].append(call_ms)
        base_ms = np.median(next(iter(times_ms.values())))
        for name, server in servers.items():
            p50_ms = np.median(times_ms[name])
            print(
                f"{name}: p50 {p50_ms:.2f} ms, {p50_ms / np.median(empty_ms):.2f}× an empty call, "
                f"{p50_ms / base_ms - 1:+.1%}; {server.memory_mb():,.0f} MB"
            )
            print_stages(server.metrics(), "MatchOrders")


def main() -> None:
    workload, random = Workload(data_folder(__doc__)), np.random.default_rng(0)
    orders = attribute_data.with_attributes(workload.orders(ORDERS), random)
    workload.load(orders)
    table = attribute_data.training_table(workload, random)
    with tempfile.TemporaryDirectory() as folder:
        for taste in attribute_data.TASTES:
            file = attribute_data.save_model(table, taste, Path(folder, f"{taste}.txt"), random)
            print_recall(workload, file, random)

        usual = trained_models(workload.data)
        setups = {"gbdt, no attributes": (usual, False), "gbdt, attributes unread": (usual, True)}
        print_times(workload, orders, setups, seed=1)
        # This has as many leaves as the last model, and no attributes.
        own = [name for name in table if "." in name]
        blind = attribute_data.save_model(table, taste, Path(folder, "blind.txt"), random, own)
        setups = {
            "imported, no attributes": (imported(blind, "roads", workload.folder), False),
            "imported, all thirteen read": (file.with_name(f"{taste} roads"), True),
        }
        print_times(workload, orders, setups, seed=2)


if __name__ == "__main__":
    main()
