import json
import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

from shunlu.errors import InvalidInput
from shunlu.learning.explaining import exact_explainer
from shunlu.learning.importing import read_model, sample_rows, xgboost_file
from shunlu.models.explanations import PREFIX, TreeShap
from tests.learning.importing.users_models import (
    assert_close,
    read_with_table,
    riders,
    served,
    texts,
)

TABLE, AMOUNT = riders()
LATER = riders(500, seed=1)[0]
IS_HIGH = (np.median(AMOUNT) < AMOUNT).astype(int)


def lightgbm_file(folder, table=TABLE, label=AMOUNT, rounds=15, categorical="auto", **options):
    groups = [10] * (len(table) // 10) if options.get("objective") == "lambdarank" else None
    data = lightgbm.Dataset(table, label, group=groups, categorical_feature=categorical)
    booster = lightgbm.train({"verbose": -1, "num_threads": 1, **options}, data, rounds)
    booster.save_model(folder / "model.txt")
    return booster, folder / "model.txt"


def xgboost_file_of(folder, table=TABLE, label=AMOUNT, name="model.json", **options):
    data = xgboost.DMatrix(table, label, enable_categorical=True)
    booster = xgboost.train({"nthread": 1, "max_depth": 4, **options}, data, 15)
    booster.save_model(folder / name)
    return booster, folder / name


def xgboost_scores(booster, table, **options):
    return booster.predict(xgboost.DMatrix(table, enable_categorical=True), **options)


@pytest.mark.parametrize(
    ("label", "link", "options"),
    [
        (IS_HIGH, "logit", {"objective": "binary", "sigmoid": 0.7}),
        (AMOUNT / 20, "logit", {"objective": "cross_entropy"}),
        (AMOUNT / 20, "identity", {"objective": "cross_entropy_lambda"}),
        (AMOUNT * 1000, "identity", {"objective": "regression_l1"}),
        (AMOUNT - 7, "identity", {"objective": "regression", "reg_sqrt": True}),
        (AMOUNT, "log", {"objective": "poisson"}),
        (AMOUNT * 300, "log", {"objective": "gamma"}),
        (AMOUNT, "log", {"objective": "tweedie"}),
        (IS_HIGH, "identity", {"objective": "lambdarank"}),
        (AMOUNT, "identity", {"boosting": "dart"}),
        (AMOUNT, "identity", {"zero_as_missing": True}),
        (AMOUNT, "identity", {"use_missing": False}),
        (AMOUNT, "identity", {"min_data_in_leaf": 5000}),
        (
            IS_HIGH,
            "logit",
            {"objective": "binary", "boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5},
        ),
    ],
)
def test_lightgbm_scores_as_it_does_itself(tmp_path, label, link, options):
    booster, file = lightgbm_file(tmp_path, label=label, **options)
    model = read_model(file)
    assert (model.schema.names, model.link) == (tuple(TABLE), link)
    assert model.parity_error <= 1e-5
    assert_close(served(model, LATER), booster.predict(LATER))


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
@pytest.mark.parametrize(
    ("label", "options"),
    [
        (IS_HIGH, {"objective": "binary:logistic", "base_score": 0.2}),
        (IS_HIGH, {"objective": "binary:logitraw", "base_score": 0.2}),
        (IS_HIGH, {"objective": "binary:hinge"}),
        (IS_HIGH, {"objective": "rank:ndcg"}),
        ((AMOUNT - 7) * 1000, {"objective": "reg:squarederror", "max_cat_to_onehot": 1}),
        (AMOUNT, {"objective": "reg:absoluteerror", "max_cat_to_onehot": 10}),
        (AMOUNT, {"objective": "count:poisson"}),
        (AMOUNT, {"objective": "reg:tweedie", "num_parallel_tree": 2, "subsample": 0.5}),
        (AMOUNT, {"booster": "dart", "rate_drop": 0.3}),
        (AMOUNT, {"gamma": 1e9}),
    ],
)
def test_xgboost_scores_as_it_does_itself(tmp_path, name, label, options):
    booster, file = xgboost_file_of(tmp_path, label=label, name=name, **options)
    model = read_model(file)
    assert model.parity_error <= 1e-5
    assert_close(served(model, LATER), xgboost_scores(booster, LATER))


def test_lightgbm_takes_whole_numbers_for_categories_by_their_value(tmp_path):
    table = TABLE.assign(tier=TABLE.tier.cat.codes * 500.0, zone=TABLE.zone.cat.codes * 2)
    booster, file = lightgbm_file(tmp_path, table, categorical=["tier", "zone"])
    model = read_model(file)
    assert model.schema.code("zone", "4") == model.schema.code("zone", "4.0") == 4
    later = table.assign(zone=table.zone.replace({2: 99, 4: np.nan}))
    assert_close(served(model, later), booster.predict(later))


def test_lightgbm_finds_the_columns_of_ordered_and_constant_categories(tmp_path):
    levels = pd.cut(TABLE.rating, [0, 3, 4, 5], labels=["low", "mid", "high"])
    table = TABLE.assign(rating=levels, flag=IS_HIGH, large=TABLE.zone.map(lambda z: z * 10**9))
    table.insert(0, "city", pd.Categorical(["Porto"] * len(table)))
    booster, file = lightgbm_file(tmp_path, table)
    model = read_model(file)
    assert list(model.schema.codes["rating"]) == ["low", "mid", "high"]
    assert_close(served(model, table), booster.predict(table))


def test_ordered_categories_that_could_be_either_column_are_refused(tmp_path):
    table = pd.DataFrame({"flag": IS_HIGH, "size": pd.cut(TABLE.rating, 2, labels=["s", "l"])})
    with pytest.raises(InvalidInput, match="categories s, l belong to flag or size"):
        read_model(lightgbm_file(tmp_path, table)[1])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_decimal_on_a_threshold_goes_the_way_that_it_does_in_lightgbm(tmp_path, dtype):
    # Every threshold lies midway between two odd tenths, where the even tenths are.
    odd, even = (
        pd.DataFrame({"x": np.arange(start, 200, 2) / 10}, dtype=dtype) for start in (1, 2)
    )
    options = {"min_data_in_leaf": 1, "min_data_in_bin": 1, "num_leaves": 100}
    booster, file = lightgbm_file(tmp_path, odd, np.arange(100.0), **options)
    assert_close(served(read_model(file), even), booster.predict(even))


def test_thresholds_that_float32_cannot_tell_apart_are_named(tmp_path):
    table = TABLE.assign(trips=1_700_000_000 + 10 * TABLE.trips)
    (note,) = read_model(lightgbm_file(tmp_path, table)[1]).notes
    assert note.startswith("trips is served in float32, in steps of up to 1.3e+02")


def test_coordinates_are_finer_than_float32_and_ordinary_numbers_are_not(tmp_path):
    noise = np.random.default_rng(0).normal(size=len(TABLE))
    table = pd.DataFrame({"lng": 36.8 + noise / 30, "noise": noise[::-1]})
    (note,) = read_model(lightgbm_file(tmp_path, table, table.sum(axis=1) + noise)[1]).notes
    assert note.startswith("lng is served in float32, in steps of up to 3.8e-06")
    assert not read_model(lightgbm_file(tmp_path, table.astype("float32"), noise)[1]).notes


def test_categories_that_differ_only_by_case_are_refused_if_they_score_differently(tmp_path):
    table = TABLE.assign(tier=TABLE.tier.cat.rename_categories({"new": "gold "}))
    with pytest.raises(InvalidInput, match="tier has the categories 'Gold' and 'gold '"):
        read_model(lightgbm_file(tmp_path, table)[1])
    booster, file = lightgbm_file(tmp_path, table, TABLE.rating, rounds=1, num_leaves=2)
    assert_close(served(read_model(file), table), booster.predict(table))


@pytest.mark.parametrize("library", ["LightGBM", "XGBoost"])
def test_the_forest_explains_as_the_library_does(tmp_path, library):
    if library == "LightGBM":
        booster, file = lightgbm_file(tmp_path)
        expected = booster.predict(LATER, pred_contrib=True)
    else:
        booster, file = xgboost_file_of(tmp_path)
        expected = xgboost_scores(booster, LATER, pred_contribs=True)
    model = read_model(file)
    arrays = {
        k.removeprefix(PREFIX): v for k, v in exact_explainer(model.forest, "identity").items()
    }
    found = TreeShap(arrays, 5).of_rows(model.schema.encode(texts(LATER)).values)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("save", [lightgbm_file, xgboost_file_of])
def test_sample_rows_resemble_the_training_set(tmp_path, save):
    model = read_model(save(tmp_path)[1])
    rating, _, spend, zone, trips = sample_rows(model, 5000).T
    np.testing.assert_allclose(np.quantile(rating, [0.1, 0.5, 0.9]), [2.3, 3.5, 4.7], atol=0.25)
    # The median of the log-normal is e³ = 20, though its range runs to several hundred.
    assert 15 < np.nanmedian(spend) < 27
    assert 0.2 < np.isnan(spend).mean() < 0.4
    assert not np.isnan(rating).any()
    assert set(zone) == {3, 7, 40, 300}
    assert (trips % 1 == 0).all()
    assert trips.mean() == pytest.approx(2, abs=0.4)


def test_lightgbm_tells_each_feature_s_range(tmp_path):
    inputs = read_model(lightgbm_file(tmp_path)[1]).inputs
    assert (inputs["spend"].low, inputs["spend"].high) == (TABLE.spend.min(), TABLE.spend.max())
    assert inputs["tier"].is_categorical


def test_early_stopping_counts_as_it_does_in_each_kind_of_xgboost_model(tmp_path):
    later, amounts = riders(100, seed=2)
    estimator = xgboost.XGBRegressor(
        learning_rate=1, early_stopping_rounds=3, enable_categorical=True, n_jobs=1
    ).fit(TABLE, AMOUNT, eval_set=[(later, amounts)], verbose=False)
    booster, file = estimator.get_booster(), tmp_path / "model.ubj"
    assert np.abs(estimator.predict(LATER) - xgboost_scores(booster, LATER)).max() > 0.01
    estimator.save_model(file)
    assert_close(served(read_model(file), LATER), estimator.predict(LATER))
    booster.save_model(file)
    assert_close(served(read_model(file), LATER), xgboost_scores(booster, LATER))
    assert f"booster[:{estimator.best_iteration + 1}]" in read_model(file).notes[0]


def test_xgboost_is_read_where_it_is_not_installed(tmp_path, monkeypatch):
    booster, file = xgboost_file_of(tmp_path, name="model.ubj")
    monkeypatch.setattr(xgboost_file, "find_spec", lambda name: None)
    model = read_model(file)
    assert model.parity_error is None
    assert "not installed" in model.notes[0]
    assert_close(served(model, LATER), xgboost_scores(booster, LATER))


def test_categories_that_xgboost_does_not_name_are_codes_or_come_from_the_table(tmp_path):
    booster, file = xgboost_file_of(tmp_path)
    document = json.loads(file.read_text())
    del document["learner"]["gradient_booster"]["model"]["cats"]  # As before XGBoost 3.1.
    file.write_text(json.dumps(document))
    codes = LATER.assign(tier=LATER.tier.cat.codes.replace(-1, np.nan), zone=LATER.zone.cat.codes)
    assert_close(served(read_model(file), codes), xgboost_scores(booster, LATER))
    model = read_with_table(file, TABLE)
    assert_close(served(model, LATER), xgboost_scores(booster, LATER))


def test_names_that_xgboost_cuts_off_are_recovered_from_the_table(tmp_path):
    table = TABLE.assign(tier=TABLE.tier.astype(object).replace({"Gold": "金卡会", "new": "新"}))
    table = table.astype({"tier": "category"})
    booster, file = xgboost_file_of(tmp_path, table)
    with pytest.raises(InvalidInput, match="lost the names of the 3 categories of tier"):
        read_model(file)
    assert_close(served(read_with_table(file, table), table), xgboost_scores(booster, table))
    with pytest.raises(InvalidInput, match="lost the names"):
        read_with_table(file, table[table.tier != "新"])


@pytest.mark.parametrize(
    ("save", "options", "message"),
    [
        (lightgbm_file, {"objective": "multiclass", "num_class": 3}, "gives 3 scores"),
        (lightgbm_file, {"linear_tree": True}, "has linear trees"),
        (xgboost_file_of, {"objective": "multi:softprob", "num_class": 3}, "gives 3 scores"),
        (xgboost_file_of, {"booster": "gblinear"}, "is a gblinear model"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*are not used")
def test_models_that_cannot_be_served_say_why(tmp_path, save, options, message):
    _, file = save(tmp_path, TABLE[["rating", "trips"]], TABLE.trips % 3, **options)
    with pytest.raises(InvalidInput, match=message):
        read_model(file)


def test_a_lightgbm_file_with_windows_line_ends_is_read(tmp_path):
    booster, file = lightgbm_file(tmp_path)
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert_close(served(read_model(file), LATER), booster.predict(LATER))


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"left_child=\S+", "left_child=0"),
        (r"right_child=\S+", "right_child=999"),
        (r"split_feature=\S+", "split_feature=5"),
        (r"leaf_value=\S+ ", "leaf_value="),
        (r"leaf_value=\S+", "leaf_value=nan"),
        (r"cat_boundaries=0 1", "cat_boundaries=0 9999"),
        (r"num_leaves=\d+", "num_leaves=99999999999"),
        (r"(?s)Tree=3\n.*?\n\n\n", ""),
        (r"pandas_categorical:\[", "pandas_categorical:[[], [], [], [], "),
    ],
)
def test_damage_that_would_abort_lightgbm_is_an_error(tmp_path, pattern, replacement):
    _, file = lightgbm_file(tmp_path)
    file.write_text(re.sub(pattern, replacement, file.read_text(), count=1))
    with pytest.raises(InvalidInput, match="is damaged"):
        read_model(file)


@pytest.mark.parametrize("name", ["model.txt", "model.json", "model.ubj"])
def test_a_file_that_is_cut_anywhere_is_an_error(tmp_path, name):
    _, file = (
        lightgbm_file(tmp_path) if name == "model.txt" else xgboost_file_of(tmp_path, name=name)
    )
    whole = file.read_bytes()
    for size in [*range(10, len(whole), len(whole) // 40), len(whole) - 5]:
        file.write_bytes(whole[:size])
        with pytest.raises(InvalidInput, match="cut short"):
            read_model(file)
