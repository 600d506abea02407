"""Finds where a car stood too long. Medians decide, so that drift and jumps hide no stand."""

import math

import numpy as np

from shunlu_kernels.jit import brief_kernel
from shunlu_kernels.trace_points import COARSE_M, Rows, between_m

# These are the windows in which a stand began, became too long, and ended (or ONGOING_STAND).
Stand = tuple[int, int, int]
ONGOING_STAND = -1

# A cluster is the median place of some windows, and the radius that allows for their noise.
_Cluster = tuple[float, float, float]
_NOISE_RADII, _WIDEST_RADII, DRIVEN_OFF_RADII = 3.0, 2, 4
_INLIER_SHARE = 0.75
_EXCURSION_MS = 60_000
_END_WINDOWS, _ROLLING_WINDOWS = 5, 2
_CRAWL_MS, _CRAWL_M, _CREPT_M = 120_000, 180.0, 25.0
_PLANNED_MARGIN_M = 15.0


@brief_kernel
def stands(
    windows: Rows,
    stops: Rows,
    stand_s: float,
    stand_in_jam_s: float,
    radius_m: float,
    stop_radius_m: float,
) -> list[Stand]:
    """Slides a span of `stand_s` over the windows, and tests whether it is one cluster."""
    found = [(0, 0, 0) for _ in range(0)]
    first = earliest = k = 0
    while (k := k + 1) < len(windows):
        while windows[k]["ms"] - windows[first + 1]["ms"] >= 1000 * stand_s:
            first += 1
        if first < earliest or windows[k]["ms"] - windows[first]["ms"] < 1000 * stand_s:
            continue
        reach_m = windows[first]["accuracy_m"] + windows[k]["accuracy_m"]
        if between_m(windows[first], windows[k]) > 2 * _WIDEST_RADII * radius_m + reach_m:
            continue
        cluster = _cluster_of(windows[first : k + 1], radius_m)
        if not _is_standing(windows[first : k + 1], cluster):
            continue
        start = _furthest_inside(windows, first, earliest - 1, cluster)
        # The car may still be rolling to a halt at the edge of the cluster.
        for _ in range(min(_ROLLING_WINDOWS, k - start - 1)):
            start += not _is_inside(windows[start], (*cluster[:2], cluster[2] / 2))
        if is_planned(windows[start : k + 1], stops, cluster[0], cluster[1], stop_radius_m):
            k = _furthest_inside(windows, k, len(windows), cluster)
            continue
        limit_s = stand_in_jam_s if _may_be_jam(windows, start, k) else stand_s
        if windows[k]["ms"] - windows[start]["ms"] >= 1000 * max(limit_s, stand_s):
            end = _driven_off(windows, k, (cluster[0], cluster[1], DRIVEN_OFF_RADII * radius_m))
            found.append((start, k, end))
            if end == ONGOING_STAND:
                break
            k = earliest = end
    return found


@brief_kernel
def _cluster_of(span: Rows, radius_m: float) -> _Cluster:
    x, y = _median_place(span)
    noise_m = np.median(np.hypot(span["x"] - x, span["y"] - y))
    return x, y, min(max(radius_m, _NOISE_RADII * noise_m), _WIDEST_RADII * radius_m)


@brief_kernel
def _median_place(span: Rows) -> tuple[float, float]:
    return float(np.median(span["x"])), float(np.median(span["y"]))


@brief_kernel
def _is_inside(window: np.void, cluster: _Cluster) -> bool:
    x, y, radius_m = cluster
    return bool(math.hypot(window["x"] - x, window["y"] - y) <= radius_m + window["accuracy_m"])


@brief_kernel
def _is_standing(span: Rows, cluster: _Cluster) -> bool:
    inliers = 0
    for window in span:
        inliers += _is_inside(window, cluster)
    has_ends = _is_inside(span[0], cluster) and _is_inside(span[-1], cluster)
    return has_ends and inliers >= _INLIER_SHARE * len(span)


@brief_kernel
def _furthest_inside(windows: Rows, start: int, end: int, cluster: _Cluster) -> int:
    """Walks from `start` towards `end`, which it excludes, and passes over short excursions."""
    inside, step = start, 1 if end > start else -1
    for k in range(start + step, end, step):
        if _is_inside(windows[k], cluster):
            inside = k
        elif abs(windows[k]["ms"] - windows[inside]["ms"]) >= _EXCURSION_MS:
            break
    return inside


@brief_kernel
def is_planned(stand: Rows, stops: Rows, x: float, y: float, stop_radius_m: float) -> bool:
    """Looks among the stops of every plan that was in force during the stand."""
    for stop in stops[stops[stand[0]["stop"]]["first"] : stops[stand[-1]["stop"]]["last"] + 1]:
        if math.hypot(stop["x"] - x, stop["y"] - y) <= stop_radius_m + _PLANNED_MARGIN_M:
            return True
    return False


@brief_kernel
def _may_be_jam(windows: Rows, start: int, k: int) -> bool:
    """A car joins a jam at a crawl, and then creeps. Coarse fixes cannot show that it does not."""
    before = start
    while before and windows[start]["ms"] - windows[before]["ms"] < _CRAWL_MS:
        before -= 1
    stand = windows[start : k + 1]
    (x, y), (last_x, last_y) = (
        _median_place(stand[:_END_WINDOWS]),
        _median_place(stand[-_END_WINDOWS:]),
    )
    return bool(
        between_m(windows[before], windows[start]) <= _CRAWL_M
        or math.hypot(last_x - x, last_y - y) > _CREPT_M
        or np.median(stand["accuracy_m"]) > COARSE_M
    )


@brief_kernel
def _driven_off(windows: Rows, start: int, cluster: _Cluster) -> int:
    """One stray fix does not end a stand."""
    for k in range(start, len(windows) - 1):
        if not (_is_inside(windows[k], cluster) or _is_inside(windows[k + 1], cluster)):
            return k
    return ONGOING_STAND
