"""Free-flow durations and distances against OSRM's answers on three maps.

Run as `python -m benchmarks.roads.osrm_agreement DATA`.
"""

import math
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.workload import data_folder, free_flow_roads
from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.roads.network import Roads
from shunlu_kernels.earth import Floats

CITIES = ("manhattan", "heidelberg", "porto")


def relative_errors(roads: Roads, answers: Path) -> Floats:
    """Returns signed errors of (duration, distance). A pair that we cannot route is infinite."""

    def ours(pair: list[float]) -> tuple[float, float]:
        try:
            start, end = (roads.snap(Place(*at), "place") for at in (pair[:2], pair[2:]))
            cost = roads.cost(start, end, "place")
        except InvalidInput:
            return math.inf, math.inf
        return cost.duration_s, cost.distance_m

    rows = np.loadtxt(answers, delimiter=",", skiprows=1)
    return np.array([ours(pair) for pair in rows[:, :4].tolist()]) / rows[:, 4:] - 1


def percentile(errors: Floats, share: float) -> str:
    """Formats a quantile with its 95% confidence interval, from order statistics."""
    low, high = stats.quantile_test(errors, p=share).confidence_interval()
    return f"{np.quantile(errors, share, method='higher'):.2%} ({low:.2%} to {high:.2%})"


def main(data: Path) -> None:
    print("Absolute error against OSRM, with 95% confidence intervals. No route counts as a miss.")
    for city in CITIES:
        roads = Roads.load(free_flow_roads(data, city))
        errors = relative_errors(roads, data / "osrm" / f"{city}.csv")
        print(f"{city}: {len(errors)} pairs, {np.isinf(errors[:, 0]).sum()} with no route")
        for name, signed in zip(("duration", "distance"), errors.T, strict=True):
            median, tail = (percentile(np.abs(signed), share) for share in (0.5, 0.9))
            print(f"  {name}  median {median}, 90th percentile {tail}")


if __name__ == "__main__":
    main(data_folder(__doc__))
