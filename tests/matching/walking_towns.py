"""Draws seeded towns with main roads, footways and a park, and riders who walk."""

from itertools import pairwise

from msgspec.structs import replace

from shunlu import _native
from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Place
from tests.matching.random_towns import RandomTown

FOOTWAY = {"highway": "footway", "maxspeed": None}
MAIN_CLASSES = ("trunk", "primary", "secondary")
_PARK_GATES, _PARK_PATHS = "abcd", "efgh"


class WalkingTown(RandomTown):
    def _edge_m_of(self, seed):
        return (90, 140, 220)[seed % 3]

    def _settings(self):
        return super()._settings() | {
            # The far side of the park is two edges from a road.
            "snap_radius_m": 1.5 * self._edge_m,
            "walk_weight_s_per_m": self.random.choice([0.02, 0.08, 0.24]),
            "walk_speed_mps": self.random.choice([1.25, 1.25, 4]),
        }

    def _ring_tags(self):
        return {"highway": self.random.choice(["residential", *MAIN_CLASSES])}

    def _street_tags(self):
        highway = self.random.choice([*MAIN_CLASSES, "tertiary", *["residential"] * 12])
        # No car stops in a tunnel.
        return super()._street_tags() | {"highway": highway, "tunnel": self._maybe(0.04, "yes")}

    def _with_footways(self, rows, ways):
        """Footways cross some blocks, and lead south into a park."""
        across = [
            row[i] + below[i + 1]
            for row, below in pairwise(rows)
            for i in range(len(row) - 1)
            if self._with_probability(0.15)
        ]
        park = ["".join(path) for path in zip(rows[-1], _PARK_GATES, _PARK_PATHS, strict=False)]
        footways = dict.fromkeys([*across, *park, _PARK_PATHS], FOOTWAY)
        return [*rows, _PARK_GATES, _PARK_PATHS], ways | footways

    def _order(self, id, is_patient):
        order = super()._order(id, is_patient)
        edges = self.random.choice([0, 0.4, 0.8, 1.2, 1.2, 1.7])
        doors = {end: self._off_the_road(getattr(order, end)) for end in ("pickup", "dropoff")}
        if self._with_probability(0.08):
            doors[self.random.choice([*doors])] = self._town.at(self.random.choice(_PARK_PATHS))
            edges = 2.6
        return replace(order, max_walk_m=round(edges * self._edge_m), **doors)

    def _off_the_road(self, place):
        if self._with_probability(0.6):
            return place
        north, east = (self.random.uniform(-0.3, 0.3) * self._edge_m / 111_000 for _ in range(2))
        return Place(place.lat + north, (place.lng + east + 180) % 360 - 180, place.heading_deg)

    def _trip(self, id, stop_count):
        trip = super()._trip(id, stop_count)
        stops = tuple(self._placed(stop, trip.rider(stop.order_id)) for stop in trip.stops)
        return replace(trip, stops=stops)

    def _placed(self, stop, order):
        """Gives a stop no place, its door, a meeting point, or a place anywhere in the town."""
        rng, door = self.random, order.pickup if stop.is_pickup else order.dropoff
        at, radius_m = (door.lat, door.lng), self.settings["snap_radius_m"]
        found = _native.meeting_points(self.roads.map, at, at, order.max_walk_m, radius_m)
        snapped = attempt(self.roads.snap, door, "door", radius_m)
        heading_deg = self._maybe(0.7, rng.choice([0, 90, 180, 270]))
        kind = rng.choice(["none", "none", "door", "meeting point", "meeting point", "anywhere"])
        if kind == "door" and not isinstance(snapped, InvalidInput):
            place = Place(*snapped.lat_lng, heading_deg)
            return replace(stop, place=place, walk_m=self._maybe(0.5, 0))
        if kind == "meeting point" and found and found.points:
            lat, lng, walk_m = rng.choice(found.points)
            return replace(
                stop, place=Place(lat, lng, heading_deg), walk_m=self._maybe(0.7, walk_m)
            )
        return replace(stop, place=self.place()) if kind == "anywhere" else stop
