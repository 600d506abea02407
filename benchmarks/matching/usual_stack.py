"""The standard workload against Redis GEO, OSRM and LightGBM; and `roads build` against OSRM's.

It needs redis-server, and a Python 3.12 with osrm-bindings, redis, hiredis and lightgbm.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

from benchmarks.harness import FORMAT, served, timed_ms
from benchmarks.workload import Workload, trained_models
from shunlu.learning.bootstrap import bootstrap_mean
from shunlu.matching.items import Order, Trip
from shunlu.v1 import matching_pb2 as pb

ORDERS, TRIPS, LEAST = 100_000, 300, 20
SHORTLISTS = (100, 1000)
BUILDS = 3
PEER_STAGES = ("Redis", "straight line", "OSRM", "LightGBM")


def osrm_build(peer_python: Path, map_file: Path, folder: Path) -> Path:
    package = next(peer_python.parent.parent.glob("lib/*/site-packages/osrm"))
    copy = Path(shutil.copy(map_file, folder))
    built = folder / map_file.name.replace(".osm.pbf", ".osrm")
    profile = package / "share/profiles/car.lua"
    for step in (["osrm-extract", "-p", profile, copy], ["osrm-contract", built]):
        subprocess.run([package / "bin" / step[0], *step[1:]], check=True, capture_output=True)
    return built


def compare_builds(peer_python: Path, map_file: Path, scratch: Path) -> None:
    command = [
        sys.executable,
        "-m",
        "shunlu",
        "roads",
        "build",
        map_file,
        "--out",
        scratch / "ours",
    ]
    # In turns, so that a busy moment slows both.
    for _ in range(BUILDS):
        ours_ms, _ = timed_ms(lambda: subprocess.run(command, check=True, capture_output=True))
        theirs_ms, _ = timed_ms(osrm_build, peer_python, map_file, scratch)
        print(
            f"{map_file.name}: built in {ours_ms / 1000:.1f} s, "
            f"by OSRM in {theirs_ms / 1000:.1f} s: {theirs_ms / ours_ms:.1f}× as fast"
        )


@contextmanager
def peer(
    peer_python: Path, osrm_file: Path, workload: Workload, orders: list[Order], scratch: Path
) -> Iterator[Callable[[Trip, int], dict[str, Any]]]:
    def row(order: Order) -> list[float]:
        ends = order.pickup, order.dropoff
        direct = workload.roads.cost(*(workload.roads.snap(end, "") for end in ends), "")
        places = [degrees for end in ends for degrees in (end.lng, end.lat)]
        return [
            *places,
            order.window.earliest_s,
            direct.duration_s,
            direct.distance_m,
            order.price_minor,
        ]

    table = np.array([row(order) for order in orders])
    np.save(scratch / "orders.npy", table)
    # Only its size matters here, which is at most that of ours.
    rides = lightgbm.Dataset(np.tile(table[:, 5:], 4), table[:, 5] > np.median(table[:, 5]))
    parameters = {"objective": "binary", "num_leaves": 4, "verbose": -1}
    lightgbm.train(parameters, rides, 100).save_model(scratch / "model.txt")

    socket = scratch / "redis.sock"
    redis = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", scratch]
    files = osrm_file, socket, scratch / "orders.npy", scratch / "model.txt"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(redis, stdout=subprocess.DEVNULL) as store:
        try:
            time.sleep(1)
            with subprocess.Popen(
                [peer_python, "-m", "benchmarks.matching.peer", *files], **pipes
            ) as stack:
                assert stack.stdout.readline() == "ready\n"

                def ask(trip: Trip, size: int) -> dict[str, Any]:
                    ends = [(end.lng, end.lat) for end in (trip.origin, trip.destination)]
                    window_s = trip.window.earliest_s, trip.window.latest_s
                    question = {"ends": ends, "window_s": window_s, "size": size}
                    print(json.dumps(question), file=stack.stdin, flush=True)
                    return json.loads(stack.stdout.readline())

                yield ask
        finally:
            store.terminate()


def compare_matching(peer_python: Path, data: Path, scratch: Path) -> None:
    workload = Workload(data, models=trained_models(data))
    orders, trips = workload.orders(ORDERS), workload.trips(TRIPS)
    workload.load(orders)
    osrm_file = osrm_build(peer_python, data / "maps/manhattan.osm.pbf", scratch)
    flags = "--roads", workload.folder, "--models", trained_models(workload.data)
    ours_ms, theirs = [], {size: [] for size in SHORTLISTS}
    with served(*flags) as server, peer(peer_python, osrm_file, workload, orders, scratch) as ask:
        server.push_orders(orders)
        requests = [pb.MatchOrdersRequest(trip=FORMAT.trip(trip)) for trip in trips]
        # In turns of 20 trips, so that a busy moment slows all, and each is timed while it is busy.
        for first in range(0, TRIPS, 20):
            turn = slice(first, first + 20)
            ours_ms += [timed_ms(server.stub.MatchOrders, each)[0] for each in requests[turn]]
            for size in SHORTLISTS:
                theirs[size] += [ask(trip, size) for trip in trips[turn]]

    least, our_shortlists = zip(
        *(workload.least_and_shortlist(t, LEAST) for t in trips), strict=True
    )

    def recall(shortlists: list[set[str]]) -> str:
        pairs = zip(least, shortlists, strict=True)
        shares = [min(len(a & b), LEAST) / min(len(a), LEAST) for a, b in pairs if a]
        mean = bootstrap_mean(np.array(shares))
        return f"holds {mean.value:.1%} ({mean.low:.1%} to {mean.high:.1%}) of the {LEAST} least"

    print(f"shunlu over gRPC: p50 {np.median(ours_ms):.2f} ms; {recall(our_shortlists)}")
    for size, answers in theirs.items():
        stages_ms = np.array([answer["stages_ms"] for answer in answers])
        p50_ms = np.median(stages_ms.sum(axis=1))
        shortlists = [{orders[row].id for row in answer["shortlist"]} for answer in answers]
        print(
            f"Shortlist of {size}: p50 {p50_ms:.1f} ms, {p50_ms / np.median(ours_ms):.0f}× ours; "
            f"{recall(shortlists)}"
        )
        medians = zip(PEER_STAGES, np.median(stages_ms, axis=0), strict=True)
        print("  " + ", ".join(f"{stage} {ms:.1f} ms" for stage, ms in medians))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("peer_python", type=Path)
    parser.add_argument("--builds-only", action="store_true", help="skip the matching")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not arguments.builds_only:
            compare_matching(arguments.peer_python, arguments.data, Path(folder))
        compare_builds(arguments.peer_python, arguments.data / "maps/porto.osm.pbf", Path(folder))
