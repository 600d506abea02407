from types import SimpleNamespace

import numpy as np
import pytest

from shunlu.features.schema import Schema
from shunlu.incentives.uplift.comparison import LearnerResult, UpliftComparison
from shunlu.incentives.uplift.curves import Resampled
from shunlu.incentives.uplift.findings import average_uplift, verdict
from shunlu.incentives.uplift.task import Assignment, UpliftTask
from shunlu.incentives.uplift.trial import Trial


def task_with(treatments):
    """Each arm has 1,000 rows, whose outcomes are 1 and -1 in turn, as no model predicts."""
    names = tuple(map(str, range(1 + treatments)))
    arms = np.arange(len(names)).repeat(1_000)
    outcomes = np.resize([1.0, -1.0], len(arms))
    trial = Trial(Schema((), {}), names, "y", True, np.empty((len(arms), 0)), arms, outcomes)
    shares = np.full((len(arms), len(names)), 1 / len(names))
    return UpliftTask(trial, shares, 0 * shares, Assignment([0.5], [], True), 0)


@pytest.mark.parametrize(("treatments", "z"), [(1, 1.960), (5, 2.576)])
def test_the_average_uplifts_interval_is_corrected_for_the_number_of_arms(treatments, z):
    # The tails are 2.5% and 0.5%. The standard error of a difference is √(2 / 1,000).
    assert average_uplift(task_with(treatments), 1).high == pytest.approx(z * 0.002**0.5, rel=1e-3)


@pytest.mark.parametrize(("treatments", "is_claimed"), [(1, True), (5, False)])
def test_beating_random_targeting_takes_more_evidence_among_more_arms(treatments, is_claimed):
    # With the folds' factor of √2, a z-score of 3.2 is above 1.96 × √2 and below 2.58 × √2.
    qini = Resampled(3.2 + np.append(0, np.resize([1.0, -1.0], 1_000)))
    task, curves = task_with(treatments), [SimpleNamespace(coefficient=qini)] * treatments
    comparison = UpliftComparison(task, {"s": LearnerResult(None, None, curves)}, {}, {}, {})
    study = SimpleNamespace(task=task, comparison=comparison, later=None, chosen="s")
    assert ("the S-learner, beats random targeting" in verdict(study)) == is_claimed
