"""Markets of real rides, of which a quarter are drivers' trips."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from benchmarks.workload import Ride, Workload
from shunlu.matching.cost_model import RoadCosts
from shunlu.matching.items import Order, Trip, Window
from shunlu.matching.matcher import Matcher
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.settings import MatchingSettings
from shunlu.roads.network import Roads

TRAFFIC_FACTOR = 2.2
DRIVER_SHARE = 1 / 4
RUSH_S, RUSH_RIDES = 8 * 60, 1000


@dataclass(frozen=True)
class Market:
    roads: Roads
    orders: list[Order]
    trips: list[Trip]

    def matcher(self, **settings: Any) -> Matcher:
        """Returns one that holds the orders."""
        chosen = MatchingSettings(**settings)
        matcher = Matcher.empty(RoadCosts(self.roads, chosen), chosen, Rankers(chosen.ranking()))
        for order in self.orders:
            matcher.add(order, now_s=0)
        return matcher


class City:
    def __init__(self, data: Path, name: str) -> None:
        self.name = name
        self.workload = Workload(data, name)
        free_flow = self.workload.roads
        factors = [TRAFFIC_FACTOR] * len(free_flow.manifest.hour_factors)
        self.roads = Roads(replace(free_flow.manifest, hour_factors=factors), free_flow.arrays)
        self.rides = sorted(self.workload.rides, key=lambda ride: ride.start_s)

    def rush(self, seed: int, hour: int = 9) -> Market:
        """Takes the 1,000 rides from that hour on. Manhattan's start within about eight minutes.
        Porto's are spread over hours, so their starts are drawn from eight minutes.
        """
        zone, random = self.roads.zone, np.random.default_rng(seed)
        rides = [r for r in self.rides if datetime.fromtimestamp(r.start_s, zone).hour >= hour]
        rides = rides[:RUSH_RIDES]
        if self.name == "porto":
            starts_s = rides[0].start_s + random.integers(RUSH_S, size=len(rides))
            rides = [
                Ride(ride.start, ride.end, start_s, ride.duration_s)
                for ride, start_s in zip(rides, starts_s.tolist(), strict=True)
            ]
        return self.market(rides, seed)

    def market(self, rides: list[Ride], seed: int) -> Market:
        drives = np.random.default_rng(seed).permutation(len(rides)) < DRIVER_SHARE * len(rides)
        return Market(
            self.roads,
            [
                Order(f"order-{i:05}", r.start, r.end, Window(r.start_s, r.start_s + 900))
                for i, r in enumerate(rides)
                if not drives[i]
            ],
            [
                Trip(f"trip-{i:05}", r.start, r.end, Window(r.start_s, r.start_s + 600))
                for i, r in enumerate(rides)
                if drives[i]
            ],
        )
