"""From a file's times to the rows that the models learn from."""

from math import isnan, log, nan

import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.eta.features import Describer, feature_groups
from shunlu.eta.orders import Courier
from shunlu.eta.stages import spans_between
from shunlu.eta.training.durations import durations_of
from shunlu.eta.training.examples import examples_of
from shunlu.eta.training.history import DeliveryHistory
from shunlu.features.schema import Schema
from shunlu.geo import Place
from tests.eta.clockwork import HERE, START_S, THERE, ZONE, deliveries, delivery, lacking, order
from tests.high_street import TOWN


def test_stages_round_a_missing_time_are_one_and_the_total_ends_at_the_last():
    found = durations_of([lacking(each, 2, 5) for each in deliveries(60)])
    assert [span.name for span in found.spans] == ["accept", "to_pickup_and_wait", "ride", "total"]
    assert set(found.seconds[:, 1]) == {240 + 120, 240 + 600}
    assert (found.seconds[:, :3].sum(axis=1) == found.seconds[:, 3]).all()
    assert found.notes == [
        "Without arrived_at, the stages to_pickup and wait are learnt as one: to_pickup_and_wait.",
        "The total runs from placed_at to reached_at.",
    ]


def test_a_blank_or_impossible_time_costs_only_the_stages_that_touch_it():
    past = deliveries(60)
    past[0] = lacking(past[0], 1)
    past[1] = delivery(order(distance_m=9000), 60, 240, 1500, 10, 90)
    past[2] = lacking(past[2], 1, 2, 3, 4, 5)
    found = durations_of(past)
    assert np.isnan(found.seconds[0]).tolist() == [True, True, False, False, False, False]
    assert found.seconds[1] == pytest.approx([60, 240, nan, nan, 90, 1900], nan_ok=True)
    assert found.notes[0].startswith("1 orders have no later time")
    assert found.notes[1].startswith("Set aside picked_up_at of 1 deliveries")


def test_too_few_deliveries_are_refused():
    with pytest.raises(InvalidInput, match=r"49 usable deliveries .* needs 50"):
        durations_of(deliveries(49))


def test_no_feature_knows_what_happened_after_its_order_was_placed():
    def features(past):
        return examples_of(durations_of(past), past, (), ZONE, None).rows.features

    past = deliveries(120)
    changed = [*past[:100], *(delivery(each.order, 30, 100, 900, 999, 10) for each in past[100:])]
    before, since = features(past), features(changed)
    np.testing.assert_array_equal(before[:101], since[:101])
    assert not np.array_equal(before[101], since[101], equal_nan=True)


def described(history, asked, roads=None):
    words = Schema((), {"city_id": {}, "goods_type": {"tea": 7}, "weather": {"rain": 3}})
    values = Describer(ZONE, words, 2, 1.5, history.profile_of).row(asked, roads).values
    *groups, _real_time = feature_groups(spans_between([0, 5])).values()
    return dict(zip([name for group in groups for name in group], values, strict=True))


def test_a_merchants_mean_wait_is_shrunk_towards_its_peers():
    history = DeliveryHistory(2)
    for _ in range(9):
        history.add(order("busy"), [0, 0], 100)
    history.add(order("rare"), [1, 0], 1100)
    # All ten are peers, with a mean of 200 s, which counts as five orders.
    assert described(history, order("rare"))["usual_wait_s"] == pytest.approx((1100 + 5 * 200) / 6)
    assert described(history, order("busy"))["usual_wait_s"] == pytest.approx((900 + 5 * 200) / 14)
    assert described(history, order("new"))["usual_wait_s"] == pytest.approx(200)


def test_a_new_merchant_goes_by_its_place_and_goods():
    history = DeliveryHistory(2)
    for _ in range(5):
        history.add(order("a", pickup=HERE, goods_type="tea"), [0, 0], 100)
        history.add(order("b", pickup=THERE, goods_type="rice"), [0, 0], 500)

    def usual_wait_s(pickup, goods):
        return described(history, order("new", pickup=pickup, goods_type=goods))["usual_wait_s"]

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
    found = described(DeliveryHistory(2), asked)
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_road_time_is_known_on_the_map_alone():
    def road_s(dropoff):
        asked = order(pickup=TOWN.at("a"), dropoff=dropoff)
        return described(DeliveryHistory(2), asked, TOWN.roads)["road_s"]

    assert road_s(TOWN.at("c")) == pytest.approx(200, abs=1)  # Two edges.
    assert isnan(road_s(HERE))
