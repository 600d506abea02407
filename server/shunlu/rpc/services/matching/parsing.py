"""Converts protobuf messages to matching's types, in WGS 84. `at` prefixes an error's field."""

import re
import reprlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time

import numpy as np
from msgspec.structs import replace

from shunlu._native import MAX_STOPS
from shunlu.errors import InvalidInput
from shunlu.features.attributes import checked_attributes
from shunlu.geo import Datum, Place, compress_line, decode_line, distance_m
from shunlu.limits import check_at_most
from shunlu.matching.checks import MAX_SERVED_PLACES, MAX_WALK_M
from shunlu.matching.items import (
    DEFAULT_SEATS,
    Order,
    Person,
    Progress,
    Recurrence,
    Route,
    Scene,
    Stop,
    Trip,
    Window,
)
from shunlu.rpc.services.converters import parse_place, seconds
from shunlu.v1 import common_pb2, matching_pb2
from shunlu_kernels.earth import Floats

MAX_POLYLINE_POINTS = 100_000
# No point takes more than 12, and decoding needs eight bytes for each.
_MAX_POLYLINE_CHARACTERS = 12 * MAX_POLYLINE_POINTS
# A provider's route starts where it has snapped the origin, which may be a little way off.
_ROUTE_END_SLACK_M = 2000
# A closure may move a booked stop beyond the walk that the order allows.
_MAX_BOOKED_WALK_M = 10 * MAX_WALK_M

SCENES = {
    matching_pb2.SCENE_ONE_OFF: Scene.ONE_OFF,
    matching_pb2.SCENE_REGULAR: Scene.REGULAR,
    matching_pb2.SCENE_NEARBY: Scene.NEARBY,
    matching_pb2.SCENE_CROSS_CITY: Scene.CROSS_CITY,
}
_IS_PICKUP = {matching_pb2.Stop.KIND_PICKUP: True, matching_pb2.Stop.KIND_DROPOFF: False}


@dataclass(frozen=True)
class Parser:
    datum: Datum
    route_tolerance_m: float

    def order(self, order: matching_pb2.Order, at: str = "", *, is_booked: bool = False) -> Order:
        has = order.HasField
        return Order(
            id=order.order_id,
            pickup=parse_place(order.pickup, self.datum, f"{at}pickup"),
            dropoff=parse_place(order.dropoff, self.datum, f"{at}dropoff"),
            window=_window(order.pickup_window, f"{at}pickup_window")
            if has("pickup_window")
            else None,
            recurrence=_recurrence(order.recurrence, f"{at}recurrence.")
            if has("recurrence")
            else None,
            rider=_person(order.rider_id, order),
            seats=order.seats or 1,
            price_minor=order.price_minor,
            arrive_by_s=seconds(order.arrive_by, f"{at}arrive_by") if has("arrive_by") else None,
            max_extra_ride_s=order.max_extra_ride_s if has("max_extra_ride_s") else None,
            dwell_s=order.dwell_s if has("dwell_s") else None,
            picked_up_s=seconds(order.picked_up_time, f"{at}picked_up_time")
            if has("picked_up_time")
            else None,
            rides_alone=order.rides_alone,
            required_car_tags=tuple(order.required_car_tags[:]),
            version=order.version,
            promised_pickup_s=seconds(order.promised_pickup_time, f"{at}promised_pickup_time")
            if is_booked and has("promised_pickup_time")
            else None,
            max_walk_m=order.max_walk_m,
            attributes=checked_attributes(order.attributes, f"{at}attributes"),
        )

    def trip(self, trip: matching_pb2.Trip, at: str = "") -> Trip:
        has = trip.HasField
        stops, booked = self._bookings(trip, at) if trip.stops or trip.booked else ((), ())
        origin = parse_place(trip.origin, self.datum, f"{at}origin")
        destination = (
            parse_place(trip.destination, self.datum, f"{at}destination")
            if has("destination")
            else None
        )
        return Trip(
            id=trip.trip_id,
            origin=origin,
            destination=destination,
            window=_window(trip.departure_window, f"{at}departure_window")
            if has("departure_window")
            else None,
            recurrence=_recurrence(trip.recurrence, f"{at}recurrence.")
            if has("recurrence")
            else None,
            scene=_scene(trip, f"{at}scene"),
            driver=_person(trip.driver_id, trip),
            seats=trip.seats if has("seats") else DEFAULT_SEATS,
            max_detour_s=trip.max_detour_s if has("max_detour_s") else None,
            max_approach_s=trip.max_approach_s if has("max_approach_s") else None,
            stops=stops,
            booked=booked,
            progress=self._progress(trip.progress, f"{at}progress.") if has("progress") else None,
            route=self._route(trip, f"{at}route.") if has("route") and destination else None,
            version=trip.version,
            arrive_by_s=seconds(trip.arrive_by, f"{at}arrive_by") if has("arrive_by") else None,
            watched=trip.watched,
            attributes=checked_attributes(trip.attributes, f"{at}attributes"),
        )

    def _bookings(
        self, trip: matching_pb2.Trip, at: str
    ) -> tuple[tuple[Stop, ...], tuple[Order, ...]]:
        check_at_most(len(trip.stops), MAX_STOPS, "stops", f"{at}stops")
        check_at_most(len(trip.booked), MAX_STOPS, "orders", f"{at}booked")
        stops = (self._stop(stop, f"{at}stops[{i}].") for i, stop in enumerate(trip.stops))
        booked = (
            self.order(order, f"{at}booked[{i}].", is_booked=True)
            for i, order in enumerate(trip.booked)
        )
        return tuple(stops), tuple(booked)

    def _stop(self, stop: matching_pb2.Stop, at: str) -> Stop:
        unplaced = stop_of(stop, f"{at}kind")
        if not 0 <= stop.walk_m <= _MAX_BOOKED_WALK_M:
            message = f"{stop.walk_m:g} is not from 0 to {_MAX_BOOKED_WALK_M:,} metres."
            raise InvalidInput("BAD_VALUE", message, f"{at}walk_m")
        if not stop.HasField("place"):
            return unplaced
        return replace(
            unplaced,
            place=parse_place(stop.place, self.datum, f"{at}place"),
            # Walks are in whole decimetres, which a float32 does not hold exactly.
            walk_m=round(stop.walk_m, 1) if stop.HasField("walk_m") else None,
        )

    def _progress(self, progress: matching_pb2.Progress, at: str) -> Progress:
        if not progress.HasField("time"):
            raise InvalidInput("BAD_TIME", "is unset.", f"{at}time")
        check_at_most(len(progress.served), MAX_SERVED_PLACES, "places", f"{at}served")
        return Progress(
            parse_place(progress.place, self.datum, f"{at}place"),
            seconds(progress.time, f"{at}time"),
            tuple(
                parse_place(place, self.datum, f"{at}served[{i}]")
                for i, place in enumerate(progress.served)
            ),
        )

    def _route(self, trip: matching_pb2.Trip, at: str) -> Route:
        precision, field = trip.route.precision or 5, f"{at}polyline"
        if precision not in (5, 6):
            raise InvalidInput("BAD_POLYLINE", f"is {precision}, not 5 or 6.", f"{at}precision")
        text = trip.route.polyline
        check_at_most(len(text), _MAX_POLYLINE_CHARACTERS, "characters", field)
        points = decode_line(text, precision, field)
        check_at_most(len(points), MAX_POLYLINE_POINTS, "points", field)
        if len(points) < 2:
            raise InvalidInput("BAD_POLYLINE", "needs two points or more.", field)
        if not _joins(trip, points):
            other = 11 - precision
            if _joins(trip, points * 10.0 ** (precision - other)):
                message = f"has precision {other}, but {at}precision says {precision}."
            else:
                message = (
                    f"does not lead from the origin to the destination, at precision {precision}."
                )
            raise InvalidInput("BAD_POLYLINE", message, field)
        # Simplify first: the datum's shift is too smooth to matter, and too slow for every point.
        line = compress_line(points, self.route_tolerance_m)
        if self.datum is not Datum.WGS84:
            line = tuple(self.datum.to_wgs84(*point) for point in line)
        return Route(line, trip.route.duration_s or None)


def _joins(trip: matching_pb2.Trip, points: Floats) -> bool:
    ends = ((trip.origin, points[0]), (trip.destination, points[-1]))
    return bool((np.abs(points) <= (90, 180)).all()) and all(
        distance_m(Place(end.lat, end.lng), Place(*point)) <= _ROUTE_END_SLACK_M
        for end, point in ends
    )


def _window(window: common_pb2.TimeWindow, field: str) -> Window:
    if not window.HasField("earliest"):
        raise InvalidInput("MISSING_WINDOW", "is unset.", f"{field}.earliest")
    latest_s = seconds(window.latest, f"{field}.latest") if window.HasField("latest") else None
    return Window(seconds(window.earliest, f"{field}.earliest"), latest_s)


def _person(id: str, item: matching_pb2.Order | matching_pb2.Trip) -> Person:
    # A slice is copied in one native call.
    return Person(
        id, tuple(item.blocked_ids[:]), tuple(item.offered_tags[:]), tuple(item.required_tags[:])
    )


def _scene(trip: matching_pb2.Trip, field: str) -> Scene:
    if trip.scene == matching_pb2.SCENE_UNSPECIFIED:
        return Scene.REGULAR if trip.HasField("recurrence") else Scene.ONE_OFF
    if trip.scene not in SCENES:
        raise InvalidInput("BAD_VALUE", f"{trip.scene} is not a scene.", field)
    return SCENES[trip.scene]


def stop_of(stop: matching_pb2.Stop | matching_pb2.CompleteStopRequest, field: str) -> Stop:
    if stop.kind not in _IS_PICKUP:
        raise InvalidInput("BAD_STOPS", "must be KIND_PICKUP or KIND_DROPOFF.", field)
    return Stop(stop.order_id, _IS_PICKUP[stop.kind])


def _recurrence(recurrence: matching_pb2.Recurrence, at: str) -> Recurrence:
    clock = re.fullmatch(
        r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?", recurrence.local_time
    )
    if not clock:
        message = f"{reprlib.repr(recurrence.local_time)} is not a time such as 08:00."
        raise InvalidInput("BAD_TIME", message, f"{at}local_time")
    return Recurrence(
        weekdays=tuple(sorted(set(recurrence.weekdays))),
        local_time=time(int(clock[1]), int(clock[2]), int(clock[3] or 0)),
        time_zone=recurrence.time_zone,
        window_s=recurrence.window_s if recurrence.HasField("window_s") else None,
        except_dates=tuple(_date(text, f"{at}except_dates") for text in recurrence.except_dates),
        last_date=_date(recurrence.last_date, f"{at}last_date") if recurrence.last_date else None,
    )


def _date(text: str, field: str) -> date:
    with suppress(ValueError):
        if (day := date.fromisoformat(text)).year > 1970:
            return day
    raise InvalidInput("BAD_TIME", f"{reprlib.repr(text)} is not a date such as 2027-03-26.", field)
