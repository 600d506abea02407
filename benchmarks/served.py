"""The standard workload over gRPC: loading, memory, and MatchOrders against an empty call."""

from benchmarks.harness import FORMAT, against_empty, print_stages, served
from benchmarks.workload import Workload, data_folder, trained_models
from shunlu.v1 import matching_pb2 as pb

ORDERS, CALLS = 100_000, 5000

if __name__ == "__main__":
    workload = Workload(data_folder(__doc__))
    orders = workload.orders(ORDERS)
    requests = [pb.MatchOrdersRequest(trip=FORMAT.trip(trip)) for trip in workload.trips(CALLS)]
    with served("--roads", workload.folder, "--models", trained_models(workload.data)) as server:
        print(f"Loading: {ORDERS / server.push_orders(orders):,.0f} orders a second")
        against_empty("MatchOrders", server.stub.MatchOrders, requests)
        print_stages(server.metrics(), "MatchOrders")
        print(f"Server memory at its peak: {server.memory_mb('VmHWM'):,.0f} MB")
