import numpy as np
import pytest

from shunlu_kernels.trace_points import (
    POINT,
    UNCHANGED,
    compress_in_time,
    from_line_m,
    locate,
    merge,
)

CENTRE = 0.0, 0.0, 1.0
METRES_A_MILLIONTH = 0.111195


def points(rows):
    in_order = sorted(rows, key=lambda row: (row[0], row[3] > 0, *row[1:3]))
    return np.array([(*row, 0) for row in in_order], POINT)


@pytest.mark.parametrize("seed", range(5))
def test_merging_keeps_the_first_point_of_each_slot_and_says_where_it_changed(seed):
    random = np.random.default_rng(seed)
    rows = [tuple(row) for row in random.integers([-9, 0, 0, 0], [60, 3, 3, 2], (200, 4)).tolist()]
    rows = [(1000 * seconds, *rest) for seconds, *rest in rows]
    kept = points([])
    for end in range(10, 201, 10):
        # The earliest is entered last.
        firsts = {(row[0] // 5000, row[3]): row for row in sorted(rows[:end], reverse=True)}
        new = {*firsts.values()} - {row[:4] for row in kept.tolist()}
        kept, changed_ms = merge(kept, points(rows[end - 10 : end]))
        assert kept.tolist() == points(firsts.values()).tolist()
        assert changed_ms == min((row[0] for row in new), default=UNCHANGED)


def test_three_points_that_agree_outvote_the_one_before():
    # 9,000 millionths of a degree are a kilometre, which no car drives in 15 s.
    track = [0, 9000, 0, 90_000, 90_000, 90_000, 90_000]
    fixes = locate(points([(5000 * i, lat, 0, 0) for i, lat in enumerate(track)]), CENTRE)
    assert fixes["is_jump"].tolist() == [0, 1, 0, 1, 1, 0, 0]
    assert fixes["is_restart"].nonzero()[0].tolist() == [5]


@pytest.mark.parametrize("count", [0, 1, 2, 5000])
def test_every_point_is_near_where_the_compressed_trace_is_at_its_time(count):
    random = np.random.default_rng(0)
    speeds = np.repeat(random.normal(0, 400, (250, 2)) * random.integers(2, size=(250, 1)), 20, 0)
    places = (speeds + random.normal(0, 10, speeds.shape)).cumsum(axis=0).round()[:count]
    track = points([(5000 * i, *place, 0) for i, place in enumerate(places.tolist())])
    kept = track[compress_in_time(track, 15.0)]
    assert min(count, 2) <= len(kept) <= max(min(count, 2), count / 8)
    if count:
        errors = (np.interp(track["ms"], kept["ms"], kept[f]) - track[f] for f in POINT.names[1:3])
        assert np.hypot(*errors).max() * METRES_A_MILLIONTH <= 15


def test_the_distance_from_a_line_with_a_repeated_point():
    line = np.array([(0, 0), (0, 0), (0, 0.01)])
    assert [from_line_m(x, 40.0, line, CENTRE) for x in (500.0, -30.0)] == [40, 50]
