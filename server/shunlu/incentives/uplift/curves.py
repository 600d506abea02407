"""Qini and uplift curves of one treatment against control, with a bootstrap."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from shunlu.incentives.uplift.task import UpliftTask
from shunlu.incentives.uplift.trial import Floats, Rows
from shunlu.learning.bootstrap import Estimate, resampled_counts

STEPS = 100
GROUPS = 400


@dataclass(frozen=True)
class Resampled:
    """It holds a statistic of the observed rows, followed by that of each bootstrap resample."""

    values: Floats

    def __sub__(self, other: "Resampled") -> "Resampled":
        return Resampled(self.values - other.values)

    @property
    def error(self) -> float:
        return float(self.values[1:].std())

    def estimate(self) -> Estimate:
        return Estimate.of_resamples(self.values[0], self.values[1:])


@dataclass(frozen=True)
class Curves:
    """The curves have a point at each percentile of the ranking."""

    qini: list[Estimate]
    uplift: list[Estimate]
    coefficient: Resampled
    auuc: Resampled
    observed_by_decile: list[Estimate]
    predicted_by_decile: list[float]


def measure(task: UpliftTask, arm: int, uplifts: Floats) -> Curves:
    """`uplifts` has a value for each row of the task. All learners get the same resamples."""
    trial, rows = task.trial, task.trial.rows_of(0, arm)
    rows = np.random.default_rng(0).permutation(rows)  # For the groups, and to break ties.
    treated, outcomes, weights = trial.arms[rows] == arm, trial.outcomes[rows], task.weights()[rows]
    parts = weights * np.array([outcomes * treated, treated, outcomes * ~treated, ~treated])

    order = np.argsort(-uplifts[rows], kind="stable")
    by_step = _resampled(parts, np.argsort(order) * STEPS // len(rows))
    totals = np.cumsum(np.insert(by_step, 0, 0, axis=-1), axis=-1)
    sizes = totals[1] + totals[3]
    shares = sizes / sizes[:, -1:]
    qini, uplift = _qini(totals), _difference(totals) * shares
    by_decile = _difference(by_step.reshape(4, len(qini), 10, -1).sum(axis=-1))
    return Curves(
        list(_estimates(qini)),
        list(_estimates(uplift)),
        Resampled(_above_random(qini, shares) / _perfect_area(parts, outcomes * (2 * treated - 1))),
        Resampled(np.asarray(np.trapezoid(uplift, shares))),
        list(_estimates(by_decile)),
        [float(tenth.mean()) for tenth in np.array_split(uplifts[rows][order], 10)],
    )


def _resampled(parts: Floats, steps: Rows) -> Floats:
    """Returns [parts, resamples, steps]. Random groups of rows are resampled, for speed."""
    groups = min(GROUPS, len(steps))
    slots = np.arange(len(steps)) % groups * STEPS + steps
    tallies = [np.bincount(slots, part, groups * STEPS).reshape(groups, STEPS) for part in parts]
    return _counts(groups) @ np.array(tallies)


@cache
def _counts(groups: int) -> Floats:
    return np.array([np.ones(groups), *resampled_counts(groups)])


def _qini(totals: Floats) -> Floats:
    of_treated, treated, of_control, control = totals
    return np.asarray(of_treated - _ratio(of_control, control) * treated)


def _difference(totals: Floats) -> Floats:
    of_treated, treated, of_control, control = totals
    difference = _ratio(of_treated, treated) - _ratio(of_control, control)
    return np.where((treated > 0) & (control > 0), difference, 0)


def _ratio(sums: Floats, sizes: Floats) -> Floats:
    return sums / np.where(sizes > 0, sizes, np.inf)


def _above_random(curve: Floats, shares: Floats) -> Floats:
    return np.asarray(np.trapezoid(curve, shares) - curve[..., -1] / 2)


def _perfect_area(parts: Floats, perfect_scores: Floats) -> float:
    """The perfect ranking has treated responders first, and control responders last."""
    _, ranks = np.unique(-perfect_scores, return_inverse=True)
    totals = np.cumsum([np.bincount(ranks + 1, part) for part in parts], axis=-1, dtype=float)
    sizes = totals[1] + totals[3]
    return abs(float(_above_random(_qini(totals), sizes / sizes[-1]))) or np.inf


def _estimates(resamples: Floats) -> Iterator[Estimate]:
    return map(Estimate.of_resamples, resamples[0], resamples[1:].T)
