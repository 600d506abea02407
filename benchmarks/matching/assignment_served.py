"""Assign over gRPC on a whole morning, and the searches and writes that arrive meanwhile."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
from msgspec.structs import replace

from benchmarks.harness import FORMAT, Served, served, timed_ms
from benchmarks.matching.assignment import MORNING_LIMIT_S, MORNING_RIDES
from benchmarks.matching.assignment_markets import City, Market
from benchmarks.workload import WEEK_S, data_folder, typical_roads
from shunlu.matching.items import Window
from shunlu.v1 import matching_pb2 as pb

PAUSE_S, QUIET_S = 0.005, 5
REQUESTS = {
    "HIGHEST_SCORE": pb.AssignRequest(objective=pb.OBJECTIVE_HIGHEST_SCORE),
    "MOST_RIDERS, with commit": pb.AssignRequest(time_limit_s=MORNING_LIMIT_S, commit=True),
}


def print_latencies(server: Served, market: Market, is_over: Callable[[], bool]) -> None:
    """Its writes are of orders a week later, which no trip takes."""
    searches_ms, writes_ms = [], []
    for i in count():
        if is_over():
            break
        trip, order = market.trips[i % len(market.trips)], market.orders[i]
        assert order.window
        later = replace(order, id=f"later-{i}", window=Window(order.window.earliest_s + WEEK_S))
        search = pb.MatchOrdersRequest(trip=FORMAT.trip(trip))
        write = pb.UpsertOrdersRequest(orders=[FORMAT.order(later)])
        searches_ms.append(timed_ms(server.stub.MatchOrders, search)[0])
        writes_ms.append(timed_ms(server.stub.UpsertOrders, write)[0])
        time.sleep(PAUSE_S)
    for name, ms in (("searches", searches_ms), ("writes", writes_ms)):
        p50, p99 = np.percentile(ms, [50, 99])
        print(f"  {len(ms):,} {name}: p50 {p50:.1f} ms, p99 {p99:.1f}, at most {max(ms):.0f}")


if __name__ == "__main__":
    data = data_folder(__doc__)
    city = City(data, "manhattan")
    market = city.market(city.rides[-MORNING_RIDES:], seed=0)
    with (
        served("--roads", typical_roads(data, city.name)) as server,
        ThreadPoolExecutor(1) as thread,
    ):
        server.push_orders(market.orders)
        server.push_trips(market.trips)
        print("With no assignment")
        until_s = time.monotonic() + QUIET_S
        print_latencies(server, market, lambda: time.monotonic() > until_s)
        for title, request in REQUESTS.items():
            print(title)
            running = thread.submit(timed_ms, server.stub.Assign, request)
            print_latencies(server, market, running.done)
            call_ms, reply = running.result()
            print(
                f"  {reply.served_count:,} served in {len(reply.assignments):,} trips, after "
                f"{call_ms / 1000:.1f} s; in turn {reply.in_turn_count:,}; "
                f"{sum(len(each.skipped_order_ids) for each in reply.assignments)} skipped; "
                f"{[each.message for each in reply.fallbacks]}"
            )
        print(f"Memory at its peak: {server.memory_mb('VmHWM'):,.0f} MB")
