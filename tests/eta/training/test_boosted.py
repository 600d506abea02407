import numpy as np

from shunlu.eta.training.boosted import boosted
from shunlu.eta.training.rows import EtaRows, EtaTask


def test_only_a_target_that_small_trees_underfit_gets_large_ones():
    random = np.random.default_rng(0)
    features = random.random((6000, 5), np.float32)
    targets = np.column_stack(
        [random.normal(size=6000), np.sin(20 * features[:, 0] * features[:, 1])]
    )
    rows = EtaRows({"extras": list("abcde")}, features, np.zeros((6000, 1, 5), "f"), targets)
    tuned = boosted(EtaTask(rows[:5000], rows[5000:], 0))
    assert list(tuned.parameters["large"]) == [1]
    refitted = boosted(EtaTask(rows[:5000], rows[:1], 0, tuned.parameters))
    errors = np.abs(refitted.predict(rows[5000:]) - targets[5000:])
    assert errors[:, 1].mean() < 0.2  # A constant errs by 0.6.
