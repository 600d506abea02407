"""Merges, filters and compresses one trip's GPS points, from all its phones, in time order."""

import math

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.earth import Floats
from shunlu_kernels.jit import brief_kernel

Rows = NDArray[np.void]

# The units are milliseconds since the trip's start, and millionths of a degree.
STORED_POINT = np.dtype([("ms", "<i4"), ("lat_e6", "<i4"), ("lng_e6", "<i4"), ("phone", "u1")])
# An accuracy of 0 is unknown. A coarse one comes from Wi-Fi or cell towers, and not from the sky.
POINT = np.dtype([*STORED_POINT.descr, ("accuracy_m", "<u2")])
COARSE_M = 100
DRIVER, MAX_PHONES = 0, 16
SLOT_MS = 5000
UNCHANGED = 2**31

# A fix is in metres east and north of the trip's centre, with the outlier filter's flags.
FIX = np.dtype([("x", "f8"), ("y", "f8"), ("is_jump", "?"), ("is_restart", "?")], align=True)
METRES_A_DEGREE = 111_195.0
_TOP_SPEED_MPS, _NOISE_M = 55.0, 50.0
# This many points that agree with each other outvote the one before them.
_OUTVOTING = 3


@brief_kernel
def merge(kept: Rows, arrived: Rows) -> tuple[Rows, int]:
    """Returns each phone's first point in each slot, and the earliest time that has changed.

    Both inputs are sorted. Taking the first is a minimum, so neither repeats nor the order of the
    batches can affect the result.
    """
    merged = np.empty(len(kept) + len(arrived), POINT)
    last_slot = np.full(MAX_PHONES, -UNCHANGED)
    i = j = count = 0
    changed_ms = UNCHANGED
    while i < len(kept) or j < len(arrived):
        is_new = i == len(kept) or (j < len(arrived) and _rank(arrived[j]) < _rank(kept[i]))
        point = arrived[j] if is_new else kept[i]
        i, j = i + (not is_new), j + is_new
        if point["ms"] // SLOT_MS != last_slot[point["phone"]]:
            last_slot[point["phone"]] = point["ms"] // SLOT_MS
            merged[count] = point
            count += 1
            if is_new:
                changed_ms = min(changed_ms, point["ms"])
    return merged[:count].copy(), changed_ms


@brief_kernel
def _rank(point: np.void) -> tuple[int, bool, int, int, int]:
    # Riders' numbers are left out, since they depend on who reported first.
    is_rider = point["phone"] != DRIVER
    return point["ms"], is_rider, point["lat_e6"], point["lng_e6"], point["accuracy_m"]


@brief_kernel
def project(lat: float, lng: float, centre: tuple[float, float, float]) -> tuple[float, float]:
    """Projects to local metres. `centre` is a latitude, a longitude and the latitude's cosine."""
    east_deg = lng - centre[1]
    if abs(east_deg) > 180:
        east_deg -= math.copysign(360, east_deg)
    return east_deg * centre[2] * METRES_A_DEGREE, (lat - centre[0]) * METRES_A_DEGREE


@brief_kernel
def locate(points: Rows, centre: tuple[float, float, float]) -> Rows:
    """Gives each point a fix. A jump is further from the last valid point than a car could get."""
    fixes = np.zeros(len(points), FIX)
    valid, previous = np.full(MAX_PHONES, -1), np.full(MAX_PHONES, -1)
    agreeing = np.zeros(MAX_PHONES, np.int64)
    for i in range(len(points)):
        phone, fix = points[i]["phone"], fixes[i]
        fix["x"], fix["y"] = project(points[i]["lat_e6"] / 1e6, points[i]["lng_e6"] / 1e6, centre)
        if valid[phone] >= 0 and not _can_reach(points, fixes, valid[phone], i):
            agrees = _can_reach(points, fixes, previous[phone], i)
            agreeing[phone] = agreeing[phone] + 1 if agrees else 1
            fix["is_restart"] = agreeing[phone] >= _OUTVOTING
            fix["is_jump"] = not fix["is_restart"]
        if not fix["is_jump"]:
            valid[phone], agreeing[phone] = i, 0
        previous[phone] = i
    return fixes


@brief_kernel
def _can_reach(points: Rows, fixes: Rows, start: int, end: int) -> bool:
    reach_m = _NOISE_M + _TOP_SPEED_MPS * (points[end]["ms"] - points[start]["ms"]) / 1000
    errors_m = int(points[start]["accuracy_m"]) + points[end]["accuracy_m"]
    return bool(between_m(fixes[start], fixes[end]) <= reach_m + errors_m)


@brief_kernel
def between_m(a: np.void, b: np.void) -> float:
    return math.sqrt((a["x"] - b["x"]) ** 2 + (a["y"] - b["y"]) ** 2)


@brief_kernel
def from_segment_m(
    x: float, y: float, start: tuple[float, float], end: tuple[float, float]
) -> float:
    east, north = end[0] - start[0], end[1] - start[1]
    x, y, squared = x - start[0], y - start[1], east**2 + north**2
    share = min(max((x * east + y * north) / squared, 0.0), 1.0) if squared else 0.0
    return math.sqrt((x - share * east) ** 2 + (y - share * north) ** 2)


@brief_kernel
def from_line_m(x: float, y: float, line: Floats, centre: tuple[float, float, float]) -> float:
    """`line` has two or more rows of (lat, lng)."""
    nearest_m, start = math.inf, project(line[0, 0], line[0, 1], centre)
    for i in range(1, len(line)):
        end = project(line[i, 0], line[i, 1], centre)
        nearest_m, start = min(nearest_m, from_segment_m(x, y, start, end)), end
    return nearest_m


@brief_kernel
def compress_in_time(track: Rows, tolerance_m: float) -> NDArray[np.int64]:
    """Returns the indices to keep of one phone's points, in O(n log n) time.

    The error is the synchronised Euclidean distance: the path interpolated in time is within the
    tolerance of every point. So a standstill keeps its duration, which a shape alone would lose.
    """
    kept = np.zeros(len(track), np.int64)
    count = min(1, len(track))
    while count and kept[count - 1] < len(track) - 1:
        start = kept[count - 1]
        good, bad = start + 1, len(track)
        while bad - good > 1:
            end = min(2 * good - start, bad - 1) if bad == len(track) else (good + bad) // 2
            if _keeps_pace(track, start, end, tolerance_m):
                good = end
            else:
                bad = end
        kept[count] = good
        count += 1
    return kept[:count].copy()


@brief_kernel
def _keeps_pace(track: Rows, start: int, end: int, tolerance_m: float) -> bool:
    first, last = track[start], track[end]
    lat = first["lat_e6"] / 1e6
    centre = lat, first["lng_e6"] / 1e6, math.cos(math.radians(lat))
    end_x, end_y = project(last["lat_e6"] / 1e6, last["lng_e6"] / 1e6, centre)
    for point in track[start + 1 : end]:
        share = (point["ms"] - first["ms"]) / (last["ms"] - first["ms"])
        x, y = project(point["lat_e6"] / 1e6, point["lng_e6"] / 1e6, centre)
        if (x - share * end_x) ** 2 + (y - share * end_y) ** 2 > tolerance_m**2:
            return False
    return True
