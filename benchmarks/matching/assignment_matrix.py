"""States a market as VROOM and PyVRP can, on one matrix, and checks any solver's routes on it."""

import json
import subprocess
from hashlib import sha256
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks.matching.assignment_markets import TRAFFIC_FACTOR, Market
from benchmarks.workload import CACHE
from shunlu.errors import InvalidInput, attempt
from shunlu.matching.items import DEFAULT_SEATS, Order, Trip
from shunlu.matching.order_stops import from_native
from tests.matching.reference_car import SAME_PLACE_S

# Neither can limit the waiting or a rider's time on board, or keep to a promised time.
PEERS_RULES = {
    "max_pickup_shift_s": 10**5,
    "one_off": {"max_wait_s": 10**5, "extra_ride_base_s": 10**5},
}
TICKS_A_SECOND = 10

Routes = dict[int, list[int]]
"""This maps a trip's position to the places of its stops."""


def with_one_direction(market: Market) -> Market:
    """Gives each door on a main road a heading, since a matrix has one row for each stop."""
    snapper, orders = market.matcher().snapper, []
    for posted in market.orders:
        order = posted
        if stops := snapper.order(order, 0).days[0].candidates:
            pickup, dropoff = (from_native(*stops.stops(end)[0][0]) for end in (True, False))
            order = replace(order, pickup=pickup, dropoff=dropoff)
        snapped = attempt(snapper.order, order, 0)
        if not (isinstance(snapped, InvalidInput) or snapped.days[0].candidates):
            orders.append(order)
    return Market(market.roads, orders, market.trips)


class MatrixInstance:
    """Times are rounded in the solvers' favour, so that any plan of the engine's is valid here."""

    def __init__(self, market: Market) -> None:
        matcher = market.matcher()
        ends = [
            [matcher.snapper.item(item, 0).points[end] for item in items]
            for items in (market.trips, market.orders)
            for end in (0, 1)
        ]
        points, count = [point for each in ends for point in each], len(market.trips)
        map_s = market.roads.map.table(points, points)[:, 0].reshape(len(points), -1)
        drives_s = TRAFFIC_FACTOR * np.nan_to_num(map_s, nan=10**4)
        self.drives = np.floor(TICKS_A_SECOND * drives_s).astype(np.int64)
        scene, solo_s = matcher.settings.one_off, drives_s[range(count), range(count, 2 * count)]
        most_s = solo_s + np.maximum(scene.detour_share * solo_s, scene.min_detour_s)
        windows = _windows([*market.trips, *market.orders])
        self.trips = np.column_stack([windows[:count], np.ceil(TICKS_A_SECOND * most_s)]).astype(
            int
        )
        self.orders = windows[count:]
        # Stops at one place share a dwell.
        is_stop = np.arange(len(points)) >= 2 * count
        dwells = is_stop[:, None] & ~(is_stop & (map_s <= SAME_PLACE_S))
        self.dwell = round(TICKS_A_SECOND * matcher.settings.dwell_s)
        self.durations = self.drives + dwells * self.dwell
        self._trip_of = {trip.id: i for i, trip in enumerate(market.trips)}
        self._pickup_of = {order.id: 2 * count + i for i, order in enumerate(market.orders)}

    def solved_by(self, peer: str, python: Path) -> tuple[Routes, float]:
        """Returns the routes and the CPU seconds of the better of two ways to state the dwells."""
        both = (self._solved(peer, dwells, python) for dwells in ("separate", "shared"))
        return max(both, key=lambda solved: self.served_count(solved[0]))

    def _solved(self, peer: str, dwells: str, python: Path) -> tuple[Routes, float]:
        script = Path(__file__).with_name("assignment_peer.py")
        key = sha256(self.durations.tobytes() + self.trips.tobytes() + self.orders.tobytes())
        kept = CACHE / "assignment" / f"{peer}-{dwells}-{key.hexdigest()[:16]}.json"
        if not kept.exists():
            kept.parent.mkdir(exist_ok=True)
            self.save(arrays := kept.with_suffix(".npz"))
            kept.write_bytes(subprocess.check_output([python, "-I", script, peer, dwells, arrays]))
            arrays.unlink()
        solved = json.loads(kept.read_text())
        return {int(trip): stops for trip, stops in solved["routes"].items()}, solved["cpu_s"]

    def save(self, path: Path) -> None:
        names = "drives", "durations", "dwell", "trips", "orders"
        np.savez(path, **{name: getattr(self, name) for name in names}, seats=DEFAULT_SEATS)

    def routes_of(self, trips: list[Trip]) -> Routes:
        return {
            self._trip_of[trip.id]: [
                self._pickup_of[stop.order_id] + (0 if stop.is_pickup else len(self.orders))
                for stop in trip.stops
            ]
            for trip in trips
        }

    def served_count(self, routes: Routes) -> int:
        """Counts only the riders of routes that keep every rule."""
        stops = [stop for route in routes.values() for stop in route]
        assert len(stops) == len(set(stops))
        return sum(len(route) // 2 for trip, route in routes.items() if self._is_valid(trip, route))

    def _is_valid(self, trip: int, stops: list[int]) -> bool:
        first, count = 2 * len(self.trips), len(self.orders)
        pickups = [stop for stop in stops if stop < first + count]
        if sorted([*pickups, *(stop + count for stop in pickups)]) != sorted(stops):
            return False
        if any(stops.index(stop) > stops.index(stop + count) for stop in pickups):
            return False
        legs = list(pairwise([trip, *stops, len(self.trips) + trip]))
        time, _, most = self.trips[trip]
        for stop, leg in zip(stops, legs, strict=False):
            earliest, latest = self.orders[stop - first] if stop in pickups else (0, np.inf)
            if (time := max(time + self.durations[leg], earliest)) > latest:
                return False
        loads = accumulate(1 if stop in pickups else -1 for stop in stops)
        return (
            bool(sum(self.drives[leg] for leg in legs) <= most)
            and max(loads, default=0) <= DEFAULT_SEATS
        )


def _windows(items: list[Trip | Order]) -> np.ndarray:
    windows_s = np.array([(w.earliest_s, w.latest_s) for item in items if (w := item.window)])
    return np.round(TICKS_A_SECOND * (windows_s - windows_s.min())).astype(int)
