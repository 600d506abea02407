import pytest

from shunlu.incentives.planning.subsidy.report import verdict


def figures(mpc, budget=100, rate=None, once=200):
    usual = {"spend": 100, "rate": 0.05, "added_revenue": 200}
    policies = {"flat": usual, "open_loop": usual | {"added_revenue": once}, "mpc": usual | mpc}
    return {"budget": budget, "rate": rate, "policies": policies}


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        (figures({"added_revenue": 300}), "added 300 of revenue for a spend of 100, while a flat"),
        (figures({"added_revenue": 300}), "Plan by class"),
        (figures({"added_revenue": 150}, once=250), "(open_loop) did better, with 250"),
        (figures({}), "a flat subsidy will do"),
        (figures({"added_revenue": 300, "spend": 101}), "exceeds the target"),
        (figures({"added_revenue": 300, "rate": 0.0505}, None, 0.05), "Plan by class"),
        (figures({"added_revenue": 300, "rate": 0.052}, None, 0.05), "exceeds the target"),
    ],
)
def test_the_verdict_follows_the_figures(given, advice):
    assert advice in verdict(given)
