"""Gives a map real travel times, from finished trips and from a provider's speeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy import sparse

from shunlu._native import Anchor
from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.journeys import Rows, journey_columns, start_time_column
from shunlu.roads.build import index_streets
from shunlu.roads.factor_fit import Drives, fit_factors, link_groups
from shunlu.roads.network import Roads
from shunlu.roads.traffic import Traffic, hour_of_week, typical_factors
from shunlu.tables import Column
from shunlu_kernels.earth import Floats

FINISHED_TRIP_COLUMNS = (
    *journey_columns("origin", "destination"),
    start_time_column("departure_time"),
    Column("arrival_time", "time", synonyms=("dropoff_time", "dropoff_datetime", "end_time")),
)
MIN_TRIPS = 50
MAX_FITTED_TRIPS = 200_000
SHORTEST_S, LONGEST_S = 60, 120 * 60
# New factors change which roads are fastest, so the trips are routed and fitted again.
ROUNDS = 3
_STIFFNESSES = (1.0, 3.0, 10.0, 30.0, 100.0)

Speeds = NDArray[np.float32]


class FinishedTrip(NamedTuple):
    origin: Place
    destination: Place
    departure_s: float
    duration_s: float


@dataclass(frozen=True)
class Calibration:
    roads: Roads
    fitted_trips: int
    errors_s: dict[str, Floats]
    """The absolute error on each held-back trip, by method."""


def finished_trips(roads: Roads, rows: Rows) -> list[FinishedTrip]:
    def read(row: int) -> FinishedTrip:
        departure_s = rows.number("departure_time", row) or 0
        duration_s = (rows.number("arrival_time", row) or 0) - departure_s
        trip = FinishedTrip(
            rows.place("origin", row), rows.place("destination", row), departure_s, duration_s
        )
        if not SHORTEST_S <= duration_s <= LONGEST_S:
            message = f"makes a trip of {duration_s / 60:,.1f} minutes, not of 1 to 120."
            raise InvalidInput("BAD_DURATION", message, "arrival_time")
        if roads.cost(*_ends(roads, trip), "destination").distance_m == 0:
            raise InvalidInput(
                "EMPTY_RIDE", "is the same point of the road as the origin.", "destination"
            )
        return trip

    return list(rows.each(read).values())


def with_speeds(roads: Roads, given_kmh: Speeds) -> Roads:
    """All other roads, and the hours, keep the factors that they have."""
    manifest = replace(roads.manifest, traffic="calibrated")
    return index_streets(roads.streets, _overlaid(roads.traffic, given_kmh), manifest)


def hold_back_a_fifth(
    trips: Sequence[FinishedTrip], seed: int
) -> tuple[list[FinishedTrip], list[FinishedTrip]]:
    shuffled = [trips[i] for i in np.random.default_rng(seed).permutation(len(trips))]
    return shuffled[len(trips) // 5 :], shuffled[: len(trips) // 5]


def calibrate(
    roads: Roads,
    trips: Sequence[FinishedTrip],
    given_kmh: Speeds | None = None,
    seed: int = 0,
    advance: Callable[[], None] = lambda: None,
) -> Calibration:
    """It starts from the imported streets, whatever factors the roads have."""
    streets = roads.streets
    given_kmh = np.full_like(streets.speed_kmh, np.nan) if given_kmh is None else given_kmh
    fitting, held_back = (part[:MAX_FITTED_TRIPS] for part in hold_back_a_fifth(trips, seed))
    groups, prior = link_groups(streets), typical_factors(streets)

    def indexed(by_link: Floats, by_hour: Floats) -> Roads:
        manifest = replace(roads.manifest, traffic="calibrated", hour_factors=by_hour.tolist())
        return index_streets(
            streets, _overlaid(Traffic.slowed(streets, by_link), given_kmh), manifest
        )

    before_s = predict_s(roads, held_back)
    one_factor = np.median([trip.duration_s for trip in fitting] / predict_s(roads, fitting))
    best, stiffness = roads, None
    by_link = prior
    for number in range(ROUNDS):
        drives = routed(best, fitting, given_kmh)
        stiffness = stiffness or _best_stiffness(drives, groups, prior)
        factors = fit_factors(drives, groups, prior, stiffness)
        by_link = factors.by_link if number == 0 else np.sqrt(by_link * factors.by_link)
        best = indexed(by_link, factors.by_hour)
        advance()

    real_s = np.array([trip.duration_s for trip in held_back])
    predictions = {
        "before": before_s,
        "one factor": one_factor * before_s,
        "calibrated": predict_s(best, held_back),
    }
    return Calibration(best, len(fitting), {k: np.abs(v - real_s) for k, v in predictions.items()})


def predict_s(roads: Roads, trips: Sequence[FinishedTrip]) -> Floats:
    return np.array(
        [
            roads.traffic_factor(trip.departure_s) * roads.map.cost(*_ends(roads, trip)).duration_s
            for trip in trips
        ]
    )


def routed(roads: Roads, trips: Sequence[FinishedTrip], given_kmh: Speeds) -> Drives:
    steps = [roads.map.steps(*_ends(roads, trip)) for trip in trips]
    trip_of = np.repeat(np.arange(len(trips)), [len(segments) for segments, _ in steps])
    segments, spent_s = (np.concatenate(column) for column in zip(*steps, strict=True))
    is_given = ~np.isnan(given_kmh[segments])
    free_s = spent_s * roads.traffic.speed_kmh[segments] / roads.streets.speed_kmh[segments]
    return Drives(
        free_s=sparse.csr_array(
            (free_s * ~is_given, (trip_of, segments // 2)),
            shape=(len(trips), len(roads.streets.way_id)),
        ),
        known_s=np.bincount(trip_of, spent_s * is_given, len(trips)).astype(np.float64),
        hours=np.array([hour_of_week(trip.departure_s, roads.zone) for trip in trips]),
        real_s=np.array([trip.duration_s for trip in trips]),
    )


def _best_stiffness(drives: Drives, groups: sparse.csr_array, prior: Floats) -> float:
    """By the error on a quarter of the fitting trips, which are in random order."""
    checking, fitting = (
        drives[rows] for rows in np.split(np.arange(len(drives.hours)), [len(drives.hours) // 4])
    )

    def error_s(stiffness: float) -> float:
        factors = fit_factors(fitting, groups, prior, stiffness)
        return float(np.abs(factors.predict_s(checking) - checking.real_s).mean())

    return min(_STIFFNESSES, key=error_s)


def _overlaid(traffic: Traffic, given_kmh: Speeds) -> Traffic:
    """A measured speed already holds the queues, so its turn takes the plain time."""
    is_given = ~np.isnan(given_kmh)
    return Traffic(
        np.where(is_given, given_kmh, traffic.speed_kmh),
        np.where(is_given, np.float32(1), traffic.turn_factor),
    )


def _ends(roads: Roads, trip: FinishedTrip) -> tuple[Anchor, Anchor]:
    return roads.snap(trip.origin, "origin"), roads.snap(trip.destination, "destination")
