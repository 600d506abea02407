"""100 swaps of the ranker under load, some of them to broken versions. No call may fail."""

import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import grpc
from msgspec.structs import replace

from benchmarks.harness import FORMAT, Served, served
from benchmarks.workload import CACHE, Workload, data_folder, trained_models
from shunlu.models.repository import Artifact, Repository, Version
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1.models_pb2 import ListModelsRequest, PromoteModelRequest

SWAPS, CALLERS, ORDERS = 100, 4, 20_000
NAME = "one_off"
# Each is tried twice in turn: by the call, and then in the folder.
DAMAGES = ("", "", "cut short", "", "unknown feature", "", "", "no model", "", "no manifest")


class Load:
    def __init__(self) -> None:
        self.outcomes: list[str] = []
        self.stop = threading.Event()

    def call(self, server: Served, requests: list[pb.MatchOrdersRequest]) -> None:
        for request in cycle(requests):
            if self.stop.is_set():
                return
            try:
                reply = server.stub.MatchOrders(request, timeout=10)
                self.outcomes.append(reply.ranker)
            except grpc.RpcError as error:
                self.outcomes.append(f"failed: {error.code().name}")


def add(repository: Repository, good: Version, damage: str) -> int:
    manifest, onnx = good.manifest, good.onnx
    if damage == "unknown feature":
        manifest = replace(manifest, features=["star_sign", *manifest.features[1:]])
    onnx = {"cut short": onnx[: len(onnx) // 2], "no model": b""}.get(damage, onnx)
    number = repository.add(NAME, Artifact(manifest, onnx, good.arrays))
    if damage == "no manifest":
        (repository.folder / NAME / str(number) / "manifest.json").unlink()
    return number


def wait_until(condition: Callable[[], object]) -> None:
    give_up_s = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < give_up_s, "the swap neither took effect nor showed its failure"
        time.sleep(0.05)


def swap(server: Served, load: Load, repository: Repository, number: int, by_call: bool) -> str:
    def has_problem() -> bool:
        return any(
            each.problem
            for each in server.models.ListModels(ListModelsRequest()).versions
            if each.version == number
        )

    def serves() -> bool:
        return load.outcomes[-1:] == [f"{NAME}/{number}"]

    if by_call:
        try:
            server.models.PromoteModel(PromoteModelRequest(name=NAME, version=number))
        except grpc.RpcError as error:
            return f"refused with {error.code().name}"
    else:
        repository.change_state(NAME, lambda s: replace(s, promoted=(*s.promoted, number)))
        # Listing would make the server look at once, so first let it notice by itself.
        time.sleep(1.5)
    wait_until(lambda: serves() or has_problem())
    return "served" if serves() else "reported as not loaded"


def main() -> None:
    workload = Workload(data_folder(__doc__))
    requests = [pb.MatchOrdersRequest(trip=FORMAT.trip(trip)) for trip in workload.trips(1000)]
    load, swaps, broken = Load(), Counter[str](), set()
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        shutil.copytree(trained_models(workload.data), folder, dirs_exist_ok=True)
        repository = Repository(Path(folder))
        good = repository.load(NAME, 1)
        with (
            served("--roads", workload.folder, "--models", folder) as server,
            ThreadPoolExecutor(CALLERS) as pool,
        ):
            server.push_orders(workload.orders(ORDERS))
            callers = [pool.submit(load.call, server, requests[i::CALLERS]) for i in range(CALLERS)]
            try:
                for index in range(SWAPS):
                    damage, by_call = DAMAGES[index // 2 % len(DAMAGES)], index % 2 == 0
                    number = add(repository, good, damage)
                    if damage:
                        broken.add(f"{NAME}/{number}")
                    result = swap(server, load, repository, number, by_call)
                    way = "by PromoteModel" if by_call else "in the folder"
                    swaps[f"{'broken' if damage else 'sound'}, {way}: {result}"] += 1
                    time.sleep(0.1)
            finally:
                load.stop.set()
            for caller in callers:
                caller.result()

    counts = Counter(load.outcomes)
    failed = {outcome: n for outcome, n in counts.items() if outcome.startswith("failed")}
    by_version = {outcome: n for outcome, n in counts.items() if outcome.startswith(NAME)}
    print(f"{SWAPS} swaps under {len(load.outcomes):,} calls from {CALLERS} callers")
    for what, count in sorted(swaps.items()):
        print(f"  {count} {what}")
    print(f"Failed calls: {sum(failed.values())} {failed or ''}".rstrip())
    print(f"Answered by the rule: {counts['rule']}")
    print(f"Answered by a broken version: {sum(counts[each] for each in broken)}")
    print(f"Answered by each of {len(by_version)} sound versions, as version:calls")
    print("  " + " ".join(f"{name.partition('/')[2]}:{n}" for name, n in by_version.items()))


if __name__ == "__main__":
    main()
