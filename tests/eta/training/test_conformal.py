import numpy as np
import pytest
from msgspec.structs import replace

from shunlu.eta.batch import estimate_all
from shunlu.eta.config import ConformalQuantiles
from shunlu.eta.model import EtaModel, quantiles_for
from shunlu.eta.training.conformal import CalibrationRows, calibrate, calibrations_of, p90_level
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


def delayed(*delays_s):
    ones = np.ones(len(delays_s))
    return CalibrationRows(100 + np.array(delays_s), 100 * ones, 0 * ones)


@pytest.mark.parametrize(("history_p90_s", "level"), [(50, 0.9), (91.5, 0.92), (500, 0.94)])
def test_a_harder_history_raises_the_level_up_to_a_limit(history_p90_s, level):
    # 92 of the delays 0 to 99 are below 91.5.
    assert p90_level(delayed(*range(100)), delayed(history_p90_s)) == level


def test_the_p90_follows_recent_deliveries():
    def slowed(past, start):
        later = (replace(d, times_s=(*d.times_s[:5], d.times_s[5] + 400)) for d in past[start:])
        return [*past[:start], *later]

    past, future = slowed(deliveries(4000, delay_s=300), 3000), deliveries(1500, 1, 300)
    found = EtaModel(train(EtaSource(past, ZONE), ["linear"]).version)
    p90_s = [each.total_p90_s for each in found.predict([each.order for each in future])]
    actual_s = np.array([each.times_s[-1] - each.times_s[0] for each in slowed(future, 0)])
    # Its level is from 90 to 94%. The p90 of the undelayed deliveries would cover 62%.
    assert np.mean(actual_s <= p90_s) == pytest.approx(0.92, abs=0.035)


def test_an_uncalibrated_set_of_inputs_takes_its_hardest_subset():
    costs_s = {name: 2**at for at, name in enumerate("abcdefg")}
    found = calibrations_of(
        lambda missing: delayed(*np.arange(1, 10) / 9 * sum(map(costs_s.get, missing))),
        list(costs_s),
    )

    def p90_s(missing):
        return 100 * quantiles_for(found, set(missing)).p90

    # The five costliest are c to g. The p90 of nine delays is the longest.
    assert [p90_s(each) for each in ("", "a", "cg", "abcdefg", "ab", "acg", "cx")] == pytest.approx(
        [0, 1, 68, 127, 2, 68, 4]
    )
