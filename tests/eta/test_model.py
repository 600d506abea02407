import dataclasses
from math import nan
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from shunlu.errors import InvalidInput
from shunlu.eta.model import KIND, NO_REAL_TIME, EtaModel, Promise, guarded
from shunlu.eta.predicting import estimate_all
from shunlu.eta.training.judging import KEPT, MEDIAN, accuracy
from shunlu.eta.training.mixing import choose
from shunlu.eta.training.pipeline import EtaSource, train
from shunlu.eta.training.promises import CalibrationRows, calibrate
from shunlu.models.folder import open_model
from tests.eta.clockwork import HERE, THERE, ZONE, deliveries, model, order, trained


@pytest.mark.parametrize("source", ["trained now", "format_1"])
def test_it_learns_each_stage(source):
    found = model() if " " in source else EtaModel(open_model(Path(__file__).parent / source, KIND))
    asked = [order("0", distance_m=1000), order("4", distance_m=4000)]
    quick, slow = found.predict(asked, None)
    assert found.stages == ["accept", "to_pickup", "wait", "ride", "handover"]
    assert quick.stages_s == pytest.approx([60, 240, 120, 200, 90], abs=40)
    assert slow.stages_s == pytest.approx([60, 240, 600, 800, 90], abs=40)
    assert (quick.total_s, slow.total_s) == pytest.approx((710, 1790), abs=80)
    assert (quick.is_new_merchant, quick.fallbacks) == (False, ("NO_REAL_TIME",))


def test_the_kept_model_is_judged_against_the_median_on_the_last_rows():
    judgement = trained().judgement
    assert len(judgement.late_s[KEPT]) == 0.15 * 360
    assert judgement.mae_s(KEPT)[-1] < judgement.mae_s(MEDIAN)[-1] / 5


def test_a_new_merchant_is_flagged_and_goes_by_its_place_and_goods():
    asked = [order("new", pickup=HERE), order("new", pickup=THERE, goods_type="美食")]
    tea, meal = model().predict(asked, None)
    assert (tea.stages_s[2], meal.stages_s[2]) == pytest.approx((120, 600), abs=80)
    assert tea.is_new_merchant
    assert tea.fallbacks == ("NO_REAL_TIME", "NO_DISTANCE", "NEW_MERCHANT")


def test_an_estimate_does_not_depend_on_its_batch_or_on_what_was_never_learnt():
    asked = [each.order for each in deliveries(20, seed=1)]
    alone = [model().predict([replace(each, floor=9, price=5)], None)[0] for each in asked]
    assert [e.total_s for e in model().predict(asked, None)] == pytest.approx(
        [e.total_s for e in alone]
    )


def test_the_guards():
    stages_s, total_s, p50_s, p90_s, spread_s = guarded(
        [-5, 200, 1000, 400, 800, 50], wait_at=2, usual_wait_s=100, promise=Promise(2, -0.1, 0.5)
    )
    assert (stages_s, total_s, spread_s) == ([0, 200, 300, 400], 900, 50)
    # The scale is 900 + 2 × 50.
    assert (p50_s, p90_s) == (800, 1400)
    assert guarded([1000, 1200, 0], None, nan, Promise(0, 0, 0))[:2] == ([1000], 1200)


def test_a_served_wait_is_capped_by_the_merchants_own_mean():
    asked = [order("4")]
    (row,) = model().describe(asked, None)
    assert row.usual_wait_s == pytest.approx(600, abs=5)
    (found,) = model().estimate(asked, [replace(row, usual_wait_s=50)], [NO_REAL_TIME])
    assert found.stages_s[2] == 150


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
    assert calibrate(outcomes, outcomes) == Promise(0, 0.10, 0.18)


def test_a_stage_leaves_the_usual_model_only_for_a_clear_lead():
    noise = np.tile([[5.0], [-5.0]], (50, 3))
    # The standard error is 0.5.
    errors_s = {"usual": np.full((100, 3), 20.0), "other": np.array([18, 19, 22]) + noise}
    assert choose(errors_s, "usual") == ["other", "usual", "usual"]
    assert choose(errors_s, None) == ["other", "other", "usual"]


def test_early_is_on_time_but_not_accurate():
    found = accuracy(np.array([-400, -60, 120, 121, nan]), [2])
    assert (found.orders, found.mae_s) == (4, 701 / 4)
    assert (found.within, found.on_time) == ({2: 0.5}, {2: 0.75})


@pytest.mark.parametrize(
    ("change", "message"),
    [({"layout_version": 2}, "newer"), ({"moments": [0, 5]}, "damaged"), ({"words": 1}, "damaged")],
)
def test_a_model_that_cannot_be_trusted_is_refused(change, message):
    version = trained().version
    manifest = replace(version.manifest, parameters=version.manifest.parameters | change)
    with pytest.raises(InvalidInput, match=message):
        EtaModel(dataclasses.replace(version, manifest=manifest))
