"""Compares filters and sorts with plain Python over the whole list of feasible matches."""

import numpy as np
import pytest

from shunlu._native import MatchFilter, SortBy
from shunlu.matching.items import Order, Trip, Window
from shunlu.matching.ranking.options import SearchOptions
from shunlu.matching.ranking.ranker import Demotion
from shunlu.stopwatch import Stopwatch
from tests.high_street import TOWN
from tests.matching.books import EIGHT_S, NOW_S, trip
from tests.matching.ranking.high_street_searches import matcher_of, order_from, words

_RANDOM = np.random.default_rng(0)
# Far more fit than the shortlist holds, and many tie in every figure.
ORDERS = [
    order_from(f"o{i:03}", 100 * east, "df"[end], 50 * late, price_minor=100 * price)
    for i, (east, end, late, price) in enumerate(
        _RANDOM.integers((19, 2, 12, 30), size=(400, 4)).tolist()
    )
]
TRIPS = [
    Trip(f"t{i:03}", TOWN.at("a", east_m=100 * east), TOWN.at("ef"[end]), Window(EIGHT_S + late))
    for i, (east, end, late) in enumerate(_RANDOM.integers((9, 2, 400), size=(400, 3)).tolist())
]
ASKING = {"orders": trip(""), "trips": order_from("", 1000, price_minor=2500)}
KEYS = {
    SortBy.DETOUR: lambda row: row["detour_s"],
    SortBy.PRICE: lambda row: -row["price_minor"],
    SortBy.PICKUP_TIME: lambda row: round(row["pickup_time_s"] * 1e6),
    SortBy.APPROACH: lambda row: row["approach_s"],
}
FILTERS = [
    ({}, lambda id, row: True),
    ({"min_price_minor": 2500}, lambda id, row: row["price_minor"] >= 2500),
    ({"min_price_minor": 2501}, lambda id, row: row["price_minor"] > 2500),
    ({"max_detour_s": 1}, lambda id, row: row["detour_s"] <= 1),
    (
        {"earliest_pickup_s": EIGHT_S + 200.5, "latest_pickup_s": EIGHT_S + 300.5},
        lambda id, row: 200.5 <= row["pickup_time_s"] - EIGHT_S <= 300.5,
    ),
    (
        {"exclude_ids": [each.id for each in (*ORDERS[:350], *TRIPS[:350])], "max_detour_s": 1},
        lambda id, row: int(id[1:]) >= 350 and row["detour_s"] <= 1,
    ),
]


def search(matcher, asking, limit=1000, sort_by=None, **filter):
    options = SearchOptions(MatchFilter(**filter) if filter else None, sort_by)
    if isinstance(asking, Order):
        return matcher.match_trips(asking, limit, NOW_S, Stopwatch(), options)
    return matcher.match_orders(asking, limit, NOW_S, Stopwatch(), options=options)[0]


def rows_by_id(ranking):
    return dict(zip(ranking.ids, ranking.rows, strict=True))


@pytest.fixture(scope="module")
def undemoted():
    return matcher_of([*ORDERS, *TRIPS], alike_keep=1, rider_side={"alike_keep": 1})


@pytest.fixture(scope="module")
def demoting():
    every_other = Demotion("odd", 0.1, lambda _, shortlist, __: np.arange(len(shortlist)) % 2 == 1)
    return matcher_of([*ORDERS, *TRIPS], demotions=[every_other])


@pytest.mark.parametrize("side", ASKING)
@pytest.mark.parametrize(("filter", "passes"), FILTERS)
def test_a_filter_is_exact_over_all_that_fits(undemoted, side, filter, passes):
    whole = search(undemoted, ASKING[side])
    assert whole.feasible_count > 300
    expected = [id for id, row in rows_by_id(whole).items() if passes(id, row)]
    found = search(undemoted, ASKING[side], 20, **filter)
    assert (found.ids, found.feasible_count) == (expected[:20], len(expected))
    assert found.fallen.get("FILTERED", 0) == whole.feasible_count - len(expected)
    assert found.feasible_count + sum(found.fallen.values()) == 400


@pytest.mark.parametrize("side", ASKING)
@pytest.mark.parametrize("sort_by", KEYS)
@pytest.mark.parametrize(("filter", "passes"), FILTERS[::4])
def test_a_sort_is_exact_and_no_demotion_touches_its_order_or_its_scores(
    undemoted, demoting, side, sort_by, filter, passes
):
    rows = rows_by_id(search(undemoted, ASKING[side]))
    passed = (id for id in rows if passes(id, rows[id]))
    expected = sorted(passed, key=lambda id: (KEYS[sort_by](rows[id]), id))[:30]
    found = search(demoting, ASKING[side], 30, sort_by, **filter)
    assert found.ids == expected
    assert found.rows["score"].tolist() == [rows[id]["score"] for id in expected]
    assert not any([*words(found, "demotions").values(), *words(found, "channels").values()])


@pytest.mark.parametrize("side", ASKING)
@pytest.mark.parametrize("sort_by", [None, SortBy.DETOUR])
def test_paging_to_the_end_lists_every_match_once(demoting, side, sort_by):
    listed = []
    while page := search(demoting, ASKING[side], 37, sort_by, exclude_ids=listed).ids:
        listed += page
    whole = search(demoting, ASKING[side], sort_by=sort_by).ids
    assert listed == whole if sort_by else sorted(listed) == sorted(whole)


@pytest.mark.parametrize(("sort_by", "logged"), [(None, ""), (SortBy.PICKUP_TIME, "pickup_time")])
def test_the_logs_name_the_sort(undemoted, sort_by, logged):
    found = search(undemoted, ASKING["orders"], 2, sort_by)
    assert found.layout.columns(found.rows, found.features, {})["sort_by"].tolist() == [logged] * 2
