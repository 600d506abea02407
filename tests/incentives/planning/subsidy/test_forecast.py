"""Classes, their forecast, and the features of queries."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

import h3.api.basic_int as h3
import numpy as np
import pytest

from shunlu.geo import Place
from shunlu.incentives.planning.subsidy.classes import OUTSIDE
from shunlu.incentives.planning.subsidy.clock import campaign_slots, place_in_week, slot_of
from shunlu.incentives.planning.subsidy.features import query_features
from shunlu.incentives.planning.subsidy.forecast import Forecaster, recent
from shunlu.incentives.planning.subsidy.queries import Pois, Queries
from shunlu.incentives.subsidy.dictionary import Dictionary, SubsidyConfig
from shunlu.simulator import subsidy_market as market
from tests.incentives.subsidy.four_hour_campaign import (
    DAY_S,
    FAR_AWAY,
    HOME,
    HOUR_S,
    START_S,
    WORK,
    cell,
)

UTC = ZoneInfo("UTC")


def queries(*groups):
    """Each group is a count, a day from Monday, an origin, a price and whether they ordered."""
    rows = [
        (at.lat, at.lng, WORK.lat, WORK.lng, START_S + day * DAY_S + 8 * HOUR_S, price, 0, ordered)
        for count, day, at, price, ordered in groups
        for _ in range(count)
    ]
    table = np.array(rows, float)
    return Queries(table[:, :2], table[:, 2:4], *table[:, 4:].T)


def forecast_of(history, probabilities, amounts=(0.0, 2.0)):
    slots = campaign_slots(START_S + 14 * DAY_S, 7, 1440, UTC)
    return Forecaster(slots, UTC, 8, 30).forecast(history, probabilities, amounts)[0]


def test_small_classes_merge_into_their_parents():
    siblings = set(h3.cell_to_children(cell(HOME, 7))) - {cell(HOME)}
    one, other, *_ = (Place(*h3.cell_to_latlng(each)) for each in sorted(siblings))
    sizes = {HOME: 30, one: 15, other: 15, FAR_AWAY: 29}
    history = queries(*((count, 0, at, 20, 0) for at, count in sizes.items()))
    layout = forecast_of(history, np.ones((89, 2))).layout
    assert set(zip(layout.origins, layout.destinations, strict=True)) == {
        (cell(HOME), cell(WORK)),
        (cell(HOME, 7), cell(WORK, 7)),
        (0, 0),
    }


def test_a_class_has_the_mean_probability_of_its_queries():
    history = queries(*((20, day, HOME, price, 0) for day in range(14) for price in (10, 30)))
    probabilities = np.where(history.price[:, None] == 10, [0.2, 0.6, 0.9], [0.1, 0.2, 0.9])
    forecast = forecast_of(history, probabilities, (0.0, 2.0, 25.0))
    row = forecast.layout.origins == cell(HOME)
    assert forecast.queries[row] == pytest.approx([40] * 7)
    assert forecast.cost[row][0] == pytest.approx([0, 40 * 0.4 * 2, 40 * 0.9 * 25])
    # 20 × (0.2 × 10 + 0.1 × 30), and so on. 25 off is more than the mean fare, and gains nothing.
    assert forecast.revenue[row][0] == pytest.approx([100, 240, 100])


def test_volume_and_fare_follow_the_week():
    usual = [(400, 20)] * 5 + [(800, 30), (200, 20)]
    history = queries(*((n, day, HOME, price, 0) for day, (n, price) in enumerate(2 * usual)))
    totals = forecast_of(history, np.ones((len(history), 2))).totals(np.zeros(14, np.uint8))
    assert totals.queries == pytest.approx([n for n, _ in usual], rel=0.06)
    assert totals.revenue / totals.queries == pytest.approx([price for _, price in usual], rel=0.01)


def test_stray_dates_and_the_campaigns_own_days_are_no_history():
    history = queries(*((n, day, HOME, 20, 0) for n, day in ((1, -999), (99, 0), (99, 1), (99, 2))))
    is_used = recent(history, campaign_slots(START_S + 2 * DAY_S, 1, 60, UTC), UTC)
    assert np.flatnonzero(is_used).tolist() == list(range(1, 199))


def test_the_server_finds_for_each_query_the_class_that_the_planner_does():
    random = np.random.default_rng(0)
    history = market.draw_queries(random, date(2024, 1, 1), [1500])
    future = market.draw_queries(random, date(2024, 1, 2), [600])
    future.origins[::50] += 1
    slots = campaign_slots(market.midnight_s(date(2024, 1, 2)), 1, 480, market.ZONE)
    forecaster = Forecaster(slots, market.ZONE, 8, 3)
    forecast, classes = forecaster.forecast(history, np.ones((len(history), 1)), (0.0,))
    # The amounts tell the rows apart.
    levels = np.arange(len(forecast.queries)).astype(np.uint8)
    terms = SubsidyConfig(slots=slots, resolution=8, amounts=tuple(range(256)), budget=0)
    served = Dictionary(
        "", terms, forecast.layout, levels, np.zeros(3), np.float32(levels), levels < 0
    )
    asked = zip(slot_of(future.time_s, slots), future.origins, future.destinations, strict=True)
    found = [served.table(slot).subsidy(Place(*a), Place(*b)) for slot, a, b in asked]
    amounts = [each and each.amount for each in found]
    rows = forecaster.rows_of(future, classes, forecast.layout)
    assert amounts == [None if row == OUTSIDE else row % 256 for row in rows]
    assert set(amounts[::50]) == {None}
    assert len(set(amounts)) > 100


@pytest.mark.parametrize(("day", "hours"), [("2023-03-26", 23), ("2023-10-29", 25)])
def test_slots_follow_the_local_clock_when_it_changes(day, hours):
    zone = ZoneInfo("Europe/Berlin")
    midnight_s = datetime.fromisoformat(day).replace(tzinfo=zone).timestamp()
    slots = campaign_slots(midnight_s - 1, 1, 60, zone)
    assert (slots.start_s, slots.count) == (midnight_s, hours)
    slot_of_day, weekday = place_in_week(np.array([0, hours - 1]), slots, zone)
    assert (slot_of_day.tolist(), weekday.tolist()) == ([0, 23], [6, 6])


def test_features_know_only_earlier_days():
    log = queries(
        (10, 0, HOME, 20, 1), (30, 0, FAR_AWAY, 20, 0), (5, 1, HOME, 20, 0), (5, 2, HOME, 20, 1)
    )
    pois = Pois(np.array([(HOME.lat, HOME.lng)] * 3), ["Bus stop", "bus stop", ""])
    features = query_features(log, log, UTC, pois)
    assert np.isnan(features["origin_order_rate"][:40]).all()
    expected = {
        "hour": 8,
        "weekday": 2,
        # 0.02° is 2,224 m to the north, and 1,921 m to the east.
        "distance_m": pytest.approx(2939, abs=10),
        "origin_daily_queries": 10,
        "destination_daily_queries": 40,
        "destination_daily_orders": 10,
        # 10 of 10, and 10 more at the overall rate of a quarter.
        "origin_order_rate": 12.5 / 20,
        "origin_pois": 3,
        "origin_pois_bus_stop": 2,
        "destination_pois": 0,
    }
    assert {name: features[name][40] for name in expected} == expected
