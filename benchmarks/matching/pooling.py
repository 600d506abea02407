"""MatchOrders for trips with four booked stops, and MatchTrips over 50,000 trips."""

from benchmarks.harness import FORMAT, against_empty, print_stages, served
from benchmarks.workload import Workload, data_folder, trained_models
from shunlu.v1 import matching_pb2 as pb

ORDERS, TRIPS, CALLS = 100_000, 50_000, 2000

if __name__ == "__main__":
    workload = Workload(data_folder(__doc__))
    orders = workload.orders(ORDERS)
    by_id = workload.load(orders)
    booked = (workload.booked(trip, 2, by_id) for trip in workload.trips(CALLS))
    pooled = [pb.MatchOrdersRequest(trip=FORMAT.trip(t)) for t in booked if len(t.stops) == 4]
    riders = [pb.MatchTripsRequest(order=FORMAT.order(order)) for order in orders[:CALLS]]
    with served(
        "--roads",
        workload.folder,
        "--models",
        trained_models(workload.data),
        SHUNLU_MATCHING__RIDER_SIDE__RANKER="one_off",
    ) as server:
        server.push_orders(orders)
        server.push_trips(workload.trips(TRIPS))
        against_empty("MatchOrders with 4 stops", server.stub.MatchOrders, pooled)
        print_stages(server.metrics(), "MatchOrders")
        against_empty("MatchTrips", server.stub.MatchTrips, riders)
        print_stages(server.metrics(), "MatchTrips")
