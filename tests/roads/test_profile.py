"""What tags mean for a car, seen in the routes of drawn towns. An edge is 100 m and 10 s."""

import pytest

from shunlu.roads.notes import Note
from shunlu.roads.profile import way_rules
from tests.roads.bans import banned_on
from tests.roads.blocks import BACKWARD, BOTH, FORWARD, NEITHER, block, passes
from tests.towns import draw


@pytest.mark.parametrize(
    ("tags", "directions"),
    [
        ({}, BOTH),
        ({"oneway": "yes"}, FORWARD),
        ({"oneway": "1"}, FORWARD),
        ({"oneway": "-1"}, BACKWARD),
        ({"oneway": "alternating"}, BOTH),
        ({"oneway": "reversible"}, NEITHER),
        ({"highway": "motorway"}, FORWARD),
        ({"highway": "motorway", "oneway": "no"}, BOTH),
        ({"highway": "motorway", "oneway": "-1"}, BACKWARD),
        ({"highway": "motorway_link"}, BOTH),
        ({"junction": "roundabout"}, FORWARD),
        ({"junction": "circular"}, FORWARD),
        ({"oneway": "yes", "oneway:bicycle": "no"}, FORWARD),
        ({"oneway": "no", "oneway:motor_vehicle": "yes"}, FORWARD),
    ],
    ids=str,
)
def test_one_ways(tags, directions):
    assert passes(block(way=tags)) == directions


@pytest.mark.parametrize(
    ("tags", "directions"),
    [
        ({"access": "no"}, NEITHER),
        ({"access": "no", "vehicle": "yes"}, BOTH),
        ({"vehicle": "yes", "motor_vehicle": "no"}, NEITHER),
        ({"motor_vehicle": "no", "motorcar": "yes"}, BOTH),
        ({"access": "yes", "motorcar": "no"}, NEITHER),
        ({"access": "no", "bus": "yes"}, NEITHER),
        ({"motor_vehicle": "agricultural;forestry"}, NEITHER),
        ({"motor_vehicle": "agricultural; permissive"}, BOTH),
        ({"motor_vehicle:backward": "no"}, FORWARD),
        ({"access": "private"}, NEITHER),
        ({"motor_vehicle": "destination"}, NEITHER),
        ({"motor_vehicle": "share_taxi"}, NEITHER),
        ({"access": "no", "motor_vehicle": "service"}, NEITHER),
        ({"access": "whenever"}, NEITHER),
        ({"access": "no", "motor_vehicle": "Yes"}, BOTH),
        ({"access": "hov"}, NEITHER),
        ({"hov": "designated", "hov:minimum": "3"}, NEITHER),
        ({"hov:lanes:forward": "designated|designated"}, BACKWARD),
        ({"hov": "designated", "hov:lanes": "designated|yes"}, BOTH),
        ({"hov": "yes"}, BOTH),
        ({"maxheight": "1.5"}, NEITHER),
        ({"maxheight": "2"}, BOTH),
        ({"maxheight": "default"}, BOTH),
        ({"maxheight:physical": "6'3\""}, NEITHER),
        ({"maxheight:backward": "1.8 m"}, FORWARD),
        ({"maxwidth": "1.2"}, NEITHER),
        ({"maxweight": "1500 kg"}, NEITHER),
        ({"maxweight": "3.5"}, BOTH),
        ({"maxweight": "10,000 lbs"}, BOTH),
        ({"maxweight": "3.500 kg"}, BOTH),
        ({"maxweight": "1,500"}, NEITHER),
        ({"construction": "yes"}, NEITHER),
        ({"construction": "minor"}, BOTH),
        ({"highway": "road"}, BOTH),
        ({"highway": "footway"}, NEITHER),
        ({"highway": "footway", "access": "yes"}, NEITHER),
        ({"highway": "track", "motor_vehicle": "yes"}, BOTH),
        ({"highway": "construction", "motor_vehicle": "yes"}, NEITHER),
        ({"area": "yes"}, NEITHER),
    ],
    ids=str,
)
def test_access_for_a_car_that_passes_through(tags, directions):
    assert passes(block(way=tags)) == directions


@pytest.mark.parametrize("access", ["private", "destination", "customers"])
def test_a_restricted_road_serves_the_ends_of_a_route(access):
    town = block(way={"access": access})
    assert town.route("a", "c").distance_m == pytest.approx(200, abs=1)
    assert town.route("c", "e").distance_m == pytest.approx(200, abs=1)


@pytest.mark.parametrize(
    "tags",
    [
        {"barrier": "bollard"},
        {"barrier": "bollard", "highway": "crossing"},
        {"barrier": "block"},
        {"barrier": "kerb"},
        {"barrier": "gate", "access": "no"},
        {"barrier": "gate", "motor_vehicle": "whenever"},
        {"barrier": "height_restrictor", "maxheight": "1.5"},
        {"maxwidth:physical": "1.2"},
        {"barrier": "gate", "access": "yes", "motorcar": "no"},
    ],
    ids=str,
)
def test_a_barrier_stops_a_car_but_the_road_up_to_it_stays(tags):
    town = block(node=tags)
    assert passes(town) == NEITHER
    assert town.route("a", town.at("c", east_m=-10)).distance_m == pytest.approx(190, abs=1)


@pytest.mark.parametrize(
    ("tags", "east_s", "west_s"),
    [
        ({"highway": "traffic_signals"}, 2, 2),
        ({"highway": "traffic_signals", "traffic_signals:direction": "forward"}, 2, 0),
        ({"highway": "stop", "direction": "backward"}, 0, 2),
        ({"highway": "give_way"}, 1, 1),
        ({"highway": "crossing"}, 0, 0),
        ({"barrier": "toll_booth"}, 0, 0),
        ({"barrier": "bollard", "bollard": "rising"}, 0, 0),
        ({"barrier": "kerb", "kerb": "lowered"}, 0, 0),
        ({"barrier": "bollard", "access": "no", "motorcar": "yes"}, 0, 0),
        ({"barrier": "height_restrictor", "maxheight": "2.1"}, 0, 0),
        ({"barrier": "gate"}, 60, 60),
        ({"barrier": "swing_gate"}, 60, 60),
        ({"barrier": "sliding_gate"}, 60, 60),
        ({"barrier": "gate", "access": "yes"}, 0, 0),
        ({"barrier": "lift_gate", "access": "private"}, 60, 60),
        ({"barrier": "bollard", "motor_vehicle": "destination"}, 60, 60),
    ],
    ids=str,
)
def test_delays_at_a_node(tags, east_s, west_s):
    town = draw("a--b--c", ways={"abc": {}}, nodes={"b": tags})
    assert town.route("a", "c").duration_s == pytest.approx(20 + east_s, abs=0.01)
    assert town.route("c", "a").duration_s == pytest.approx(20 + west_s, abs=0.01)


def speed_kmh(tags, ends="ab"):
    town = draw("a--b", ways={"ab": {"oneway": "no"} | tags}, metres_per_edge=1000)
    return 3600 / town.route(*ends).duration_s


@pytest.mark.parametrize(
    ("highway", "kmh"),
    [
        *[("motorway", 90), ("trunk", 85), ("primary", 65), ("secondary", 55), ("tertiary", 40)],
        *[("residential", 25), ("unclassified", 25), ("service", 15), ("living_street", 10)],
        ("road", 20),
        *[("motorway_link", 45), ("trunk_link", 40), ("primary_link", 30)],
        *[("secondary_link", 25), ("tertiary_link", 20)],
    ],
)
def test_speed_without_a_limit(highway, kmh):
    assert speed_kmh({"highway": highway, "maxspeed": None}) == pytest.approx(kmh, abs=0.01)


@pytest.mark.parametrize(
    ("tags", "kmh"),
    [
        ({"maxspeed": "50"}, 40),
        ({"maxspeed": "50 km/h"}, 40),
        ({"maxspeed": "25 mph"}, 32.19),  # 0.8 × 25 × 1.609
        ({"maxspeed": "25mph"}, 32.19),
        ({"maxspeed": "50;30"}, 40),
        ({"maxspeed": "DE:rural"}, 80),
        ({"maxspeed": "PT:urban"}, 40),
        ({"maxspeed": "BE-VLG:rural"}, 56),  # 0.8 × 70
        ({"maxspeed": "signals", "source:maxspeed": "sign", "maxspeed:type": "DE:zone30"}, 24),
        ({"maxspeed": None, "zone:maxspeed": "DE:30"}, 24),
        ({"smoothness": "very_horrible"}, 5),
        ({"tracktype": "grade5", "smoothness": "bad"}, 20),
        ({"maxspeed": "none"}, 112),  # 0.8 × 140
        ({"maxspeed": "100", "surface": "cobblestone"}, 30),
        ({"maxspeed": "30", "surface": "gravel"}, 24),
        # What cannot be read leaves a residential road's own speed.
        *[({"maxspeed": value}, 25) for value in ("signals", "0", "-30", "5000", "nan", "")],
    ],
    ids=str,
)
def test_speed_with_a_limit(tags, kmh):
    assert speed_kmh(tags) == pytest.approx(kmh, abs=0.01)


def test_a_limit_for_one_direction():
    tags = {"maxspeed": "50", "maxspeed:backward": "30"}
    assert (speed_kmh(tags, "ab"), speed_kmh(tags, "ba")) == pytest.approx((40, 24), abs=0.01)


@pytest.mark.parametrize(
    ("tags", "may_stop"),
    [
        ({}, True),
        ({"highway": "trunk"}, True),
        ({"highway": "trunk", "foot": "no"}, False),
        ({"highway": "trunk", "foot": "use_sidepath"}, True),
        ({"highway": "secondary", "foot": "no"}, True),
        ({"highway": "motorway"}, False),
        ({"highway": "trunk_link"}, False),
        ({"highway": "primary", "motorroad": "yes"}, False),
        ({"tunnel": "yes"}, False),
        ({"tunnel": "building_passage"}, True),
        ({"covered": "yes"}, True),
        ({"covered": "yes", "layer": "-1"}, False),
        ({"location": "underground"}, False),
        ({"bridge": "viaduct"}, False),
        ({"bridge": "yes", "layer": "1"}, False),
        ({"bridge": "no", "tunnel": "no"}, True),
    ],
    ids=str,
)
def test_where_a_car_may_stop(tags, may_stop):
    streets = block(way=tags).roads.streets
    assert streets.may_stop.tolist() == [True, may_stop, True, True]


@pytest.mark.parametrize(
    ("tags", "note"),
    [
        ({"highway": "primary", "opening_hours": "06:00-20:00"}, Note.WEEKLY_BAN),
        (
            {"highway": "primary", "oneway": "1", "oneway:conditional": "no @ Su"},
            Note.WEEKLY_ONEWAY,
        ),
        (
            {"route": "ferry", "motorcar": "yes", "opening_hours": "06:00-20:00"},
            Note.FERRY_HOURS,
        ),
    ],
    ids=str,
)
def test_hours_that_are_not_timed_exactly_are_counted(tags, note):
    assert way_rules(tags).notes == {note}


NOVEMBER = "2027 Nov 1-2027 Nov 30"


@pytest.mark.parametrize(
    ("tags", "directions"),
    [
        ({"motor_vehicle:conditional": "no @ (Mo-Fr 07:00-09:00)"}, NEITHER),
        ({"access:conditional": "destination @ Su"}, NEITHER),
        ({"vehicle:forward:conditional": "no @ (22:00-06:00)"}, BACKWARD),
        ({"vehicle:conditional:backward": "no @ (22:00-06:00)"}, FORWARD),
        ({"motorcar:conditional": "no @ (market days)"}, NEITHER),
        ({"motorcar:conditional": "no"}, NEITHER),
        ({"hov:conditional": "designated @ (Mo-Fr 06:00-10:00)"}, NEITHER),
        ({"seasonal": "summer"}, NEITHER),
        ({"opening_hours": "06:00-20:00"}, NEITHER),
        ({"opening_hours": "May-Oct"}, NEITHER),
        ({"opening_hours": "Mo-Su 00:00-24:00"}, BOTH),
        ({"access:conditional": "no @ (07:30-19:00 AND weight>7.5)"}, BOTH),
        ({"access:conditional": "no @ wet"}, BOTH),
        ({"hgv:conditional": "no @ (07:00-09:00)"}, BOTH),
        ({"access:conditional": "no @ (07:00-09:00)", "motorcar": "yes"}, BOTH),
        ({"access": "yes", "motorcar:conditional": "no @ (07:00-09:00)"}, NEITHER),
        ({"access": "no", "access:conditional": "yes @ (22:00-06:00)"}, NEITHER),
        ({"access": "no", "access:conditional": "yes @ (occupants>2)"}, NEITHER),
        ({"access": "no", "access:conditional": "yes @ (weight<3.5)"}, BOTH),
        ({"access": "destination", "access:conditional": "yes @ (May-Oct)"}, NEITHER),
        ({"oneway:conditional": "yes @ (Mo-Fr 07:00-09:00)"}, FORWARD),
        ({"oneway": "yes", "oneway:conditional": "no @ Su"}, FORWARD),
        ({"oneway": "yes", "oneway:conditional": "-1 @ (06:00-10:00 AND occupants>1)"}, NEITHER),
    ],
    ids=str,
)
def test_a_weekly_ban_always_holds_for_through_traffic(tags, directions):
    town = block(way=tags)
    assert passes(town) == directions
    assert town.roads.manifest.ban_schedules == []


@pytest.mark.parametrize(
    ("tags", "is_reached"),
    [
        ({"motor_vehicle:conditional": "no @ (Mo-Fr 07:00-09:00)"}, True),
        ({"highway": "service", "access:conditional": "private @ (22:00-06:00)"}, True),
        ({"access": "no", "access:conditional": "yes @ (22:00-06:00)"}, True),
        ({"oneway": "yes", "oneway:conditional": "-1 @ (06:00-10:00)"}, True),
        ({"access": "no", "access:conditional": "delivery @ (06:00-11:00)"}, False),
        ({"access": "no", "access:conditional": "yes @ (market days)"}, False),
        ({"access:conditional": "no @ (occupants<3)", "hov": "designated"}, False),
        ({"access:conditional": "no @ 24/7"}, False),
        ({"highway": "pedestrian", "motorcar:conditional": "yes @ (06:00-11:00)"}, False),
    ],
    ids=str,
)
def test_whether_a_road_with_a_condition_serves_the_ends_of_a_route(tags, is_reached):
    town = block(way=tags)
    # Otherwise the nearest roads to c are at b, at d and on fg.
    off_road_m = town.roads.snap(town.at("c"), "place").off_road_m
    assert off_road_m == pytest.approx(0 if is_reached else 100, abs=0.1)


@pytest.mark.parametrize(
    ("way", "node", "in_november", "in_december"),
    [
        ({"access:conditional": f"no @ ({NOVEMBER})"}, {}, {"bd", "db"}, set()),
        ({"vehicle:backward:conditional": "no @ (Nov-Apr)"}, {}, {"db"}, {"db"}),
        ({"oneway:conditional": "-1 @ Dec"}, {}, set(), {"bd"}),
        ({"access:conditional": "no @ Nov; destination @ Dec"}, {}, {"bd", "db"}, {"bd", "db"}),
        ({"access": "no", "motorcar:conditional": "yes @ (May-Nov)"}, {}, set(), {"bd", "db"}),
        ({}, {"barrier": "gate", "access:conditional": "no @ Nov"}, {"bcd", "dcb"}, set()),
        ({}, {"barrier": "block", "access:conditional": "yes @ Nov"}, set(), {"bcd", "dcb"}),
    ],
)
def test_a_dated_ban_leaves_the_road_open_and_lists_its_dates(way, node, in_november, in_december):
    town = block(way=way, node=node)
    streets = town.roads.streets
    assert streets.speed_kmh.all()
    assert not streets.ends_only.any()
    assert banned_on(town, "2027-11-15") == in_november
    assert banned_on(town, "2027-12-15") == in_december
