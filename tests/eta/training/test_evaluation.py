from math import nan

import numpy as np

from shunlu.eta.training.evaluation import KEPT, MEDIAN, accuracy
from tests.eta.known_deliveries import trained


def test_the_kept_model_is_tested_against_the_median_on_the_last_rows():
    evaluation = trained().evaluation
    assert len(evaluation.residuals_s[KEPT]) == 0.15 * 360
    assert evaluation.mae_s(KEPT)["total"] < evaluation.mae_s(MEDIAN)["total"] / 5


def test_early_is_on_time_but_not_accurate():
    found = accuracy(np.array([-400, -60, 120, 121, nan]), [2])
    assert (found.orders, found.mae_s) == (4, 701 / 4)
    assert (found.within, found.on_time) == ({2: 0.5}, {2: 0.75})
