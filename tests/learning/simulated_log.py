"""Simulates a log whose true probabilities and position bias are known."""

import numpy as np
from scipy.special import expit

from shunlu.learning.examples import Examples

NAMES = ("gain", "detour", "gloss", "habit", "latitude", "constant", "kind")
KIND_EFFECTS = np.array([0.8, -0.8, 0, 0.4, -0.4, 0])
GRADE_MARGINS = (-0.5, 0, 1)


def true_logits(features):
    """Returns the log odds of a positive label in position 1. `gloss` has no effect on them."""
    gain, detour, _, habit, _, _, kind = features.T
    kind_effect = KIND_EFFECTS[kind.astype(int) // 3]
    return gain - np.abs(detour) + np.nan_to_num(habit / 2, nan=-0.7) + kind_effect


def simulated_log(groups, *, bias=0.0, size=10, seed=0):
    """The logging ranker sorts by gain + gloss. Position p takes `bias` × ln p off the logit."""
    random = np.random.default_rng(seed)
    rows = groups * size
    features = random.normal(size=(rows, len(NAMES))).astype(np.float32)
    features[random.random(rows) < 0.3, 3] = np.nan
    features[:, 4] = 40.75 + features[:, 4] / 1_000
    features[:, 5] = 7
    features[:, 6] = 3 * random.integers(len(KIND_EFFECTS), size=rows)
    logged_scores = (features[:, 0] + features[:, 2]).reshape(groups, size)
    positions = 1 + np.argsort(np.argsort(-logged_scores)).ravel()
    margins = true_logits(features) - bias * np.log(positions) + random.logistic(size=rows)
    return Examples(
        features=features,
        names=NAMES,
        categorical=frozenset(["kind"]),
        groups=np.repeat(np.arange(groups), size),
        grades=np.digitize(margins, GRADE_MARGINS),
        labels=margins >= 0,
        positions=positions if bias else None,
    )


def true_probabilities(examples, grade=2):
    """Returns the probability of that grade or more. Grade 2 is a positive label."""
    return expit(true_logits(examples.features) - GRADE_MARGINS[grade - 1])
