"""Defines a trip's plan, and puts a new rider's stops into a trip."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from shunlu.geo import Line, Place
from shunlu.matching.cost_model import CostModel, WeightedDay
from shunlu.matching.items import Order, Stop, Trip, Window
from shunlu.matching.obstacles import Obstacle
from shunlu.matching.order_stops import from_native
from shunlu.matching.settings import ORDER_WINDOW_S
from shunlu.units import to_microsecond


class PlanLeg(NamedTuple):
    starts_s: float
    duration_s: float
    distance_m: float
    order_ids: list[str]
    """These riders are on board."""


@dataclass(frozen=True)
class TripPlan:
    trip: Trip
    """Each of its stops has its place and its walk."""
    departure_s: float
    stop_times_s: list[float]
    arrival_s: float
    legs: list[PlanLeg]
    total_detour_s: float
    obstacles: list[Obstacle]
    route: WeightedDay = field(compare=False, repr=False)
    """This has the ends of the legs, on the weights that they are driven on."""
    cost_model: CostModel = field(compare=False, repr=False)

    @cached_property
    def lines(self) -> list[Line]:
        """Each leg has one. They take longer than all the rest of a plan."""
        return self.cost_model.lines(self.route)

    @property
    def line(self) -> Line:
        """The line passes through every stop."""
        first = self.lines[0][:1] if self.lines else ()
        return (*first, *(point for line in self.lines for point in line[1:]))

    def pickup_s(self, order_id: str) -> float:
        """The rider is not yet on board."""
        return self.stop_times_s[[stop.order_id for stop in self.trip.stops].index(order_id)]


class NewStop(NamedTuple):
    position: int
    """This counts among the trip's stops, once both new ones are in."""
    place: Place
    walk_m: float


def with_stops_placed(trip: Trip, day: WeightedDay) -> Trip:
    """A match's times hold only while the other stops face as they did in its search."""
    places = zip(trip.stops, day.trip.stop_places, strict=True)
    stops = (replace(stop, place=from_native(*at), walk_m=walk_m) for stop, (at, walk_m) in places)
    return replace(trip, stops=tuple(stops))


def with_rider(trip: Trip, order: Order, new_stops: Sequence[NewStop], now_s: float) -> Trip:
    """`new_stops` are the pickup and the drop-off."""
    stops = list(trip.stops)
    for is_pickup, (position, place, walk_m) in zip((True, False), new_stops, strict=True):
        stops.insert(position, Stop(order.id, is_pickup, place, round(walk_m, 1)))
    if trip.progress:
        order = replace(order, booked_s=now_s)
    if new_stops[0].walk_m:
        order = _setting_off_from(order, now_s)
    return replace(trip, stops=tuple(stops), booked=(*trip.booked, order))


def riders_by_leg(trip: Trip) -> list[list[str]]:
    legs = [[order.id for order in trip.booked if order.picked_up_s is not None]]
    for stop in trip.stops:
        others = [id for id in legs[-1] if id != stop.order_id]
        legs.append([*others, stop.order_id] if stop.is_pickup else others)
    return legs


def _setting_off_from(order: Order, now_s: float) -> Order:
    """Opens a walker's window no sooner than now, so that every later plan allows the walk."""
    assert order.window
    earliest_s, latest_s = order.window.earliest_s, order.window.latest_s
    if now_s <= earliest_s:
        return order
    latest_s = earliest_s + ORDER_WINDOW_S if latest_s is None else latest_s
    return replace(order, window=Window(min(to_microsecond(now_s), latest_s), latest_s))
