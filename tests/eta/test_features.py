from math import isnan, log

import pytest

from shunlu.eta.features import FeatureExtractor, feature_groups
from shunlu.eta.orders import Courier
from shunlu.eta.stages import spans_between
from shunlu.eta.training.profiles import ProfileBuilder
from shunlu.features.schema import Schema
from shunlu.geo import Place
from tests.eta.known_deliveries import (
    HERE,
    START_S,
    THERE,
    ZONE,
    order,
)
from tests.high_street import TOWN


def features_of(history, asked, roads=None):
    vocabulary = Schema((), {"city_id": {}, "goods_type": {"tea": 7}, "weather": {"rain": 3}})
    values = (
        FeatureExtractor(ZONE, vocabulary, 2, 1.5, history.profile_of, 0)
        .extract(asked, roads)
        .values
    )
    *groups, _real_time = feature_groups(spans_between([0, 5])).values()
    return dict(zip([name for group in groups for name in group], values, strict=True))


def test_a_merchants_mean_wait_is_shrunk_towards_its_peers():
    history = ProfileBuilder(2)
    for _ in range(9):
        history.add(order("busy"), [0, 0], 100)
    history.add(order("rare"), [1, 0], 1100)
    # All ten are peers, with a mean of 200 s, which counts as five orders.
    assert features_of(history, order("rare"))["usual_wait_s"] == pytest.approx(
        (1100 + 5 * 200) / 6
    )
    assert features_of(history, order("busy"))["usual_wait_s"] == pytest.approx(
        (900 + 5 * 200) / 14
    )
    assert features_of(history, order("new"))["usual_wait_s"] == pytest.approx(200)


def test_a_new_merchant_uses_the_profile_of_its_area_and_goods():
    history = ProfileBuilder(2)
    for _ in range(5):
        history.add(order("a", pickup=HERE, goods_type="tea"), [0, 0], 100)
        history.add(order("b", pickup=THERE, goods_type="rice"), [0, 0], 500)

    def usual_wait_s(pickup, goods):
        return features_of(history, order("new", pickup=pickup, goods_type=goods))["usual_wait_s"]

    # Everyone: 300. Tea: (500 + 5 × 300) / 10 = 200. Tea here: (500 + 5 × 200) / 10 = 150.
    assert usual_wait_s(HERE, "shoes") == pytest.approx(300)
    assert usual_wait_s(THERE, "Tea ") == pytest.approx(200)
    assert usual_wait_s(HERE, "tea") == pytest.approx(150)


def test_each_feature_is_under_its_name():
    asked = order(
        placed_s=START_S + 5 * 86_400 + 1800,
        dropoff=Place(HERE.lat + 0.01, HERE.lng),
        weather="Rain",
        price=9,
        floor=4,
        has_lift=0,
        courier_distance_m=850,
        couriers=(Courier(200, 2), Courier(700, 0)),
    )
    expected = {
        **{"hour": 12.5, "weekday": 5, "is_weekend": 1, "goods_type": 7, "weather": 3},
        **{"north_m": 1111.95, "east_m": 0, "distance_m": 1.5 * 1111.95, "pickup_lat": 30.25},
        **{"log_price": log(10), "floor": 4, "has_lift": 0, "courier_distance_m": 850},
        **{"candidates": 2, "nearest_m": 200, "nearest_free_m": 700, "mean_in_hand": 1},
    }
    found = features_of(ProfileBuilder(2), asked)
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_road_time_is_known_on_the_map_alone():
    def road_s(dropoff):
        asked = order(pickup=TOWN.at("a"), dropoff=dropoff)
        return features_of(ProfileBuilder(2), asked, TOWN.roads)["road_s"]

    assert road_s(TOWN.at("c")) == pytest.approx(200, abs=1)  # Two edges.
    assert isnan(road_s(HERE))
