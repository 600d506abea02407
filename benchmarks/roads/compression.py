"""Compression of the Chicago shuttle traces, against shapely's Douglas-Peucker.

Run as `python -m benchmarks.roads.compression DATA_FOLDER`.
"""

import argparse
import timeit
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from shunlu_kernels.compression import compress
from shunlu_kernels.earth import Floats

TOLERANCE_M = 10.0
ROUNDS = 15


@dataclass(frozen=True)
class Trace:
    lat_lng: Floats
    utm_m: Floats  # The publisher's projection, which shares no arithmetic with ours.


def read_traces(path: Path) -> list[Trace]:
    rows = np.loadtxt(path, delimiter=",", skiprows=1)  # trip_id, t, lat, lon, x, y
    trips = np.split(rows, np.flatnonzero(np.diff(rows[:, 0])) + 1)
    return [Trace(trip[:, 2:4].copy(), trip[:, 4:6].copy()) for trip in trips]


def furthest_m(points_m: Floats, line_m: Floats) -> float:
    return float(np.max(shapely.distance(shapely.points(points_m), shapely.LineString(line_m))))


def report(name: str, traces: list[Trace], lines_m: list[Floats], time_s: float) -> None:
    gone = 1 - sum(map(len, lines_m)) / sum(len(trace.utm_m) for trace in traces)
    error_m = max(map(furthest_m, (trace.utm_m for trace in traces), lines_m))
    print(f"{name:8} {gone:.2%} of points gone, furthest {error_m:.3f} m, {time_s * 1e3:.1f} ms")


def main(data_folder: Path) -> None:
    traces = read_traces(data_folder / "chicago" / "traces.csv.gz")
    geometries = np.array([shapely.LineString(trace.utm_m) for trace in traces])

    def ours() -> list[object]:
        return [compress(trace.lat_lng, TOLERANCE_M) for trace in traces]

    def theirs() -> object:
        return shapely.simplify(geometries, TOLERANCE_M, preserve_topology=False)

    our_lines_m = [trace.utm_m[compress(trace.lat_lng, TOLERANCE_M)] for trace in traces]
    simplified = shapely.simplify(geometries, TOLERANCE_M, preserve_topology=False)
    their_lines_m = [shapely.get_coordinates(line) for line in simplified]
    # The runs are interleaved, so that a busy moment on the machine slows both.
    times_s = [[timeit.timeit(run, number=1) for run in (ours, theirs)] for _ in range(ROUNDS)]
    our_s, their_s = np.median(times_s, axis=0)

    points = sum(len(trace.lat_lng) for trace in traces)
    print(f"{len(traces)} traces, {points:,} points, {TOLERANCE_M:g} m, median of {ROUNDS} rounds")
    report("shunlu", traces, our_lines_m, our_s)
    report("shapely", traces, their_lines_m, their_s)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    main(parser.parse_args().data_folder)
