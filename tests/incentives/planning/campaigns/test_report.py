from types import SimpleNamespace

import pytest

from shunlu.incentives.planning.campaigns.report import verdict
from shunlu.incentives.planning.campaigns.results import CampaignResults, Effect, ReportSettings
from shunlu.learning.bootstrap import Estimate
from shunlu.units import DAY_S


def around(value):
    return Estimate(value, value - 0.01, value + 0.01)


@pytest.mark.parametrize(
    ("by_model", "at_random", "roi", "found", "advice"),
    [
        (0.05, 0.02, 2, "beats random targeting: +3.00 (+2.00 to +4.00) percentage", "Keep"),
        (0.05, 0.02, 0.5, "beats", "cut the cost"),
        (-0.02, -0.05, None, "beats", "stop sending this offer"),
        (0.0, -0.05, None, "beats", "test the offer again"),
        (0.02, 0.02, None, "does not differ", "larger trial"),
        (-0.02, -0.02, -1, "does not differ", "stop sending this offer"),
        (0.02, 0.05, 0.5, "does worse", "Stop using the model"),
    ],
)
def test_the_verdict_follows_the_figures(by_model, at_random, roi, found, advice):
    model = Effect(
        100, 100, 0.1 + by_model, 0.1, around(by_model), around(5), 5, None, roi and around(roi)
    )
    results = CampaignResults(model, None, around(by_model - at_random), None)
    said = verdict(SimpleNamespace(last_s=7 * DAY_S), results, ReportSettings(0, 7, 0.05, None))
    assert said.startswith(f"The model {found}")
    assert advice in said


def test_a_lead_in_conversion_does_not_hide_a_lower_roi():
    model = Effect(100, 100, 0.15, 0.1, around(0.05), around(5), 5, None, around(2))
    results = CampaignResults(model, None, around(0.03), around(-1))
    said = verdict(SimpleNamespace(last_s=7 * DAY_S), results, ReportSettings(0, 7, 0.05, None))
    assert "Its ROI is significantly lower" in said
