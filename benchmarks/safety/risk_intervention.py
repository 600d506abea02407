"""MatchOrders in the standard workload, with and without a risk model and users' histories.

Two servers hold the same orders and answer the same trips in turn. The histories are simulated.
"""

import shutil
import time
from pathlib import Path

import grpc
import numpy as np
from msgspec.structs import replace

from benchmarks.harness import FORMAT, Served, empty_call, served, timed_ms
from benchmarks.workload import CACHE, DRIVERS, Workload, data_folder, trained_models
from shunlu.api.safety import train_risk
from shunlu.limits import MAX_BATCH
from shunlu.matching.items import Order, Person
from shunlu.models.repository import Repository
from shunlu.safety.risk.booking import History
from shunlu.simulator.risk_tables import write_risk_tables
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1 import safety_risk_pb2 as risk_pb
from shunlu.v1.safety_pb2_grpc import SafetyServiceStub

ORDERS, CALLS, RIDERS, BOOKINGS = 100_000, 5000, 50_000, 20_000


def with_risk_model(rankers: Path) -> Path:
    home = CACHE / f"{rankers.name}-with-risk"
    if not (home / "models/risk/state.json").exists():
        shutil.copytree(rankers, home / "models", dirs_exist_ok=True)
        write_risk_tables(home, BOOKINGS, seed=0)
        train_risk(home / "bookings.csv", models=home / "models", promote=True)
    return home / "models"


def record_histories(server: Served, models: Path) -> None:
    """Every driver and rider gets the history of one of the simulated users."""
    arrays, random, users = Repository(models).load("risk", 1).arrays, np.random.default_rng(0), []
    for role, count in (("driver", DRIVERS), ("rider", RIDERS)):
        for i, counts in enumerate(random.choice(arrays[f"{role}_histories"], count).tolist()):
            user = {"user_id": f"{role}-{i}", "role": f"PARTY_{role.upper()}"}
            users.append(user | {"history": History(*counts)._asdict()})
    with grpc.insecure_channel(server.launched.address) as channel:
        for first in range(0, len(users), MAX_BATCH):
            request = risk_pb.RecordLabelsRequest(histories=users[first : first + MAX_BATCH])
            SafetyServiceStub(channel).RecordLabels(request)
    time.sleep(3)  # The background tasks must first apply them.


def compare(without: Served, with_risk: Served, requests: list[pb.MatchOrdersRequest]) -> None:
    times_ms, has_changed = np.empty((len(requests), 3)), np.empty(len(requests), bool)
    with empty_call() as empty:
        for i, request in enumerate(requests):
            listed = {}
            for side in (0, 1) if i % 2 else (1, 0):
                times_ms[i, 2] = timed_ms(empty)[0]
                call = (without, with_risk)[side].stub.MatchOrders
                times_ms[i, side], reply = timed_ms(call, request)
                listed[side] = [(match.order_id, *match.demotions) for match in reply.matches]
            has_changed[i] = listed[0] != listed[1]
    assert has_changed.any(), "the intervention never acted"
    print("| calls | count | p50 without | p50 with | added (≤ 15%) | p50 of an empty call |")
    print("|---|---|---|---|---|---|")
    for name, rows in (("all", times_ms), ("those whose list it changed", times_ms[has_changed])):
        before, after, floor = np.median(rows, axis=0)
        print(
            f"| {name} | {len(rows):,} | {before:.2f} ms | {after:.2f} ms "
            f"| {after / before - 1:+.1%} | {floor:.2f} ms |"
        )
    metrics = with_risk.metrics()
    poor, demanding = (metrics["shunlu_risky_users", role] for role in ("driver", "rider"))
    print(f"\nMarked: {poor:,.0f} of {DRIVERS:,} drivers, {demanding:,.0f} of {RIDERS:,} riders.")


def with_people(
    workload: Workload, order_count: int, calls: int
) -> tuple[list[Order], list[pb.MatchOrdersRequest]]:
    orders = [
        replace(order, rider=Person(f"rider-{i % RIDERS}"))
        for i, order in enumerate(workload.orders(order_count))
    ]
    trips = enumerate(workload.trips(calls))
    driven = (replace(trip, driver=Person(f"driver-{i % DRIVERS}")) for i, trip in trips)
    return orders, [pb.MatchOrdersRequest(trip=FORMAT.trip(trip)) for trip in driven]


def main(data: Path, order_count: int = ORDERS, calls: int = CALLS) -> None:
    workload, rankers = Workload(data), trained_models(data)
    models = with_risk_model(rankers)
    orders, requests = with_people(workload, order_count, calls)
    with (
        served("--roads", workload.folder, "--models", rankers) as without,
        served("--roads", workload.folder, "--models", models) as with_risk,
    ):
        for server in (without, with_risk):
            server.push_orders(orders)
        record_histories(with_risk, models)
        compare(without, with_risk, requests)


if __name__ == "__main__":
    main(data_folder(__doc__))
