import dataclasses
from math import nan
from pathlib import Path

import pytest
from msgspec.structs import replace

from shunlu.errors import InvalidInput
from shunlu.eta.config import ConformalQuantiles
from shunlu.eta.model import KIND, Case, EtaModel, postprocess
from shunlu.eta.realtime import NO_REAL_TIME
from shunlu.models.folder import open_model
from tests.eta.known_deliveries import HERE, THERE, deliveries, model, order, trained


@pytest.mark.parametrize("source", ["trained now", "format_1"])
def test_it_learns_each_stage(source):
    found = model() if " " in source else EtaModel(open_model(Path(__file__).parent / source, KIND))
    asked = [order("0", distance_m=1000), order("4", distance_m=4000)]
    quick, slow = found.predict(asked)
    assert found.stages == ["accept", "to_pickup", "wait", "ride", "handover"]
    assert quick.stages_s == pytest.approx([60, 240, 120, 200, 90], abs=40)
    assert slow.stages_s == pytest.approx([60, 240, 600, 800, 90], abs=40)
    assert (quick.total_s, slow.total_s) == pytest.approx((710, 1790), abs=80)
    assert (quick.is_new_merchant, quick.fallbacks) == (False, ("NO_REAL_TIME",))


def test_a_released_model_gives_the_estimates_that_it_gave():
    stored = EtaModel(open_model(Path(__file__).parent / "format_1", KIND))
    rows = stored.extract([order("4", distance_m=4000), order("new")] * 2, None)
    found = stored.estimate(rows, [NO_REAL_TIME] * 2 + [[1.0] * len(NO_REAL_TIME)] * 2)
    p90_s = [each.total_p90_s for each in found]
    assert p90_s == pytest.approx([1798.283, 1196.643, 1800.809, 1220.628], abs=0.05)
    (explained,) = stored.estimate(rows[:1], [NO_REAL_TIME], explain=True)
    assert explained.fallbacks == ("NO_REAL_TIME", "NO_EXPLANATION")


def test_the_monitor_sees_an_input_drift():
    served = EtaModel(trained().version)
    for _ in range(6):
        served.predict([replace(each.order, distance_m=1000) for each in deliveries(100, 1)])
    drift = served.monitor.drift()
    assert drift["goods_type"].stability_index < 0.1 < 1 < drift["distance_m"].stability_index


def test_a_new_merchant_is_flagged_and_uses_its_area_and_goods_type():
    asked = [order("new", pickup=HERE), order("new", pickup=THERE, goods_type="美食")]
    tea, meal = model().predict(asked)
    assert (tea.stages_s[2], meal.stages_s[2]) == pytest.approx((120, 600), abs=80)
    assert tea.is_new_merchant
    assert tea.fallbacks == ("NO_REAL_TIME", "NO_DISTANCE", "NEW_MERCHANT")


def test_an_estimate_does_not_depend_on_its_batch_or_on_what_was_never_learnt():
    asked = [each.order for each in deliveries(20, seed=1)]
    alone = [model().predict([replace(each, floor=9, price=5)])[0] for each in asked]
    assert [e.total_s for e in model().predict(asked)] == pytest.approx([e.total_s for e in alone])


def test_postprocessing_bounds_the_stages_and_the_total():
    raw_s, quantiles = [-5, 200, 1000, 400, 800, 50], ConformalQuantiles(2, -0.1, 0.5)
    found = postprocess(raw_s, wait_at=2, usual_wait_s=100, case=Case(quantiles))
    assert (found.stages_s, found.total_s, found.spread_s) == ([0, 200, 300, 400], 900, 50)
    # The scale is 900 + 2 × 50.
    assert (found.total_p50_s, found.total_p90_s) == (800, 1400)
    found = postprocess([1000, 1200, 0], None, nan, Case())
    assert (found.stages_s, found.total_s) == ([1000], 1200)


def test_a_served_wait_is_capped_by_the_merchants_own_mean():
    asked = [order("4")]
    (row,) = model().extract(asked, None)
    assert row.usual_wait_s == pytest.approx(600, abs=5)
    (found,) = model().estimate([replace(row, usual_wait_s=50)], [NO_REAL_TIME])
    assert found.stages_s[2] == 150


@pytest.mark.parametrize(
    ("change", "message"),
    [({"layout_version": 2}, "newer"), ({"moments": [0, 5]}, "damaged"), ({"words": 1}, "damaged")],
)
def test_a_model_that_cannot_be_trusted_is_refused(change, message):
    version = trained().version
    manifest = replace(version.manifest, parameters=version.manifest.parameters | change)
    with pytest.raises(InvalidInput, match=message):
        EtaModel(dataclasses.replace(version, manifest=manifest))
