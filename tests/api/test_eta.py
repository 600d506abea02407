import numpy as np
import pandas as pd
import pytest

from shunlu.api import predict_eta
from shunlu.errors import InvalidInput
from tests.cli.run import shunlu
from tests.eta.own_columns import frame, totals_s, train, trained


def predicted(rows, model=None, **keywords):
    return predict_eta(rows, model or trained(), quiet=True, **keywords).table


@pytest.mark.parametrize("learner", ["linear", "lightgbm", "deepfm"])
def test_each_kind_of_learner_learns_from_attributes(learner):
    if learner == "deepfm":
        pytest.importorskip("torch")
    model, later = train(frame(), learners=[learner]), frame(200, seed=1)
    # Without either attribute, the error is over 250 s.
    assert (predicted(later, model).total_s - totals_s(later)).abs().mean() < 100
    assert set(model.importance.feature[:2]) == {"order.vehicle", "order.items"}


def test_the_report_has_importance_and_each_missing_input():
    figures = trained().figures
    assert sum(figures["importance"].values()) == pytest.approx(1, abs=0.01)
    assert "Feature importance: order." in repr(trained())
    # A guess at the vehicle errs by half of 900 s.
    assert figures["without"]["order.vehicle"]["mae_s"] == pytest.approx(450, abs=50)


def test_a_frame_gives_what_its_file_gives(tmp_path):
    rows = frame(200).assign(zone=lambda it: it.index % 3, price=lambda it: it.index % 7 + 0.5)
    rows = rows.astype({"items": "Int64", "vehicle": "category", "zone": "Int8"})
    rows.loc[::10, ["items", "vehicle", "zone", "price"]] = None
    rows.to_csv(file := tmp_path / "d.csv", index=False)
    rows["placed_at"] = rows.placed_at.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    model = train(rows, features=["items", "vehicle", "zone"], categorical=["zone"])
    flags = "--features", "items,vehicle,zone", "--categorical", "zone"
    shunlu("eta", "train", file, *flags, "--learners", "linear,lightgbm", "--out", tmp_path / "m")
    shunlu("eta", "predict", file, "--model", tmp_path / "m", "--out", tmp_path / "o.csv")
    written = pd.read_csv(tmp_path / "o.csv")
    assert predicted(rows, model).total_p90_s.tolist() == written.total_p90_s.tolist()
    assert written.missing_features[0] == "price order.items order.vehicle order.zone"
    assert "zone (category)" in repr(model)


def test_a_model_remembers_its_columns():
    rows = frame().rename(columns={"items": "Order_total", "vehicle": "Type"})
    columns = {"deliveries.price": "Order_total", "vehicle": "Type"}
    model = train(rows, features=["vehicle"], columns=columns)
    one = rows[:1].assign(Order_total=9, Type="van")
    assert predicted(one, model).total_s[0] == pytest.approx(600 + 9 * 120 + 900, abs=100)
    with pytest.raises(InvalidInput, match="Order_total is absent"):
        predicted(one.drop(columns="Order_total"), model)


@pytest.mark.parametrize(
    ("spoil", "message", "fallback"),
    [
        (lambda it: it.drop(columns="items"), "items is absent", "MISSING_FEATURES"),
        (lambda it: it.assign(items=np.nan), "order.items is blank", "MISSING_FEATURES"),
        (lambda it: it.assign(vehicle="car"), "order.vehicle is blank or new", "MISSING_FEATURES"),
        (lambda it: it.assign(items=100 * it["items"]), "order.items is about", "OUT_OF_RANGE"),
    ],
)
def test_a_spoilt_column_stops_it_unless_checks_are_skipped(spoil, message, fallback):
    rows = spoil(frame(200, seed=1))
    with pytest.raises(InvalidInput, match=message):
        predicted(rows)
    assert set(predicted(rows, skip_checks=True).fallbacks) == {f"NO_REAL_TIME {fallback}"}


def test_new_merchants_on_one_later_night_do_not_stop_it():
    rows = frame(200, seed=1).assign(merchant_id="new", placed_at=pd.Timestamp("2027-08-01 03:00"))
    assert set(predicted(rows).fallbacks) == {"NO_REAL_TIME NEW_MERCHANT"}


def test_swapped_ends_stop_it():
    random, rows = np.random.default_rng(0), frame(400)
    merchants, shops = random.integers(30, size=400), random.uniform(30, 30.1, 30)
    ends = {"pickup_lat": shops[merchants], "dropoff_lat": random.choice(shops, 400) + 0.0003}
    rows = rows.assign(merchant_id=merchants, pickup_lng=120, dropoff_lng=120, **ends)
    model = train(rows, learners=["linear"])
    assert set(predicted(rows.drop(columns=["pickup_lat", "pickup_lng"]), model).fallbacks) == {
        "NO_REAL_TIME"
    }
    swapped = rows.rename(columns={"pickup_lat": "dropoff_lat", "dropoff_lat": "pickup_lat"})
    with pytest.raises(InvalidInput, match="30 merchants deliver to where they picked up"):
        predicted(swapped, model)


def test_text_for_a_number_or_a_long_value_rejects_its_order_alone():
    rows = frame(3).assign(items=["3", "many", "3"], vehicle=["bike", "bike", "x" * 129])
    found = predicted(rows)
    assert found.total_s[0] == pytest.approx(960, abs=80)
    assert found.error[1].startswith("BAD_VALUE: attributes[items]: 'many' is not a number")
    assert found.error[2].startswith("TOO_LARGE: attributes[vehicle]")


def test_in_training_text_among_numbers_counts_as_missing():
    rows = frame(100).astype({"items": str})
    rows.loc[3, "items"] = "many"
    assert "items has 1 cells that are not numbers, such as 'many'" in repr(train(rows))


@pytest.mark.parametrize("lacking", [[], ["items"], ["vehicle"], ["items", "vehicle"]])
def test_the_p90_holds_whatever_is_missing(lacking):
    later = frame(3000, seed=1)
    found = predicted(later.drop(columns=lacking), skip_checks=True)
    assert (totals_s(later) <= found.total_p90_s).mean() == pytest.approx(0.91, abs=0.035)


def test_a_promised_time_is_a_feature():
    def scheduled(rows):
        lead = pd.to_timedelta(30 * rows["items"], "min").where(rows.vehicle == "Van")
        promised = rows.placed_at + lead
        return rows.assign(promised_at=promised, delivered_at=promised.fillna(rows.delivered_at))

    model, later = train(scheduled(frame()), features=[]), scheduled(frame(200, seed=1))
    errors_s = (predicted(later, model).total_s - totals_s(later)).abs()
    # Lead times run from 30 to 270 minutes, so a constant errs by over an hour.
    assert errors_s[later.promised_at.notna()].mean() < 400
    assert model.importance.feature[0] == "promised_lead_s"


def test_contributions_name_the_attributes_and_sum_to_the_total():
    found = predicted(frame(1).assign(items=9, vehicle="van"), explain=True)
    parts = {
        name: float(part_s)
        for name, part_s in (each.rsplit(" ", 1) for each in found.contributions[0].split("; "))
    }
    # The means are 5 items and half a van.
    assert parts["order.items=9"] == pytest.approx(4 * 120, abs=80)
    assert parts["order.vehicle=van"] == pytest.approx(450, abs=80)
    assert sum(parts.values()) == pytest.approx(found.total_s[0], abs=1)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"features": ["size"]}, "has no column size. Its other columns are: items, vehicle"),
        ({"features": ["delivered_at"]}, "not known when an order is placed"),
        ({"features": ["items", "Items"]}, "the same key"),
        ({"features": list(map(str, range(201)))}, "--features"),
        ({"categorical": ["size"]}, "size is not among --features"),
        ({"minutes": [-1]}, "--minutes"),
        ({"seed": -1}, "--seed"),
    ],
)
def test_a_mistake_is_named(keywords, message):
    with pytest.raises(InvalidInput, match=message):
        train(frame(60), **keywords)
