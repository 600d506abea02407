"""Says where a trip's booked stops are, and keeps them there when the trip is sent again."""

import math

from msgspec.structs import replace

from shunlu import _native
from shunlu.geo import Place, distance_m
from shunlu.matching.checks import is_same_place
from shunlu.matching.items import Order, Stop, Trip
from shunlu.matching.order_stops import from_native

# A place faces a road's way if its heading is within this of the road's.
_SAME_DIRECTION_DEG = 60
# Stops lie on whole decimetres, and a round trip through another datum moves one far less.
_UNMOVED_M = 0.05


def stop_places(trip: Trip, day: _native.Trip | None) -> list[Place]:
    """Returns the place of each stop. That is the door, unless the rider walks or the car can
    face only one way. `day` is None for a trip that is off the map.
    """
    if day is None:
        return [stop.place or _door(trip, stop) for stop in trip.stops]
    return [
        from_native(*place) if walk_m or point.has_heading else _door(trip, stop)
        for stop, point, (place, walk_m) in zip(
            trip.stops, day.places[1:], day.stop_places, strict=False
        )
    ]


def is_same_stop(a: Place, b: Place, within_m: float = _native.SAME_STOP_M) -> bool:
    """A place with no heading faces either way."""
    turn_deg = (
        0 if a.heading_deg is None or b.heading_deg is None else a.heading_deg - b.heading_deg
    )
    is_same_way = abs(math.remainder(turn_deg, 360)) <= _SAME_DIRECTION_DEG
    return is_same_way and distance_m(a, b) <= within_m


def with_stored_places(sent: Trip, before: Trip) -> tuple[Stop, ...]:
    """Returns the stops that were sent. Each keeps its stored place, unless it has a new one, or
    its order has changed so that the stored one is stale.
    """

    def placed(stop: Stop) -> Stop:
        stored = next(filter(stop.is_same, before.stops), None)
        if not (stored and stored.place) or _is_placed_anew(stop, stored.place, stored.walk_m):
            return stop
        return _unplaced(stop) if _is_stale(stored, sent, before) else stored

    return tuple(map(placed, sent.stops))


def without_dropped_places(sent: Trip, before: Trip) -> Trip:
    """Clears the places that the stored trip lacks, as a retry of the upsert that dropped them
    still has them.
    """
    bare = [stop for stop in before.stops if stop.place is None]
    stops = (_unplaced(stop) if _unplaced(stop) in bare else stop for stop in sent.stops)
    return replace(sent, stops=tuple(stops))


def _is_placed_anew(sent: Stop, place: Place, walk_m: float | None) -> bool:
    if sent.place is None:
        return False
    is_same_walk = sent.walk_m is None or (walk_m is not None and abs(sent.walk_m - walk_m) < 0.1)
    return not (is_same_walk and is_same_stop(sent.place, place, _UNMOVED_M))


def _is_stale(stop: Stop, sent: Trip, before: Trip) -> bool:
    door, old_door = _door(sent, stop), _door(before, stop)
    if not is_same_place(door, old_door) or door.heading_deg != old_door.heading_deg:
        return True
    limit_m, old_limit_m = (_order(trip, stop).max_walk_m for trip in (sent, before))
    return limit_m < old_limit_m and (stop.walk_m is None or limit_m < stop.walk_m)


def _unplaced(stop: Stop) -> Stop:
    return Stop(stop.order_id, stop.is_pickup)


def _door(trip: Trip, stop: Stop) -> Place:
    return _order(trip, stop).door(stop.is_pickup)


def _order(trip: Trip, stop: Stop) -> Order:
    order = trip.rider(stop.order_id)
    assert order
    return order
