"""Simulates how drivers choose among orders. docs/simulator.md states the choice model."""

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
    """Records what a driver did with one list. `clicked` and `accepted` are rows, from 0."""

    shown: int
    clicked: list[int]
    accepted: int | None
    cancels: bool


@dataclass(frozen=True)
class Driver:
    id: str
    usual: Journey
    drive_probability: float
    minor_per_minute: float
    own_route_minor: float
    minor_per_pickup_km: float
    minor_per_ride_km: float
    scroll_probability: float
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
        self, matches: NDArray[np.void], dropoffs: list[Place], random: np.random.Generator
    ) -> Visit:
        shown = min(len(matches), 2 + int(random.geometric(1 - self.scroll_probability)))
        utilities = self.utilities_minor(matches[:shown], dropoffs[:shown])
        utilities += random.logistic(0, 150, shown)
        # This is the position bias: attention fades down the list, whatever a row holds.
        is_noticed = random.random(shown) < (1 + np.arange(shown)) ** -0.4
        clicked = np.flatnonzero(is_noticed & (utilities > CLICK_ABOVE_MINOR))
        best = int(clicked[utilities[clicked].argmax()]) if len(clicked) else None
        if best is None or utilities[best] + random.logistic(0, 100) < ACCEPT_ABOVE_MINOR:
            return Visit(shown, clicked.tolist(), None, False)
        waits_min = (matches[best]["approach_s"] + matches[best]["rider_delay_s"]) / 60
        cancels = random.logistic() < self.cancel_log_odds + 0.06 * waits_min
        return Visit(shown, clicked.tolist(), best, bool(cancels))

    def utilities_minor(
        self, matches: NDArray[np.void], dropoffs: list[Place]
    ) -> NDArray[np.float64]:
        """Returns what each match is worth to this driver, before any noise."""
        utilities = (
            matches["price_minor"]
            - self.minor_per_minute
            * (2 + (matches["detour_s"] + 0.3 * matches["driver_delay_s"]) / 60)
            - 60 * matches["detour_m"] / 1000
            - self.own_route_minor * np.nan_to_num(1 - matches["overlap"])
            - self.minor_per_pickup_km * matches["approach_m"] / 1000
            + self.minor_per_ride_km * matches["ride_m"] / 1000
        ).astype(np.float64)
        # With no destination, a ride still saves the driving that leads towards the usual one.
        if len(matches) and math.isnan(matches[0]["overlap"]):
            ahead_m = distance_m(self.usual.start, self.usual.end)
            nearer_m = np.array([ahead_m - distance_m(end, self.usual.end) for end in dropoffs])
            utilities += (60 + 2 * self.minor_per_minute) * nearer_m.clip(0) / 1000
        return np.asarray(utilities)


def draw_drivers(demand: Demand, count: int, random: np.random.Generator) -> list[Driver]:
    return [
        Driver(
            id=f"driver-{number}",
            usual=usual,
            drive_probability=random.beta(0.6, 1.2),
            minor_per_minute=random.lognormal(math.log(100), 0.5),
            own_route_minor=random.uniform(0, 3000),
            minor_per_pickup_km=random.exponential(100),
            minor_per_ride_km=random.normal(0, 60),
            scroll_probability=random.uniform(0.7, 0.95),
            cancel_log_odds=random.normal(-2.8, 0.8),
        )
        for number, usual in enumerate(demand.journeys(count, random))
    ]
