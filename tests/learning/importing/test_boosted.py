import lightgbm
import numpy as np
import pytest
import xgboost

from shunlu.learning.importing import read_model
from tests.learning.importing.users_models import assert_close, riders, served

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
