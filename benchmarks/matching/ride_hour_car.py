"""A simulated car that follows its plan from where it really is, which the server never learns."""

import math

import numpy as np

from shunlu._native import SnapTo
from shunlu.geo import Place
from shunlu.roads.network import Roads
from shunlu.rpc.services.converters import seconds
from shunlu.simulator import trace_driving
from shunlu.simulator.trace_driving import Path
from shunlu.v1 import common_pb2
from shunlu.v1 import matching_pb2 as pb
from shunlu_kernels.trace_points import METRES_A_DEGREE

NOISE_M, NOISE_DEG = 10, 15
DWELL_S = 60
# The driver stops once for riders who are this close together.
SAME_PLACE_S = 1.5


class Car:
    def __init__(
        self, trip: pb.Trip, roads: Roads, driver: trace_driving.Car, random: np.random.Generator
    ) -> None:
        self.trip = trip
        self.due: list[tuple[float, pb.Stop]] = []
        """These are the stops ahead, each with the time at which its rider has got in or out."""
        self._roads, self._driver, self._random = roads, driver, random
        self._has_heading = random.random() < 0.5
        self._origin = roads.snap(Place(trip.origin.lat, trip.origin.lng), "")
        self.path = Path.at(math.inf, *self._origin.lat_lng)

    def follow(self, plan: pb.Plan, now_s: float) -> None:
        self.trip, roads = plan.trip, self._roads
        if self.path.start_s > now_s:
            here, path = (
                self._origin,
                Path.at(seconds(plan.departure_time, "departure_time"), *self._origin.lat_lng),
            )
            arrived_s = None
        else:
            lat, lng = self.path.place(now_s)
            here = roads.snap(Place(lat, lng, self._heading_deg(now_s)), "", to=SnapTo.ANY_ROAD)
            path, arrived_s = self.path.until(now_s), self._standing_since_s(now_s)
        orders, self.due = {order.order_id: order for order in plan.trip.booked}, []
        boarding: set[str] = set()
        for stop in plan.trip.stops:
            order, is_pickup = orders[stop.order_id], stop.kind == pb.Stop.KIND_PICKUP
            place = order.pickup if is_pickup else order.dropoff
            there = roads.snap(Place(place.lat, place.lng), "")
            leg = self._driver.drive(here, there, 1)
            path = path.then(leg)
            if arrived_s is None or leg.end_s > SAME_PLACE_S or stop.order_id in boarding:
                arrived_s, boarding = path.end_s, set()
            boarding.add(stop.order_id)
            if is_pickup:
                arrived_s = max(arrived_s, _earliest_s(order))
            done_s = max(arrived_s + DWELL_S, path.end_s)
            path, here = Path(np.vstack([path.rows, [done_s, *there.lat_lng]])), there
            self.due.append((done_s, stop))
        end = roads.snap(Place(plan.trip.destination.lat, plan.trip.destination.lng), "")
        self.path = path.then(self._driver.drive(here, end, 1))

    def fix(self, now_s: float) -> pb.ProgressReport:
        lat, lng = self.path.place(now_s)
        north, east = self._random.normal(0, NOISE_M, 2) / METRES_A_DEGREE
        place = common_pb2.Place(lat=lat + north, lng=lng + east / math.cos(math.radians(lat)))
        heading_deg = self._heading_deg(now_s)
        if self._has_heading and heading_deg is not None:
            place.heading_deg = (heading_deg + self._random.normal(0, NOISE_DEG)) % 360
        return pb.ProgressReport(
            trip_id=self.trip.trip_id, place=place, time={"seconds": round(now_s)}
        )

    def _heading_deg(self, now_s: float) -> float | None:
        before, after = self.path.places(np.array([now_s - 0.01, now_s + 0.01]))
        north, east = (after - before) * [1, math.cos(math.radians(after[0]))]
        return math.degrees(math.atan2(east, north)) % 360 if north or east else None

    def _standing_since_s(self, now_s: float) -> float | None:
        """Returns when the car arrived at the stop that it is serving, if there is one."""
        if self.due and self.due[0][0] - DWELL_S <= now_s:
            return self.due[0][0] - DWELL_S
        return None


def _earliest_s(order: pb.Order) -> float:
    """Returns the earliest pickup: within the window, and at most 300 s before the promise."""
    return max(
        seconds(order.pickup_window.earliest, "earliest"),
        seconds(order.promised_pickup_time, "promised_pickup_time") - 300,
    )
