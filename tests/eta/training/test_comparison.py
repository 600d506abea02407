import numpy as np

from shunlu.eta.training.comparison import choose


def test_a_stage_leaves_the_default_model_only_for_a_significant_lead():
    noise = np.tile([[5.0], [-5.0]], (50, 3))
    # The standard error is 0.5.
    errors_s = {"default": np.full((100, 3), 20.0), "other": np.array([18, 19, 22]) + noise}
    assert choose(errors_s, "default") == ["other", "default", "default"]
    assert choose(errors_s, None) == ["other", "other", "default"]
