"""Turn costs and restrictions. An edge is 100 m and 10 s."""

import pytest

from shunlu.roads.build import build_roads
from tests.roads.bans import banned_on
from tests.towns import draw

# 7.5 / (1 + e^(6.5 − 13 × angle / 180))
TURN_S = {0: 0.011, 45: 0.280, 90: 3.75, 135: 7.220, 180: 7.489}
EAST, WEST = 90, 270


@pytest.mark.parametrize(
    ("end", "angle", "drive_s"),
    [("c", 0, 20), ("e", 45, 24.142), ("d", 90, 20), ("f", 90, 20), ("g", 135, 24.142)],
)
def test_a_turn_costs_by_its_angle(end, angle, drive_s):
    picture = """
           d  e
           | /
        a--b--c
          /|
        g  f
    """
    town = draw(picture, ways={"abc": {}, "dbf": {}, "gbe": {}})
    assert town.route("a", end).duration_s == pytest.approx(drive_s + TURN_S[angle], abs=0.01)


def test_a_bend_is_not_a_turn():
    town = draw("a--b\n   |\n   c", ways={"ab": {}, "bc": {}})
    assert town.route("a", "c").duration_s == pytest.approx(20, abs=0.01)


@pytest.mark.parametrize(
    ("ways", "nodes", "distance_m", "delay_s"),
    [
        pytest.param({"abc": {}}, {}, 300, 0, id="at a dead end"),
        pytest.param({"ab": {}, "bc": {}}, {}, 300, 0, id="not where the road just goes on"),
        pytest.param({"abc": {}}, {"b": {"highway": "stop"}}, 300, 4, id="nor at a sign"),
        pytest.param({"abc": {}, "bd": {}}, {}, 100, 0, id="at a junction"),
        pytest.param({"abc": {}}, {"b": {"barrier": "block"}}, 100, 0, id="at a barrier"),
        pytest.param({"ab": {}, "bc": {"oneway": "-1"}}, {}, 100, 0, id="at a no-entry sign"),
    ],
)
def test_where_a_car_turns_round(ways, nodes, distance_m, delay_s):
    # The branch from a makes that side of a barrier the larger one.
    town = draw("a--b--c\n|  |\ne  d", ways=ways | {"ae": {"highway": "service"}}, nodes=nodes)
    drive = town.route(*(town.at("a", east_m=50, heading_deg=way) for way in (EAST, WEST)))
    assert drive == pytest.approx(
        (distance_m / 10 + delay_s + 20 + TURN_S[180], distance_m), abs=0.02
    )


CROSSING = """
       n--x
       |  |
    w--c--e
       |
       s
"""
ARMS = {"wc": {}, "ce": {}, "cn": {}, "cs": {}, "nxe": {}}


@pytest.mark.parametrize(
    ("to_way", "tags", "distances_m"),
    [
        # To n, e and s. Round by x is 400 m, and so is a U-turn at the end of another arm.
        ("cn", {"restriction": "no_left_turn"}, (400, 200, 200)),
        ("ce", {"restriction": "no_straight_on"}, (200, 400, 200)),
        # To s: round the block, back to c and straight on.
        ("ce", {"restriction": "only_straight_on"}, (400, 200, 600)),
        ("cs", {"restriction": "only_right_turn"}, (400, 400, 200)),
        ("cn", {"restriction:motorcar": "no_left_turn"}, (400, 200, 200)),
        ("cn", {"restriction": "no_left_turn", "except": "psv;bicycle"}, (400, 200, 200)),
        ("cn", {"restriction": "no_left_turn", "except": "psv; motorcar"}, (200, 200, 200)),
        ("cn", {"restriction:hgv": "no_left_turn"}, (200, 200, 200)),
        ("cs", {"restriction": "no_right_turn_on_red"}, (200, 200, 200)),
        (
            "cn",
            {"type": "restriction:motor_vehicle", "restriction": "no_left_turn"},
            (400, 200, 200),
        ),
        ("cn", {"type": "restriction:hgv", "restriction": "no_left_turn"}, (200, 200, 200)),
        ("cn", {"restriction:conditional": "no_left_turn @ (07:00-09:00)"}, (400, 200, 200)),
        ("cn", {"restriction:motorcar:conditional": "no_left_turn@(Mo-Fr"}, (400, 200, 200)),
        ("cs", {"restriction:conditional": "only_right_turn @ (rush hour)"}, (400, 400, 200)),
        ("cn", {"restriction:conditional": "no_left_turn @ (weight>7.5)"}, (200, 200, 200)),
    ],
    ids=str,
)
def test_a_restriction_through_a_node(to_way, tags, distances_m):
    town = draw(CROSSING, ways=ARMS, restrictions=[("wc", "c", to_way, tags)])
    assert [town.route("w", end).distance_m for end in "nes"] == pytest.approx(distances_m, abs=1)
    # Cars from elsewhere are free.
    assert [town.route("s", end).distance_m for end in "new"] == pytest.approx([200] * 3, abs=1)


@pytest.mark.parametrize(
    ("kind", "turns"), [("no_left_turn", {"wcn"}), ("only_left_turn", {"wce", "wcs", "wcw"})]
)
def test_a_dated_restriction_applies_on_its_dates(kind, turns):
    tags = {"restriction:conditional": f"{kind} @ (Jul-Aug)"}
    town = draw(CROSSING, ways=ARMS, restrictions=[("wc", "c", "cn", tags)])
    assert len(town.roads.streets.forbidden) == 0
    assert (banned_on(town, "2027-06-30"), banned_on(town, "2027-07-01")) == (set(), turns)


def test_a_timed_only_turn_does_not_widen_a_permanent_one():
    restrictions = [
        ("wc", "c", "ce", {"restriction": "only_straight_on"}),
        ("wc", "c", "cs", {"restriction:conditional": "only_right_turn @ (07:00-09:00)"}),
    ]
    streets = draw(CROSSING, ways=ARMS, restrictions=restrictions).roads.streets
    # From wc, which is segment 0: back, to e, to n and to s.
    assert streets.forbidden.reshape(-1, 2).tolist() == [[0, 1], [0, 2], [0, 4], [0, 6]]


def test_no_u_turn():
    ban = ("wc", "c", "wc", {"restriction": "no_u_turn"})
    town = draw(CROSSING, ways=ARMS, restrictions=[ban])
    ends = (town.at("w", east_m=50, heading_deg=way) for way in (EAST, WEST))
    # Round the block takes 40 s and a right turn; to s and back, 20 s, two turns and a U-turn.
    assert town.route(*ends).distance_m == pytest.approx(500, abs=1)


DUAL = """
    a--b--c
       |  |
       m  |
       |  |
    d--e--f
       |
       g
"""
EASTBOUND = {"ab": {}, "bc": {}, "cf": {}, "ef": {}, "de": {}, "eg": {}}


@pytest.mark.parametrize(
    ("middle", "via"),
    [
        pytest.param({"bme": {}}, ["bme"], id="one way"),
        pytest.param({"emb": {}}, ["emb"], id="drawn backwards"),
        pytest.param({"bm": {}, "me": {}}, ["bm", "me"], id="two ways"),
        pytest.param({"bm": {}, "me": {}}, ["me", "bm"], id="listed out of order"),
        pytest.param({"bmeg": {}}, ["bmeg"], id="part of a way"),
    ],
)
def test_no_turn_through_a_way(middle, via):
    ways = {name: {} for name in EASTBOUND if name not in "".join(middle)} | middle
    town = draw(DUAL, ways=ways, restrictions=[("ab", via, "de", {"restriction": "no_u_turn"})])
    assert town.route("a", "d").distance_m == pytest.approx(600, abs=1)  # a b c f e d
    # Each part of the forbidden drive is allowed, and so is its reverse.
    for ends, distance_m in {"am": 200, "ag": 400, "md": 200, "bd": 300, "da": 400}.items():
        assert town.route(*ends).distance_m == pytest.approx(distance_m, abs=1), ends


@pytest.mark.parametrize(("dates", "distance_m"), [("Jul-Aug", 600), ("2015 Jul-Aug", 400)])
def test_a_dated_restriction_through_a_way_holds_until_its_last_date(dates, distance_m):
    ban = ("ab", ["bme"], "de", {"restriction:conditional": f"no_u_turn @ ({dates})"})
    town = draw(DUAL, ways=EASTBOUND | {"bme": {}}, restrictions=[ban])
    assert town.route("a", "d").distance_m == pytest.approx(distance_m, abs=1)


def test_only_turn_through_a_way():
    only = ("ab", ["bme"], "de", {"restriction": "only_u_turn"})
    town = draw(DUAL, ways=EASTBOUND | {"bme": {}}, restrictions=[only])
    # From a, every drive begins a b e d, which is 400 m, and turns round there.
    for ends, distance_m in {"am": 200, "ad": 400, "ag": 600, "ac": 800, "bg": 300}.items():
        assert town.route(*ends).distance_m == pytest.approx(distance_m, abs=1), ends


@pytest.mark.parametrize(
    ("ways", "restriction"),
    [
        pytest.param(ARMS, ("wc", "x", "ce"), id="the node is elsewhere"),
        pytest.param(ARMS | {"cs": {"access": "no"}}, ("wc", "c", "cs"), id="a closed way"),
        pytest.param({"wc": {}, "ce": {}, "ncs": {}}, ("wc", "c", "ncs"), id="either side"),
        pytest.param({"wc": {}, "cex": {}, "es": {}}, ("wc", ["cex"], "cex"), id="via is to"),
    ],
)
def test_a_restriction_that_names_no_one_drive_is_counted_and_left_out(ways, restriction, tmp_path):
    town = draw(CROSSING, ways=ways, restrictions=[(*restriction, {"restriction": "only_u_turn"})])
    report = build_roads(town.osm_file, tmp_path / "roads")
    assert (report.restrictions_applied, report.restrictions_unusable) == (0, 1)
    assert town.route("w", "e").distance_m == pytest.approx(200, abs=1)
