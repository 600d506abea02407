"""50 rounds of SIGKILL during writes, on a book of 100,000 orders."""

import random
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from msgspec.structs import replace

from benchmarks.harness import FORMAT, Served, served
from benchmarks.workload import CACHE, Workload, data_folder
from shunlu.matching.items import Order
from shunlu.v1 import common_pb2
from shunlu.v1 import matching_pb2 as pb

ORDERS, ROUNDS, WRITERS, BATCH = 100_000, 50, 4, 5
REMOVED = None

# By id, the versions that may be stored: two, if a write was never answered.
Expected = dict[str, set[int | None]]


def write_until_killed(
    server: Served, orders: list[Order], version: int, expected: Expected
) -> int:
    """Each order is written once: updated, or removed. Returns how many were acknowledged."""
    for first in range(0, len(orders), BATCH):
        batch = orders[first : first + BATCH]
        outcome = REMOVED if first % (4 * BATCH) == 0 else version
        for order in batch:
            expected[order.id].add(outcome)
        try:
            if outcome is REMOVED:
                removals = [common_pb2.Removal(id=order.id) for order in batch]
                reply = server.stub.RemoveOrders(pb.RemoveOrdersRequest(removals=removals))
            else:
                updates = [FORMAT.order(replace(order, version=version)) for order in batch]
                reply = server.stub.UpsertOrders(pb.UpsertOrdersRequest(orders=updates))
        except grpc.RpcError:
            return first
        assert {r.outcome for r in reply.results} == {common_pb2.WriteResult.OUTCOME_APPLIED}
        expected.update({order.id: {outcome} for order in batch})
    raise AssertionError("the writes ended before the kill")


def stored_versions(server: Served) -> Iterator[tuple[str, int]]:
    request = pb.ListOrdersRequest(page_size=1000)
    while True:
        page = server.stub.ListOrders(request)
        yield from ((order.order_id, order.version) for order in page.orders)
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


if __name__ == "__main__":
    workload, rng = Workload(data_folder(__doc__)), random.Random(0)
    orders = workload.orders(ORDERS)
    expected: Expected = {order.id: {0} for order in orders}
    acknowledged = lost = back = 0
    starts_s = []
    with tempfile.TemporaryDirectory(dir=CACHE) as state, ThreadPoolExecutor(WRITERS) as writers:
        with served("--roads", workload.folder, state=Path(state)) as server:
            server.push_orders(orders)
        for number in range(ROUNDS + 1):
            started_s = time.perf_counter()
            with served("--roads", workload.folder, state=Path(state)) as server:
                starts_s.append(time.perf_counter() - started_s)
                stored = dict(stored_versions(server))
                assert server.metrics()["shunlu_book_size", "order"] == len(stored)
                wrong = [id for id, versions in expected.items() if stored.get(id) not in versions]
                back += sum(expected[id] == {REMOVED} for id in wrong)
                lost += sum(expected[id] != {REMOVED} for id in wrong)
                if number == ROUNDS:
                    break
                # The removed ones return, at a higher version, so that the book keeps its size.
                gone = [replace(o, version=2 * number + 1) for o in orders if o.id not in stored]
                server.push_orders(gone)
                stored |= {order.id: order.version for order in gone}
                expected = {id: {version} for id, version in stored.items()}
                rng.shuffle(orders)
                writing = [
                    writers.submit(
                        write_until_killed, server, orders[i::WRITERS], 2 * number + 2, expected
                    )
                    for i in range(WRITERS)
                ]
                time.sleep(rng.uniform(0.1, 0.6))
                server.launched.process.kill()
                acknowledged += sum(each.result() for each in writing)
    print(
        f"{ROUNDS} kills, {acknowledged:,} acknowledged writes: {lost} lost, "
        f"{back} removed orders back"
    )
    print(f"SERVING again after {min(starts_s):.1f} to {max(starts_s):.1f} s")
