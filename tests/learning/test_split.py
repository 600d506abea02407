import numpy as np

from shunlu.learning.split import order_by_time, split_by_time


def test_rows_of_one_time_stay_together():
    assert [p.tolist() for p in split_by_time([3, 1, 2, 2, 2], [0.4])] == [[1, 2, 3, 4], [0]]
    assert [p.tolist() for p in split_by_time([1, 2, 2, 2, 2], [0.8])] == [[0], [1, 2, 3, 4]]


def test_a_group_stands_where_its_earliest_row_does():
    rows, groups = order_by_time(np.arange(4), np.array([2.0, 4, 3, 1]), np.array([7, 9, 7, 9]))
    assert (rows.tolist(), groups.tolist()) == ([3, 1, 0, 2], [0, 0, 1, 1])
