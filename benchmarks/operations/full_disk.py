"""Two workers on a tmpfs that fills. Mounting it needs root."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from msgspec.structs import replace

from benchmarks.harness import BATCH, FORMAT, Served, served
from benchmarks.workload import Workload, data_folder
from shunlu.matching.items import Order, Trip
from shunlu.v1 import common_pb2, subsidies_pb2
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1.incentives_pb2_grpc import IncentiveServiceStub
from tests.rpc.backend import wait_until
from tests.small_disk import small_disk

ORDERS, TRIPS, ROOM_MIB = 20_000, 300, 64
APPLIED = common_pb2.WriteResult.OUTCOME_APPLIED

Booking = tuple[str, str]


def takes_writes(server: Served) -> bool:
    reply = HealthStub(server.channel).Check(HealthCheckRequest(service="shunlu.writes"))
    return reply.status == HealthCheckResponse.SERVING


def search(server: Served, trips: Sequence[Trip], when: str) -> None:
    times_s, fits = [], 0
    for trip in trips:
        request, started_s = pb.MatchOrdersRequest(trip=FORMAT.trip(trip)), time.perf_counter()
        fits += server.stub.MatchOrders(request).feasible_count
        times_s.append(time.perf_counter() - started_s)
    print(
        f"{when}: {len(trips)} searches find {fits:,} matches, p50 {1000 * median(times_s):.1f} ms;"
        f" shunlu.writes is {'SERVING' if takes_writes(server) else 'NOT_SERVING'}"
    )


def book(server: Served, trips: Sequence[Trip]) -> list[Booking]:
    bookings = []
    for trip in trips:
        for match in server.stub.MatchOrders(pb.MatchOrdersRequest(trip_id=trip.id)).matches[:1]:
            if server.stub.Book(pb.BookRequest(trip_id=trip.id, order_id=match.order_id)).booked:
                bookings.append((trip.id, match.order_id))
    return bookings


def write_until_refused(server: Served, orders: Sequence[Order]) -> None:
    written = 0
    try:
        while True:
            server.push_orders([replace(o, id=f"more-{written}-{o.id}") for o in orders[:BATCH]])
            written += BATCH
    except grpc.RpcError as error:
        print(f"After {written:,} more orders: {error.code().name}, {error.details()}")


def end(server: Served, order_ids: Sequence[str], bookings: Sequence[Booking]) -> None:
    """Half of the bookings are cancelled by the rider, and half by the driver."""
    stub, removed = server.stub, 0
    for first in range(0, len(order_ids), BATCH):
        removals = [{"id": id} for id in order_ids[first : first + BATCH]]
        results = stub.RemoveOrders(pb.RemoveOrdersRequest(removals=removals)).results
        removed += sum(result.outcome == APPLIED for result in results)
    replies = [stub.CancelTrip(pb.CancelTripRequest(trip_id=id)) for id, _ in bookings[::2]]
    for trip_id, order_id in bookings[1::2]:
        request = pb.CancelBookingRequest(trip_id=trip_id, order_id=order_id)
        replies.append(stub.CancelBooking(request))
    emptied = pb.RemoveTripsRequest(removals=[{"id": id} for id, _ in bookings[1::2]])
    trips = sum(result.outcome == APPLIED for result in stub.RemoveTrips(emptied).results)
    print(
        f"  removed {removed:,} of {len(order_ids):,} orders;"
        f" {sum(reply.cancelled for reply in replies)} of {len(bookings)} cancellations;"
        f" removed {trips} of {len(emptied.removals)} trips"
    )


def quote(server: Served, trip: Trip) -> None:
    sent = FORMAT.trip(trip)
    request = subsidies_pb2.GetSubsidyRequest(origin=sent.origin, destination=sent.destination)
    reply = IncentiveServiceStub(server.channel).GetSubsidy(request)
    print(f"  a subsidy of {reply.amount:g}, for the reason {reply.reason}")


def count_deaths(server: Served) -> None:
    print(f"  {sum('worker ended' in line for line in server.launched.log)} workers died")


if __name__ == "__main__":
    workload = Workload(data_folder(__doc__))
    orders, trips = workload.orders(ORDERS), workload.trips(TRIPS)
    flags = "--roads", workload.folder, "--workers", 2
    roads_mib = sum(file.stat().st_size for file in workload.folder.iterdir()) >> 20
    with (
        tempfile.TemporaryDirectory() as folder,
        small_disk(Path(folder), roads_mib + ROOM_MIB) as disk,
    ):
        with served(*flags, state=disk.folder / "state") as server:
            server.push_orders(orders)
            server.push_trips(trips)
            bookings = book(server, trips)
            open_ids = sorted({order.id for order in orders} - {id for _, id in bookings})
            search(server, trips, "With room")
            disk.fill()
            # The logs give way first, and their room is taken too.
            wait_until(lambda: not any(disk.folder.rglob("*.parquet")))
            disk.fill()
            write_until_refused(server, orders)
            wait_until(lambda: not takes_writes(server))
            search(server, trips, "On a full disk")
            quote(server, trips[0])
            end(server, open_ids[::10], bookings[::2])
            count_deaths(server)
        disk.fill()
        with served(*flags, state=disk.folder / "state") as server:
            search(server, trips, "Restarted on a full disk")
            end(server, open_ids[1::10], bookings[1::2])
            disk.free()
            wait_until(lambda: takes_writes(server))
            server.push_orders(workload.orders(BATCH, "again"))
            search(server, trips, "With room again")
            count_deaths(server)
