import math

import numpy as np
import pytest

from shunlu.features.profiles import Profiles, user_keys

PROFILES = Profiles.of(
    ["profile.rides"],
    user_keys(["ann", "bo", "ann", ""]),
    np.array([200.0, 150, 100, 0]),
    [[2], [7], [1], [9]],
)


@pytest.mark.parametrize(
    ("user", "time_s", "expected"),
    [
        ("ann", 100, math.nan),
        ("ann", 100.001, 1),
        ("ann", 200, 1),
        ("ann", 201, 2),
        ("bo", 150, math.nan),
        ("bo", 151, 7),
        ("stranger", 999, math.nan),
        ("", 999, math.nan),
    ],
)
def test_a_profile_is_from_strictly_earlier(user, time_s, expected):
    assert PROFILES.at(user, time_s) == pytest.approx([expected], nan_ok=True)


def test_the_latest_keeps_one_row_a_user():
    assert sorted(PROFILES.latest().values[:, 0]) == [2, 7, 9]
