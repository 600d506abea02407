from dataclasses import replace as changed
from math import nan

import lightgbm
import numpy as np
import pytest
from msgspec.structs import replace

from shunlu.errors import InvalidInput
from shunlu.eta.batch import estimate_all
from shunlu.eta.model import EtaModel
from shunlu.eta.replay import events_of
from shunlu.eta.training.imported import eta_artifact, read_calibration
from shunlu.features.schema import Schema
from shunlu.learning.forest import read_forest
from shunlu.learning.imported import ImportedModel
from shunlu.learning.tree_graph import build_model
from shunlu.models.repository import Version
from shunlu.tables import ReadOptions
from tests.eta.known_deliveries import START_S, ZONE, deliveries, delivery, order
from tests.high_street import TOWN

NAMES = "Distance_M", "weather", "hour", "price", "items", "weekday"
CODES = {"weather": {"sun": 0, "rain": 1}, "weekday": {str(day): 6 - day for day in range(7)}}


def imported(rows, totals_s, names, codes=None, categorical=()):
    data = lightgbm.Dataset(rows, totals_s, categorical_feature=list(categorical))
    booster = lightgbm.train({"verbose": -1, "num_threads": 1, "learning_rate": 0.3}, data, 30)
    forest = read_forest(booster)
    return booster, ImportedModel(
        graph=build_model(forest, 1e-5, leaves=False),
        schema=Schema(tuple(names), codes or {}),
        inputs={},
        link="identity",
        forest=forest,
        typical_values=dict(zip(names, rows[:50].T, strict=True)),
        library="LightGBM",
        parity_error=0,
    )


def history(count, seed):
    """Returns deliveries, the rows that their owner would make of them, and their totals."""
    random, found, rows = np.random.default_rng(seed), [], []
    for n in range(count):
        hours, is_wet, items = n % 200, random.integers(2), random.integers(1, 9)
        distance_m = float(random.integers(500, 5000))
        price = nan if n % 9 == 0 else float(random.integers(5, 50))
        hour, weekday = (12 + hours) % 24, (12 + hours) // 24 % 7
        placed = order(
            id=f"o{n}",
            placed_s=START_S + 3600 * hours + 2700,
            distance_m=distance_m,
            price=price,
            weather=("Sun", "Rain")[is_wet],
            attributes={"Items": str(items)},
        )
        total_s = distance_m / 5 + 300 * is_wet + 200 * items + 20 * hour + 50 * weekday
        total_s += np.nan_to_num(5 * price) + random.exponential(100)
        found.append(delivery(placed, 0, 0, 0, 0, total_s))
        rows.append([distance_m, is_wet, hour, price, items, 6 - weekday])
    return found, np.array(rows), np.array([d.times_s[-1] - d.times_s[0] for d in found])


@pytest.fixture(scope="module")
def own():
    return imported(*history(2000, 0)[1:], NAMES, CODES, [1, 5])


def served(model, calibration=()):
    artifact, notes = eta_artifact(model, timezone=ZONE.key, calibration=calibration)
    return EtaModel(Version("eta", 1, *artifact)), "\n".join(notes)


def test_the_total_is_the_originals_output_and_its_contributions_are_exact(own):
    (booster, model), (later, rows, _) = own, history(200, 1)
    found, notes = served(model)
    extracted = found.extract([each.order for each in later], None)
    estimates = found.estimate(extracted, [[nan] * 19] * 200, explain=True)
    assert [e.total_s for e in estimates] == pytest.approx(booster.predict(rows), rel=1e-5)
    assert found.manifest.features[2:5] == ["hour_of_day", "price", "order.items"]
    assert "read from its attributes: items" in notes
    second = estimates[1]
    assert (second.stages_s, second.fallbacks) == ([], ("UNCALIBRATED",))
    assert second.total_p90_s == second.total_s
    assert estimates[0].faults.missing == ("price",)
    parts = {each.feature: each.contribution for each in second.contributions}
    exact = booster.predict(rows[1:2], pred_contrib=True)[0]
    assert (parts["order.items"], parts["(base)"]) == pytest.approx(exact[[4, -1]])


@pytest.mark.parametrize("lacking", [{}, {"attributes": {}}, {"attributes": {}, "weather": ""}])
def test_calibration_holds_with_and_without_inputs(own, lacking):
    (found, notes), (later, _, actual_s) = served(own[1], history(1500, 2)[0]), history(1500, 3)
    estimates = found.predict([replace(each.order, **lacking) for each in later])
    assert "calibrated on 1,500 deliveries" in notes
    assert "UNCALIBRATED" not in estimates[0].fallbacks
    assert np.mean(actual_s <= [e.total_p90_s for e in estimates]) == pytest.approx(0.9, abs=0.035)


def test_it_reads_fractional_hours_real_time_features_and_its_own_merchant_codes():
    rows = np.random.default_rng(0).uniform(0, [24, 9, 2], (1000, 3))
    rows[:, 1:] //= 1
    names, codes = ("hour", "city_open_orders", "merchant_id"), {"merchant_id": {"a": 1, "b": 0}}
    booster, model = imported(rows, rows @ [100, 200, 500], names, codes, [2])
    found, past = served(model)[0], [delivery(order("a", id=id), *[900] * 5) for id in "xyz"]
    asked = [order(merchant, START_S + 2700) for merchant in ("a", "new")]
    known, new = estimate_all(found, asked, None, list(events_of(past)))
    expected_s = booster.predict([[12.75, 3, 1], [12.75, 3, nan]])
    assert [known.total_s, new.total_s] == pytest.approx(expected_s, rel=1e-5)
    assert (known.is_new_merchant, new.is_new_merchant) == (False, True)
    assert found.predict(asked)[0].fallbacks == ("NO_REAL_TIME", "UNCALIBRATED")


def test_every_feature_that_cannot_be_supplied_is_named(own):
    names = "merchant_trust", "delivered_at", "trip.seats", "price", "Price", "weekday"
    model = changed(own[1], schema=Schema(names, {"weekday": {"mon": 0}}))
    with pytest.raises(InvalidInput) as error:
        served(model)
    assert all(name in str(error.value) for name in (*names[:4], "'mon'"))


def test_a_classifier_and_too_few_deliveries_are_refused(own):
    with pytest.raises(InvalidInput, match="probability"):
        served(changed(own[1], link="logit"))
    with pytest.raises(InvalidInput, match="needs 50"):
        served(own[1], deliveries(49))


def test_a_calibration_table_gives_the_models_attributes(own, tmp_path):
    (file := tmp_path / "d.csv").write_text(
        "merchant_id,placed_at,delivered_at,ITEMS,category\nm,2026-03-02 12:00,2026-03-02 12:30,4,7"
    )
    # "category" is also a synonym of goods_type.
    model = changed(own[1], schema=Schema(("items", "category"), {}))
    (found,), _ = read_calibration(file, ReadOptions(), model)
    assert found.order.attributes == {"items": "4", "category": "7"}


def test_a_model_of_minutes_is_refused_or_else_cautioned():
    _, rows, totals_s = history(300, 0)
    model = imported(rows, totals_s / 60, NAMES, CODES, [1, 5])[1]
    with pytest.raises(InvalidInput, match="in seconds, and not in minutes"):
        served(model, history(100, 1)[0])
    assert "Caution: its median output is only" in served(model)[1]


def test_weekdays_from_one_to_seven_are_refused():
    days = np.resize(np.arange(7.0), (700, 1))
    served(imported(days, 600 + 100 * days[:, 0], ["weekday"])[1])
    with pytest.raises(InvalidInput, match=r"reaches 7.*--column order\.weekday=weekday"):
        served(imported(days + 1, 600 + 100 * days[:, 0], ["weekday"])[1])


def test_a_derived_feature_is_named_when_its_fields_are_missing():
    rows = np.random.default_rng(0).uniform(0, [5000, 5], (300, 2))
    found = served(imported(rows, 300 + rows @ [0.2, 50], ["straight_m", "log_price"])[1])[0]
    bare, whole = found.predict(
        [order(), order(price=9, pickup=TOWN.at("a"), dropoff=TOWN.at("c"))]
    )
    assert bare.faults.missing == ("straight_m", "log_price")
    assert whole.fallbacks == ("UNCALIBRATED",)


def test_the_calibration_has_road_times():
    roads_s = np.resize([100.0, 200], (300, 1))
    model = imported(roads_s, 5 * roads_s[:, 0], ["road_s"])[1]
    ends = {"pickup": TOWN.at("a"), "dropoff": TOWN.at("c")}  # Two edges, of 100 s each.
    past = [delivery(order(id=str(n), **ends), 0, 0, 0, 0, 1000) for n in range(50)]
    artifact, _ = eta_artifact(model, timezone="UTC", calibration=past, roads=TOWN.roads)
    assert artifact.manifest.metrics["mae_s"]["total"] < 1
