"""Linear calibration of a learner's scores, so that uplifts can be multiplied by money.

Learners overstate how much users and arms differ, and a plan would pick those errors. So the slopes
and the average effects are posterior means, under priors that tie the arms together.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from shunlu.incentives.uplift.residuals import Residuals, residuals_of
from shunlu.incentives.uplift.task import UpliftTask
from shunlu.incentives.uplift.trial import CROSS_FIT_SPREAD, Floats

# These are prior standard deviations: of the arms' common slope, and of each arm's about it.
COMMON_DEVIATION, ARM_DEVIATION = 0.5, 0.25
WEIGHT_DEVIATION, LEAST_WEIGHT = 0.3, 0.01
LEAST_SLOPE = 0.001  # Uninformative scores become nearly equal, and still keep their order.
JITTER = 1e-9  # An outcome without noise would otherwise make the systems singular.
MIN_POOLED_ARMS = 3
POWERS = 0, 0.25, 0.5, 0.75, 1  # An average effect may follow one of these powers of the amount.
SCATTERS = 0.25, 0.5, 1, 2, 4, 8  # It may lie this many standard errors off that trend.


class LinearCalibration(NamedTuple):
    slopes: Floats  # [scores, treatments]
    shifts: Floats

    @classmethod
    def identity(cls, treatments: int) -> "LinearCalibration":
        return cls(np.eye(treatments), np.zeros(treatments))

    def uplifts(self, scores: Floats) -> Floats:
        return scores @ self.slopes + self.shifts


class Gaussian(NamedTuple):
    mean: Floats
    covariance: Floats


class SlopePrior(NamedTuple):
    slope: float = 1.0
    member_weights: tuple[float, ...] = (1.0,)
    """An ensemble's scores have a column for each treatment, for each member in turn."""


def fit_slopes(
    task: UpliftTask, held_out_scores: Floats, prior: SlopePrior, most: float = np.inf
) -> Floats:
    """Weighs an ensemble's members, and then scales their average, by no more than `most`."""
    scores, residuals = held_out_scores - held_out_scores.mean(axis=0), residuals_of(task)
    weights = _member_weights(residuals, scores, np.array(prior.member_weights))
    average = np.kron(weights[:, None], np.eye(len(task.trial.treatments)))
    return np.asarray(average @ _arm_slopes(residuals, scores @ average, prior.slope, most))


def fit_intercepts(task: UpliftTask, scores: Floats, slopes: Floats | None) -> LinearCalibration:
    """Makes each arm's mean uplift its shrunk average effect. Without slopes, nothing changes."""
    if slopes is None:
        return LinearCalibration.identity(scores.shape[1])
    residuals, centre = residuals_of(task), scores.mean(axis=0) @ slopes
    explained = (residuals.treated * (scores @ slopes - centre)).sum(axis=1)
    residuals = residuals._replace(outcomes=residuals.outcomes - explained)
    effects = residuals.average_effects()
    if len(effects) >= MIN_POOLED_ARMS:
        estimate = Gaussian(effects, residuals.covariance_of(effects))
        effects = shrunk_effects(estimate, task.trial.arm_names[1:])
    return LinearCalibration(slopes, effects - centre)


def shrunk_effects(effects: Gaussian, arm_names: Sequence[str]) -> Floats:
    """Shrinks the arms' average effects to a common trend, as far as they seem to follow one."""
    variance, identity = effects.covariance.diagonal().mean(), np.eye(len(arm_names))
    vague = 4 * (variance + np.mean(effects.mean**2))
    # The last is for effects that follow no trend, however precisely they are known.
    scatters = [*(errors**2 * variance for errors in SCATTERS), vague]
    priors = (
        Gaussian(0 * trend, vague * np.outer(trend, trend) + scatter * identity)
        for trend, scatter in product(_trends(arm_names), scatters)
    )
    precision = linalg.pinvh(effects.covariance + JITTER * vague * identity)
    return posterior_mean(precision, precision @ effects.mean, priors)


def posterior_mean(precision: Floats, score: Floats, priors: Iterable[Gaussian]) -> Floats:
    """The log likelihood of b is score·b − b·precision·b / 2. The priors are equally likely."""
    means, log_evidences = [], []
    for mean, covariance in priors:
        gradient = score - precision @ mean
        system = np.eye(len(mean)) + covariance @ precision
        step = np.linalg.solve(system, covariance @ gradient)
        means.append(mean + step)
        fit = (score + gradient) @ mean + gradient @ step
        log_evidences.append((fit - np.linalg.slogdet(system).logabsdet) / 2)
    return np.asarray(special.softmax(log_evidences) @ np.array(means))


def squared_errors(task: UpliftTask, uplifts: Floats) -> Floats:
    """Returns each row's R-loss, whose differences track the squared error of uplift."""
    errors = np.zeros(len(task.trial))
    for arm in task.trial.treatments:
        rows, treated, outcomes = task.contrast(arm)
        errors[rows] += (outcomes - treated * uplifts[rows, arm - 1]) ** 2
    return errors


def _member_weights(residuals: Residuals, scores: Floats, prior: Floats) -> Floats:
    """Stacks the members. Their weights leave the prior only as far as the rows can tell."""
    members = np.hsplit(scores, len(prior))
    design = np.column_stack([(residuals.treated * each).sum(axis=1) for each in members])
    of_shares = WEIGHT_DEVIATION**2 * (np.eye(len(prior)) - 1 / len(prior))
    belief = Gaussian(prior, of_shares + np.outer(prior, prior))
    weights = _regress(residuals, design, [belief]).clip(LEAST_WEIGHT)
    return np.asarray(weights / weights.sum())


def _arm_slopes(residuals: Residuals, scores: Floats, prior: float, most: float) -> Floats:
    """Splits each arm's score into the part that all share and its own, and fits a slope to each.

    Either kind of slope has a spike-and-slab prior: it is as likely to be 0 as to be near `prior`.
    """
    common, count = scores.mean(axis=1), scores.shape[1]
    shared = np.tile(common @ scores / (common @ common or np.inf) / count, (count, 1))
    own = np.eye(count) - shared
    design = np.hstack([residuals.treated * (scores @ part) for part in (shared, own)])

    spike = Gaussian(np.zeros(count), np.zeros((count, count)))
    slab = Gaussian(np.full(count, prior), COMMON_DEVIATION**2 + ARM_DEVIATION**2 * np.eye(count))
    priors = (
        Gaussian(np.r_[a.mean, b.mean], linalg.block_diag(a.covariance, b.covariance))
        for a, b in product([spike, slab], repeat=2)
    )
    slopes = _regress(residuals, design, priors).clip(LEAST_SLOPE, most)
    return np.asarray(shared * slopes[:count] + own * slopes[count:])


def _regress(residuals: Residuals, design: Floats, priors: Iterable[Gaussian]) -> Floats:
    """Fits what the average effects leave unexplained, by Bayesian weighted least squares."""
    outcomes = residuals.outcomes - residuals.treated @ residuals.average_effects()
    errors = outcomes - design @ np.linalg.lstsq(design, outcomes, rcond=1e-8)[0]
    dispersion = np.mean(residuals.precisions * errors**2) * CROSS_FIT_SPREAD**2
    dispersion += JITTER * np.mean(design**2)
    weighted = design.T * residuals.precisions / (dispersion or np.inf)
    return posterior_mean(weighted @ design, weighted @ outcomes, priors)


def _trends(arm_names: Sequence[str]) -> list[Floats]:
    """If every name holds one number, as off_5 does, the effects may grow with it."""
    found = [re.findall(r"[0-9]+(?:\.[0-9]+)?", name) for name in arm_names]
    amounts = np.array([float(each[0]) if len(each) == 1 else 0 for each in found])
    if not amounts.all() or not np.isfinite(amounts).all():
        return [np.ones(len(amounts))]
    trends = [(amounts / amounts.max()) ** power for power in POWERS]
    return [trend / trend.mean() for trend in trends]
