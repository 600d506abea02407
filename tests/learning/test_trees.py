import lightgbm
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shunlu.errors import InvalidInput, ShunluError
from shunlu.learning.trees import export_trees

ROWS = 2_000
# Large labels make the exporter compute in float64.
both_widths = pytest.mark.parametrize("scale", [1, 1e4])
ODD_VALUES = [np.nan, np.inf, -np.inf, 0, -0.0, 1e-35, -1e-35, 1e-40, -1e-40, 3e38, -3e38]
ODD_CATEGORIES = [-1, -2, -0.5, -1.5, 0.5, 1.9, 2.5, 31, 32, 33, 64, 65, 5_000, 2**31, 2**32 + 1]


def train(features, labels, *, rounds=10, categorical="auto", group=None, **parameters):
    data = lightgbm.Dataset(features, labels, categorical_feature=categorical, group=group)
    return lightgbm.train({"verbose": -1, "num_threads": 1, **parameters}, data, rounds)


def numeric():
    features = np.random.default_rng(0).normal(size=(ROWS, 3)).astype(np.float32)
    return features, features[:, 0] + features[:, 1] * features[:, 2]


def categorical(count):
    """Two columns of categories and one of numbers."""
    random = np.random.default_rng(0)
    features, _ = numeric()
    codes = random.integers(count, size=(ROWS, 2))
    features[:, :2] = codes
    return features, random.normal(size=count)[codes].sum(axis=1) + features[:, 2]


def with_each(values, features):
    """Some ordinary rows, with each value in each column in turn."""
    blocks = []
    for column in range(features.shape[1]):
        for value in values:
            blocks.append(features[:40].copy())
            blocks[-1][:, column] = value
    return np.concatenate(blocks)


def run(model, rows):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"features": rows})


def assert_agrees(booster, rows):
    """The exporter sees one row only, so its own check is not what passes the test."""
    (score,) = run(export_trees(booster, rows[:1]), rows)
    score_beside_leaves, leaves = run(export_trees(booster, rows[:1], leaves=True), rows)
    assert_array_equal(leaves, booster.predict(rows, pred_leaf=True).reshape(len(rows), -1))
    assert_allclose(score, booster.predict(rows), rtol=1e-5, atol=1e-5)
    assert_allclose(score_beside_leaves, booster.predict(rows), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("rows", [0, 1, 7])
def test_names_types_and_shapes(rows):
    features, labels = numeric()
    model = export_trees(train(features, labels), features, leaves=True)
    onnx.checker.check_model(model, full_check=True)
    assert model.ir_version == 10
    assert {o.domain: o.version for o in model.opset_import} == {"": 21, "ai.onnx.ml": 5}
    assert [output.name for output in model.graph.output] == ["score", "leaves"]
    score, leaves = run(model, features[:rows])
    assert (score.dtype, score.shape) == (np.float32, (rows,))
    assert (leaves.dtype, leaves.shape) == (np.int64, (rows, 10))


@pytest.mark.parametrize(
    "parameters",
    [
        {"objective": "regression"},
        {"objective": "regression_l1"},
        {"objective": "huber"},
        {"objective": "fair"},
        {"objective": "mape"},
        {"objective": "quantile", "alpha": 0.9},
        {"objective": "binary"},
        {"objective": "binary", "sigmoid": 0.7},
        {"objective": "binary", "boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5},
        {"objective": "binary", "boosting": "dart"},
        {"objective": "lambdarank", "group": [20] * (ROWS // 20)},
        {"objective": "rank_xendcg", "group": [20] * (ROWS // 20)},
    ],
    ids=lambda parameters: "-".join(str(v) for k, v in parameters.items() if k != "group"),
)
def test_objectives(parameters):
    features, labels = numeric()
    assert_agrees(train(features, labels > 0, **parameters), features)


def test_a_split_at_one_tenth():
    features = np.repeat([[0.05], [0.15]], 50, axis=0)
    booster = train(features, features[:, 0], rounds=1)
    tenth = np.float32(0.1)
    rows = np.array([[np.nextafter(tenth, -1)], [tenth], [np.nextafter(tenth, 1)]])
    # As a float32, 0.1 is 0.100000001, which is past the split.
    assert run(export_trees(booster, rows, leaves=True), rows)[1].tolist() == [[0], [1], [1]]


@both_widths
def test_every_threshold_and_its_neighbours(scale):
    features, labels = numeric()
    booster = train(features, labels * scale, rounds=3)
    lines = [x for x in booster.model_to_string().splitlines() if x.startswith("threshold=")]
    at = np.float32([word for line in lines for word in line.partition("=")[2].split()])
    values = [*np.nextafter(at, -np.inf), *at, *np.nextafter(at, np.inf)]
    assert_agrees(booster, with_each(values, features))


@both_widths
@pytest.mark.parametrize("gaps", [None, 0.0, np.nan])
@pytest.mark.parametrize("parameters", [{}, {"zero_as_missing": True}, {"use_missing": False}])
def test_missing_values_whether_or_not_training_had_them(gaps, parameters, scale):
    features, labels = numeric()
    if gaps is not None:
        features[::5, 0] = features[::7, 1] = gaps
        labels[::5] += 5
    assert_agrees(train(features, labels * scale, **parameters), with_each(ODD_VALUES, features))


@both_widths
@pytest.mark.parametrize("zero_as_missing", [False, True])
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("count", [3, 20, 70])
def test_odd_values_in_a_categorical_column(count, gaps, zero_as_missing, scale):
    features, labels = categorical(count)
    labels *= scale
    if gaps:
        features[::9, 0] = np.nan
    booster = train(
        features, labels, categorical=[0, 1], min_data_per_group=5, zero_as_missing=zero_as_missing
    )
    assert_agrees(booster, with_each([*ODD_VALUES, *ODD_CATEGORIES, *range(count)], features))


def test_many_categories_copy_no_subtrees():
    features, labels = categorical(150)
    booster = train(
        features, labels, categorical=[0, 1], min_data_per_group=2, cat_smooth=1, min_data_in_leaf=2
    )
    assert_agrees(booster, features)
    assert export_trees(booster, features).ByteSize() < 2 * len(booster.model_to_string())


def test_a_model_of_one_leaf():
    features, _ = numeric()
    booster = train(features, np.full(ROWS, 7.0))
    assert run(export_trees(booster, features), features[:2])[0].tolist() == [7, 7]
    assert_agrees(booster, with_each(ODD_VALUES, features))


def test_a_tree_of_one_leaf_among_others():
    features, labels = numeric()
    data = lightgbm.Dataset(features, labels + 3, params={"verbose": -1})
    booster = lightgbm.Booster(
        {"objective": "regression", "verbose": -1, "min_gain_to_split": 1e9}, data
    )
    booster.update()
    booster.reset_parameter({"min_gain_to_split": 0}).update()
    assert [tree["num_leaves"] for tree in booster.dump_model()["tree_info"]] == [1, 31]
    assert_agrees(booster, features)


def test_large_leaves_that_cancel():
    features, labels = numeric()
    assert_agrees(train(features, labels * 1e5, rounds=50), features)


def test_trees_after_the_best_iteration_are_left_out():
    features, labels = numeric()
    booster = train(features, labels)
    booster.best_iteration = 4
    assert run(export_trees(booster, features, leaves=True), features)[1].shape == (ROWS, 4)


def test_a_numeric_model_keeps_to_the_fast_path():
    features, labels = numeric()
    nodes = export_trees(train(features, labels), features).graph.node
    operators = [node.op_type for node in nodes if node.op_type != "Constant"]
    assert operators == ["IsNaN", "Where", "TreeEnsemble", "Squeeze"]
    (ensemble,) = [node for node in nodes if node.domain == "ai.onnx.ml"]
    attributes = {attribute.name: attribute for attribute in ensemble.attribute}
    assert "nodes_missing_value_tracks_true" not in attributes
    assert len(set(onnx.numpy_helper.to_array(attributes["nodes_modes"].t))) == 1


@pytest.mark.parametrize(
    ("parameters", "named"),
    [
        ({"objective": "multiclass", "num_class": 2}, "multiclass"),
        ({"objective": "poisson"}, "poisson"),
        ({"objective": "regression", "reg_sqrt": True}, "sqrt"),
        ({"objective": lambda score, data: (score - data.label, np.ones(ROWS))}, "custom"),
        ({"linear_tree": True}, "linear_tree"),
    ],
)
def test_unsupported_models_are_named(parameters, named):
    features, labels = numeric()
    with pytest.raises(InvalidInput, match=named):
        export_trees(train(features, labels > 0, **parameters), features)


@pytest.mark.parametrize("shape", [(0, 3), (5, 2), (3,)])
def test_a_sample_that_can_check_nothing_is_refused(shape):
    with pytest.raises(InvalidInput, match="rows of 3 features"):
        export_trees(train(*numeric()), np.zeros(shape, np.float32))


@pytest.mark.parametrize(("output", "error"), [("score", 1e-4), ("score", np.nan), ("leaves", 1)])
def test_the_parity_check_can_fail(monkeypatch, output, error):
    features, labels = numeric()
    booster = train(features, labels)
    predict = booster.predict

    def wrong_in_one_row(rows, pred_leaf):
        answers = predict(rows, pred_leaf=pred_leaf)
        if pred_leaf == (output == "leaves"):
            answers[12] += error
        return answers

    monkeypatch.setattr(booster, "predict", wrong_in_one_row)
    with pytest.raises(ShunluError, match=f"row 12 of the sample has {output}") as raised:
        export_trees(booster, features, leaves=True)
    assert raised.value.reason == "EXPORT_MISMATCH"
