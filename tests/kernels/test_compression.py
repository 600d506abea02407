import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.roads.compression import furthest_m, read_traces
from shunlu_kernels import compression
from shunlu_kernels.compression import compress
from shunlu_kernels.earth import to_space
from tests.real_data import real_data

DEGREE_M = 111_320


def trace(east_m, north_m=0.0, *, lat=0.0, lng=0.0):
    east_m, north_m = np.broadcast_arrays(east_m, north_m)
    lngs = lng + east_m / (DEGREE_M * np.cos(np.radians(lat)))
    return np.column_stack([lat + north_m / DEGREE_M, (lngs + 180) % 360 - 180])


def seen_from_above_m(lat_lng):
    """The points on the plane that touches the Earth at the first of them."""
    lat, lng = np.radians(lat_lng[0])
    east = [-np.sin(lng), np.cos(lng), 0]
    north = [-np.sin(lat) * np.cos(lng), -np.sin(lat) * np.sin(lng), np.cos(lat)]
    return to_space(lat_lng) @ np.transpose([east, north])


@pytest.mark.parametrize("count", [0, 1, 2])
def test_the_shortest_traces_are_kept_whole(count):
    kept = compress(np.zeros((count, 2)), 10.0)
    assert kept.dtype == np.int64
    assert kept.tolist() == list(range(count))


@pytest.mark.parametrize(("aside_m", "kept"), [(9.8, [0, 2]), (10.2, [0, 1, 2])])
def test_a_bend_stays_if_it_is_beyond_the_tolerance(aside_m, kept):
    assert compress(trace([0, 100, 200], [0, aside_m, 0]), 10.0).tolist() == kept
    assert compress(trace([0, aside_m, 0], [0, 100, 200], lat=60), 10.0).tolist() == kept


@pytest.mark.parametrize("turns_km", [[0, 2, 1], [0, 2, 1, 3], [0, 2, 0], [1, 0, 2]])
@pytest.mark.parametrize("points_per_leg", [1, 25])
def test_turns_along_a_straight_line_are_kept(turns_km, points_per_leg):
    turns = np.arange(len(turns_km)) * points_per_leg
    east_m = np.interp(np.arange(turns[-1] + 1), turns, turns_km) * 1000
    assert compress(trace(east_m), 10.0).tolist() == turns.tolist()


def test_repeated_points():
    assert compress(trace([5] * 50), 10.0).tolist() == [0, 49]
    assert compress(trace([0, 0, 0, 500, 500, 0, 0]), 10.0).tolist() == [0, 4, 6]


def test_a_straight_road_across_the_180th_meridian():
    road = trace(np.linspace(-500, 500, 101), lat=-16.8, lng=180)
    assert compress(road, 10.0).tolist() == [0, 100]


@pytest.mark.parametrize("north_m", [0, 30_000, -30_000])
def test_a_long_road_that_is_straight_only_in_degrees(north_m):
    road = trace(np.linspace(0, 50_000, 500), np.linspace(0, north_m, 500), lat=65)
    flat_m = seen_from_above_m(road)
    assert furthest_m(flat_m, flat_m[[0, -1]]) > 100
    assert furthest_m(flat_m, flat_m[compress(road, 10.0)]) <= 10


@given(
    seed=st.integers(0, 2**32),
    lat=st.sampled_from([0, 41.9, -70, 89.5]),
    lng=st.sampled_from([0, 116.4, 180]),
    tolerance_m=st.floats(0.1, 100),
)
def test_no_point_is_beyond_the_tolerance(seed, lat, lng, tolerance_m):
    random = np.random.default_rng(seed)
    heading = np.cumsum(random.normal(0, 0.3, 300))
    steps_m = random.choice([0, 5, 40, -20], 300) * [np.sin(heading), np.cos(heading)]
    lat_lng = trace(*np.cumsum(steps_m, axis=1), lat=lat, lng=lng)
    kept = compress(lat_lng, tolerance_m)
    assert (kept[0], kept[-1]) == (0, 299)
    assert (np.diff(kept) > 0).all()
    flat_m = seen_from_above_m(lat_lng)
    assert furthest_m(flat_m, flat_m[kept]) <= tolerance_m


STEP = np.arange(20_000)
SHAPES = {
    "zigzag": trace(STEP * 30, STEP % 2 * 50),
    "fading zigzag": trace(STEP, (-1) ** STEP * (20_000 - STEP) / 100),
    "spiral": trace(STEP * np.cos(STEP / 300) / 9, STEP * np.sin(STEP / 300) / 9),
    "straight": trace(STEP / 10),
    "parked, then away": trace(np.maximum(STEP - 17_000, 0) ** 2 / 100),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_work_is_n_log_n(monkeypatch, shape):
    spans = []
    follows = compression._is_within_tolerance

    def counted(lat_lng, start, end, *rest):
        spans.append(end - start)
        return follows(lat_lng, start, end, *rest)

    kept = compress(SHAPES[shape], 10.0)
    monkeypatch.setattr(compression, "_is_within_tolerance", counted)
    monkeypatch.setattr(compression, "_furthest_end", compression._furthest_end.py_func)
    assert compress.py_func(SHAPES[shape], 10.0).tolist() == kept.tolist()
    # A shortcut of s points costs 4s to double past, then log2(s) bisections of 2s at most.
    assert 0 < sum(spans) <= len(STEP) * (4 + 2 * np.log2(len(STEP)))


def test_chicago_loses_nine_points_in_ten_and_stays_within_ten_metres():
    traces = read_traces(real_data("chicago/traces.csv.gz"))
    lines_m = [each.utm_m[compress(each.lat_lng, 10.0)] for each in traces]
    assert sum(map(len, lines_m)) <= 0.1 * sum(len(each.lat_lng) for each in traces)
    assert max(map(furthest_m, (each.utm_m for each in traces), lines_m)) <= 10
