import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from shunlu.matching.assignment.bipartite import max_weight_matching


@pytest.mark.parametrize(("shape", "density"), [((7, 5), 0.5), ((30, 40), 0.2), ((120, 150), 0.5)])
def test_it_agrees_with_scipy(shape, density):
    """The last has so many pairs that another process solves it."""
    random = np.random.default_rng(0)
    weights = random.normal(0.3, 0.3, shape).astype(np.float32)
    rows, columns = np.nonzero(random.random(shape) < density)
    gains = np.zeros(shape)
    gains[rows, columns] = np.maximum(weights[rows, columns], 0)

    chosen = max_weight_matching(rows, columns, weights[rows, columns])

    assert len(set(rows[chosen])) == len(set(columns[chosen])) == len(chosen)
    best = gains[linear_sum_assignment(gains, maximize=True)].sum()
    assert weights[rows, columns][chosen].sum(dtype=float) == pytest.approx(best, abs=1e-6)
