from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from shunlu.errors import InvalidInput
from shunlu.learning.boosting import boost
from shunlu.learning.bootstrap import Estimate
from shunlu.learning.examples import Examples, Split
from shunlu.learning.report import Report
from shunlu.matching.training.comparison import (
    ComparedRanker,
    RankerComparison,
    compare,
    evaluate,
    paired_gain,
)
from tests.learning.simulated_log import simulated_log, true_probabilities

LOG = simulated_log(200)


def graded(*groups):
    grades = np.concatenate(groups)
    numbers = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    features = np.zeros((len(grades), 1), np.float32)
    return Examples(features, ("x",), frozenset(), numbers, grades, grades > 0)


@pytest.mark.parametrize(
    ("groups", "scores", "ndcg"),
    [
        # Gains 1 and 3 at discounts 1 and 0.6309: 2.8928 of a possible 3.6309.
        ([[1, 2, 0]], [3, 2, 1], 0.7967),
        ([[0, 0, 0, 0, 0, 1]], [6, 5, 4, 3, 2, 1], 0),
        # A tie puts half of the gain in each place, whichever row comes first: (1 + 0.6309) / 2.
        ([[1, 0], [0, 1]], [7, 7, 7, 7], 0.8155),
        # With nothing to gain, the first group scores 1: (1 + 0.6309) / 2.
        ([[0, 0], [0, 1]], [2, 1, 2, 1], 0.8155),
    ],
)
def test_ndcg_by_hand(groups, scores, ndcg):
    assert evaluate(graded(*groups), scores).ndcg.value == pytest.approx(ndcg, abs=1e-4)


def test_groups_with_nothing_to_gain_can_be_left_out():
    examples = replace(graded([0, 0], [0, 1]), counts_ungraded_groups=False)
    assert evaluate(examples, [2, 1, 2, 1]).ndcg.value == pytest.approx(0.6309, abs=1e-4)
    assert paired_gain(examples, [1, 2] * 2, [2, 1] * 2).value == pytest.approx(0.3691, abs=1e-4)


def test_ndcg_is_lightgbms():
    log, scores = simulated_log(200, size=7), np.random.default_rng(0).normal(size=1_400)
    data = lightgbm.Dataset(log.features, log.grades, group=[7] * 200, init_score=scores)
    trees = boost(data, 1, data.subset(range(1_400)), objective="lambdarank", eval_at=[5])
    ours = evaluate(log, scores + trees.predict(log.features)).ndcg
    assert ours.value == pytest.approx(trees.best_score["validation"]["ndcg@5"])


def test_auc_and_its_interval_are_those_of_a_plain_bootstrap_of_groups():
    scores = true_probabilities(LOG).round(1)
    rows = np.arange(len(LOG)).reshape(200, 10)
    resamples = rows[np.random.default_rng(1).integers(200, size=(400, 200))].reshape(400, -1)
    plain = [roc_auc_score(LOG.labels[drawn], scores[drawn]) for drawn in resamples]
    auc = evaluate(LOG, scores).auc
    assert auc.value == pytest.approx(roc_auc_score(LOG.labels, scores))
    assert [auc.low, auc.high] == pytest.approx(np.quantile(plain, [0.025, 0.975]), abs=0.004)


def test_copies_of_a_row_within_its_group_add_no_certainty():
    few = evaluate(graded(*[[1], [0], [0]] * 20), np.linspace(0, 1, 60))
    many = evaluate(graded(*[[1] * 9, [0] * 9, [0] * 9] * 20), np.linspace(0, 1, 60).repeat(9))
    assert many.auc.high == pytest.approx(few.auc.high)
    assert many.calibration_error.high == pytest.approx(few.calibration_error.high, abs=0.02)


def test_calibration_error_by_hand():
    # Probabilities of 0.2 and 0.9 where a half come true: (0.3 + 0.4) / 2.
    error = evaluate(graded([0, 1], [0, 1]), [0.2, 0.2, 0.9, 0.9]).calibration_error
    assert error.value == pytest.approx(0.35)


@pytest.mark.parametrize("bias", [0, 1])
def test_true_probabilities_are_not_called_miscalibrated_but_halved_ones_are(bias):
    log = simulated_log(1_000, bias=bias)
    assert evaluate(log, true_probabilities(log)).calibration_error.low == 0
    assert evaluate(log, true_probabilities(log) / 2).calibration_error.low > 0.1
    assert evaluate(log, true_probabilities(log) - 1).calibration_error is None


def test_a_gain_is_paired_by_group():
    # Every group gains 1 − 0.6309, so there is no doubt about it.
    gain = paired_gain(graded([1, 0], [3, 0], [2, 0]), [2, 1] * 3, [1, 2] * 3)
    assert [gain.low, gain.value, gain.high] == pytest.approx([0.3691] * 3, abs=1e-4)


@pytest.mark.parametrize("scores", [[1], [1, np.nan]])
def test_scores_must_be_finite_and_one_a_row(scores):
    with pytest.raises(InvalidInput, match="one finite score"):
        evaluate(graded([0, 1]), scores)


def test_a_comparison_in_the_terminal_and_in_a_report(tmp_path):
    split, steps = Split(*LOG.cut(0.6, 0.2)), []
    baselines = {"$ <rule> $": np.full(len(split.test), 0.5)}
    comparison = compare(split, ["lr", "lambdarank"], baselines, lambda: steps.append(1))
    rule, lr, lambdarank = comparison.entries
    assert len(steps) == 2
    assert lr.gain.low > 0
    assert lr.gain.value == pytest.approx(lr.evaluation.ndcg.value - rule.evaluation.ndcg.value)
    assert lr.evaluation.calibration_error is not None
    assert rule.evaluation.calibration_error is lambdarank.evaluation.calibration_error is None
    assert "0.500 (0.500 to 0.500)" in comparison.lines()[1]  # The AUC of a constant.
    assert "400 rows in 40 groups" in comparison.lines()[4]

    report = Report("Rankers", "A verdict.")
    comparison.add_to(report)
    report.write(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (page.count("<svg"), page.count("<tr>")) == (3, 4)


def test_a_ranker_that_cannot_learn_is_reported_and_costs_the_others_nothing():
    split = Split(*replace(LOG, groups=np.arange(len(LOG))).cut(0.6, 0.2))
    comparison = compare(split, ["lambdarank", "lr"], {})
    assert [entry.name for entry in comparison.entries] == ["lr"]
    assert comparison.lines()[-1].startswith("lambdarank was left out")


def test_it_says_when_there_is_too_little_to_correct_for_position():
    split = Split(*simulated_log(20, bias=1).cut(0.6, 0.2))
    assert "too few outcomes" in compare(split, ["lr"], {}).lines()[-1]


def test_the_verdict_recommends_a_ranker_only_if_it_clearly_wins():
    split = Split(*LOG.cut(0.6, 0.2))
    weak = compare(split, ["lr"], {"rule": np.zeros(len(split.test))})
    assert weak.verdict().startswith("lr has the largest clear win over the rule")
    oracle = compare(split, ["lr"], {"rule": split.test.grades})
    assert oracle.verdict().endswith(
        "which is a clear loss. Keep the rule, or compare again with more data."
    )


def test_a_clear_win_is_preferred_to_a_larger_gain_that_may_be_noise():
    def entry(name, gain):
        return ComparedRanker(name, None, gain, None, None)

    noisy, steady = Estimate(0.05, -0.01, 0.11), Estimate(0.03, 0.02, 0.04)
    entries = [entry("rule", None), entry("gbdt", noisy), entry("lr", steady)]
    assert "Train lr" in RankerComparison(LOG, entries, {}).verdict()
    assert "which is no clear win" in RankerComparison(LOG, entries[:2], {}).verdict()
