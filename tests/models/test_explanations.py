import lightgbm
import numpy as np
import pytest
from scipy.special import expit

from shunlu.learning.boosting import boost
from shunlu.learning.explaining import exact_explainer, surrogate_explainer
from shunlu.learning.forest import read_forest
from shunlu.models.explanations import BASE, OTHERS, UNEXPLAINED, ModelExplainer, largest

NAMES = ["tier", *"abcdefg"]
CODES = {"tier": {"gold": 0, "silver": 1, "bronze": 2}}


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    rows = random.normal(size=(1500, len(NAMES))).astype(np.float32)
    rows[:, 0] = random.integers(3, size=len(rows))
    rows[::5, 1] = np.nan
    return rows


def log_odds(rows):
    return 3.0 * (rows[:, 0] == 1) - 3 * np.isnan(rows[:, 1]) + rows[:, 2:].sum(axis=1) / 2


@pytest.fixture(scope="module")
def booster(rows):
    happened = np.random.default_rng(1).random(len(rows)) < expit(log_odds(rows))
    data = lightgbm.Dataset(rows, happened, categorical_feature=[0])
    return boost(data, 20, objective="binary", num_leaves=40, min_data_in_leaf=5)


@pytest.fixture(scope="module")
def arrays(booster):
    return exact_explainer(read_forest(booster), "logit")


def test_contributions_are_lightgbms(rows, booster, arrays):
    explained = ModelExplainer(arrays, NAMES, CODES).explain(rows[:50], booster.predict(rows[:50]))
    for listed, (*parts, base) in zip(
        explained, booster.predict(rows[:50], pred_contrib=True), strict=True
    ):
        by_size = np.argsort(-np.abs(parts))
        expected = {NAMES[at]: parts[at] for at in by_size[:5]}
        expected |= {OTHERS: sum(parts[at] for at in by_size[5:]), BASE: base}
        assert [each.feature for each in listed] == list(expected)
        assert [each.contribution for each in listed] == pytest.approx([*expected.values()])


def test_values_are_shown_as_the_user_gave_them(arrays):
    row = np.array([[1, np.nan, 2.1, 0, 0, 0, 0, 0]], np.float32)
    (listed,) = ModelExplainer(arrays, NAMES, CODES).explain(row)
    values = {each.feature: each.value for each in listed}
    assert (values["tier"], values["a"], values["b"]) == ("silver", "", "2.1")


@pytest.mark.parametrize(
    ("link", "output"), [("identity", np.array), ("logit", expit), ("log", np.exp)]
)
def test_a_surrogates_contributions_sum_to_the_output(rows, link, output):
    outputs = output(log_odds(rows))
    arrays = surrogate_explainer(rows[100:], outputs[100:], [0], link)
    explained = ModelExplainer(arrays, NAMES, CODES).explain(rows[:100], outputs[:100])
    sums = [sum(each.contribution for each in listed) for listed in explained]
    assert sums == pytest.approx(log_odds(rows[:100]), abs=1e-6)
    assert {listed[-1].feature for listed in explained} == {UNEXPLAINED}
    assert np.std([listed[-1].contribution for listed in explained]) < np.std(sums) / 4


def test_a_feature_that_adds_nothing_is_not_named():
    assert largest([0.0, -2.0, 1.0]) == ([1, 2], None)
    assert largest([1, 2, 3, -4, 5, 6, -7]) == ([6, 5, 4, 3, 2], 3)


def test_a_model_saved_without_an_explainer_has_none(arrays):
    assert ModelExplainer.stored_in({"other": np.zeros(1)}, NAMES, CODES) is None
    assert ModelExplainer.stored_in(arrays, NAMES, CODES)


@pytest.mark.parametrize(
    ("name", "damage", "said"),
    [
        ("shap_feature", lambda array: array + len(NAMES), "point outside"),
        ("shap_value", lambda array: array[1:], "differ in length"),
        ("shap_parent", np.zeros_like, "levels"),
    ],
)
def test_damaged_arrays_never_reach_the_kernel(arrays, name, damage, said):
    with pytest.raises(ValueError, match=said):
        ModelExplainer({**arrays, name: damage(arrays[name])}, NAMES, CODES)
