"""Defines the travel costs that matching needs, and computes them on a road map."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol
from zoneinfo import ZoneInfo

from shunlu import _native
from shunlu._native import Cost, HourFactors, SnappedPoint, SnapTo
from shunlu.geo import Line, Place
from shunlu.matching.items import Trip
from shunlu.matching.settings import MatchingSettings
from shunlu.roads.drives import Router, Waypoint, leg_costs
from shunlu.roads.network import Roads
from shunlu.roads.weights import Bans, WeightSelector
from shunlu_kernels.earth import Floats
from shunlu_kernels.overlap import Station

# The pickup and the drop-off that a booking asks for, if it does: (lat, lng, heading_deg or NaN).
OfferedStops = Sequence[tuple[float, float, float] | None]

ZERO_COST = Cost(0, 0)
# A trip with no destination is taken to end this long after its last pickup.
_LAST_RIDE_S = 2 * 3600


class WeightedDay(NamedTuple):
    """One day of a trip, on the weights of its departure."""

    trip: _native.Trip
    roads: Roads | None


class LiveLeg(NamedTuple):
    """The ends of a car's leg on other weights than the map's own, and a tracker on those."""

    tracker: _native.Tracker
    ends: list[SnappedPoint]


@dataclass(slots=True)
class RouteCosts:
    solo: Cost
    driven: Cost
    legs: list[Cost]
    """These are the costs from each place ahead to the next."""
    route: Floats | tuple[()] = ()
    """Without a map, these are the points of the driver's solo route."""
    stations: Sequence[Station] = ()
    """Without a map, these are the places ahead, projected onto `route`."""


class CostModel(Protocol):
    """Supplies travel times and distances, with or without a map, at a traffic factor of 1."""

    zone: ZoneInfo
    tracker: _native.Tracker
    map: _native.Map | None
    no_walking: str
    """This is the reason why riders are matched at the door. It is empty if they can walk."""

    def meeting_points(
        self, door: Place, other_door: Place, max_walk_m: float
    ) -> _native.MeetingPoints | None:
        """Returns None if the rider has no way to walk on."""

    def snap(self, place: Place, field: str, to: SnapTo = SnapTo.PREFER_STOP) -> SnappedPoint: ...
    def direct(self, pickup: SnappedPoint, dropoff: SnappedPoint, field: str) -> Cost: ...

    def route_costs(
        self, trip: Trip, behind: list[Waypoint], ahead: list[Waypoint], at: str
    ) -> RouteCosts:
        """Costs a trip. `behind` leads from the origin to the car, and `ahead` on to the end."""

    def hour_factors(self, trip: Trip, solo: Cost) -> HourFactors: ...

    def weighted(self, days: Sequence[_native.Trip], now_s: float) -> list[WeightedDay]:
        """Puts each day on the weights of its departure, all from one state of live traffic."""

    def live_leg(self, ends: Sequence[SnappedPoint], now_s: float) -> LiveLeg | None:
        """Returns None if cars drive on the map's own weights now, or if an end is cut off."""

    def pairs(
        self,
        days: Sequence[WeightedDay],
        orders: Sequence[_native.Order],
        now_s: float,
        offered: OfferedStops = (None, None),
    ) -> _native.Pairs:
        """Measures every open day of a trip against every open day of an order."""

    def check_open(self, through: Sequence[Waypoint], departure_s: float, now_s: float) -> None:
        """Raises NO_ROUTE if a closure cuts off a drive that leaves then."""

    def lines(self, day: WeightedDay) -> list[Line]:
        """Returns the route of each leg. Each is empty without a map."""

    def sample_ride(self) -> tuple[Place, Place]:
        """Returns two places with a road between them, for warming up."""


class RoadCosts:
    def __init__(self, roads: Roads, settings: MatchingSettings) -> None:
        self.roads = roads
        self.zone = roads.zone
        self.map: _native.Map | None = roads.map
        self.no_walking = "" if roads.has_walking_network else "NO_WALKING_NETWORK"
        self.tracker = _native.Tracker(map=roads.map, snap_radius_m=settings.snap_radius_m)
        self.snap_radius_m = settings.snap_radius_m
        self.selector = WeightSelector(roads, settings.live_horizon_s)
        """New live speeds replace this whole."""
        self._route_tolerance_m = settings.route_tolerance_m

    def snap(self, place: Place, field: str, to: SnapTo = SnapTo.PREFER_STOP) -> SnappedPoint:
        return self.roads.snap(place, field, self.snap_radius_m, to)

    def meeting_points(
        self, door: Place, other_door: Place, max_walk_m: float
    ) -> _native.MeetingPoints | None:
        ends = (door.lat, door.lng), (other_door.lat, other_door.lng)
        return _native.meeting_points(self.roads.map, *ends, max_walk_m, self.snap_radius_m)

    def direct(self, pickup: SnappedPoint, dropoff: SnappedPoint, field: str) -> Cost:
        return self.roads.cost(pickup, dropoff, field)

    def route_costs(
        self, trip: Trip, behind: list[Waypoint], ahead: list[Waypoint], at: str
    ) -> RouteCosts:
        solo = leg_costs(self.roads, [behind[0], ahead[-1]]) if trip.destination else []
        return RouteCosts(
            solo[0] if solo else ZERO_COST,
            sum(leg_costs(self.roads, behind), ZERO_COST) if trip.progress else ZERO_COST,
            leg_costs(self.roads, ahead) if trip.stops or trip.progress else solo,
        )

    def hour_factors(self, trip: Trip, solo: Cost) -> HourFactors:
        return self.roads.hour_factors

    def bans_of(self, day: _native.Trip) -> Bans:
        """Returns the dated bans of every date on which the car may be on the road."""
        last_ride_s = 0 if day.has_destination else _LAST_RIDE_S
        return self.selector.bans_on(
            day.earliest_s, lambda roads: self._on(roads, day).trip.expires_s + last_ride_s
        )

    def weighted(self, days: Sequence[_native.Trip], now_s: float) -> list[WeightedDay]:
        selector = self.selector
        if selector.has_only_own_weights:
            return [WeightedDay(day, self.roads) for day in days]
        return [
            self._on(selector.select(self.bans_of(day), max(day.earliest_s, now_s), now_s), day)
            for day in days
        ]

    def live_leg(self, ends: Sequence[SnappedPoint], now_s: float) -> LiveLeg | None:
        selector, radius_m = self.selector, self.snap_radius_m
        if selector.has_only_own_weights:
            return None
        roads = selector.select(selector.bans_on(now_s, lambda _: now_s), now_s, now_s)
        moved = [point for end in ends if (point := roads.map.reweighted(end, radius_m))]
        if roads is self.roads or len(moved) < len(ends):
            return None
        return LiveLeg(_native.Tracker(map=roads.map, snap_radius_m=radius_m), moved)

    def pairs(
        self,
        days: Sequence[WeightedDay],
        orders: Sequence[_native.Order],
        now_s: float,
        offered: OfferedStops = (None, None),
    ) -> _native.Pairs:
        pairs = _native.Pairs([day.trip for day in days], orders, now_s, offered)
        for trip, roads in days:
            pairs.route(trip, (roads or self.roads).map, self.snap_radius_m)
        return pairs

    def check_open(self, through: Sequence[Waypoint], departure_s: float, now_s: float) -> None:
        # Snapping has already routed it on the map's own weights.
        if not self.selector.has_only_own_weights:
            Router(self.selector, self.snap_radius_m, departure_s, now_s).drive(through)

    def lines(self, day: WeightedDay) -> list[Line]:
        roads = day.roads or self.roads
        return [roads.line(ends, self._route_tolerance_m) for ends in pairwise(day.trip.places)]

    def sample_ride(self) -> tuple[Place, Place]:
        return self.roads.some_piece()

    def _on(self, roads: Roads, day: _native.Trip) -> WeightedDay:
        if roads is not self.roads:
            day = day.reweighted(roads.map, self.snap_radius_m)
        return WeightedDay(day, roads)
