"""A real server, a real client, and an empty call beside each timed one."""

import os
import struct
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any
from urllib.request import urlopen

import grpc
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.workload import CACHE
from shunlu.geo import Datum
from shunlu.matching.items import Order, Trip
from shunlu.rpc.clients.launch import ServerProcess, running_server
from shunlu.rpc.services.matching.formatting import Formatter
from shunlu.v1 import common_pb2
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1.events_pb2_grpc import EventServiceStub
from shunlu.v1.matching_pb2_grpc import MatchingServiceStub
from shunlu.v1.models_pb2_grpc import ModelServiceStub

FORMAT = Formatter(Datum.WGS84, estimated=False)
BATCH = 1000
# A connection stays with one worker, and by default the channels to an address share one.
OWN_CONNECTION = [("grpc.use_local_subchannel_pool", 1)]
MATCH_ORDERS = "shunlu.v1.MatchingService/MatchOrders"


@dataclass(frozen=True)
class Served:
    launched: ServerProcess
    channel: grpc.Channel
    stub: MatchingServiceStub
    events: EventServiceStub
    models: ModelServiceStub

    def push_orders(self, orders: Sequence[Order]) -> float:
        """Returns the seconds that the calls took."""
        batches = [pb.UpsertOrdersRequest(orders=map(FORMAT.order, b)) for b in _batches(orders)]
        return _push(self.stub.UpsertOrders, batches)

    def push_trips(self, trips: Sequence[Trip]) -> float:
        batches = [pb.UpsertTripsRequest(trips=map(FORMAT.trip, b)) for b in _batches(trips)]
        return _push(self.stub.UpsertTrips, batches)

    def pids(self) -> list[int]:
        """Returns the process ids of the server and its workers."""
        pid = self.launched.process.pid
        return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]

    def memory_mb(self, line: str = "VmRSS") -> float:
        return sum(proc_mb(pid, "status", line) for pid in self.pids())

    def cpu_s(self) -> float:
        stats = (Path(f"/proc/{pid}/stat").read_text().split() for pid in self.pids())
        return sum(int(each[13]) + int(each[14]) for each in stats) / os.sysconf("SC_CLK_TCK")

    def metrics(self) -> Counter[tuple[str, ...]]:
        """Returns the samples, keyed by name and then by label values in label order."""
        with urlopen(f"http://{self.launched.metrics_address}/metrics") as page:
            families = text_string_to_metric_families(page.read().decode())
        return Counter(
            {
                (s.name, *(v for _, v in sorted(s.labels.items()))): s.value
                for f in families
                for s in f.samples
            }
        )


def proc_mb(pid: int, file: str, line: str) -> float:
    return int(Path(f"/proc/{pid}/{file}").read_text().partition(f"{line}:")[2].split()[0]) / 1024


@contextmanager
def served(*flags: object, state: Path | None = None, **variables: str) -> Iterator[Served]:
    # Beside the cache, since the system's temporary folder may be memory, which needs no sync.
    CACHE.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=CACHE) as fresh,
        running_server(
            [*flags, "--state", state or fresh, "--http-port", 0], env=os.environ | variables
        ) as launched,
        grpc.insecure_channel(launched.address) as channel,
    ):
        yield Served(
            launched,
            channel,
            MatchingServiceStub(channel),
            EventServiceStub(channel),
            ModelServiceStub(channel),
        )


def stepped_clock(folder: Path, start_s: float) -> tuple[np.memmap, dict[str, str]]:
    """Returns an array of one time, and the variables that make it a server's wall clock."""
    clock = np.memmap(folder / "clock", float, "w+", shape=1)
    clock[0] = start_s
    paths = str(Path(__file__).with_name("stepped_clock")), os.environ.get("PYTHONPATH", "")
    return clock, {"PYTHONPATH": os.pathsep.join(paths), "STEPPED_CLOCK": str(folder / "clock")}


@contextmanager
def bare_server() -> Iterator[str]:
    command = [sys.executable, "-m", "benchmarks.bare_server"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as bare:
        assert bare.stdout
        try:
            yield f"127.0.0.1:{int(bare.stdout.readline())}"
        finally:
            bare.kill()


@contextmanager
def empty_call() -> Iterator[Callable[[], object]]:
    with bare_server() as address, grpc.insecure_channel(address) as channel:
        call = channel.unary_unary("/Bare/Empty")
        for _ in range(200):
            call(b"")
        yield lambda: call(b"")


def h2load_per_s(address: str, path: str, request: bytes, duration_s: int, *flags: object) -> float:
    """Returns the replies a second to one request. Its many connections reach every worker."""
    headers = "-H", "content-type: application/grpc", "-H", "te: trailers"
    with tempfile.NamedTemporaryFile() as body:
        body.write(struct.pack(">BI", 0, len(request)) + request)
        body.flush()
        command = ["h2load", "-D", duration_s, "-d", body.name, *headers, *flags]
        printed = subprocess.check_output(
            [*map(str, command), f"http://{address}/{path}"], text=True
        )
    return float(printed.partition(" req/s")[0].split()[-1])


def timed_ms(call: Callable[..., Any], *args: object) -> tuple[float, Any]:
    started_s = perf_counter()
    result = call(*args)
    return 1000 * (perf_counter() - started_s), result


def against_empty(title: str, call: Callable[[Any], Any], requests: Iterable[object]) -> None:
    ours_ms, empty_ms, feasible = [], [], []
    with empty_call() as empty:
        for request in requests:
            empty_ms.append(timed_ms(empty)[0])
            call_ms, reply = timed_ms(call, request)
            ours_ms.append(call_ms)
            feasible.append(reply.feasible_count)
    print(
        f"{title}: {len(ours_ms):,} calls, ranked by {reply.ranker}; "
        f"{np.mean(feasible):,.0f} fit (p99 {np.percentile(feasible, 99):,.0f})"
    )
    for q in (50, 99):
        ours, floor = np.percentile(ours_ms, q), np.percentile(empty_ms, q)
        print(f"  p{q} {ours:.2f} ms, empty call {floor:.2f} ms: {ours / floor:.2f}×")


def print_stages(metrics: Counter[tuple[str, ...]], method: str) -> None:
    calls = metrics["shunlu_call_seconds_count", method]
    stages = {
        key[2]: s for key, s in metrics.items() if key[:2] == ("shunlu_stage_seconds_sum", method)
    }
    stages["all inside"] = metrics["shunlu_call_seconds_sum", method]
    print("  mean µs: " + ", ".join(f"{name} {1e6 * s / calls:.0f}" for name, s in stages.items()))


def _batches(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[first : first + BATCH] for first in range(0, len(items), BATCH))


def _push(call: Callable[[Any], Any], batches: Sequence[object]) -> float:
    started_s = perf_counter()
    replies = [call(batch) for batch in batches]
    elapsed_s = perf_counter() - started_s
    applied = common_pb2.WriteResult.OUTCOME_APPLIED
    assert all(result.outcome == applied for reply in replies for result in reply.results)
    return elapsed_s
