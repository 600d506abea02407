"""Counts the pairs that fit when riders walk, and compares with a stop every 20 m.

A market is a random sample of a city's real rides, each moved to a random time of one hour. Some
rides are orders, and others are trips. The intervals come from resampling the markets.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from benchmarks.workload import Workload
from shunlu import _native
from shunlu.geo import Place
from shunlu.learning.bootstrap import Estimate, bootstrap, weighted_mean
from shunlu.matching.cost_model import RoadCosts
from shunlu.matching.items import Order, Trip, Window
from shunlu.matching.matcher import Matcher
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.settings import MatchingSettings
from shunlu.roads.build import build_roads
from shunlu.roads.network import Roads

WALKS_M = (150, 300, 500)
MARKETS, ORDERS = 20, 300
TRIPS = {"thin": 30, "thick": 300}
HOUR = 10
SPACING_M = 20


class EveryTwentyMetres(RoadCosts):
    def meeting_points(
        self, door: Place, other_door: Place, max_walk_m: float
    ) -> _native.MeetingPoints | None:
        ends = (door.lat, door.lng), (other_door.lat, other_door.lng)
        radius_m = self.snap_radius_m
        return _native.meeting_points(self.roads.map, *ends, max_walk_m, radius_m, SPACING_M)


class Market(NamedTuple):
    orders: list[Order]
    trips: list[Trip]


class Fit(NamedTuple):
    detour_s: float
    walk_m: float


# By the trip's position in its market, and the order's id.
Fits = dict[tuple[int, str], Fit]


def markets(workload: Workload, seed: int) -> Iterator[Market]:
    hours = [workload.real_hour(hour) for hour in range(24)]
    orders = [order for some, _ in hours for order in some]
    trips = [trip for _, some in hours for trip in some]
    day = datetime.fromtimestamp(trips[len(trips) // 2].window.earliest_s, workload.roads.zone)
    start_s = day.replace(hour=HOUR, minute=0, second=0).timestamp()
    random = np.random.default_rng(seed)

    def sample(items: list, count: int) -> Iterator:
        for number, index in enumerate(random.choice(len(items), count, replace=False)):
            earliest_s, window = start_s + random.uniform(0, 3600), items[index].window
            moved = Window(earliest_s, earliest_s + window.latest_s - window.earliest_s)
            yield replace(items[index], id=str(number), window=moved)

    for _ in range(MARKETS):
        yield Market(list(sample(orders, ORDERS)), list(sample(trips, max(TRIPS.values()))))


def pairs_that_fit(costs: RoadCosts, market: Market, max_walk_m: float, now_s: float) -> Fits:
    settings = MatchingSettings()
    matcher = Matcher.empty(costs, settings, Rankers(settings.ranking(), None))
    for order in market.orders:
        matcher.add(replace(order, max_walk_m=max_walk_m), now_s)
    fits = {}
    for number, trip in enumerate(market.trips):
        days = costs.weighted(matcher.snapper.trip(trip, now_s).days, now_s)
        found = matcher.index.feasible_orders(days, now_s).run()
        walks_m = found.rows["pickup_walk_m"] + found.rows["dropoff_walk_m"]
        each = map(Fit, found.rows["detour_s"].tolist(), walks_m.tolist())
        fits.update(zip([(number, id) for id in found.ids()], each, strict=True))
    return fits


def ratio(above: list[float], below: list[float]) -> Estimate:
    """Divides two sums over the markets."""
    sizes = np.array(below, np.float64)
    return bootstrap(weighted_mean(above / np.maximum(sizes, 1), sizes), np.ones(len(sizes)))


def report(max_walk_m: float, ours: list[Fits], door: list[Fits], dense: list[Fits]) -> None:
    def mean(field: str, over: list[Fits]) -> Estimate:
        markets = zip(ours, over, strict=True)
        sums = [sum(getattr(fits[pair], field) for pair in pairs) for fits, pairs in markets]
        return ratio(sums, list(map(len, over)))

    pairs = list(map(len, ours))
    matched = [100 * len({order for _, order in fits}) for fits in ours]
    print(
        f"  {max_walk_m} m: {sum(pairs) / MARKETS:,.0f} pairs, "
        f"{ratio(pairs, list(map(len, door))):.2f} times those at the door; "
        f"{ratio(matched, [ORDERS] * MARKETS):.1f}% of orders have a match\n"
        f"    detour {mean('detour_s', ours):.0f} s, and {mean('detour_s', door):.0f} s for the "
        f"door's pairs; both walks {mean('walk_m', ours):.0f} m"
    )
    if max_walk_m:
        kept = [100 * len(a.keys() & b.keys()) for a, b in zip(ours, dense, strict=True)]
        share = ratio(kept, list(map(len, dense)))
        print(f"    {share:.1f}% of the pairs with a stop every {SPACING_M} m")


def measure(data: Path, city: str, seed: int, *, free_flow: bool) -> None:
    workload, settings = Workload(data, city), MatchingSettings()
    with tempfile.TemporaryDirectory() as scratch:
        build_roads(data / "maps" / f"{city}.osm.pbf", Path(scratch), free_flow=free_flow)
        roads = Roads.load(Path(scratch), in_memory=True)
    drawn = list(markets(workload, seed))

    def search(costs: type[RoadCosts], max_walk_m: float) -> list[Fits]:
        return [
            pairs_that_fit(costs(roads, settings), market, max_walk_m, workload.now_s)
            for market in drawn
        ]

    def among_first(trips: int, found: list[Fits]) -> list[Fits]:
        return [{pair: fit for pair, fit in fits.items() if pair[0] < trips} for fits in found]

    door = search(RoadCosts, 0)
    found = {0: (door, door, door)} | {
        m: (search(RoadCosts, m), door, search(EveryTwentyMetres, m)) for m in WALKS_M
    }
    for name, trips in TRIPS.items():
        print(f"{city}, {roads.manifest.traffic} times, {name}: {trips} trips, {ORDERS} orders")
        for max_walk_m, searches in found.items():
            report(max_walk_m, *(among_first(trips, each) for each in searches))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data; see docs/performance.md")
    parser.add_argument("--seed", type=int, default=3, help="0 to 2 served for tuning")
    parser.add_argument("--free-flow", action="store_true", help="default: typical times")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for city in ("manhattan", "porto"):
        measure(arguments.data, city, arguments.seed, free_flow=arguments.free_flow)


if __name__ == "__main__":
    main()
