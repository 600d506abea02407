import numpy as np
import pytest

from shunlu.roads.build import index_streets
from shunlu.roads.traffic import RoadTraffic
from shunlu.safety.watch.measuring import local_slowdown, planned_line, slowdown
from tests.towns import draw


@pytest.mark.parametrize(
    ("by_way", "local"),
    [
        ([2, 2, 1.5, 9], 1),  # Each class has one factor.
        ([3, 1, 1.5, 9], 1.5),  # The primary roads have a mean of 2.
    ],
)
def test_slowdown_is_the_mean_of_the_street_classes_and_varies_by_place(by_way, local):
    primary = {"highway": "primary"}
    ways = {"ab": primary, "bc": primary, "cd": {}, "de": {"highway": "service"}}
    town = draw("a--b--c--d--e", ways=ways)
    streets = town.roads.streets
    traffic = RoadTraffic.slowed(streets, np.array(by_way)[streets.way_id - 1])
    roads = index_streets(streets, traffic, town.roads.manifest)
    start, end = (roads.snap(town.at("a", east_m=east_m), "place") for east_m in (10, 90))
    assert slowdown(roads) == pytest.approx((2 + 1.5) / 2)
    assert local_slowdown(roads, start, end) == pytest.approx(local)
    assert local_slowdown(roads, start, start) == 1


def test_a_car_in_a_tunnel_is_expected_on_the_street_of_a_door_above_it():
    town = draw("a--b--c\n|\nd--e--f", ways={"abc": {"tunnel": "yes"}, "adef": {}})
    # The door is 30 m from the tunnel at b, and 70 m from the street at e.
    line = planned_line(town.at("c"), town.at("b", north_m=-30), town.roads)
    ends = [(place.lat, place.lng) for place in map(town.at, "ce")]
    assert line[[0, -1]] == pytest.approx(np.array(ends), abs=1e-6)
