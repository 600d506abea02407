"""Ferries, and the build's counts. An edge is 1 km, and 100 s by road."""

import pytest

from shunlu.roads.build import build_roads
from shunlu.roads.notes import Note
from shunlu.roads.streets import ROAD_CLASSES
from tests.towns import draw, rebuilt

FERRY = {"highway": None, "maxspeed": None, "route": "ferry", "motorcar": "yes"}
WAIT_S = 600
STRAIT = """
    a--b~~c~~d--e
       |
       f
"""


def strait(ferries):
    return draw(STRAIT, ways={"abf": {}, "de": {}} | ferries, metres_per_edge=1000)


@pytest.mark.parametrize(
    ("ferries", "crossing_s"),
    [
        ({"bcd": FERRY | {"duration": "00:05"}}, 300),
        ({"bc": FERRY | {"duration": "PT2M"}, "dc": FERRY | {"duration": "4"}}, 360),
        # 2 km at the default 10 km/h.
        ({"bcd": FERRY}, 720),
        ({"bcd": FERRY | {"duration": "00:00:05"}}, 720),
        ({"bcd": FERRY | {"motorcar": "customers"}}, 720),
        ({"bcd": FERRY | {"motorcar": None, "ferry": "secondary"}}, 720),
    ],
)
def test_a_crossing_to_an_island_takes_its_duration_and_one_wait(ferries, crossing_s):
    town = strait(ferries)
    for ends in ("ae", "ea"):
        assert town.route(*ends) == pytest.approx((200 + WAIT_S + crossing_s, 4000), abs=0.1)
    # A car that turns at the quay does not wait.
    assert town.route("a", "f").duration_s == pytest.approx(203.75, abs=0.1)
    streets = town.roads.streets
    is_ferry = streets.road_class == ROAD_CLASSES.index("ferry")
    assert is_ferry.sum() == len(ferries)
    assert (streets.may_stop == ~is_ferry).all()


def test_typical_factors_leave_a_crossing_as_it_is(tmp_path):
    town = strait({"bcd": FERRY | {"duration": "00:05"}})
    build_roads(town.osm_file, tmp_path / "roads")
    traffic = rebuilt(town, tmp_path / "roads").roads.traffic
    # The last link: 2 km in 5 minutes.
    assert traffic.speed_kmh[-2:] == pytest.approx([24, 24], abs=0.01)
    assert traffic.turn_factor[-2:] == pytest.approx([1, 1])


@pytest.mark.parametrize(
    ("way", "node", "notes"),
    [
        ({}, {}, {}),
        (FERRY, {}, {Note.NO_DURATION: 1}),
        (FERRY | {"motorcar": None, "access": "yes"}, {}, {Note.NO_CAR_FERRY: 1}),
        (FERRY | {"motorcar": "no", "motor_vehicle": "yes"}, {}, {Note.NO_CAR_FERRY: 1}),
        ({"highway": "cycleway"}, {"barrier": "bollard"}, {Note.NOT_FOR_CARS: 1}),
        ({"access": "maybe"}, {}, {Note.NO_ACCESS: 1, Note.UNKNOWN_ACCESS: 1}),
        ({"oneway": "reversible"}, {}, {Note.REVERSIBLE: 1}),
        ({"maxspeed": "fast"}, {}, {Note.UNREADABLE_LIMIT: 1}),
        ({"access:conditional": "no @ Jan"}, {}, {Note.DATED_BAN: 1}),
        # Both directions of de.
        ({"access:conditional": "no @ Su"}, {}, {Note.WEEKLY_BAN: 1, Note.ENCLOSED: 2}),
        ({"access:conditional": "no @ ?"}, {}, {Note.UNREADABLE_CONDITION: 1, Note.ENCLOSED: 2}),
        ({}, {"barrier": "gate", "locked": "yes"}, {Note.PRIVATE_GATE: 1, Note.ENCLOSED: 2}),
    ],
    ids=str,
)
def test_the_build_counts_what_it_drops_or_approximates(way, node, notes, tmp_path):
    town = draw(STRAIT, ways={"ab": {}, "bf": {}, "bcd": way, "de": {}}, nodes={"c": node})
    assert build_roads(town.osm_file, tmp_path / "roads", free_flow=True).notes == notes
