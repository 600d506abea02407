from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from shunlu.roads.traffic import (
    BUILT_UP_FACTORS,
    OPEN_ROAD_FACTOR,
    TYPICAL_WEEK,
    hour_of_week,
    typical_factors,
)
from tests.roads.lattices import lattice, straight_links


def factor_amid(others, road_class, others_class="local"):
    classes = [road_class, *[others_class] * len(others)]
    return typical_factors(straight_links([[(0, 0), (1, 0)], *others], 46, 10, classes))[0]


@pytest.mark.parametrize("road_class", BUILT_UP_FACTORS)
def test_a_road_slows_as_its_place_is_built_up(road_class):
    in_town = BUILT_UP_FACTORS[road_class]
    # Blocks of 1,000, 267 and 100 m have 2, 7.5 and 20 km/km²; 7.5 is halfway from 3 to 12.
    factors = [factor_amid(lattice(block_m, 30), road_class) for block_m in (1000, 267, 100)]
    halfway = (OPEN_ROAD_FACTOR * in_town) ** 0.5
    assert factors == pytest.approx([OPEN_ROAD_FACTOR, halfway, in_town], rel=0.01)
    assert in_town >= OPEN_ROAD_FACTOR


def test_hairpins_make_no_town():
    # The road is four times as long as the valley.
    bends = [(100 * n, 194 * (-1) ** n) for n in range(-40, 41)]
    hairpins = np.stack([bends[:-1], bends[1:]], axis=1)
    at_night = factor_amid(hairpins, "secondary", "secondary") * TYPICAL_WEEK[3]
    assert at_night == pytest.approx(1)


def test_a_car_park_makes_no_town():
    assert factor_amid(lattice(50, 30), "primary", "service") == pytest.approx(OPEN_ROAD_FACTOR)


def test_no_hour_is_faster_than_free_flow_and_only_weekdays_have_peaks():
    days = np.reshape(TYPICAL_WEEK, (7, 24))
    assert OPEN_ROAD_FACTOR * days.min(axis=1) == pytest.approx([1] * 7)
    assert (days.max(axis=1) > 1).tolist() == [True] * 5 + [False] * 2


@pytest.mark.parametrize(
    ("utc", "hour"),
    [
        ("2023-03-24 07:00Z", 4 * 24 + 8),  # A Friday, in winter time.
        ("2023-03-27 06:00Z", 8),  # The next Monday, in summer time.
        ("2023-03-26 21:59Z", 167),
        ("2023-03-26 22:00Z", 0),
    ],
)
def test_hours_are_local(utc, hour):
    assert hour_of_week(datetime.fromisoformat(utc).timestamp(), ZoneInfo("Europe/Berlin")) == hour
