"""The users with the highest predicted uplift, and what the trial observed of them."""

from typing import NamedTuple

import numpy as np

from shunlu.incentives.persuadables import difference_rows
from shunlu.incentives.uplift.comparison import doubly_robust_scores, normal_estimate
from shunlu.incentives.uplift.task import UpliftTask
from shunlu.incentives.uplift.trial import Floats
from shunlu.learning.bootstrap import Estimate

TOP_SHARE = 0.2


class TopUsers(NamedTuple):
    uplift: Estimate
    others_uplift: Estimate
    differences: list[list[str]]
    """Each has a feature, and what is typical of the top users and of the others."""


def top_users(task: UpliftTask, arm: int, held_out_uplifts: Floats) -> TopUsers:
    trial, scores = task.trial, doubly_robust_scores(task, arm)
    # Ties are broken at random, since a file may be sorted by arm.
    order = np.lexsort([np.random.default_rng(0).random(len(trial)), -held_out_uplifts])
    is_top = np.argsort(order) < TOP_SHARE * len(trial)
    return TopUsers(
        normal_estimate(scores[is_top]),
        normal_estimate(scores[~is_top]),
        difference_rows(trial.schema, trial.features, is_top),
    )
