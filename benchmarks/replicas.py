"""Three replicas on one store. During writes, first a replica is killed, and then the store."""

import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import grpc
from msgspec.structs import replace

from benchmarks.crashes import REMOVED, Expected, stored_versions
from benchmarks.harness import FORMAT, Served, served
from benchmarks.workload import CACHE, Workload, data_folder
from shunlu.matching.items import Order
from shunlu.v1 import matching_pb2 as pb
from tests.store.valkey import running_valkey

ORDERS, TRIPS, WRITERS, ROUNDS = 20_000, 300, 3, 5


def write(
    replicas: list[Served], orders: list[Order], expected: Expected, done: threading.Event
) -> Counter[str]:
    """Round the replicas and its own orders, moving each or, one time in four, removing it."""
    codes: Counter[str] = Counter()
    for version in count(1):
        if done.is_set():
            break
        order, stub = orders[version % len(orders)], replicas[version % len(replicas)].stub
        outcome = REMOVED if version % 4 == 0 else version
        expected[order.id].add(outcome)
        try:
            if outcome is REMOVED:
                removal = {"id": order.id, "version": version}
                reply = stub.RemoveOrders(pb.RemoveOrdersRequest(removals=[removal]))
            else:
                moved = replace(orders[version * 7 % len(orders)], id=order.id, version=version)
                reply = stub.UpsertOrders(pb.UpsertOrdersRequest(orders=[FORMAT.order(moved)]))
        except grpc.RpcError as error:
            codes[error.code().name] += 1
            time.sleep(0.01)
        else:
            assert reply.results[0].outcome == reply.results[0].OUTCOME_APPLIED
            expected[order.id] = {outcome}
            codes["OK"] += 1
    return codes


def answer(replica: Served, request: pb.MatchOrdersRequest) -> tuple[int, list[bytes]]:
    reply, call = replica.stub.MatchOrders.with_call(request)
    assert not call.trailing_metadata(), "it is still stale"
    return reply.feasible_count, [match.SerializeToString() for match in reply.matches]


if __name__ == "__main__":
    workload = Workload(data_folder(__doc__))
    orders = workload.orders(ORDERS)
    expected: Expected = {order.id: {0} for order in orders}
    with ExitStack() as running, ThreadPoolExecutor(WRITERS) as writers:
        folder = running.enter_context(tempfile.TemporaryDirectory(dir=CACHE))
        store, done = running.enter_context(running_valkey(Path(folder))), threading.Event()

        def replica() -> Served:
            return running.enter_context(served("--roads", workload.folder, "--store", store.url))

        replicas = [replica() for _ in range(3)]
        replicas[0].push_orders(orders)
        writing = [
            writers.submit(write, replicas, orders[i::WRITERS], expected, done)
            for i in range(WRITERS)
        ]
        try:
            for number in range(ROUNDS):
                time.sleep(2)
                subprocess.run(
                    ["kill", "-KILL", *map(str, replicas[number % 3].pids())], check=True
                )
                time.sleep(1)
                store.kill()
                time.sleep(1)
                store.start()
                replicas[number % 3] = replica()
            time.sleep(2)
        finally:
            done.set()
        codes = sum((each.result() for each in writing), Counter())
        stored = dict(stored_versions(replicas[0]))
        lost = sum(stored.get(id) not in versions for id, versions in expected.items())
        print(f"{ROUNDS} rounds of both kills; writes by status: {dict(codes)}; {lost} lost")
        requests = [pb.MatchOrdersRequest(trip=FORMAT.trip(t)) for t in workload.trips(TRIPS)]
        same = sum(
            answer(replicas[0], each) == answer(replicas[1], each) == answer(replicas[2], each)
            for each in requests
        )
        sizes = [round(each.metrics()["shunlu_book_size", "order"]) for each in replicas]
        print(f"{same} of {TRIPS} searches are identical on all three")
        print(f"They hold {sizes} orders, and the store {len(stored)}")
