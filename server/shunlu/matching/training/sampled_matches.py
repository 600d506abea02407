"""Samples searches for a model that has no logs, by matching random trips and orders."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Place, distance_m
from shunlu.matching.cost_model import CostModel, RoadCosts
from shunlu.matching.items import Order, Route, Scene, Trip, Window
from shunlu.matching.matcher import Matcher
from shunlu.matching.polyline_costs import PolylineCosts
from shunlu.matching.ranking.features import CONTEXT, Matrix
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.settings import RIDER_SIDE, MatchingSettings
from shunlu.roads.network import Roads
from shunlu.units import HOUR_S

TRIPS, ORDERS_A_TRIP = 150, 250
_TRIP_LENGTHS_M = {Scene.CROSS_CITY: (40_000, 300_000)}
_CITY_TRIP_LENGTHS_M = 1500, 20_000
_METRES_PER_DEGREE = 111_195
# This is a Monday. The trips are spread over the hours of the following weeks.
_FIRST_S, _APART_S = 1_704_067_200, 5 * HOUR_S
_IS_TIME = np.array([name.endswith("_s") for name in CONTEXT])
_IS_SHARE = np.isin(CONTEXT, ["overlap", "time_overlap", "shared_fraction"])


class _Places:
    """Draws places on the roads or, without a map, anywhere near one point of the equator."""

    def __init__(self, roads: Roads | None, random: np.random.Generator) -> None:
        self._random = random
        self._on_roads = None
        if roads:
            firsts = roads.streets.shape_starts[np.flatnonzero(roads.stopping_links())]
            self._on_roads = roads.streets.lat_lng[firsts]
        lat = float(np.median(self._on_roads[:, 0])) if self._on_roads is not None else 0
        self._metres = _METRES_PER_DEGREE * np.array([1, math.cos(math.radians(lat))])
        self._tree = None if self._on_roads is None else KDTree(self._on_roads * self._metres)

    def any(self) -> NDArray[np.float64]:
        if self._on_roads is None:
            return np.array([0, 10 * _METRES_PER_DEGREE], float)
        point: NDArray[np.float64] = self._random.choice(self._on_roads) * self._metres
        return point

    def near(self, points_m: NDArray[np.float64]) -> list[Place]:
        degrees = points_m / self._metres
        if self._tree and self._on_roads is not None:
            degrees = self._on_roads[self._tree.query(points_m)[1]]
        return [Place(lat, lng) for lat, lng in degrees.tolist()]

    def in_metres(self, place: Place) -> NDArray[np.float64]:
        point: NDArray[np.float64] = np.array([place.lat, place.lng]) * self._metres
        return point


def sampled_measures(
    scene: str, roads: Roads | None, settings: MatchingSettings, random: np.random.Generator
) -> list[Matrix]:
    """Returns the CONTEXT of the feasible matches of each trip that has some. Prices are 0."""
    cost_model: CostModel = (
        RoadCosts(roads, settings) if roads else PolylineCosts(settings.without_map)
    )
    matcher, places = Matcher.empty(cost_model, settings, Rankers({})), _Places(roads, random)
    of_trips = Scene.ONE_OFF if scene == RIDER_SIDE else Scene(scene)
    found = (
        attempt(_measures, matcher, *_market(of_trips, number, places, random))
        for number in range(TRIPS)
    )
    searches = [each for each in found if isinstance(each, np.ndarray) and len(each)]
    if not searches:
        message = f"No random trip of the scene {scene} has a match on this map. Leave out --roads."
        raise InvalidInput("NO_ROWS", message)
    return searches


def jittered(measures: Matrix, random: np.random.Generator) -> Matrix:
    """Adds noise to one search's measures, since real roads and traffic vary more than the sample.

    Without it, a time and its distance are so collinear that a network cannot tell them apart.
    """
    noise = random.lognormal(0, 0.15, measures.shape)
    noisy = np.where(_IS_SHARE, np.abs(measures) ** noise, measures * noise)
    noisy[:, _IS_TIME] *= random.lognormal(0, 0.3)
    # The fastest road is not always the shortest.
    noisy[:, CONTEXT.index("detour_m")] += random.normal(0, 75, len(measures))
    return noisy.astype(np.float32)


def _market(
    scene: Scene, number: int, places: _Places, random: np.random.Generator
) -> tuple[Trip, Iterator[Order]]:
    """Draws a trip, and orders whose ends lie near its straight line, in its direction."""
    lengths_m = _TRIP_LENGTHS_M.get(scene, _CITY_TRIP_LENGTHS_M)
    length_m, angle = np.exp(random.uniform(*np.log(lengths_m))), random.uniform(0, math.tau)
    start_m = places.any()
    ahead_m = start_m + length_m * np.array([math.sin(angle), math.cos(angle)])
    origin, destination = places.near(np.array([start_m, ahead_m]))
    along_m, time_s = places.in_metres(destination) - start_m, _FIRST_S + number * _APART_S
    window = Window(time_s, time_s + 600)
    shares = np.sort(random.uniform(-0.05, 1.05, (ORDERS_A_TRIP, 2)), axis=1)
    if scene is Scene.NEARBY:
        trip, shares[:, 0] = Trip("trip", origin, None, window, scene=scene), 0
    else:
        line = (origin.lat, origin.lng), (destination.lat, destination.lng)
        trip = Trip("trip", origin, destination, window, scene=scene, route=Route(line))
    # Some lie on the way and some far off, as the best matches and the worst do.
    aside_m = (0.1 * distance_m(origin, destination) + 400) * random.random((ORDERS_A_TRIP, 1, 1))
    ends_m = (
        start_m + shares[..., None] * along_m + aside_m * random.normal(size=(len(shares), 2, 2))
    )
    pickups, dropoffs = places.near(ends_m[:, 0]), places.near(ends_m[:, 1])
    opens_s = time_s + shares[:, 0] * length_m / 10 + random.uniform(-900, 900, ORDERS_A_TRIP)
    return trip, (
        Order(f"{number} {i}", pickup, dropoff, Window(earliest_s))
        for i, (pickup, dropoff, earliest_s) in enumerate(
            zip(pickups, dropoffs, opens_s.tolist(), strict=True)
        )
    )


def _measures(matcher: Matcher, trip: Trip, orders: Iterator[Order]) -> Matrix:
    days = matcher.cost_model.weighted(matcher.snapper.trip(trip, 0).days, 0)
    for order in orders:
        attempt(matcher.add, order, 0)
    rows = matcher.index.feasible_orders(days, 0).run().rows
    return np.column_stack([rows[name] for name in CONTEXT])
