from dataclasses import replace

import numpy as np
import pytest

from shunlu.errors import InvalidInput, Unsupported
from shunlu.incentives.uplift.baseline import fit_baseline
from shunlu.incentives.uplift.calibration import LinearCalibration
from shunlu.incentives.uplift.export import UpliftComponents, export
from shunlu.incentives.uplift.learners import LEARNERS, candidates
from shunlu.incentives.uplift.learners.uplift_trees import (
    best_arm,
    kullback_leibler,
    squared_distance,
)
from shunlu.incentives.uplift.task import prepare
from shunlu.learning.selection import installed
from shunlu.models.runtime import Session
from tests.incentives.uplift.simulated_trials import campaign, single_validation_fold, uplift, users

NEW_USERS = users(2_000, seed=9)
UPLIFT_LEARNERS = [name for name in installed(LEARNERS) if name != "response"]


@pytest.fixture(scope="module")
def orders():
    with single_validation_fold():
        return prepare(campaign(6_000), 0)


@pytest.fixture(scope="module")
def spending():
    with single_validation_fold():
        return prepare(campaign(1_500, money=True), 0)


@pytest.fixture(scope="module")
def alike():
    features = np.tile(np.float32([np.nan, 1, 0]), (150, 1))
    with single_validation_fold():
        return prepare(replace(campaign(150), features=features), 0)


def exported(task, fitted):
    """The export checks parity itself, on odd rows too."""
    with single_validation_fold():
        baseline = fit_baseline(task)
    members = fitted.predict(NEW_USERS[:1]).shape[1] // 2
    average = LinearCalibration(np.tile(np.eye(2), (members, 1)) / members, np.zeros(2))
    onnx, _ = export(
        UpliftComponents(baseline, fitted, average, None),
        task.trial,
    )
    return Session("uplift", onnx).run(["uplift"], {"features": NEW_USERS})[0]


def relative_squared_error(uplifts):
    """1 is what the right average for everyone would get."""
    truth = uplift(NEW_USERS)
    return ((uplifts - truth) ** 2).mean() / truth.var(axis=0).mean()


@pytest.mark.parametrize("name", [n for n in UPLIFT_LEARNERS if n != "tarnet"])
def test_each_learner_finds_whom_each_coupon_moves_and_exports(orders, name):
    fitted = LEARNERS[name].fit(orders)
    # A network is slow to export, and DragonNet's graph is TARNet's, which the next test has.
    uplifts = fitted.predict(NEW_USERS) if name == "dragonnet" else exported(orders, fitted)
    assert relative_squared_error(uplifts) < 0.6


@pytest.mark.parametrize("name", [n for n in UPLIFT_LEARNERS if n not in ("dragonnet", "cevae")])
def test_amounts_come_out_in_their_own_unit(spending, name):
    assert relative_squared_error(exported(spending, LEARNERS[name].fit(spending)) / 1e5) < 0.6


@pytest.mark.parametrize("name", [n for n in installed(LEARNERS) if not LEARNERS[n].needs_torch])
def test_features_that_never_vary_give_everyone_the_same(alike, name):
    uplifts = exported(alike, LEARNERS[name].fit(alike))
    assert np.ptp(uplifts, axis=0) == pytest.approx(0, abs=1e-6)


def test_the_split_criteria():
    means = np.array([0.5, 0.25, 0.75])
    # Each treatment gives 0.25 ln(0.25 / 0.5) + 0.75 ln(0.75 / 0.5) = 0.1308.
    assert kullback_leibler(means) == pytest.approx(0.2616, abs=1e-4)
    assert squared_distance(means) == 2 * 0.25**2
    assert best_arm(means) == 0.75


def test_the_ensemble_is_the_default():
    assert candidates([]) == ["ensemble"]


def test_candidates_come_simplest_first():
    assert candidates(["grf", "T", "t"]) == ["t", "grf"]
    with pytest.raises(InvalidInput, match=r"no learner 'z'. Choose from response, s, t"):
        candidates(["z"])


def test_without_torch_the_networks_are_left_out(monkeypatch):
    monkeypatch.setattr("shunlu.learning.deep.find_spec", lambda package: None)
    assert set(LEARNERS) - set(installed(LEARNERS)) == {"tarnet", "dragonnet", "cevae"}
    with pytest.raises(Unsupported, match="needs torch"):
        candidates(["cevae"])
