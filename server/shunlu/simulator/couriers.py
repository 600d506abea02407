"""Simulated couriers. Each delivers orders one after another, and accepts sooner when idle."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from shunlu.eta.cells import area_of
from shunlu.eta.features import straight_line_m
from shunlu.eta.orders import Courier
from shunlu.geo import Place

OFFER_RADIUS_M, MAX_OFFERS = 3000, 20
SHIFT_HOURS = 8


@dataclass
class SimulatedCourier:
    id: str
    speed_mps: float
    place: Place
    """This is the drop-off of the last order in hand."""
    shift_start_s: float = math.inf
    ends_s: list[float] = field(default_factory=list)
    pickups: Counter[str] = field(default_factory=Counter)

    def is_on_duty(self, now_s: float) -> bool:
        return self.shift_start_s <= now_s < self.shift_start_s + 3600 * SHIFT_HOURS

    def as_candidate(self, pickup: Place, now_s: float) -> Courier:
        self.ends_s = [end_s for end_s in self.ends_s if end_s > now_s]
        distance_m = round(straight_line_m(self.place, pickup))
        return Courier(distance_m, len(self.ends_s), self.pickups[area_of(pickup)])


def offers(
    couriers: list[SimulatedCourier], pickup: Place, now_s: float
) -> list[tuple[Courier, SimulatedCourier]]:
    """Returns the couriers on duty who are near enough to be offered the order."""
    candidate = [
        (courier.as_candidate(pickup, now_s), courier)
        for courier in couriers
        if courier.is_on_duty(now_s)
    ]
    near = [pair for pair in candidate if pair[0].distance_m <= OFFER_RADIUS_M]
    return sorted(near, key=lambda pair: pair[0])[:MAX_OFFERS]


def first_to_accept(
    offered: list[tuple[Courier, SimulatedCourier]], random: np.random.Generator
) -> tuple[float, SimulatedCourier] | None:
    """Each delay is exponential, and shorter for a courier who is near, idle or local."""
    if not offered:
        return None
    delays_s = []
    for candidate, _ in offered:
        reluctance = math.exp(candidate.distance_m / 1200 + 1.2 * candidate.orders_in_hand)
        delays_s.append(random.exponential(150 * reluctance / (1 + local_knowledge(candidate))))
    first = int(np.argmin(delays_s))
    return delays_s[first], offered[first][1]


def local_knowledge(courier: Courier) -> float:
    """Returns 0 for a courier who is new to the cell, rising towards 1."""
    return courier.familiarity / (courier.familiarity + 10)
