"""A simulated trial with an outcome of about 1%, half of it from users who buy in any case."""

import numpy as np

from shunlu.features.schema import Schema
from shunlu.incentives.uplift.trial import Trial

SCHEMA = Schema(tuple(f"x{number}" for number in range(10)), {})


def probabilities(x: np.ndarray, seed: int) -> np.ndarray:
    """Returns each user's probability of buying, without the offer and with it.

    The 2% who are highest in x0 buy a quarter of the time, and the offer does nothing for them. It
    adds 0.3 points on average for the rest: in one segment if the seed is even, and else smoothly.
    """
    is_sure = x[:, 0] > 2.05
    base = np.where(is_sure, 0.25, 0.0035 * np.exp(0.4 * x[:, 1]))
    liking = 1 / (1 + np.exp(2 - 2 * x[:, 2] + x[:, 3]))
    if seed % 2 == 0:
        liking = 1.0 * (x[:, 2] > 0.3) * (x[:, 3] < 0.4)
    return np.column_stack([base, base + 0.012 * liking * ~is_sure])


def rare_trial(rows: int, seed: int, random: np.random.Generator) -> Trial:
    x, arms = random.normal(size=(rows, 10)).astype(np.float32), random.integers(2, size=rows)
    bought = random.random(rows) < probabilities(x, seed)[np.arange(rows), arms]
    return Trial(SCHEMA, ("none", "offer"), "bought", False, x, arms, 1.0 * bought)
