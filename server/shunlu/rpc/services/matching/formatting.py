"""Converts matching's types to protobuf messages, and coordinates to the caller's datum."""

from collections.abc import Iterable
from dataclasses import dataclass

from shunlu._native import encode_matches
from shunlu.geo import Datum, Place, encode_line
from shunlu.matching.items import Order, Recurrence, Trip, Window
from shunlu.matching.match_points import in_datum
from shunlu.matching.obstacles import Obstacle
from shunlu.matching.plans import PlanLeg, TripPlan
from shunlu.matching.ranking.result import Ranking
from shunlu.rpc.services.converters import place_message, set_place, set_time, stamp
from shunlu.rpc.services.matching.parsing import SCENES
from shunlu.store.records import Receipt
from shunlu.v1 import common_pb2, matching_pb2
from shunlu.v1.common_pb2 import WriteResult

_SCENE_NUMBERS = {scene: number for number, scene in SCENES.items()}


@dataclass(frozen=True)
class Formatter:
    datum: Datum
    estimated: bool

    def order(self, order: Order) -> matching_pb2.Order:
        message = matching_pb2.Order(
            order_id=order.id,
            rider_id=order.rider.id,
            recurrence=_recurrence(order.recurrence),
            seats=order.seats,
            price_minor=order.price_minor,
            arrive_by=stamp(order.arrive_by_s),
            max_extra_ride_s=order.max_extra_ride_s,
            dwell_s=order.dwell_s,
            picked_up_time=stamp(order.picked_up_s),
            blocked_ids=order.rider.blocked_ids,
            offered_tags=order.rider.offered_tags,
            required_tags=order.rider.required_tags,
            required_car_tags=order.required_car_tags,
            rides_alone=order.rides_alone,
            version=order.version,
            promised_pickup_time=stamp(order.promised_pickup_s),
            max_walk_m=order.max_walk_m,
            attributes=order.attributes,
        )
        # These are set in place, since a message that is passed to a constructor is copied.
        set_place(message.pickup, order.pickup, self.datum)
        set_place(message.dropoff, order.dropoff, self.datum)
        _set_window(message.pickup_window, order.window)
        return message

    def trip(self, trip: Trip) -> matching_pb2.Trip:
        message = matching_pb2.Trip(
            trip_id=trip.id,
            driver_id=trip.driver.id,
            recurrence=_recurrence(trip.recurrence),
            scene=_SCENE_NUMBERS[trip.scene],
            seats=trip.seats,
            max_detour_s=trip.max_detour_s,
            max_approach_s=trip.max_approach_s,
            booked=map(self.order, trip.booked),
            blocked_ids=trip.driver.blocked_ids,
            offered_tags=trip.driver.offered_tags,
            required_tags=trip.driver.required_tags,
            version=trip.version,
            arrive_by=stamp(trip.arrive_by_s),
            watched=trip.watched,
            attributes=trip.attributes,
        )
        set_place(message.origin, trip.origin, self.datum)
        if trip.destination:
            set_place(message.destination, trip.destination, self.datum)
        _set_window(message.departure_window, trip.window)
        for stop in trip.stops:
            kind = (
                matching_pb2.Stop.KIND_PICKUP if stop.is_pickup else matching_pb2.Stop.KIND_DROPOFF
            )
            place = self._place(stop.place) if stop.place else None
            message.stops.add(order_id=stop.order_id, kind=kind, place=place, walk_m=stop.walk_m)
        if trip.progress:
            set_place(message.progress.place, trip.progress.place, self.datum)
            set_time(message.progress.time, trip.progress.time_s)
            message.progress.served.extend(map(self._place, trip.progress.served))
        if trip.route:
            message.route.polyline = encode_line(trip.route.line, self.datum)
            message.route.precision = 6
            message.route.duration_s = round(trip.route.duration_s or 0)
        return message

    def plan(self, plan: TripPlan) -> matching_pb2.Plan:
        message = self.plan_without_lines(plan)
        self.add_lines(message, plan)
        return message

    def add_lines(self, message: matching_pb2.Plan, plan: TripPlan) -> None:
        message.route_polyline6 = encode_line(plan.line, self.datum)
        for leg, line in zip(message.legs, plan.lines, strict=True):
            leg.route_polyline6 = encode_line(line, self.datum)

    def plan_without_lines(self, plan: TripPlan) -> matching_pb2.Plan:
        trip = self.trip(plan.trip)
        for stop, time_s in zip(trip.stops, plan.stop_times_s, strict=True):
            set_time(stop.planned_time, time_s)
        return matching_pb2.Plan(
            trip=trip,
            total_detour_s=plan.total_detour_s,
            departure_time=stamp(plan.departure_s),
            arrival_time=stamp(plan.arrival_s),
            estimated=self.estimated,
            distance_m=sum(leg.distance_m for leg in plan.legs),
            legs=map(_leg, plan.legs),
        )

    def matches(self, ranking: Ranking) -> bytes:
        """Encodes a response with only its matches. Protobuf merges concatenated messages."""
        return encode_matches(
            in_datum(ranking.rows, self.datum),
            ranking.ids,
            lists_orders=ranking.query.topic == Order.KIND,
            requester_id=ranking.query.query_id,
            demotion_names=ranking.layout.demotion_names,
            estimated=self.estimated,
        )

    def progress(self, encoded: bytes) -> bytes:
        """Converts the stops of an encoded ReportProgress reply, which are in WGS 84."""
        if self.datum is Datum.WGS84:
            return encoded
        reply = matching_pb2.ReportProgressResponse.FromString(encoded)
        for result in reply.results:
            for stop in result.stops:
                place = stop.place
                place.lat, place.lng = self.datum.from_wgs84(place.lat, place.lng)
        return reply.SerializeToString()

    def _place(self, place: Place) -> common_pb2.Place:
        return place_message(place, self.datum)


def obstacles(found: Iterable[Obstacle]) -> list[matching_pb2.Obstacle]:
    return [
        matching_pb2.Obstacle(
            reason=o.reason, message=o.message, figure=o.figure, limit=o.limit, order_id=o.order_id
        )
        for o in found
    ]


def versioned_result(id: str, receipt: Receipt) -> WriteResult:
    version = receipt.stored_version
    if receipt.applied:
        return WriteResult(id=id, outcome=WriteResult.OUTCOME_APPLIED, stored_version=version)
    return WriteResult(
        id=id,
        outcome=WriteResult.OUTCOME_STALE,
        reason="STALE_VERSION",
        message=f"version: must be above {version}, since another write, "
        "a removal or a booking has been stored.",
        stored_version=version,
    )


def _leg(leg: PlanLeg) -> matching_pb2.PlanLeg:
    return matching_pb2.PlanLeg(
        duration_s=leg.duration_s, distance_m=leg.distance_m, order_ids=leg.order_ids
    )


def _set_window(message: common_pb2.TimeWindow, window: Window | None) -> None:
    if window is not None:
        set_time(message.earliest, window.earliest_s)
        if window.latest_s is not None:
            set_time(message.latest, window.latest_s)


def _recurrence(recurrence: Recurrence | None) -> matching_pb2.Recurrence | None:
    if recurrence is None:
        return None
    return matching_pb2.Recurrence(
        weekdays=recurrence.weekdays,
        local_time=recurrence.local_time.isoformat(
            "seconds" if recurrence.local_time.second else "minutes"
        ),
        time_zone=recurrence.time_zone,
        window_s=recurrence.window_s,
        except_dates=map(str, recurrence.except_dates),
        last_date=str(recurrence.last_date or ""),
    )
