import json
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from shunlu.errors import InvalidInput, ShunluError, Unsupported
from shunlu.learning.examples import Split
from shunlu.matching.training.comparison import compare
from shunlu.matching.training.rankers import RANKERS, RankingLearner, select_rankers, train_ranker
from shunlu.matching.training.rankers.position_bias import estimate_position_bias
from shunlu.models.runtime import Model
from tests.learning.simulated_log import NAMES, simulated_log, true_probabilities

every_ranker = pytest.mark.parametrize("name", select_rankers())
BIASED = simulated_log(1_500, bias=1).cut(0.8)
SMALL = simulated_log(30).cut(0.8)
FRESH = simulated_log(300, seed=1)
GLOSS, KIND = NAMES.index("gloss"), NAMES.index("kind")


@cache
def trained(name):
    return train_ranker(name, *BIASED)


def score(ranker, features):
    return Model("ranker", ranker.onnx, NAMES).score(np.asarray(features, np.float32))


def correlation_with_gloss(ranker):
    return np.corrcoef(score(ranker, FRESH.features), FRESH.features[:, GLOSS])[0, 1]


@every_ranker
def test_it_learns_relevance_and_not_the_preference_of_the_ranker_that_made_the_log(name):
    scores, truth = score(trained(name), FRESH.features), true_probabilities(FRESH)
    assert roc_auc_score(FRESH.labels, scores) > roc_auc_score(FRESH.labels, truth) - 0.05
    assert abs(correlation_with_gloss(trained(name))) < 0.12
    if RANKERS[name].gives_probabilities:
        # The log's own rate of positives is lower by 0.19.
        truth = true_probabilities(FRESH, 3 if name == "funnel" else 2)
        assert scores.mean() == pytest.approx(truth.mean(), abs=0.05)


@pytest.mark.parametrize("name", ["gbdt", "lambdarank"])
def test_without_positions_it_would_learn_that_preference(name):
    blind = train_ranker(name, *(replace(part, positions=None) for part in BIASED))
    assert correlation_with_gloss(blind) > 0.2


@pytest.mark.parametrize("bias", [1e-9, 1])
def test_position_bias_is_told_apart_from_relevance(bias):
    log = simulated_log(4_000, bias=bias)
    # Rates by position alone would be far out, as the first rows really are better.
    first, last = (log.labels[log.positions == position].mean() for position in (1, 10))
    assert np.log(first / (1 - first) * (1 - last) / last) > bias * np.log(10) + 1
    offsets = estimate_position_bias(log).offsets(log)
    assert_allclose(offsets, -bias * np.log(log.positions), atol=0.25)


@every_ranker
def test_it_keeps_the_serving_contract(name):
    ranker = trained(name)
    model = onnx.load_from_string(ranker.onnx)
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, model.opset_import[0].version) == (10, 21)
    assert [value.name for value in (*model.graph.input, *model.graph.output)] == [
        "features",
        "score",
    ]
    assert b"architectures.py" not in ranker.onnx  # As it would be in a stack trace.
    assert json.loads(json.dumps(ranker.parameters)) == ranker.parameters

    odd = np.random.default_rng(0).choice([np.nan, np.inf, -np.inf, 3e38, -9, 0, 9], (5_000, 7))
    scores = score(ranker, odd)
    assert scores.min() >= 0
    assert scores.max() <= 1
    assert_allclose(score(ranker, odd[:1]), scores[:1], atol=1e-6)
    assert score(ranker, odd[:0]).shape == (0,)


@every_ranker
def test_unseen_categories_are_scored_alike(name):
    rows = np.repeat(FRESH.features[:1], 3, axis=0)
    rows[:, KIND] = [1, 16, 1_000_000]
    scores = score(trained(name), rows)
    assert_allclose(scores, scores[0], atol=1e-6)


@every_ranker
def test_features_that_say_nothing_give_every_row_the_same_score(name):
    blank = [
        replace(part, features=np.ones_like(part.features), categorical=frozenset())
        for part in SMALL
    ]
    assert np.ptp(score(train_ranker(name, *blank), FRESH.features)) < 1e-6


def test_the_funnel_prefers_what_is_completed_and_is_calibrated_on_that():
    pytest.importorskip("torch")
    # No clicks are recorded. Glossy rows are accepted more often, and never completed.
    log = simulated_log(300)
    is_glossy = log.features[:, GLOSS] > 0
    accepted = np.random.default_rng(1).random(len(log)) < np.where(is_glossy, 0.6, 0.3)
    log = replace(log, labels=accepted, grades=accepted * np.where(is_glossy, 2, 3))
    compared = compare(Split(*log.cut(0.6, 0.2)), ["funnel"], {})
    (entry,) = compared.entries
    assert entry.ranker.parameters["step_grades"] == [2, 3]
    assert correlation_with_gloss(entry.ranker) < -0.6
    # Against acceptances it would be out by 0.3.
    assert entry.evaluation.calibration_error.value < 0.08
    assert "funnel gives the probability of reaching grade 3" in " ".join(compared.lines())


def test_a_sure_model_never_scores_above_one():
    sure = [replace(part, labels=part.features[:, 0] > 0, positions=None) for part in BIASED]
    rows = np.repeat(FRESH.features[:1], 500_000, axis=0)
    rows[:, 0] = np.linspace(0.5, 2, len(rows))
    assert score(train_ranker("lr", *sure), rows).max() == 1


def test_leaf_deep_is_served_as_few_nodes(tmp_path):
    pytest.importorskip("torch")
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "served.onnx")
    options.log_severity_level = 3
    onnxruntime.InferenceSession(trained("leaf-deep").onnx, options)
    assert len(onnx.load(tmp_path / "served.onnx").graph.node) <= 16


@pytest.mark.parametrize("name", ["gbdt-lr", "lambdarank"])
def test_training_twice_gives_the_same_file(name):
    assert train_ranker(name, *SMALL).onnx == train_ranker(name, *SMALL).onnx


@pytest.mark.parametrize(
    "goes_wrong",
    [lambda rows: np.isnan(rows[:, 0]), lambda rows: rows[:, KIND] == 16, lambda r: r[:, 1] > 1e30],
)
def test_a_graph_that_strays_from_its_trainer_on_odd_values_is_refused(goes_wrong, monkeypatch):
    def train(task):
        fitted = RANKERS["lr"].fit(task)
        return replace(fitted, predict=lambda rows: fitted.predict(rows) + 2e-5 * goes_wrong(rows))

    monkeypatch.setitem(RANKERS, "faulty", RankingLearner(train))
    with pytest.raises(ShunluError, match="in ONNX Runtime but"):
        train_ranker("faulty", *SMALL)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("forest", {}, "no ranker 'forest'. Choose from lr, gbdt"),
        ("lr", {"labels": np.zeros(240, bool)}, "training set has only one class"),
        ("lr", {"categorical": frozenset()}, "differ in their features"),
        ("lambdarank", {"groups": np.arange(240)}, "groups whose rows differ in grade"),
    ],
)
def test_what_cannot_be_trained_is_named(name, change, message):
    with pytest.raises(InvalidInput, match=message):
        train_ranker(name, replace(SMALL[0], **change), SMALL[1])


def test_names_may_be_in_any_letter_case():
    assert select_rankers(["GBDT", "lr", "Lr"]) == ["gbdt", "lr"]


def test_without_torch_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert select_rankers() == ["lr", "gbdt", "gbdt-lr", "lambdarank"]
    with pytest.raises(Unsupported, match=r"deepfm needs torch.*make install-deep"):
        train_ranker("deepfm", *SMALL)


def test_importing_does_not_load_torch():
    script = "import sys, shunlu.matching.training.comparison, shunlu.matching.training.plain_table"
    subprocess.run(
        [sys.executable, "-c", f"{script}; sys.exit('torch' in sys.modules)"], check=True
    )
