from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit

from shunlu.errors import InvalidInput, Unsupported
from shunlu.incentives.uplift import transfer
from shunlu.incentives.uplift.levels import doses_of
from shunlu.incentives.uplift.pipeline import train
from shunlu.incentives.uplift.reading import TrialData
from shunlu.incentives.uplift.transfer import uplifts_of
from shunlu.incentives.uplift.transfer.linear import INTERCEPTS_ONLY, fit_update
from shunlu.learning import deep
from shunlu.learning.parity import edge_case_rows
from tests.incentives.uplift.simulated_trials import model_of
from tests.incentives.uplift.transfer.biased_market import queries, true_probabilities

LOG, TRIAL = queries(8_000, 0, is_trial=False), queries(2_000, 0, is_trial=True)
NEW = queries(1_000, 1, is_trial=True).features


@pytest.fixture(scope="module", params=list(transfer.LEARNERS))
def fit(request):
    if request.param != transfer.DEFAULT:
        pytest.importorskip("torch")
    return transfer.LEARNERS[request.param].fit(LOG, 0)


def test_the_trial_removes_the_bias_and_the_log_tells_who_responds(fit):
    assert LOG.outcomes[LOG.arms == 2].mean() < LOG.outcomes[LOG.arms == 0].mean()
    model, truth = fit(TRIAL), true_probabilities(NEW)
    uplift, true_uplift = uplifts_of(model, NEW)[:, 1], truth[:, 2] - truth[:, 0]
    # Two arms of 670 rows measure a difference to within 0.027.
    assert uplift.mean() == pytest.approx(true_uplift.mean(), abs=0.06)
    assert np.corrcoef(uplift, true_uplift)[0, 1] > 0.7
    assert np.abs(model.predict(NEW) - truth).mean() < 0.05


def test_probabilities_never_fall_even_if_the_trial_says_so(fit):
    probabilities = fit(replace(TRIAL, arms=2 - TRIAL.arms)).predict(edge_case_rows(NEW, [2]))
    assert np.diff(probabilities).min() > -1e-6


def test_the_map_fit_finds_the_rates_of_two_levels():
    # 30% order under control and 60% with the offer; the priors are weak beside 2,000 rows.
    arms, ordered = np.repeat([0, 1], 1_000), np.repeat([1.0, 0, 1, 0], [300, 700, 600, 400])
    rows = replace(TRIAL, arm_names=("0", "5"), arms=arms, outcomes=ordered)
    odds, slope, step = fit_update(
        np.zeros((2_000, 3)), rows.features, rows, INTERCEPTS_ONLY
    ).shifts
    assert odds == pytest.approx((logit(0.3) + logit(0.6)) / 2, abs=0.01)
    assert slope + step == pytest.approx(logit(0.6) - logit(0.3), abs=0.01)


def test_amounts_form_steps_in_any_order_and_names_do_not():
    assert doses_of(["none", "10", "2,5"]).tolist() == [[0, 0], [0.25, 0.75], [0.25, 0]]
    assert doses_of(["none", "big", "small"]).tolist() == [[0, 0], [1, 0], [0, 1]]


def test_the_saved_model_never_falls_and_knows_redemption_and_a_later_period():
    trial = replace(TRIAL, redeemed=TRIAL.outcomes * (TRIAL.arms > 0)).take(np.arange(600))
    later = queries(300, 2, is_trial=True)
    study = train(TrialData(trial, trial, later, [], LOG), [transfer.DEFAULT])
    baseline, uplift, redemption = model_of(study).predict(edge_case_rows(NEW, [2]))
    assert np.diff(uplift, prepend=0).min() >= 0
    assert baseline.min() >= 0
    assert redemption.shape == uplift.shape
    assert list(study.later.results) == ["response", transfer.DEFAULT]
    assert study.manifest.data["observational_rows"] == 8_000


def test_the_default_is_linear_with_or_without_torch(monkeypatch):
    monkeypatch.setattr(deep, "find_spec", lambda package: True)
    assert transfer.candidates([]) == ["transfer-linear"]
    monkeypatch.setattr(deep, "find_spec", lambda package: None)
    assert transfer.candidates([]) == ["transfer-linear"]
    with pytest.raises(Unsupported, match="Training transfer needs torch"):
        transfer.candidates(["Transfer"])
    with pytest.raises(InvalidInput, match="not 'x'"):
        transfer.candidates(["x"])
