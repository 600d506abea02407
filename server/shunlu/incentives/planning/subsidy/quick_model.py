"""The model that a simulated backtest learns for itself: two logistic regressions, in a second."""

from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

from shunlu.incentives.planning.subsidy.clock import local_s, weekday_of
from shunlu.incentives.planning.subsidy.queries import Queries
from shunlu.units import DAY_S
from shunlu_kernels.earth import Floats, to_space

_CENTRES, _CENTRE_WIDTH_M = 12, 1000
_HOURS, _HOUR_WIDTH = np.arange(0, 24, 2), 1.2
_CLUSTERED_QUERIES = 3000


def learned_chances(
    log: Queries, in_trial: NDArray[np.bool_], amounts: tuple[float, ...], zone: ZoneInfo
) -> Floats:
    """The whole log tells how keen a rider is, and the trial alone what a subsidy adds."""
    traits = _traits(log, zone)
    by_policy = np.column_stack([~in_trial, log.subsidy * ~in_trial])
    pooled = LogisticRegression(C=0.1, solver="newton-cholesky")
    pooled.fit(np.hstack([traits, _relief(log.subsidy / log.price), by_policy]), log.ordered)
    keenness = traits @ pooled.coef_[0, : traits.shape[1], None]
    keenness -= keenness.mean()

    def terms(subsidy: Floats | float) -> Floats:
        # The penalty holds a term back the more, the smaller its scale.
        share = subsidy / log.price
        slopes = share[:, None] * np.hstack([5 * keenness, 0.7 * traits])
        return np.hstack([3 * keenness, 0.1 * traits, _relief(share), slopes])

    causal = LogisticRegression(solver="newton-cholesky")
    causal.fit(terms(log.subsidy)[in_trial], log.ordered[in_trial])
    return np.column_stack([causal.predict_proba(terms(amount))[:, 1] for amount in amounts])


def _relief(share: Floats) -> Floats:
    return np.column_stack([30 * share, 5 * np.sqrt(share)])


def _traits(log: Queries, zone: ZoneInfo) -> Floats:
    local = local_s(log.time_s, zone)[:, None]
    hours_apart = (local % DAY_S / 3600 - _HOURS + 12) % 24 - 12
    hours, is_weekend = np.exp(-0.5 * (hours_apart / _HOUR_WIDTH) ** 2), weekday_of(local) >= 5
    price = 2 * np.log(log.price / log.price.mean())[:, None]
    places = _nearness(log.origins), _nearness(log.destinations)
    return np.hstack([*places, hours * ~is_weekend, hours * is_weekend, is_weekend, price])


def _nearness(places: Floats) -> Floats:
    """To each of the busiest spots."""
    points = to_space(np.ascontiguousarray(places))
    sample = points[:: 1 + len(points) // _CLUSTERED_QUERIES]
    apart_m = KMeans(_CENTRES, n_init=1, random_state=0).fit(sample).transform(points)
    shares: Floats = softmax(-0.5 * (apart_m / _CENTRE_WIDTH_M) ** 2, axis=1)
    return shares
