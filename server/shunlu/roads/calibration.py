"""Gives a map real travel times, from finished trips and from a provider's speeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy import sparse

from shunlu._native import SnappedPoint
from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.journeys import journey_columns, start_time_column
from shunlu.roads.build import reindexed
from shunlu.roads.factor_fit import RoutedTrips, TrafficFactors, fit_factors
from shunlu.roads.factor_model import link_features, prior_factors
from shunlu.roads.network import DEFAULT_SNAP_RADIUS_M, Roads
from shunlu.roads.streets import Streets
from shunlu.roads.traffic import HOURS_A_WEEK, RoadTraffic, built_up_share, hour_of_week
from shunlu.tables import Column, Rows
from shunlu_kernels.earth import Floats

FINISHED_TRIP_COLUMNS = (
    *journey_columns("origin", "destination"),
    start_time_column("departure_time"),
    Column("arrival_time", "time", synonyms=("dropoff_time", "dropoff_datetime", "end_time")),
)
MIN_TRIPS = 50
MAX_TRAIN_TRIPS = 200_000
SHORTEST_S, LONGEST_S = 60, 120 * 60
# New factors change which roads are fastest, so the trips are routed and fitted again.
ROUNDS = 3
_L2_PENALTIES = (1.0, 3.0, 10.0, 30.0, 100.0)
_MAX_OVERRUN = 1.5

Speeds = NDArray[np.float32]


class FinishedTrip(NamedTuple):
    origin: Place
    destination: Place
    departure_s: float
    duration_s: float
    snap_radius_m: float = DEFAULT_SNAP_RADIUS_M


@dataclass(frozen=True)
class RoadCalibration:
    roads: Roads
    train_trips: int
    hours_with_trips: int
    errors_s: dict[str, Floats]
    """This holds the absolute error on each test trip, by method."""


def finished_trips(roads: Roads, rows: Rows, snap_radius_m: float) -> list[FinishedTrip]:
    def read(row: int) -> FinishedTrip:
        departure_s = rows.number("departure_time", row) or 0
        duration_s = (rows.number("arrival_time", row) or 0) - departure_s
        ends = rows.place("origin", row), rows.place("destination", row)
        return usable_trip(roads, FinishedTrip(*ends, departure_s, duration_s, snap_radius_m))

    return list(rows.each(read).values())


def usable_trip(roads: Roads, trip: FinishedTrip) -> FinishedTrip:
    if not SHORTEST_S <= trip.duration_s <= LONGEST_S:
        message = f"makes a trip of {trip.duration_s:,.0f} s, not of 1 to 120 minutes."
        raise InvalidInput("BAD_DURATION", message, "arrival_time")
    if roads.cost(*_ends(roads, trip), "destination").duration_s == 0:
        raise InvalidInput(
            "EMPTY_RIDE", "is the same point of the road as the origin.", "destination"
        )
    return trip


def with_speeds(roads: Roads, given_kmh: Speeds) -> Roads:
    """Applies a provider's speeds. All other roads, and the hours, keep their factors."""
    manifest = replace(roads.manifest, traffic="calibrated")
    return reindexed(roads, _overlaid(roads.streets, roads.traffic, given_kmh), manifest)


def train_test_split(trips: Sequence[FinishedTrip]) -> list[list[FinishedTrip]]:
    """Splits off a random fifth. A split by time would leave hours of the week untrained."""
    shuffled = [trips[i] for i in np.random.default_rng(0).permutation(len(trips))]
    return [shuffled[len(trips) // 5 :], shuffled[: len(trips) // 5]]


def calibrate(
    roads: Roads,
    trips: Sequence[FinishedTrip],
    given_kmh: Speeds | None = None,
    advance: Callable[[], None] = lambda: None,
) -> RoadCalibration:
    """Fits and tests new factors, starting from the imported streets whatever factors they have.

    A speed that an earlier run gave stays, unless `given_kmh` has another.
    """
    streets, earlier_kmh = roads.streets, _given_speeds(roads)
    given_kmh = (
        earlier_kmh if given_kmh is None else np.where(np.isnan(given_kmh), earlier_kmh, given_kmh)
    )
    train, test = (part[:MAX_TRAIN_TRIPS] for part in train_test_split(trips))
    hours = sorted({hour_of_week(trip.departure_s, roads.zone) for trip in train})
    drives, built_up = route_trips(roads, train), built_up_share(streets)
    features = link_features(streets, built_up, drives)
    prior = prior_factors(streets, built_up, drives, hours)
    fitted = fit_roads(roads, train, features, prior, given_kmh, advance)
    before_s = predict_s(roads, test)
    predictions = {
        "before": before_s,
        "one factor": best_single_factor(roads, train) * before_s,
        "calibrated": predict_s(fitted, test),
    }
    errors_s = {name: np.abs(s - actual_s(test)) for name, s in predictions.items()}
    return RoadCalibration(fitted, len(train), len(hours), errors_s)


def fit_roads(
    roads: Roads,
    trips: Sequence[FinishedTrip],
    features: sparse.csr_array,
    prior: TrafficFactors,
    given_kmh: Speeds | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Roads:
    """Fits the traffic factors to the trips, which must be in random order."""
    streets = roads.streets
    given_kmh = _no_speeds(roads) if given_kmh is None else given_kmh
    by_link, l2_penalty = prior.by_link, None
    for number in range(ROUNDS):
        drives = route_trips(roads, trips, given_kmh)
        l2_penalty = l2_penalty or _best_l2_penalty(drives, features, prior)
        factors = fit_factors(drives, features, prior, l2_penalty)
        # The update is damped, or the routes would oscillate between two sets of roads.
        by_link = factors.by_link if number == 0 else np.sqrt(by_link * factors.by_link)
        roads = reindexed(
            roads,
            _overlaid(streets, RoadTraffic.slowed(streets, by_link), given_kmh),
            replace(roads.manifest, traffic="calibrated", hour_factors=factors.by_hour.tolist()),
        )
        advance()
    return roads


def best_single_factor(roads: Roads, trips: Sequence[FinishedTrip]) -> float:
    """Returns the single factor with the least absolute error, which is a weighted median."""
    times_s = predict_s(roads, trips)
    return float(
        np.quantile(actual_s(trips) / times_s, 0.5, weights=times_s, method="inverted_cdf")
    )


def actual_s(trips: Sequence[FinishedTrip]) -> Floats:
    return np.array([trip.duration_s for trip in trips])


def predict_s(roads: Roads, trips: Sequence[FinishedTrip]) -> Floats:
    return np.array(
        [
            roads.drive_s(trip.departure_s, roads.map.cost(*_ends(roads, trip)).duration_s)
            for trip in trips
        ]
    )


def route_trips(
    roads: Roads, trips: Sequence[FinishedTrip], given_kmh: Speeds | None = None
) -> RoutedTrips:
    given_kmh = _no_speeds(roads) if given_kmh is None else given_kmh
    steps = [roads.map.steps(*_ends(roads, trip)) for trip in trips]
    trip_of = np.repeat(np.arange(len(trips)), [len(segments) for segments, _ in steps])
    segments, spent_s = (np.concatenate(column) for column in zip(*steps, strict=True))
    is_given = ~np.isnan(given_kmh[segments])
    free_s = spent_s * roads.traffic.speed_kmh[segments] / roads.streets.speed_kmh[segments]
    return RoutedTrips(
        free_s=sparse.csr_array(
            (free_s * ~is_given, (trip_of, segments // 2)),
            shape=(len(trips), len(roads.streets.way_id)),
        ),
        known_s=np.bincount(trip_of, spent_s * is_given, len(trips)).astype(np.float64),
        hour_shares=_hour_shares(roads, trips, np.bincount(trip_of, spent_s, len(trips)).tolist()),
        actual_s=actual_s(trips),
    )


def _hour_shares(
    roads: Roads, trips: Sequence[FinishedTrip], map_s: Sequence[float]
) -> sparse.csr_array:
    """Splits each trip's time among the hours of the week that it spans."""
    rows, hours, shares = [], [], []
    for row, trip in enumerate(trips):
        # A taximeter left running says nothing of the hours after the drive.
        longest_s = _MAX_OVERRUN * roads.drive_s(trip.departure_s, map_s[row])
        span_s = min(trip.duration_s, max(longest_s, SHORTEST_S))
        time_s, arrival_s = trip.departure_s, trip.departure_s + span_s
        while time_s < arrival_s:
            whole_s = math.floor(time_s)
            local = datetime.fromtimestamp(whole_s, roads.zone)
            until_s = min(whole_s + 3600 - 60 * local.minute - local.second, arrival_s)
            rows.append(row)
            hours.append(hour_of_week(whole_s, roads.zone))
            shares.append((until_s - time_s) / span_s)
            time_s = until_s
    return sparse.csr_array((shares, (rows, hours)), shape=(len(trips), HOURS_A_WEEK))


def _best_l2_penalty(
    drives: RoutedTrips, features: sparse.csr_array, prior: TrafficFactors
) -> float:
    """Picks the strongest regularisation within a standard error of the best, on validation trips.

    The error hardly changes, but weak regularisation gives wild speeds to little-used roads.
    """
    validation, train = (
        drives[rows] for rows in np.split(np.arange(len(drives)), [len(drives) // 4])
    )
    fits = (fit_factors(train, features, prior, l2_penalty) for l2_penalty in _L2_PENALTIES)
    errors_s = np.abs([factors.predict_s(validation) - validation.actual_s for factors in fits])
    excess_s = errors_s - errors_s[errors_s.mean(axis=1).argmin()]
    is_as_good = excess_s.mean(axis=1) <= excess_s.std(axis=1) / np.sqrt(len(validation))
    return float(np.max(_L2_PENALTIES, where=is_as_good, initial=0))


def _no_speeds(roads: Roads) -> Speeds:
    return np.full_like(roads.streets.speed_kmh, np.nan)


def _given_speeds(roads: Roads) -> Speeds:
    """Finds what `_overlaid` has set: a factor changes a segment's speed and its turns alike."""
    traffic = roads.traffic
    is_given = (traffic.turn_factor == 1) & (traffic.speed_kmh != roads.streets.speed_kmh)
    return np.where(is_given, traffic.speed_kmh, _no_speeds(roads))


def _overlaid(streets: Streets, traffic: RoadTraffic, given_kmh: Speeds) -> RoadTraffic:
    """Overlays measured speeds. They already include queues, so their turns take free-flow time."""
    is_given = ~np.isnan(given_kmh)
    # One that equals the way's own differs in its last bit, so that `_given_speeds` finds it.
    is_own = given_kmh == streets.speed_kmh
    given_kmh = np.where(is_own, np.nextafter(given_kmh, np.float32(np.inf)), given_kmh)
    return RoadTraffic(
        np.where(is_given, given_kmh, traffic.speed_kmh),
        np.where(is_given, np.float32(1), traffic.turn_factor),
    )


def _ends(roads: Roads, trip: FinishedTrip) -> tuple[SnappedPoint, SnappedPoint]:
    origin = roads.snap(trip.origin, "origin", trip.snap_radius_m)
    return origin, roads.snap(trip.destination, "destination", trip.snap_radius_m)
