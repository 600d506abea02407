import numpy as np
import pandas as pd
import pytest

from shunlu import api
from shunlu.errors import InvalidInput
from tests.incentives.uplift.simulated_trials import single_validation_fold


def campaign(count):
    """The north orders far more, and mostly got the coupon. It adds 0.1 for everyone."""
    random = np.random.default_rng(0)
    is_north = random.random(count) < 0.5
    is_treated = random.random(count) < np.where(is_north, 0.8, 0.2)
    return pd.DataFrame(
        {
            "region": np.where(is_north, "north", "south"),
            "latitude": (is_north + random.normal(0, 0.5, count)).round(3),
            "arm": np.where(is_treated, "coupon", "none"),
            "ordered": 1 * (random.random(count) < 0.1 + 0.5 * is_north + 0.1 * is_treated),
        }
    )


def train(table, **settings):
    roles = {"treatment": "arm", "control": "none", "outcome": "ordered", "features": "latitude"}
    with single_validation_fold():
        return api.train_uplift(table, **roles | settings, quiet=True)


def test_strata_that_are_no_feature_unconfound_the_uplift_and_the_baseline():
    table = campaign(6_000)
    model = train(table, strata="region")
    scored = api.score_uplift(table[["latitude"]], model, quiet=True).table
    assert model.figures["average_uplift"]["coupon"]["value"] == pytest.approx(0.1, abs=0.03)
    assert np.abs(scored.uplift_coupon - 0.1).mean() < 0.03
    # Control's own mean is 0.2.
    assert scored.baseline_ordered.mean() == pytest.approx(0.35, abs=0.025)
    assert model.figures["treatment_was_random"]
    assert not model.figures["suspect_features"]
    assert "randomised within the strata" in repr(model)


def test_a_stratum_that_lacks_an_arm_is_named_and_left_out():
    table = campaign(600)
    table.loc[:49, ["region", "arm"]] = "East", "coupon"
    model = train(table, strata="region", learner="t")
    assert "50 of 600 rows are in strata that lack an arm" in repr(model)
    assert "region 'East' has no 'none'" in repr(model)
    assert model.artifact.manifest.data["rows"] == 550


def test_confounding_within_the_strata_is_still_found():
    table = campaign(1_000).assign(wave=lambda rows: rows.index % 2)
    assert not train(table, strata="wave", learner="t").figures["treatment_was_random"]


def test_strata_that_decide_the_arm_are_refused():
    with pytest.raises(InvalidInput, match="strata that lack an arm"):
        train(campaign(300).assign(group=lambda rows: rows.arm), strata="group")
