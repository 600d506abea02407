import numpy as np
import pytest

from shunlu.eta.batch import estimate_all
from shunlu.eta.config import ConformalQuantiles
from shunlu.eta.model import EtaModel
from shunlu.eta.training.conformal import CalibrationRows, calibrate
from shunlu.eta.training.examples import EtaSource
from shunlu.eta.training.pipeline import train
from tests.eta.known_deliveries import ZONE, deliveries


def test_the_quantiles_cover_unseen_deliveries():
    past, future = deliveries(700, delay_s=300), deliveries(1500, seed=1, delay_s=300)
    found = EtaModel(train(EtaSource(past, ZONE), ["linear"]).version)
    estimates = estimate_all(found, [each.order for each in future], None)
    actual_s = np.array([each.times_s[-1] - each.times_s[0] for each in future])
    assert np.mean(actual_s <= [e.total_p50_s for e in estimates]) == pytest.approx(0.5, abs=0.06)
    assert np.mean(actual_s <= [e.total_p90_s for e in estimates]) == pytest.approx(0.9, abs=0.04)
    assert min(e.spread_s for e in estimates) > 0


def test_calibration_takes_the_rank_of_one_more_order():
    outcomes = CalibrationRows(100.0 + np.arange(1, 20), np.full(19, 100.0), np.zeros(19))
    # Of 19 + 1, the 10th and the 18th.
    assert calibrate(outcomes) == ConformalQuantiles(0, 0.10, 0.18)
