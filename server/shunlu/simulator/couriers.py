"""Simulated couriers. Each does the orders in hand in turn, and takes more the fewer there are."""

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
class Rider:
    id: str
    speed_mps: float
    place: Place
    """Where the last order in hand ends."""
    shift_start_s: float = math.inf
    ends_s: list[float] = field(default_factory=list)
    pickups: Counter[str] = field(default_factory=Counter)

    def is_on_duty(self, now_s: float) -> bool:
        return self.shift_start_s <= now_s < self.shift_start_s + 3600 * SHIFT_HOURS

    def seen_from(self, pickup: Place, now_s: float) -> Courier:
        self.ends_s = [end_s for end_s in self.ends_s if end_s > now_s]
        distance_m = round(straight_line_m(self.place, pickup))
        return Courier(distance_m, len(self.ends_s), self.pickups[area_of(pickup)])


def offers(riders: list[Rider], pickup: Place, now_s: float) -> list[tuple[Courier, Rider]]:
    """Those on duty who are near enough to be shown the order."""
    seen = [(rider.seen_from(pickup, now_s), rider) for rider in riders if rider.is_on_duty(now_s)]
    near = [pair for pair in seen if pair[0].distance_m <= OFFER_RADIUS_M]
    return sorted(near, key=lambda pair: pair[0])[:MAX_OFFERS]


def first_to_take(
    offered: list[tuple[Courier, Rider]], random: np.random.Generator
) -> tuple[float, Rider] | None:
    """A race of exponential clocks: the near, the idle and the local are keener."""
    delays_s = [
        random.exponential(
            150
            * math.exp(seen.distance_m / 1200 + 1.2 * seen.orders_in_hand)
            / (1 + know_how(seen))
        )
        for seen, _ in offered
    ]
    if not offered:
        return None
    first = int(np.argmin(delays_s))
    return delays_s[first], offered[first][1]


def know_how(courier: Courier) -> float:
    """From 0 for a stranger to the cell, towards 1."""
    return courier.familiarity / (courier.familiarity + 10)
