import numpy as np
import pytest

from shunlu.incentives.uplift.curves import measure
from shunlu.incentives.uplift.report import kinds_of_user
from shunlu.incentives.uplift.task import Assignment, UpliftTask
from tests.incentives.uplift.simulated_trials import campaign, no_effect, uplift


def randomised(trial):
    shares = np.tile(trial.arm_sizes / len(trial), (len(trial), 1))
    return UpliftTask(trial, shares, 0 * shares, Assignment([0.5, 0.5], [], True), 0)


def slow_curves(scores, treated, outcomes):
    """The Qini and uplift curves, row by row."""
    nt = nc = yt = yc = 0
    qini, lift = [0], [0]
    for row in np.argsort(-scores):
        if treated[row]:
            nt, yt = nt + 1, yt + outcomes[row]
        else:
            nc, yc = nc + 1, yc + outcomes[row]
        qini.append(yt - yc * nt / nc if nc else yt)
        lift.append((yt / nt - yc / nc) * (nt + nc) / len(scores) if nt and nc else 0)
    return np.array(qini), np.array(lift)


def test_curves_agree_with_the_formulas_row_by_row():
    trial, random = campaign(9_000), np.random.default_rng(0)
    scores = uplift(trial.features)[:, 0] + random.normal(0, 0.2, len(trial))
    curves = measure(randomised(trial), 1, scores)

    rows = trial.arms < 2
    treated, outcomes = trial.arms[rows] == 1, trial.outcomes[rows]
    qini, lift = slow_curves(scores[rows], treated, outcomes)
    perfect_scores = np.where(treated, outcomes, -outcomes) + random.normal(0, 1e-6, rows.sum())
    perfect, _ = slow_curves(perfect_scores, treated, outcomes)
    at_random = qini[-1] / 2
    expected = (qini.mean() - at_random) / (perfect.mean() - at_random)
    assert curves.coefficient.estimate().value == pytest.approx(expected, rel=0.02)
    assert curves.auuc.estimate().value == pytest.approx(lift.mean(), rel=0.01)
    assert curves.qini[50].value == pytest.approx(qini[(len(qini)) // 2], abs=2)
    assert curves.qini[100].value == pytest.approx(qini[-1])
    # The top tenth are nearly all thrifty, and the bottom tenth nearly none.
    best, *_, worst = curves.observed_by_decile
    assert best.low < 0.4 < best.high
    assert worst.low < 0 < worst.high


def test_intervals_cover_zero_when_there_is_nothing_to_find():
    misses, sigmas = 0, []
    for seed in range(40):
        trial = campaign(1_500, seed, no_effect)
        qini = measure(randomised(trial), 1, trial.features[:, 1]).coefficient.estimate()
        misses += not qini.low < 0 < qini.high
        sigmas.append(qini.value / ((qini.high - qini.low) / 2 / 1.96))
    assert misses <= 5  # 2 are expected.
    assert np.std(sigmas) == pytest.approx(1, abs=0.25)  # Nor are they too wide.


def test_the_order_of_the_file_does_not_break_ties():
    trial = campaign(3_000)
    trial = trial.take(np.argsort(-trial.outcomes * (trial.arms == 1)))
    assert abs(measure(randomised(trial), 1, np.zeros(3_000)).coefficient.values[0]) < 0.06


def test_two_probabilities_bound_the_four_kinds():
    # 20% order anyway and 50% if treated. If x of the 20% are deterred, 30% + x are persuadable,
    # 20% − x are sure and 50% − x are lost, for any x from 0 to 20%.
    bounds = list(kinds_of_user(np.array([0.2]), np.array([0.5])).values())
    assert np.array(bounds) == pytest.approx(np.array([(0.3, 0.5), (0, 0.2), (0.3, 0.5), (0, 0.2)]))
