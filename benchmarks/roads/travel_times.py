"""Travel times against real taxi trips, and the typical factors that those trips give.

Run as `python -m benchmarks.roads.travel_times DATA`. A random fifth of each city's trips is the
test set.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from scipy import optimize, stats

from benchmarks.workload import data_folder, free_flow_roads, real_rides
from shunlu.errors import InvalidInput, attempt
from shunlu.learning.bootstrap import bootstrap_mean
from shunlu.roads import calibration, traffic
from shunlu.roads.build import index_streets
from shunlu.roads.calibration import FinishedTrip, actual_s, predict_s
from shunlu.roads.factor_fit import RoutedTrips, TrafficFactors
from shunlu.roads.network import Roads
from shunlu.roads.traffic import BUILT_UP_FACTORS, HOURS_A_WEEK, OPEN_ROAD_FACTOR, TYPICAL_WEEK
from shunlu_kernels.earth import Floats

NIGHT, MIDDAY = slice(0, 6), slice(10, 16)
# The hour's factor also applies to open roads, which are assumed to vary less than a city's.
DAMPING_EXPONENT = 2 / 3
L2_PENALTY = 0.01
MAX_FACTOR = 5


@dataclass(frozen=True)
class City:
    name: str
    free_flow: Roads
    built_up: Floats
    trips: list[FinishedTrip]
    train: list[FinishedTrip]
    test: list[FinishedTrip]

    def slowed(self, by_class: Mapping[str, float]) -> Roads:
        streets = self.free_flow.streets
        by_link = traffic.blended_factors(streets, self.built_up, by_class)
        manifest = replace(self.free_flow.manifest, hour_factors=list(TYPICAL_WEEK))
        return index_streets(streets, traffic.RoadTraffic.slowed(streets, by_link), manifest)


def load_city(data: Path, name: str) -> City:
    roads = Roads.load(free_flow_roads(data, name))
    rides = (FinishedTrip(r.start, r.end, r.start_s, r.duration_s) for r in real_rides(data, name))
    checked = (attempt(calibration.usable_trip, roads, r) for r in rides)
    trips = [trip for trip in checked if not isinstance(trip, InvalidInput)]
    return City(
        name,
        roads,
        traffic.built_up_share(roads.streets),
        trips,
        *calibration.train_test_split(trips),
    )


def class_factors(cities: Sequence[City]) -> dict[str, float]:
    """Fits the built-up factors under the typical week. Each city counts alike."""
    logs = np.full(len(BUILT_UP_FACTORS), np.log(OPEN_ROAD_FACTOR))
    # A class faster than an open road would be faster than free flow at night.
    bounds = [(least, np.log(MAX_FACTOR)) for least in logs]
    for number in range(calibration.ROUNDS):
        routed = [(c, calibration.route_trips(c.slowed(_by_class(logs)), c.train)) for c in cities]
        best = optimize.minimize(_loss, logs, (routed,), bounds=bounds).x
        # As in calibration, the update is damped, since the routes follow the factors.
        logs = best if number == 0 else (logs + best) / 2
    return _by_class(logs)


def _loss(logs: Floats, routed: Sequence[tuple[City, RoutedTrips]]) -> float:
    """Returns the relative absolute error, and a penalty that draws a rare class to the others."""
    errors = []
    for city, drives in routed:
        by_link = traffic.blended_factors(city.free_flow.streets, city.built_up, _by_class(logs))
        predicted_s = TrafficFactors(by_link, np.array(TYPICAL_WEEK)).predict_s(drives)
        errors.append(np.abs(predicted_s - drives.actual_s).sum() / drives.actual_s.sum())
    return float(np.mean(errors) + L2_PENALTY * logs.var())


def _by_class(logs: Floats) -> dict[str, float]:
    return dict(zip(BUILT_UP_FACTORS, np.exp(logs).tolist(), strict=True))


def hour_factors(city: City, typical: Roads) -> Floats:
    """Returns the best factor for each hour of the day, or NaN for one without trips."""
    flat = Roads(replace(typical.manifest, hour_factors=[1.0] * HOURS_A_WEEK), typical.arrays)
    factors = np.full(24, np.nan)
    hours = [traffic.hour_of_week(trip.departure_s, flat.zone) % 24 for trip in city.train]
    for hour in set(hours):
        trips = [trip for trip, own in zip(city.train, hours, strict=True) if own == hour]
        factors[hour] = calibration.best_single_factor(flat, trips)
    return factors / stats.gmean(factors[MIDDAY], nan_policy="omit")


def typical_weekday(measured: Floats) -> Floats:
    """Smooths a city's hours, levels the night, and damps the whole day towards midday."""
    logs = np.log(measured)
    logs = (np.roll(logs, 1) + 2 * logs + np.roll(logs, -1)) / 4
    logs[NIGHT] = logs[NIGHT].mean()
    weekday: Floats = np.exp(DAMPING_EXPONENT * (logs - logs[MIDDAY].mean()))
    return weekday


def print_table(title: str, columns: Sequence[object], rows: Mapping[str, Floats]) -> None:
    width = 1 + max(4, *(len(str(column)) for column in columns))
    print(f"\n{title:18}" + "".join(f"{column:>{width}}" for column in columns))
    for name, factors in rows.items():
        print(f"{name:18}" + "".join(f"{factor:{width}.2f}" for factor in factors))


def print_errors(city: City, typical: Roads, other_name: str, other: Mapping[str, float]) -> None:
    factor = calibration.best_single_factor(city.free_flow, city.train)
    free_s, truth_s = predict_s(city.free_flow, city.test), actual_s(city.test)
    one_factor_s = np.abs(factor * free_s - truth_s)
    # As `roads calibrate` does it, which has the same test set.
    calibrated = calibration.calibrate(typical, city.trips).errors_s
    abroad_s = predict_s(city.slowed(other), city.test)
    errors_s = {
        "free flow": np.abs(free_s - truth_s),
        f"class factors of {other_name} alone": np.abs(abroad_s - truth_s),
        "typical factors (from both cities)": calibrated["before"],
        f"one factor ({factor:.2f})": one_factor_s,
        "calibrated": calibrated["calibrated"],
        "calibrated less one factor, paired": calibrated["calibrated"] - one_factor_s,
    }
    print(
        f"\n{city.name}: {len(city.train):,} training trips, {len(truth_s):,} test trips, "
        f"of {truth_s.mean():.0f} s on average. Mean absolute error, 95% confidence interval:"
    )
    for name, values in errors_s.items():
        print(f"  {name:36}{bootstrap_mean(values):.0f} s")


def main(data: Path) -> None:
    cities = [load_city(data, name) for name in ("manhattan", "porto")]
    own = {city.name: class_factors([city]) for city in cities}
    rows = {**own, "both": class_factors(cities), "in roads build": BUILT_UP_FACTORS}
    by_class = {name: np.array(list(factors.values())) for name, factors in rows.items()}
    print_table("Built-up factors", list(BUILT_UP_FACTORS), by_class)

    typical = {city.name: city.slowed(BUILT_UP_FACTORS) for city in cities}
    by_hour = {city.name: hour_factors(city, typical[city.name]) for city in cities}
    by_hour["weekday, by porto"] = typical_weekday(by_hour["porto"])
    by_hour["in roads build"] = np.array(traffic.WEEKDAY_FACTORS)
    print_table("Hour factors", range(24), by_hour)

    for city, other in zip(cities, reversed(cities), strict=True):
        print_errors(city, typical[city.name], other.name, own[other.name])


if __name__ == "__main__":
    main(data_folder(__doc__))
