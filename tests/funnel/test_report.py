from types import SimpleNamespace

import pytest

from shunlu.learning.bootstrap import Estimate

pytest.importorskip("torch")


@pytest.mark.parametrize(
    ("saved", "finding", "advice"),
    [
        (Estimate(0.02, 0.01, 0.03), "a significant gain", "Use it"),
        (Estimate(-0.01, -0.03, 0.01), "no significant gain", "Use it"),
        (Estimate(-0.02, -0.03, -0.01), "significantly worse", "--kind clicks-only"),
    ],
)
def test_the_verdict_tells_a_winner_a_tie_and_a_loser_apart(saved, finding, advice):
    from shunlu.funnel.report import verdict

    esmm = SimpleNamespace(auc=Estimate(0.7, 0.6, 0.8), log_loss_saved=saved)
    text = verdict(SimpleNamespace(metrics={"clicks-only": None, "esmm": esmm}, chosen="esmm"))
    assert finding in text
    assert advice in text
