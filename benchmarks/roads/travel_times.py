"""Travel times against real taxi trips, and the typical factors that those trips give.

Run as `python -m benchmarks.roads.travel_times DATA`. A random fifth of each city's trips is the
test set.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.workload import data_folder, free_flow_roads, real_rides
from shunlu.errors import InvalidInput, attempt
from shunlu.learning.bootstrap import bootstrap_mean
from shunlu.roads import calibration
from shunlu.roads.build import index_streets
from shunlu.roads.calibration import FinishedTrip, actual_s, predict_s
from shunlu.roads.factor_fit import link_groups
from shunlu.roads.network import DEFAULT_SNAP_RADIUS_M, Roads
from shunlu.roads.streets import ROAD_CLASSES
from shunlu.roads.traffic import TYPICAL_FACTORS, RoadTraffic
from shunlu_kernels.earth import Floats


@dataclass(frozen=True)
class City:
    name: str
    free_flow: Roads
    trips: list[FinishedTrip]
    train: list[FinishedTrip]
    test: list[FinishedTrip]

    def slowed(self, by_class: Floats) -> Roads:
        streets = self.free_flow.streets
        traffic = RoadTraffic.slowed(streets, by_class[streets.road_class])
        return index_streets(streets, traffic, self.free_flow.manifest)


def load_city(data: Path, name: str) -> City:
    roads = Roads.load(free_flow_roads(data, name))
    rides = (FinishedTrip(r.start, r.end, r.start_s, r.duration_s) for r in real_rides(data, name))
    checked = (attempt(calibration.usable_trip, roads, r, DEFAULT_SNAP_RADIUS_M) for r in rides)
    trips = [trip for trip in checked if not isinstance(trip, InvalidInput)]
    return City(name, roads, trips, *calibration.train_test_split(trips))


def class_factors(city: City) -> Floats:
    """Fits a factor for each road class from free flow, with no areas, and drops the hours'."""
    streets = city.free_flow.streets
    groups, ones = link_groups(streets, resolutions=()), np.ones(len(streets.way_id))
    by_link = calibration.fit_roads(city.free_flow, city.train, groups, ones).traffic.turn_factor
    by_class = np.full(len(ROAD_CLASSES), np.nan)
    by_class[streets.road_class] = by_link[::2]
    # A rare class can come out faster than on empty roads, which would draw routes to car parks.
    return np.maximum(by_class, 1)


def print_factors(own: dict[str, Floats]) -> None:
    rows = {
        **own,
        "geometric mean": np.exp(np.log(list(own.values())).mean(axis=0)),
        "in roads build": [TYPICAL_FACTORS[name] for name in ROAD_CLASSES],
    }
    print(f"{'Factors by class':16}" + "".join(f"{name:>10}" for name in ROAD_CLASSES))
    for name, factors in rows.items():
        print(f"{name:16}" + "".join(f"{factor:10.2f}" for factor in factors))


def print_errors(city: City, other_name: str, other_factors: Floats) -> None:
    typical = city.slowed(np.array([TYPICAL_FACTORS[name] for name in ROAD_CLASSES]))
    factor = calibration.best_single_factor(city.free_flow, city.train)
    free_s, truth_s = predict_s(city.free_flow, city.test), actual_s(city.test)
    one_factor_s = np.abs(factor * free_s - truth_s)
    # As `roads calibrate` does it, which has the same test set.
    calibrated = calibration.calibrate(typical, city.trips).errors_s
    abroad_s = predict_s(city.slowed(other_factors), city.test)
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
    own = {city.name: class_factors(city) for city in cities}
    print_factors(own)
    for city, other in zip(cities, reversed(cities), strict=True):
        print_errors(city, other.name, own[other.name])


if __name__ == "__main__":
    main(data_folder(__doc__))
