"""Drivers with habits and tastes of their own. docs/simulator.md states how they behave."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu.geo import Place, distance_m
from shunlu.matching.items import Person, Scene, Trip, Window
from shunlu.simulator.demand import Demand, Journey

USUAL_SHARE, NEARBY_SHARE = 0.75, 0.15
WINDOW_S = 600
CLICK_ABOVE_MINOR, ACCEPT_ABOVE_MINOR = 200, 700


@dataclass(frozen=True)
class Visit:
    """What a driver did with one list. Numbers are positions in it, from 0."""

    seen: int
    clicked: list[int]
    accepted: int | None
    cancels: bool


@dataclass(frozen=True)
class Driver:
    id: str
    usual: Journey
    drives_share: float
    minor_a_minute: float
    own_route_minor: float
    minor_a_pickup_km: float
    minor_a_ride_km: float
    scrolls_on: float
    cancel_log_odds: float

    def trip(self, id: str, midnight_s: float, other: Journey, random: np.random.Generator) -> Trip:
        start, end, time_s = self.usual if random.random() < USUAL_SHARE else other
        leaves_s = round(midnight_s + time_s + random.normal(0, 600))
        is_nearby = random.random() < NEARBY_SHARE
        return Trip(
            id,
            start,
            None if is_nearby else end,
            Window(leaves_s, leaves_s + WINDOW_S),
            scene=Scene.NEARBY if is_nearby else Scene.ONE_OFF,
            driver=Person(self.id),
        )

    def look_at(
        self, fits: NDArray[np.void], dropoffs: list[Place], random: np.random.Generator
    ) -> Visit:
        loaded = min(len(fits), 2 + int(random.geometric(1 - self.scrolls_on)))
        gains = self._gains_minor(fits[:loaded], dropoffs[:loaded]) + random.logistic(
            0, 150, loaded
        )
        # Attention fades down the list, whatever stands there.
        is_noticed = random.random(loaded) < (1 + np.arange(loaded)) ** -0.4
        clicked = np.flatnonzero(is_noticed & (gains > CLICK_ABOVE_MINOR))
        best = int(clicked[gains[clicked].argmax()]) if len(clicked) else None
        if best is None or gains[best] + random.logistic(0, 100) < ACCEPT_ABOVE_MINOR:
            return Visit(loaded, clicked.tolist(), None, False)
        waits_min = (fits[best]["approach_s"] + fits[best]["rider_delay_s"]) / 60
        cancels = random.logistic() < self.cancel_log_odds + 0.06 * waits_min
        return Visit(loaded, clicked.tolist(), best, bool(cancels))

    def _gains_minor(self, fits: NDArray[np.void], dropoffs: list[Place]) -> NDArray[np.float64]:
        gains = (
            fits["price_minor"]
            - self.minor_a_minute * (2 + (fits["detour_s"] + 0.3 * fits["driver_delay_s"]) / 60)
            - 60 * fits["detour_m"] / 1000
            - self.own_route_minor * np.nan_to_num(1 - fits["overlap"])
            - self.minor_a_pickup_km * fits["approach_m"] / 1000
            + self.minor_a_ride_km * fits["ride_m"] / 1000
        ).astype(np.float64)
        # With no destination, a ride still saves the driving that leads towards the usual one.
        if len(fits) and math.isnan(fits[0]["overlap"]):
            ahead_m = distance_m(self.usual.start, self.usual.end)
            nearer_m = np.array([ahead_m - distance_m(end, self.usual.end) for end in dropoffs])
            gains += (60 + 2 * self.minor_a_minute) * nearer_m.clip(0) / 1000
        return np.asarray(gains)


def draw_drivers(demand: Demand, count: int, random: np.random.Generator) -> list[Driver]:
    return [
        Driver(
            id=f"driver-{number}",
            usual=usual,
            drives_share=random.beta(0.6, 1.2),
            minor_a_minute=random.lognormal(math.log(100), 0.5),
            own_route_minor=random.uniform(0, 3000),
            minor_a_pickup_km=random.exponential(100),
            minor_a_ride_km=random.normal(0, 60),
            scrolls_on=random.uniform(0.7, 0.95),
            cancel_log_odds=random.normal(-2.8, 0.8),
        )
        for number, usual in enumerate(demand.journeys(count, random))
    ]
