"""The standard workload over gRPC: loading, memory, and MatchOrders against an empty call.

It ranks with the rule, with `gbdt`, and then with `leaf-deep`, every dictionary, and real-time
features that hold events.
"""

from msgspec.structs import replace

from benchmarks.harness import FORMAT, Served, against_empty, print_stages, served
from benchmarks.workload import DRIVERS, Workload, data_folder, trained_models
from shunlu.matching.items import Person
from shunlu.v1 import events_pb2
from shunlu.v1 import matching_pb2 as pb

ORDERS, CALLS, EARLIER_CALLS = 100_000, 5000, 2000


def show_everything(server: Served, requests: list[pb.MatchOrdersRequest]) -> None:
    for request in requests:
        reply, shown = server.stub.MatchOrders(request), events_pb2.RecordEventsRequest()
        for match in reply.matches:
            event = shown.events.add(
                kind="KIND_SHOWN", request_id=reply.request_id, item_id=match.order_id
            )
            event.time.GetCurrentTime()
        server.events.RecordEvents(shown)


if __name__ == "__main__":
    workload = Workload(data_folder(__doc__))
    orders = workload.orders(ORDERS)
    trips = enumerate(workload.trips(CALLS + EARLIER_CALLS))
    driven = (replace(trip, driver=Person(f"driver-{i % DRIVERS}")) for i, trip in trips)
    requests = [pb.MatchOrdersRequest(trip=FORMAT.trip(trip)) for trip in driven]
    for ranker, is_full in (("the rule", False), ("gbdt", False), ("leaf-deep", True)):
        flags: list[object] = ["--roads", workload.folder]
        if ranker != "the rule":
            flags += "--models", trained_models(workload.data, ranker, with_dictionaries=is_full)
        with served(*flags) as server:
            print(f"Loading: {ORDERS / server.push_orders(orders):,.0f} orders a second")
            show_everything(server, requests[CALLS:] if is_full else [])
            before = server.metrics()
            against_empty(f"MatchOrders with {ranker}", server.stub.MatchOrders, requests[:CALLS])
            print_stages(server.metrics() - before, "MatchOrders")
            print(f"  memory at its peak: {server.memory_mb('VmHWM'):,.0f} MB")
