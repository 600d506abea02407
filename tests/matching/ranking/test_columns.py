"""A ranker reads the user's own features: attributes, and the listed party's profiles."""

import numpy as np
import pytest

from shunlu._native import COARSE_UNITS
from shunlu.errors import InvalidInput
from shunlu.events.responses import response_columns
from shunlu.features.profiles import Profiles, user_keys
from shunlu.matching.items import Person
from shunlu.matching.ranking.coarse import CoarseWeights, Embedding
from shunlu.matching.ranking.options import SearchOptions
from shunlu.model_kinds import model_registry
from shunlu.models.distribution import Distribution
from shunlu.models.repository import Artifact, Manifest
from shunlu.stopwatch import Stopwatch
from tests.matching.books import NOW_S, order, trip
from tests.matching.ranking.high_street_searches import NO_QUOTAS, matcher_of, order_from, ranked
from tests.models.graphs import promote, weighted_sum

UNDEMOTED = {"alike_keep": 1}
TIERS = {"order.tier": {"basic": 0, "gold": 7}}


def scores(ranking):
    return dict(zip(ranking.ids, ranking.rows["score"].tolist(), strict=True))


def rated(id, **attributes):
    return order_from(id, 500, attributes=attributes)


def with_profiles(folder, rows):
    """Each row is a user, the time from which it holds, and a rating."""
    users, known_s, ratings = zip(*rows, strict=True)
    profiles = Profiles.of(
        ["profile.rating"], user_keys(users), np.array(known_s), np.c_[[*ratings]]
    )
    manifest = Manifest(kind="profiles", features=["profile.rating"])
    promote(folder, Artifact(manifest, arrays=profiles.arrays), "profiles")


def test_numbers_and_categories_reach_the_model_whatever_their_spelling(tmp_path):
    model = weighted_sum({"order.rider_rating": 1, "order.tier": 100}, TIERS)
    orders = [
        rated("plain", rider_rating="4.5", tier="gold"),
        rated("spelt", **{"Rider Rating": " 2 ", "TIER": " Gold", "other": "x"}),
        rated("new category", rider_rating="true", tier="staff"),
        rated("text", rider_rating="high", tier="basic"),
        rated("none"),
    ]
    assert scores(ranked(matcher_of(orders, promote(tmp_path, model), **UNDEMOTED))) == {
        "plain": 704.5,
        "spelt": 702,
        "new category": 1 - 100,
        "text": -1,
        "none": -101,
    }


def test_a_category_that_pandas_wrote_as_a_float_matches_its_whole_number(tmp_path):
    model = weighted_sum({"order.zone": 1}, {"order.zone": {"3.0": 5, "4": 6}})
    orders = [rated("whole", zone="3"), rated("float", zone="4.0")]
    matcher = matcher_of(orders, promote(tmp_path, model), **UNDEMOTED)
    assert scores(ranked(matcher)) == {"whole": 5, "float": 6}


def test_each_party_has_its_own_attributes_in_both_directions(tmp_path):
    model = weighted_sum({"request.x": 100, "order.x": 1, "trip.x": 10})
    promote(tmp_path, model, "rider_side")
    rider, driver = order("o", attributes={"x": "1"}), trip("t", attributes={"x": "2"})
    matcher = matcher_of([rider, driver], promote(tmp_path, model))
    options = SearchOptions(attributes={"x": "3"})
    by_driver, _ = matcher.match_orders(driver, 5, NOW_S, Stopwatch(), options=options)
    by_rider = matcher.match_trips(rider, 5, NOW_S, Stopwatch(), options)
    assert (scores(by_driver), scores(by_rider)) == ({"o": 321}, {"t": 321})


def test_items_with_many_sets_of_keys_are_not_confused(tmp_path):
    orders = [rated(f"o{i}", **{f"{'az'[i % 2]}{i}": "0", "m": str(i)}) for i in range(200)]
    matcher = matcher_of(orders, promote(tmp_path, weighted_sum({"order.m": 1})), **UNDEMOTED)
    assert scores(ranked(matcher)) == {f"o{i}": i for i in range(200)}


def test_a_profile_describes_the_listed_rider_as_of_the_search(tmp_path):
    rows = [("ann", 0, 3), ("ann", NOW_S - 1, 5), ("ann", NOW_S, 9), ("bo", 0, 2), ("cy", 0, 4)]
    with_profiles(tmp_path, rows)
    model = weighted_sum({"listed.profile.rating": 1, "profile.rating": 10})
    orders = [order_from(id or "nobody", 500, rider=Person(id)) for id in ("ann", "bo", "new", "")]
    matcher = matcher_of(orders, promote(tmp_path, model), **UNDEMOTED)
    found = scores(ranked(matcher, driver=Person("cy")))
    assert found == {"ann": 45, "bo": 42, "new": 39, "nobody": 39}


def test_the_coarse_network_reads_bins_categories_and_profiles_as_numpy_does(tmp_path):
    random, count = np.random.default_rng(0), 300
    ratings = np.where(random.random(count) < 0.1, np.nan, random.uniform(0, 6, count).round(2))
    tiers, profiles = random.integers(4, size=count), random.normal(size=count).round(2)
    with_profiles(tmp_path, [(f"u{i}", 0, value) for i, value in enumerate(profiles)])
    orders = [
        order_from(
            f"o{i:03}",
            100 + 5 * i,
            rider=Person(f"u{i}"),
            attributes={"rating": str(ratings[i]), "tier": "abcd"[tiers[i]]},
        )
        for i in range(count)
    ]
    names = ["order.rating", "order.tier", "listed.profile.rating", "request.weather"]
    slopes, bias, output = (random.normal(size=(n, COARSE_UNITS)) for n in (4, 1, 1))
    slopes[[1, 3]] = 0
    by_bin, by_tier, by_weather = (random.normal(size=(n, COARSE_UNITS)) for n in (4, 4, 3))
    tables = {0: (by_bin, [1, 2.5, 4, 5]), 1: (by_tier, []), 3: (by_weather, [])}
    coarse = CoarseWeights(
        np.array(names),
        *map(np.float32, (slopes, np.zeros(4), bias[0], output[0])),
        {at: Embedding(*map(np.float32, each)) for at, each in tables.items()},
    )
    # Tier d is new to the model, so it takes the last row.
    codes = {"order.tier": {"a": 0, "b": 1, "c": 2}, "request.weather": {"dry": 0, "rain": 1}}
    model = weighted_sum(dict.fromkeys(names, 1), codes)._replace(arrays=coarse.arrays)

    bins = np.where(np.isnan(ratings), 3, (ratings > 2.5) * 1 + (ratings > 4))
    numbers = np.outer(np.nan_to_num(ratings.clip(1, 5)), slopes[0]) + np.outer(profiles, slopes[2])
    hidden = bias + numbers + by_bin[bins] + by_tier[tiers] + by_weather[1]
    best = np.argsort(-(np.maximum(hidden, 0) @ output[0]))[:30]
    settings = {"shortlist_size": 30, "medium": NO_QUOTAS}
    matcher = matcher_of(orders, promote(tmp_path, model), **settings)
    options = SearchOptions(attributes={"weather": "rain"})
    ranking, _ = matcher.match_orders(trip("t"), 1, NOW_S, Stopwatch(), options=options)
    assert set(ranking.shortlist.ids()) == {f"o{i:03}" for i in best}


@pytest.mark.parametrize(
    ("values", "missing", "out_of_range"),
    [
        (["4", "5", ""], ("request.rain",), ()),
        (["4", "", ""], ("order.rating", "request.rain"), ()),
        (["400", "500", "4"], ("request.rain",), ("order.rating",)),
    ],
)
def test_a_feature_is_named_if_most_matches_lack_it_or_are_out_of_range(
    tmp_path, values, missing, out_of_range
):
    inputs = {
        "order.rating": Distribution.of(np.array([1.0, 3, 4, 5])),
        "order.tip": Distribution.of(np.array([np.nan, np.nan, 5])),
    }
    model = weighted_sum({"order.rating": 1, "order.tip": 1, "request.rain": 1}, inputs=inputs)
    orders = [rated(f"o{i}", rating=value) for i, value in enumerate(values)]
    assert ranked(matcher_of(orders, promote(tmp_path, model))).faults == (missing, out_of_range)


def test_every_feature_that_cannot_be_supplied_is_named(tmp_path):
    features = ["detour_s", "weather", "order.fine", "stars", "listed.profile.age"]
    with pytest.raises(InvalidInput) as raised:
        promote(tmp_path, weighted_sum(dict.fromkeys(features, 1)))
    assert str(raised.value) == (
        "one_off/1 reads 'weather', 'stars', which is no known feature; "
        "and 'listed.profile.age', which the promoted profiles lack."
    )


def test_one_attribute_under_two_names_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="under two names"):
        promote(tmp_path, weighted_sum({"order.a_b": 1, "order.AB": 1}))


@pytest.mark.parametrize("pinned", [None, "one_off", "one_off/1"])
def test_a_shadow_scores_with_its_own_attributes_and_codes_even_beside_a_pinned_version(
    tmp_path, pinned
):
    repository = promote(tmp_path, weighted_sum({"order.tier": 1}, TIERS))
    codes = {"order.tier": {"gold": 2, "basic": 3}}
    repository.add("one_off", weighted_sum({"order.tier": 1, "trip.car": 10}, codes))
    model_registry(tmp_path).shadow("one_off", 2)
    orders = [rated("a", tier="gold"), rated("b", tier="basic")]
    ranking = ranked(matcher_of(orders, repository, ranker=pinned), attributes={"car": "4"})
    logged = response_columns([ranking.response("request")])
    assert logged["shadow"].tolist() == ["one_off/2"] * 2
    assert logged["shadow_score"].tolist() == [42, 43]
