import math

import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.travel.calendar import Calendar
from shunlu.travel.model import Channel
from shunlu.travel.network_ranker import sliced_history
from shunlu.travel.popularity import DecayedCounts, Popularity
from shunlu.travel.recall import FEATURES, RecommendQuery
from shunlu.travel.settings import RecommendSettings
from shunlu.travel.trips import TravelTrip
from shunlu_kernels.travel_history import SLICES
from tests.travel.fixtures import (
    BEIJING,
    CATALOGUE,
    DAY,
    HARBIN,
    ITEMS,
    NOW,
    SANYA,
    booked,
    did,
    model,
    sample_model,
    state,
    traveller,
)

OPEN = {"hostel", "inn", "palace", "dive", "regatta", "ice", "insurance"}


def listed(*actions, item_counts=None, settings=None, ranking=model, **query):
    popularity = Popularity()
    popularity.put(item_counts or {})
    found = ranking().recommend(
        traveller(*actions),
        popularity,
        RecommendQuery(**query),
        RecommendSettings(**settings or {}),
        NOW,
    )
    assert [each.score for each in found] == sorted((each.score for each in found), reverse=True)
    return {each.item_id: each.channels for each in found}


def test_a_new_user_gets_all_that_is_available():
    assert set(listed()) == OPEN
    changes = {"inn": DecayedCounts(available=False), "shut": DecayedCounts(available=True)}
    assert set(listed(item_counts=changes)) == OPEN - {"inn"} | {"shut"}


def test_a_booked_trip_leaves_what_is_reachable_during_it_and_not_booked():
    trip = booked("palace", 5, 3)
    assert set(listed(trip)) == {"dive", "insurance"}
    assert set(listed(trip, anywhere=True)) == OPEN - {"palace"}
    assert set(listed(trip, did("cancel", "palace"))) == OPEN
    assert set(listed(booked("palace", -9, 3))) == OPEN


def test_a_planned_trip_stands_in_for_the_booked_one():
    planned = TravelTrip(NOW + 49 * DAY, NOW + 51 * DAY, SANYA)
    assert set(listed(booked("ice", 5, 3), trip=planned)) == {
        "palace",
        "dive",
        "regatta",
        "insurance",
    }


def test_a_trip_with_a_destination_and_no_place_goes_to_that_destination():
    planned = TravelTrip(NOW + DAY, NOW + 2 * DAY, destination="harbin")
    assert set(listed(trip=planned)) == {"ice", "insurance"}


def test_a_purchase_with_no_dates_counts_as_booked_for_a_week():
    assert "inn" not in listed(did("buy", "inn", 6))
    assert "inn" in listed(did("buy", "inn", 8))
    assert "inn" in listed(did("visit", "inn"))


def test_a_category_and_only_new():
    seen = did("click", "inn"), did("view", "hostel")
    assert set(listed(*seen, category="hotel", only_new=True)) == {"hostel", "palace"}
    with pytest.raises(InvalidInput, match="no item of the catalogue is a 'cruise'"):
        listed(category="cruise")


def test_each_channel_alone():
    def alone(repeats, towers, *actions, **more):
        settings = {"shortlist": 1, "repeats_share": repeats, "towers_share": towers}
        ((item_id, channels),) = listed(*actions, limit=1, settings=settings, **more).items()
        return item_id, channels

    liked = did("visit", "ice", 9), did("visit", "ice", 8), did("click", "dive")
    assert alone(1, 0, *liked, place=BEIJING) == ("ice", Channel.REPEATS)
    assert Channel.TOWERS in alone(0, 1)[1]
    # The inn is a kilometre further than the hostel, and has ten times the visitors.
    counts = {
        id: DecayedCounts(NOW, n, n, n) for id, n in (("inn", 10), ("hostel", 1), ("dive", 20))
    }
    assert alone(0, 0, place=BEIJING, item_counts=counts) == ("inn", Channel.NEARBY)
    assert alone(0, 0, item_counts=counts) == ("dive", Channel.NEARBY)
    assert alone(0, 0, place=HARBIN) == ("ice", Channel.NEARBY)


def test_a_shortlist_longer_than_the_networks_list_is_scored_alike():
    short = listed(ranking=sample_model, limit=1000)
    assert len(short) == len(sample_model().recall.catalogue) > 100


def test_features_by_hand():
    recall = model().recall
    actions = [did("visit", "inn", 14), did("visit", "inn", 7), did("click", "dive", 0)]
    context = recall.context(traveller(*actions), RecommendQuery(place=BEIJING), NOW)
    table = Popularity().table(CATALOGUE, NOW)
    (row,) = recall.features(context, recall.user_embedding(context), table, np.array([1]))
    inn = dict(zip(FEATURES, row.tolist(), strict=True))
    interest = 4 * 0.5 ** (14 / 30) + 4 * 0.5 ** (7 / 30)
    expected = {
        "met_share": math.sqrt(2 / 3.1),
        "same_hour_of_week": math.log1p(5 * (30 / 44 + 30 / 37)),
        "since_last": math.log1p(7 * 24),
        "due": math.log(2),  # It has been a week, which is the usual wait.
        "from_focus": math.log1p(11.12),  # A hundredth of a degree of latitude, in 100 m.
        "category_interest": math.sqrt(interest / (interest + 1 + 1)),
        "price_rank": 0.5,
        "whereabouts_home": 1,
        "stage_customer": 1,
    }
    assert {name: inn[name] for name in expected} == pytest.approx(expected, rel=1e-3)


def test_the_grid_runs_along_local_days_and_across_weeks():
    # At noon in UTC it is 20:00 in Shanghai, so 21 hours ago was yesterday there.
    calendar = Calendar("Asia/Shanghai", holidays=frozenset({int(NOW // DAY) - 2}))
    actions = [did("click", "ice", 21 / 24), did("click", "dive", 19 / 24)]
    actions += [did("visit", "inn", 14), did("visit", "hostel", 15), did("view", "palace")]
    (sliced,), _, (days,) = sliced_history(state(*actions), calendar)
    found = {at: [ITEMS[row].id for row in rows if row >= 0] for at, rows in enumerate(sliced)}
    expected = {0: ["dive"], 1: ["ice"], SLICES: ["dive"], SLICES + 2: ["inn"]}
    assert {at: ids for at, ids in found.items() if ids} == expected
    # Back from Wednesday: Monday is the holiday, and then come Sunday and Saturday.
    assert days[:6].tolist() == [[0, 0], [0, 0], [0, 1], [1, 0], [1, 0], [0, 0]]
