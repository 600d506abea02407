"""The search prices candidates eight at a time, and selects them 64 at a time."""

from functools import cache

import pytest

from shunlu.matching.items import Order, Stop, Trip, Window
from tests.matching.engine import NOW, Engine
from tests.matching.reference_cases import compared
from tests.towns import COLUMNS_AN_EDGE, draw

FOOTWAY = {"highway": "footway", "maxspeed": None}
RUNGS, RUNG_M, ROAD_LENGTH = 320, 3, 1000
ROAD = "".join(chr(0x4E00 + i) for i in range(ROAD_LENGTH))
PATH = "".join(chr(0x6000 + i) for i in range(RUNGS))


class Ladder:
    """Footpaths join the start of a road to a path beside it, and each gives a candidate."""

    def __init__(self):
        rungs = [a + b for a, b in zip(ROAD, PATH, strict=False)]
        ways = {ROAD: {}} | dict.fromkeys([PATH, *rungs], FOOTWAY)
        town = draw(f"{ROAD}\n{PATH}", metres_per_edge=COLUMNS_AN_EDGE * RUNG_M, ways=ways)
        self.roads, self.at = town.roads, town.at

    def engine(self, items=()):
        return Engine(self.roads, items, walk_weight_s_per_m=0.02)


ladder = cache(Ladder)


def with_candidates(count, is_pickup):
    """Returns the order with the shortest walk that gives that end so many candidates."""
    town = ladder()
    engine, doors = town.engine(), [town.at(PATH[0]), town.at(ROAD[-1])]
    for max_walk_m in range(max(RUNG_M * (count - 2), 1), RUNG_M * (count + 3)):
        ends = doors if is_pickup else doors[::-1]
        order = Order("order", *ends, Window(NOW + 600), max_walk_m=max_walk_m)
        (day,) = engine.snapper.order(order, NOW).days
        if len(day.candidates.stops(is_pickup)) == count:
            return order
    raise AssertionError(f"no walk gives {count} candidates")


@pytest.mark.parametrize("is_pickup", [True, False])
@pytest.mark.parametrize("count", [7, 8, 9, 63, 64, 65, 300])
def test_the_search_equals_the_reference(count, is_pickup):
    town, order = ladder(), with_candidates(count, is_pickup)
    trips = []
    # The best stop is the one nearest to the trip's own end: the first, one between, or the last.
    for rung in (0, count // 2, RUNGS):
        ends = [town.at(ROAD[i]) for i in (rung, 500, 600, -1)][:: 1 if is_pickup else -1]
        window, rider = Window(NOW, NOW + 1800), Order("r", *ends[1:3], Window(NOW, NOW + 3000))
        stops = Stop("r", True), Stop("r", False)
        trips += [
            Trip(f"empty-{rung}", ends[0], ends[-1], window),
            Trip(f"booked-{rung}", ends[0], ends[-1], window, booked=(rider,), stops=stops),
        ]
    case = compared(town, [order], trips)
    assert all(case.best.values())
    case.check_the_drivers_side()
    case.check_the_riders_side()
    case.check_single_pairs_and_their_plans()


@pytest.mark.parametrize("is_pickup", [True, False])
def test_a_closure_leaves_an_end_no_candidate(is_pickup):
    town = draw(
        """
        a-----------------------b--c--d
                                   :
                                   :
                                   :
                                   :
                                   :
                                   e
        """,
        ways={"ab": {}, "bcd": {"maxspeed": "20"}, "ce": FOOTWAY},
    )
    # The door at e has no road, and the walk reaches only c. The direct ride moves to b.
    doors = [town.at("e"), town.at("a")][:: 1 if is_pickup else -1]
    order = Order("order", *doors, Window(NOW + 600), max_walk_m=305)
    ends = [town.at("b"), town.at("a")][:: 1 if is_pickup else -1]
    trip = Trip("trip", *ends, Window(NOW + 600, NOW + 1500))
    engine = Engine(town.roads, [order, trip])
    assert engine.check_pair(trip, order).match
    engine.index.use_live_speeds(town.live_speeds(bd=0, db=0), NOW)
    assert engine.check_pair(trip, order).reasons == ["NO_ROUTE"]
    assert engine.match_orders(trip).matches == engine.match_trips(order).matches == {}
