"""A loaded road network, which snaps places and answers shortest-path queries."""

import copy
import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from shunlu import _native
from shunlu._native import Cost, HourFactors, Map, SnappedPoint, SnapTo
from shunlu.errors import InvalidInput
from shunlu.geo import Line, Place, compress_line
from shunlu.roads.dated_bans import DatedBans
from shunlu.roads.folder import FORMAT_VERSION, RoadsManifest, damaged, read_folder
from shunlu.roads.indexing import indexed_arrays
from shunlu.roads.migration import arrays_since_format_1
from shunlu.roads.streets import Streets
from shunlu.roads.traffic import RoadTraffic
from shunlu.roads.validation import first_invalid_array, first_invalid_index_array
from shunlu.zones import time_zone, utc_offsets
from shunlu_kernels.earth import Floats

DEFAULT_SNAP_RADIUS_M = 200.0
# Beyond any walk that an order allows.
_LONGEST_DRAWN_WALK_M = 1500.0


class Roads:
    """A road network, ready to route. It never changes, so threads share it freely."""

    def __init__(self, manifest: RoadsManifest, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.manifest = manifest
        self.arrays = arrays
        self.zone = time_zone(manifest.timezone, "timezone")
        self.hour_factors = _hour_factors(manifest.hour_factors, self.zone)
        self.has_one_factor = len(set(manifest.hour_factors)) == 1
        self.streets = Streets(**_under("streets.", arrays))
        self.dated_bans = DatedBans(manifest.ban_schedules, self.zone)
        if np.any(self.streets.ban_schedule >= len(manifest.ban_schedules)):
            raise ValueError("a dated ban has no schedule")
        self.map = Map(_under("map.", arrays), self.streets.is_main())
        walk = _under("walk.", arrays)
        self.has_walking_network = bool(walk)
        if walk:
            _native.set_walking_network(self.map, _native.WalkingNetwork(walk, self.map))
        self.traffic = RoadTraffic(**_under("traffic.", arrays))
        speeds_kmh = self.traffic.speed_kmh
        self.map.top_speed_mps = float(speeds_kmh.max(where=self.map.drivable(), initial=0)) / 3.6

    @classmethod
    def load(cls, folder: Path, *, in_memory: bool = False) -> "Roads":
        manifest, arrays = read_folder(folder, in_memory=in_memory)
        try:
            is_format_1 = manifest.format_version == 1
            if is_format_1:
                arrays |= arrays_since_format_1(arrays)
            # A folder that lists no tunnels has none.
            arrays.setdefault("streets.is_tunnel", np.zeros(arrays["streets.way_id"].size, bool))
            _require_valid(folder, first_invalid_array(arrays))
            if is_format_1:
                manifest = replace(manifest, format_version=FORMAT_VERSION)
                streets = Streets(**_under("streets.", arrays))
                arrays = indexed_arrays(streets, RoadTraffic(**_under("traffic.", arrays)))
            _require_valid(folder, first_invalid_index_array(arrays))
            roads = cls(manifest, arrays)
        except (KeyError, TypeError) as error:
            raise damaged(
                folder / "manifest.json", f"it does not list every array: {error}"
            ) from error
        except ValueError as error:
            raise damaged(folder, error) from error
        if roads.map.snap(0, 0, None, math.inf) is None or not roads.map.top_speed_mps:
            raise damaged(folder, "no road is drivable")
        return roads

    def on(self, changed: Map, live_factor: float) -> "Roads":
        """Returns the same roads on the weights of a map that `map.with_changes` has made."""
        roads = copy.copy(self)
        roads.map, roads.hour_factors = changed, self.hour_factors.with_live_factor(live_factor)
        return roads

    @property
    def description(self) -> str:
        return f"{self.manifest.source}, {self.manifest.traffic} times"

    def snap(
        self,
        place: Place,
        field: str,
        radius_m: float = DEFAULT_SNAP_RADIUS_M,
        to: SnapTo = SnapTo.PREFER_STOP,
    ) -> SnappedPoint:
        point = self.map.snap(place.lat, place.lng, place.heading_deg, radius_m, to)
        if point is None:
            raise InvalidInput("OFF_ROAD", self._why_off_road(place, radius_m, to), field)
        return point

    def reweighted(self, point: SnappedPoint, field: str, radius_m: float) -> SnappedPoint:
        """Moves a point of the map's own weights to these, and off any road that they close."""
        moved = self.map.reweighted(point, radius_m)
        if moved is None:
            message = f"lies on a closed road, with no open one within {radius_m:g} m."
            raise InvalidInput("NO_ROUTE", message, field)
        return moved

    def cost(self, start: SnappedPoint, end: SnappedPoint, field: str) -> Cost:
        """Returns the fastest route's cost at a traffic factor of 1. An error blames `field`."""
        cost = self.map.cost(start, end)
        if not cost.reachable:
            raise InvalidInput("NO_ROUTE", "no road leads here from the place before it.", field)
        return cost

    def shape(self, start: SnappedPoint, end: SnappedPoint) -> Floats:
        try:
            return self.map.shape(start, end)
        except ValueError as error:
            # To find this at load would take as long as building the map.
            raise damaged("The roads folder", error) from error

    def line(self, through: Sequence[SnappedPoint], tolerance_m: float) -> Line:
        # Leg by leg, so that the line passes through every stop.
        legs = [compress_line(self.shape(a, b), tolerance_m) for a, b in pairwise(through)]
        return (through[0].lat_lng, *(point for leg in legs for point in leg[1:]))

    def walk_line(self, door: Place, stop: Place) -> Line:
        """Returns the path from a door to a stop, or the straight line if there is none."""
        start, radius_m = (door.lat, door.lng), _LONGEST_DRAWN_WALK_M
        point = self.map.snap(stop.lat, stop.lng, None, radius_m, SnapTo.PREFER_STOP)
        path = _native.walk_shape(self.map, start, point, radius_m, radius_m) if point else ()
        return (start, *((float(lat), float(lng)) for lat, lng in path), (stop.lat, stop.lng))

    def traffic_factor(self, time_s: float) -> float:
        return self.hour_factors.at(time_s)

    def drive_s(self, departure_s: float, map_s: float, measured_share: float = 0) -> float:
        """Times a drive of `map_s` at a traffic factor of 1 by the hours in which it is driven."""
        return self.hour_factors.drive_s(departure_s, map_s, measured_share)

    def stopping_links(self) -> NDArray[np.bool_]:
        """Flags the links on which a pickup may lie."""
        flags: NDArray[np.bool_] = (
            self.map.drivable().reshape(-1, 2).any(axis=1) & self.streets.may_stop
        )
        return flags

    def some_piece(self) -> tuple[Place, Place]:
        """Returns the ends of some straight stretch of road, by preference one to stop on."""
        links, starts = self.arrays["map.pieces"].view(np.uint32).T
        may_stop = self.streets.may_stop[links]
        starts = (starts[may_stop] if may_stop.any() else starts)[:1000]
        steps = self.streets.lat_lng[starts + 1] - self.streets.lat_lng[starts]
        start = starts[np.abs(steps).sum(axis=1).argmax()]
        a, b = self.streets.lat_lng[start : start + 2].tolist()
        return Place(*a), Place(*b)

    def _why_off_road(self, place: Place, radius_m: float, to: SnapTo) -> str:
        where = f"({place.lat:.6f}, {place.lng:.6f})"
        nearest = self.map.snap(place.lat, place.lng, None, math.inf)
        assert nearest is not None
        if to == SnapTo.STOP and self.map.snap(place.lat, place.lng, place.heading_deg, radius_m):
            return (
                f"a car may stop on no road within {radius_m:g} m of {where}: there are only "
                "motorways, ramps, tunnels, viaducts or ferries."
            )
        if place.heading_deg is not None and nearest.off_road_m < radius_m:
            return (
                f"no road within {radius_m:g} m of {where} runs within 60 degrees "
                f"of its heading, {place.heading_deg:g}."
            )
        if nearest.off_road_m < 20_000:
            return (
                f"{where} is {nearest.off_road_m:,.0f} m from the nearest drivable road; "
                f"the limit is {radius_m:g} m."
            )
        # Over the ground, where the native figure cuts through the Earth.
        earth_km = 6371
        far_km = 2 * earth_km * np.arcsin(min(nearest.off_road_m / 2000 / earth_km, 1))
        is_swapped = abs(place.lng) <= 90 and self.map.snap(place.lng, place.lat, None, 20_000)
        hint = " Are latitude and longitude swapped?" if is_swapped else ""
        return f"{where} is {far_km:,.0f} km from the map.{hint}"


def _hour_factors(week: Sequence[float], zone: ZoneInfo) -> HourFactors:
    if len(set(week)) == 1:
        return HourFactors(week[0])
    offsets = utc_offsets(zone, HourFactors.OFFSETS_FROM_S, HourFactors.OFFSETS_UNTIL_S)
    return HourFactors(week, offsets)


def _require_valid(folder: Path, invalid_array: str | None) -> None:
    if invalid_array:
        raise damaged(folder / f"{invalid_array}.npy", "it does not fit the others")


def _under(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}
