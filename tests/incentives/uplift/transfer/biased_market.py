"""A simulated market whose log makes subsidies look harmful."""

import numpy as np
from scipy.special import expit

from shunlu.features.schema import Schema
from shunlu.incentives.uplift.trial import Trial

AMOUNTS = np.array([0, 2, 10])
CITIES = ("oslo", "porto", "xian")
SCHEMA = Schema(("wealth", "thrift", "city"), {"city": {c: at for at, c in enumerate(CITIES)}})


def probabilities(features, is_hurried):
    wealth, thrift, city = features.T
    slope = 0.4 + 1.6 * thrift
    base_logit = wealth - 2 + (city == 1) + 2.5 * is_hurried
    return expit(base_logit[:, None] + slope[:, None] * AMOUNTS / 10)


def true_probabilities(features):
    return (probabilities(features, 0) + probabilities(features, 1)) / 2


def queries(rows, seed, *, is_trial):
    """Half are in a hurry, which no feature shows. The old policy mostly gave them nothing."""
    random = np.random.default_rng([seed, is_trial])
    features = np.column_stack([random.random((rows, 2)), random.integers(3, size=rows)])
    is_hurried, levels = random.random(rows) < 0.5, random.integers(3, size=rows)
    if not is_trial:
        levels[is_hurried & (random.random(rows) < 0.8)] = 0
    ordered = random.random(rows) < probabilities(features, is_hurried)[np.arange(rows), levels]
    names = tuple(map(str, AMOUNTS))
    return Trial(SCHEMA, names, "ordered", False, features.astype("f"), levels, 1.0 * ordered)


def records(rows):
    return [
        {
            "wealth": f"{wealth:.3f}",
            "thrift": f"{thrift:.3f}",
            "city": CITIES[int(city)],
            "subsidy": rows.arm_names[level],
            "ordered": f"{ordered:g}",
        }
        for (wealth, thrift, city), level, ordered in zip(
            rows.features, rows.arms, rows.outcomes, strict=True
        )
    ]
