"""The standard workload with everything on: on one process, two workers, and a replica.

That is the store, metrics, every channel, real-time features that hold events, logging, `leaf-deep`
and risk. h2load can send only one request, so it sends the trip with the median number of matches.
"""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.harness import (
    MATCH_ORDERS,
    Served,
    against_empty,
    bare_server,
    h2load_per_s,
    print_stages,
    proc_mb,
    served,
)
from benchmarks.matching.served import show_everything
from benchmarks.safety.risk_intervention import record_histories, with_people, with_risk_model
from benchmarks.workload import CACHE, Workload, data_folder, trained_models
from shunlu.v1 import matching_pb2 as pb
from tests.store.valkey import running_valkey

ORDERS, CALLS, EARLIER_CALLS = 100_000, 3000, 1000
ROUNDS, FLOOD_S, CONNECTIONS = 3, 5, 16


def throughput(server: Served, request: bytes) -> tuple[float, float]:
    """Returns the answers a second, and the milliseconds of processor for each."""

    def answers() -> float:
        return server.metrics()["shunlu_calls_total", "OK", "MatchOrders"]

    before, before_s = answers(), server.cpu_s()
    h2load_per_s(server.launched.address, MATCH_ORDERS, request, FLOOD_S, "-c", CONNECTIONS)
    used_s, answered = server.cpu_s() - before_s, answers() - before
    return answered / FLOOD_S, 1000 * used_s / answered


def compare_throughput(servers: dict[str, Served], request: bytes) -> None:
    bare_per_s, rounds = [], {name: [] for name in servers}
    with bare_server() as bare:
        for _ in range(ROUNDS):
            bare_per_s.append(h2load_per_s(bare, "Bare/Empty", b"", FLOOD_S, "-c", CONNECTIONS))
            for name, server in servers.items():
                rounds[name].append(throughput(server, request))
    print(f"The bare server: {median(bare_per_s):,.0f} calls a second")
    for name, figures in rounds.items():
        per_s, cpu_ms = map(median, zip(*figures, strict=True))
        print(
            f"{name}: {per_s:,.0f} a second, {per_s / median(bare_per_s):.0%} of the bare server's;"
            f" {cpu_ms:.2f} ms of processor a call"
        )


def median_request(server: Served, requests: Sequence[pb.MatchOrdersRequest]) -> bytes:
    by_matches = sorted(requests, key=lambda each: server.stub.MatchOrders(each).feasible_count)
    return by_matches[len(by_matches) // 2].SerializeToString()


if __name__ == "__main__":
    workload = Workload(data_folder(__doc__))
    models = with_risk_model(trained_models(workload.data, "leaf-deep", with_dictionaries=True))
    orders, requests = with_people(workload, ORDERS, CALLS + EARLIER_CALLS)
    with ExitStack() as running:
        folder = running.enter_context(tempfile.TemporaryDirectory(dir=CACHE))
        store = running.enter_context(running_valkey(Path(folder)))
        kinds = {
            "One process": (),
            "Two workers": ("--workers", 2),
            "A replica": ("--store", store.url),
        }
        servers = {}
        for name, flags in kinds.items():
            server = running.enter_context(
                served("--roads", workload.folder, "--models", models, *flags)
            )
            print(f"{name} loads {ORDERS / server.push_orders(orders):,.0f} orders a second")
            record_histories(server, models)
            show_everything(server, requests[CALLS:])
            before = server.metrics()
            against_empty(name, server.stub.MatchOrders, requests[:CALLS])
            print_stages(server.metrics() - before, "MatchOrders")
            shares_mb = (f"{proc_mb(pid, 'smaps_rollup', 'Pss'):,.0f}" for pid in server.pids())
            print(f"  each process's share of memory: {', '.join(shares_mb)} MB", flush=True)
            servers[name] = server
        print(f"The store holds {store.client.info()['used_memory'] / 2**20:,.0f} MB")
        compare_throughput(servers, median_request(server, requests[:501]))
