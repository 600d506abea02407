"""Snaps a trip to the roads, with its riders, and builds the C++ object for each of its days."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import astuple, replace

from shunlu import _native
from shunlu._native import SnappedPoint
from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Place
from shunlu.matching.cells import cell_of
from shunlu.matching.cost_model import CostModel, RouteCosts
from shunlu.matching.days import Day, days_of, ends_s
from shunlu.matching.items import Item, Order, Progress, Scene, Trip
from shunlu.matching.order_snapping import OrderSnapper
from shunlu.matching.order_stops import BookedStop
from shunlu.matching.packed_attributes import packed_attributes
from shunlu.matching.settings import MatchingSettings, SceneSettings
from shunlu.matching.snapped import (
    LAST_DATE,
    LATE_TRIP_KEPT_S,
    Snapped,
    native_person,
    owner_key,
    start_s,
)
from shunlu.matching.tracking import CarPosition, Tracker, cell_under
from shunlu.roads.drives import Waypoint

_FIX_PLACE, _FIX_TIME = "progress.place", "progress.time"


class Snapper:
    """Snaps orders and trips with one cost model. `at` is the field path that prefixes an error."""

    def __init__(self, cost_model: CostModel, settings: MatchingSettings) -> None:
        self.cost_model = cost_model
        self.settings = settings
        self._tracker = Tracker(cost_model)
        self._orders = OrderSnapper(cost_model, settings)
        self._stops = self._orders.stops
        self._limits = {
            scene: _limits(settings.of(scene), settings.max_silence_s) for scene in Scene
        }

    def item(self, item: Item, now_s: float) -> Snapped[Any]:
        return self.order(item, now_s) if isinstance(item, Order) else self.trip(item, now_s)

    def order(self, order: Order, now_s: float, at: str = "") -> Snapped[_native.Order]:
        return self._orders.order(order, now_s, at)

    def orders(
        self, orders: Sequence[Order], now_s: float
    ) -> Iterator[Snapped[_native.Order] | InvalidInput]:
        return self._orders.orders(orders, now_s)

    def dwell_s(self, order: Order) -> float:
        return self._orders.dwell_s(order)

    def trip(self, trip: Trip, now_s: float, at: str = "") -> Snapped[_native.Trip]:
        scene = self.settings.of(trip.scene)
        drive = self._drive(trip, now_s, at)
        route_costs, start, end = drive.route_costs, drive.places[0], drive.places[-1]
        car, solo = drive.car, route_costs.solo
        start_cell = cell_under(car.track) if car else cell_of(start)
        cells = start_cell, cell_of(end) if trip.destination else 0
        driver, attributes = native_person(trip.driver), packed_attributes(trip.attributes)
        hour_factors = self.cost_model.hour_factors(trip, solo)
        window_ends_s, served_dwell_s = math.inf, 0.0
        if trip.progress:
            served_dwell_s = len(trip.progress.served) * self.settings.dwell_s
            if trip.window:
                window_ends_s = days_of(trip, scene.window_s, 0, now_s)[0].latest_s

        def on(day: Day) -> _native.Trip:
            return _native.make_trip(
                self.cost_model.map,
                trip.id,
                cells,
                owner_key(trip.driver),
                attributes,
                drive.places,
                route_costs.legs,
                drive.stops,
                drive.booked,
                self._limits[trip.scene],
                driver,
                route_costs.route,
                route_costs.stations,
                hour_factors,
                solo=solo,
                driven=route_costs.driven,
                is_regular=trip.recurrence is not None,
                is_under_way=trip.progress is not None,
                earliest_s=day.earliest_s,
                latest_s=day.latest_s,
                opens_s=day.opens_s,
                max_detour_s=math.nan if trip.max_detour_s is None else trip.max_detour_s,
                max_approach_s=scene.max_approach_s
                if trip.max_approach_s is None
                else trip.max_approach_s,
                seats=trip.seats,
                arrive_by_s=math.inf if trip.arrive_by_s is None else trip.arrive_by_s,
                heard_s=car.track.heard_s if car else day.earliest_s,
                at_stop_since_s=car.at_stop_since_s if car and trip.stops else math.nan,
                window_ends_s=window_ends_s if trip.progress else day.latest_s,
                served_dwell_s=served_dwell_s,
            )

        if trip.progress:
            dates = [Day(trip.progress.time_s, max(trip.progress.time_s, trip.dwell_ends_s))]
        else:
            dates = days_of(trip, scene.window_s, self.settings.days_ahead, now_s)
        days = [on(day) for day in dates]
        if trip.progress:
            days[0].passed = drive.passed
        if trip.recurrence:
            closes_s = expires_s = ends_s(trip.recurrence, scene.window_s)
            field = LAST_DATE
        else:
            expires_s = days[0].expires_s + (
                LATE_TRIP_KEPT_S if trip.booked or trip.progress else 0
            )
            closes_s = expires_s if trip.progress else days[0].latest_s
            field = _FIX_TIME if trip.progress else "departure_window"
        return Snapped(
            days=days,
            closes_s=closes_s,
            expires_s=expires_s,
            timing_field=at + field,
            points=drive.points,
            cells=cells,
            starts_s=start_s(dates, now_s),
            distance_m=solo.distance_m,
            solo=solo,
            off_road=drive.off_road,
        )

    def tracked(self, trip: Trip, previous: Progress | None, now_s: float) -> Trip:
        """Returns the trip with its fix map-matched, given an earlier progress of the car."""
        if not trip.progress:
            return trip
        leg = attempt(self._leg, trip)
        # `trip` reports a stop that is off the map, with the path of its field.
        if isinstance(leg, InvalidInput):
            return trip
        track = self._tracker.track(leg, trip.progress, previous, now_s)
        return replace(trip, progress=replace(trip.progress, track=track))

    def advance(
        self, trip: Trip, snapped: Snapped[_native.Trip], place: Place, time_s: float, now_s: float
    ) -> tuple[Trip, Snapped[_native.Trip]]:
        """Applies a newer fix to a snapped one-off trip. A fix off the map raises OFF_ROAD."""
        tracker, previous = self._tracker, trip.progress
        track = tracker.match(
            snapped.points, place, time_s, tracker.known(snapped.points, previous), now_s
        )
        if track.is_off_road:
            raise tracker.off_road(place, "place")
        served = previous.served if previous else ()
        moved = replace(trip, progress=Progress(place, time_s, served, track))
        return moved, self.moved(moved, snapped, now_s)

    def moved(
        self, trip: Trip, before: Snapped[_native.Trip], now_s: float
    ) -> Snapped[_native.Trip]:
        """Returns the same as `self.trip`, faster, if only the fix has changed since `before`."""
        progress = trip.progress
        if not (progress and progress.track) or progress.track.is_off_road:
            return self.trip(trip, now_s)
        track, time_s = progress.track, progress.time_s
        cell = cell_under(track)
        day = self.cost_model.tracker.moved(
            before.days[0], before.points[0], astuple(track), time_s, cell
        )
        if day is None:
            return self.trip(trip, now_s)
        expires_s = day.expires_s + LATE_TRIP_KEPT_S
        return Snapped(
            days=[day],
            closes_s=expires_s,
            expires_s=expires_s,
            timing_field=_FIX_TIME,
            points=before.points,
            cells=(cell, before.cells[1]),
            starts_s=max(time_s, now_s),
            distance_m=before.distance_m,
            solo=before.solo,
        )

    def _leg(self, trip: Trip) -> list[SnappedPoint]:
        """Returns the two ends of the leg that the car is on: the first two of `Snapped.points`."""
        served = trip.progress.served if trip.progress else ()
        start = self.cost_model.snap(served[-1] if served else trip.origin, "")
        end = [self.cost_model.snap(trip.destination, "")] if trip.destination else []
        return self._directed(start, self._booked_stops(trip, "")[1], end)[:2]

    def _booked_stops(
        self, trip: Trip, at: str
    ) -> tuple[list[list[SnappedPoint]], list[BookedStop]]:
        """Returns each booked order's two doors, and each of the trip's stops."""
        doors = [
            [
                self._stops.door_of_booked(order, is_pickup, f"{at}booked[{i}].")
                for is_pickup in (True, False)
            ]
            for i, order in enumerate(trip.booked)
        ]
        riders = {order.id: (order, ends) for order, ends in zip(trip.booked, doors, strict=True)}
        return doors, [
            self._stops.booked(stop, order, ends[not stop.is_pickup], f"{at}stops[{i}]")
            for i, stop in enumerate(trip.stops)
            for order, ends in [riders[stop.order_id]]
        ]

    def _directed(
        self, start: SnappedPoint, stops: list[BookedStop], end: list[SnappedPoint]
    ) -> list[SnappedPoint]:
        points, map = [start, *(stop.point for stop in stops), *end], self.cost_model.map
        return _native.choose_directions(map, points, len(stops)) if map and stops else points

    def _drive(self, trip: Trip, now_s: float, at: str) -> "_Drive":
        cost_model = self.cost_model

        def waypoint(place: Place, name: str) -> Waypoint:
            return cost_model.snap(place, at + name), at + name

        behind = [waypoint(trip.origin, "origin")]
        end = [waypoint(trip.destination, "destination")] if trip.destination else []
        if trip.progress:
            served = enumerate(trip.progress.served)
            behind += [waypoint(place, f"progress.served[{i}]") for i, place in served]

        ahead, stops, booked = [behind[-1], *end], [], []
        if trip.booked:
            doors, placed = self._booked_stops(trip, at)
            directed = self._directed(behind[-1][0], placed, [point for point, _ in end])
            ahead[1:1] = ((directed[i + 1], f"{at}stops[{i}]") for i in range(len(placed)))
            rider_of = {order.id: i for i, order in enumerate(trip.booked)}
            walks_s = [[0.0, 0.0] for _ in trip.booked]
            for stop, (_, walk_m) in zip(trip.stops, placed, strict=True):
                rider = rider_of[stop.order_id]
                order = trip.booked[rider]
                walk = self._orders.booked_walk(order, stop, walk_m, now_s) if walk_m else None
                stops.append(_native.Stop(rider, stop.is_pickup, walk))
                walks_s[rider][not stop.is_pickup] = walk_m / self.settings.walk_speed_mps
            for i, (order, (pickup, dropoff)) in enumerate(zip(trip.booked, doors, strict=True)):
                field = f"{at}booked[{i}]."
                ride = self._orders.between(pickup, dropoff, None, field)
                booked += self._orders.on(ride, order, now_s, field, walks_s[i]).days
        points = [point for point, _ in ahead]
        car = off_road = None
        if trip.progress:
            car, field = self._tracker.locate(points, trip.progress), at + _FIX_PLACE
            if car.track.is_off_road:
                off_road = self._tracker.off_road(trip.progress.place, field)
            ahead[0] = car.point, field
            behind.append(ahead[0])
        return _Drive(
            points=points,
            passed=[point for point, _ in behind[:-1]],
            car=car,
            off_road=off_road,
            places=[point for point, _ in ahead],
            stops=stops,
            booked=booked,
            route_costs=cost_model.route_costs(trip, behind, ahead, at),
        )


@dataclass(slots=True)
class _Drive:
    """Holds the parts of a snapped trip that are the same on all its days."""

    points: list[SnappedPoint]
    passed: list[SnappedPoint]
    """Under way, these are the origin and the places that the car has served."""
    car: CarPosition | None
    off_road: InvalidInput | None
    places: list[SnappedPoint]
    stops: list[_native.Stop]
    booked: list[_native.Order]
    route_costs: RouteCosts


def _limits(scene: SceneSettings, max_silence_s: float) -> _native.Limits:
    return _native.Limits(
        max_wait_s=scene.max_wait_s,
        detour_share=scene.detour_share,
        min_detour_s=scene.min_detour_s,
        extra_ride_share=scene.extra_ride_share,
        extra_ride_base_s=scene.extra_ride_base_s,
        min_ride_m=scene.min_ride_m,
        max_ride_m=scene.max_ride_m,
        max_silence_s=max_silence_s,
    )
