from collections.abc import Iterable, Sequence

import grpc
from google.protobuf.timestamp_pb2 import Timestamp

from shunlu.v1 import matching_pb2 as pb
from shunlu.v1.common_pb2 import Removal, WriteResult
from shunlu.v1.events_pb2 import Event, RecordEventsRequest
from shunlu.v1.events_pb2_grpc import EventServiceStub
from shunlu.v1.matching_pb2_grpc import MatchingServiceStub


class Backend:
    def __init__(self, channel: grpc.Channel) -> None:
        self.matching, self.events = MatchingServiceStub(channel), EventServiceStub(channel)

    def post_order(self, order: pb.Order) -> WriteResult:
        return self.matching.UpsertOrders(pb.UpsertOrdersRequest(orders=[order])).results[0]

    def post_trip(self, trip: pb.Trip) -> WriteResult:
        trip.watched = True  # Its fixes and stops then feed the safety watch.
        return self.matching.UpsertTrips(pb.UpsertTripsRequest(trips=[trip])).results[0]

    def list_riders(self, trip_id: str, now: Timestamp) -> pb.MatchOrdersResponse:
        found = self.matching.MatchOrders(pb.MatchOrdersRequest(trip_id=trip_id, limit=5))
        shown = [
            Event(kind=Event.KIND_SHOWN, request_id=found.request_id, item_id=x.order_id, time=now)
            for x in found.matches
        ]
        self.events.RecordEvents(RecordEventsRequest(events=shown))
        return found

    def book(self, match: pb.Match, order_version: int, request_id: str) -> pb.BookResponse:
        request = pb.BookRequest(
            trip_id=match.trip_id,
            order_id=match.order_id,
            order_version=order_version,  # At the price that the driver saw,
            pickup_time=match.pickup_time,  # on the day,
            pickup_point=match.pickup_point,  # and at the stops.
            dropoff_point=match.dropoff_point,
            request_id=request_id,
        )
        return self.matching.Book(request)

    def drive(self, fixes: Iterable[pb.ProgressReport]) -> Sequence[pb.ProgressResult]:
        """Each result has the trip's new times, the limits that it breaks, and safety alerts."""
        return self.matching.ReportProgress(pb.ReportProgressRequest(reports=fixes)).results

    def serve(self, trip_id: str, stop: pb.Stop, now: Timestamp) -> pb.CompleteStopResponse:
        """The rider has got in, or out."""
        request = pb.CompleteStopRequest(
            trip_id=trip_id, order_id=stop.order_id, kind=stop.kind, time=now
        )
        return self.matching.CompleteStop(request)

    def cancel_booking(self, trip: pb.Trip, id: str, reopen: bool) -> pb.CancelBookingResponse:
        request = pb.CancelBookingRequest(
            trip_id=trip.trip_id, trip_version=trip.version, order_id=id, reopen=reopen
        )
        return self.matching.CancelBooking(request)

    def cancel_trip(self, trip_id: str) -> pb.CancelTripResponse:
        return self.matching.CancelTrip(pb.CancelTripRequest(trip_id=trip_id))

    def arrive(self, trip: pb.Trip) -> WriteResult:
        removal = Removal(id=trip.trip_id, version=trip.version + 1)  # Stale after a new booking.
        return self.matching.RemoveTrips(pb.RemoveTripsRequest(removals=[removal])).results[0]
