"""A fast elasticity model for simulated backtests, made of two logistic regressions."""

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


def learned_probabilities(
    log: Queries, in_trial: NDArray[np.bool_], amounts: tuple[float, ...], zone: ZoneInfo
) -> Floats:
    """The whole log gives a rider's baseline, and the trial alone a subsidy's effect."""
    features = _features(log, zone)
    by_policy = np.column_stack([~in_trial, log.subsidy * ~in_trial])
    pooled = LogisticRegression(C=0.1, solver="newton-cholesky")
    pooled.fit(
        np.hstack([features, _discount_terms(log.subsidy / log.price), by_policy]), log.ordered
    )
    base_logit = features @ pooled.coef_[0, : features.shape[1], None]
    base_logit -= base_logit.mean()

    def terms(subsidy: Floats | float) -> Floats:
        # The smaller a term's scale, the more the L2 penalty shrinks it.
        share = subsidy / log.price
        slopes = share[:, None] * np.hstack([5 * base_logit, 0.7 * features])
        return np.hstack([3 * base_logit, 0.1 * features, _discount_terms(share), slopes])

    causal = LogisticRegression(solver="newton-cholesky")
    causal.fit(terms(log.subsidy)[in_trial], log.ordered[in_trial])
    return np.column_stack([causal.predict_proba(terms(amount))[:, 1] for amount in amounts])


def _discount_terms(share: Floats) -> Floats:
    return np.column_stack([30 * share, 5 * np.sqrt(share)])


def _features(log: Queries, zone: ZoneInfo) -> Floats:
    local = local_s(log.time_s, zone)[:, None]
    hours_apart = (local % DAY_S / 3600 - _HOURS + 12) % 24 - 12
    hours, is_weekend = np.exp(-0.5 * (hours_apart / _HOUR_WIDTH) ** 2), weekday_of(local) >= 5
    price = 2 * np.log(log.price / log.price.mean())[:, None]
    places = _soft_clusters(log.origins), _soft_clusters(log.destinations)
    return np.hstack([*places, hours * ~is_weekend, hours * is_weekend, is_weekend, price])


def _soft_clusters(places: Floats) -> Floats:
    """Returns each place's soft membership of each k-means cluster."""
    points = to_space(np.ascontiguousarray(places))
    sample = points[:: 1 + len(points) // _CLUSTERED_QUERIES]
    apart_m = KMeans(_CENTRES, n_init=1, random_state=0).fit(sample).transform(points)
    shares: Floats = softmax(-0.5 * (apart_m / _CENTRE_WIDTH_M) ** 2, axis=1)
    return shares
