"""Routes on live speeds and dated bans. An edge of 1,000 m takes 100 s on the map's own weights."""

from datetime import UTC, datetime

import numpy as np
import pytest
from msgspec.structs import replace

from shunlu.errors import InvalidInput
from shunlu.roads.drives import Router
from shunlu.roads.network import Roads
from shunlu.roads.weights import NO_BANS, WeightSelector
from tests.bypass import PICTURE, TOWN, WAYS
from tests.matching.engine import NOW
from tests.matching.random_towns import LARGE, RandomTown
from tests.matching.reference_roads import ReferenceRoads, metres, seconds
from tests.towns import draw

# Two junctions straight on, or two at a right angle.
DIRECT, ROUND = (300.02, 3000), (507.5, 5000)


def drive(*places, town=TOWN, speeds=None, departure_s=NOW, factors=None):
    roads = town.roads
    if factors:
        roads = Roads(replace(roads.manifest, hour_factors=factors), roads.arrays)
    router = Router(
        WeightSelector(roads, 3600).with_live_speeds(speeds, NOW), 200, departure_s, NOW
    )
    ends = (town.at(each) if isinstance(each, str) else each for each in places)
    live, _, (cost,) = router.drive([(roads.snap(e, ""), f"end {i}") for i, e in enumerate(ends)])
    duration_s = live.drive_s(departure_s, cost.duration_s, cost.measured_share)
    return pytest.approx((duration_s, cost.distance_m), rel=0.01)


def refusal(*places, **options):
    with pytest.raises(InvalidInput) as caught:
        drive(*places, **options)
    return caught.value.reason, caught.value.field


def test_a_live_speed_holds_in_its_own_direction():
    speeds = TOWN.live_speeds(bc=18)
    assert drive("a", "d", speeds=speeds) == (400, 3000)
    assert drive("d", "a", speeds=speeds) == DIRECT


@pytest.mark.parametrize("speed_kmh", [0, 9])
def test_a_route_goes_round_a_closure_or_a_jam(speed_kmh):
    assert drive("a", "d", speeds=TOWN.live_speeds(bc=speed_kmh)) == ROUND


@pytest.mark.parametrize(
    ("ahead_s", "expected"), [(-3601, DIRECT), (0, ROUND), (3600, ROUND), (3601, DIRECT)]
)
def test_only_a_drive_that_leaves_soon_has_live_speeds(ahead_s, expected):
    assert drive("a", "d", speeds=TOWN.live_speeds(bc=0), departure_s=NOW + ahead_s) == expected


@pytest.mark.parametrize(("ahead_s", "factor"), [(0, 2), (3600, 3)])
def test_the_hours_factor_does_not_slow_a_live_speed(ahead_s, factor):
    factors = [2.0] * 168
    factors[9] = 3.0
    speeds = TOWN.live_speeds(bc=18)
    found = drive("a", "d", speeds=speeds, departure_s=NOW + ahead_s, factors=factors)
    assert found == (200 + factor * 200, 3000)


@pytest.mark.parametrize(
    ("ahead_s", "expected_s"),
    # It takes 400 s before 09:00, and 600 s after. So half of it takes 200 s, and the rest 300 s.
    [(3200, 400), (3400, 500), (3600, 600)],
)
def test_a_drive_into_the_next_hour_keeps_its_live_speed(ahead_s, expected_s):
    factors = [2.0 if hour == 9 else 1.0 for hour in range(168)]
    options = {"departure_s": NOW + ahead_s, "factors": factors}
    assert drive("a", "d", speeds=TOWN.live_speeds(bc=18), **options) == (expected_s, 3000)
    assert drive("b", "c", speeds=TOWN.live_speeds(bc=18), **options) == (200, 1000)


def test_a_place_on_a_closed_road_moves_to_the_nearest_open_one():
    speeds = TOWN.live_speeds(bc=0, cb=0)
    assert drive("a", TOWN.at("b", east_m=150), speeds=speeds) == (100, 1000)
    assert refusal("a", TOWN.at("b", east_m=250), speeds=speeds) == ("NO_ROUTE", "end 1")


def test_a_place_stays_on_a_road_that_is_open_one_way():
    # Round by e and f to c, and back along half of the road.
    assert drive("a", TOWN.at("b", east_m=500), speeds=TOWN.live_speeds(bc=0)) == (457.5, 4500)


def test_a_moved_place_passes_over_the_dead_end_of_a_one_way_road():
    one_way = {"oneway": "yes"}
    town = draw(
        "a--b--c--d\n|        |\ne--------f",
        ways={"ab": one_way, "bc": one_way, "cd": one_way, "aefd": {}, "ea": {}, "df": {}},
    )
    # b and c are 50 m away, but one has no way out and the other no way in. The street from e to f
    # is 100 m away.
    door = town.at("b", east_m=50)
    assert drive(door, "f", town=town, speeds=town.live_speeds(bc=0)) == (15, 150)


def test_a_closure_may_cut_places_off():
    assert refusal("a", "d", speeds=TOWN.live_speeds(cd=0)) == ("NO_ROUTE", "end 1")


def noon(date):
    return datetime.fromisoformat(f"{date} 12:00").replace(tzinfo=UTC).timestamp()


WINTER = draw(
    PICTURE,
    ways=WAYS | {"bc": {"motor_vehicle:conditional": "no @ (Nov 01-Apr 30)"}},
    metres_per_edge=1000,
)


@pytest.mark.parametrize(
    ("departure_s", "expected"),
    [
        (noon("2027-10-31"), DIRECT),
        # It would still be on the road at midnight.
        (noon("2027-11-01") - 12 * 3600 - 200, ROUND),
        (noon("2027-11-01"), ROUND),
        (noon("2028-04-30"), ROUND),
        (noon("2028-05-01"), DIRECT),
    ],
)
def test_a_seasonal_ban_holds_on_its_dates(departure_s, expected):
    assert drive("a", "d", town=WINTER, departure_s=departure_s) == expected


def test_a_live_speed_does_not_open_a_banned_road():
    assert drive("a", "d", town=WINTER, speeds=WINTER.live_speeds(bc=90)) == ROUND


def test_a_dated_turn_restriction_holds_on_its_dates():
    tags = {"restriction:conditional": "no_straight_on @ (2027 Mar 01-2027 Mar 31)"}
    town = draw(PICTURE, ways=WAYS, metres_per_edge=1000, restrictions=[("ab", "b", "bc", tags)])
    assert drive("a", "d", town=town, departure_s=noon("2027-03-02")) == ROUND
    assert drive("a", "d", town=town, departure_s=noon("2027-04-02")) == DIRECT


def test_a_table_names_the_place_that_a_closure_takes():
    selector = WeightSelector(TOWN.roads, 3600).with_live_speeds(TOWN.live_speeds(bc=0, cb=0), NOW)
    a, closed, d = (
        (TOWN.roads.snap(place, ""), "place")
        for place in (TOWN.at("a"), TOWN.at("b", east_m=500), TOWN.at("d"))
    )
    table = Router(selector, 200, NOW, NOW).table([a], [closed, d])
    assert table.destinations[0].reason == "NO_ROUTE"
    assert table.costs.tolist() == [pytest.approx((*ROUND, 0), abs=0.1)]


@pytest.mark.parametrize("seed", range(3))
def test_routes_tables_and_steps_agree_with_dijkstra_on_a_town_of_many_cells(seed):
    town = RandomTown(2 * seed, LARGE)
    speeds = town.live_speeds() if seed else None
    roads = WeightSelector(town.roads).with_live_speeds(speeds, NOW).select(NO_BANS, NOW, NOW)
    reference = ReferenceRoads(roads, speeds)
    snapped = (roads.map.reweighted(town.roads.snap(town.place(), ""), 200) for _ in range(45))
    points = [point for point in snapped if point]
    positions = [reference.position_at(point) for point in points]
    costs = [reference.drive(a, b) for a in positions for b in positions]
    expected = np.array([(seconds(c), metres(c)) if c < np.inf else (np.nan,) * 2 for c in costs])

    np.testing.assert_allclose(roads.map.table(points, points)[:, :2], expected, atol=0.002)
    to_first = roads.map.table(points, points[:1])[:, :2]
    np.testing.assert_allclose(to_first, expected[:: len(points)], atol=0.002)
    pairs = [(a, b) for a in points for b in points]
    for (a, b), (duration_s, distance_m) in zip(pairs, expected, strict=True):
        cost = roads.map.cost(a, b)
        assert cost.reachable != np.isnan(duration_s)
        if cost.reachable:
            assert (cost.duration_s, cost.distance_m) == pytest.approx(
                (duration_s, distance_m), abs=0.002
            )
            assert roads.map.steps(a, b)[1].sum() == pytest.approx(duration_s, abs=0.002)
