"""Fits each user's dose-response curve, with as much freedom as the trial has evidence for."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from shunlu.incentives.uplift.design import DesignEncoder, fit_design
from shunlu.incentives.uplift.dose.monotone import (
    MAIN_DEVIATION,
    OUTCOME_VARIANCE,
    Likelihood,
    MonotoneResponse,
    fit_terms,
    margin_loss,
)
from shunlu.incentives.uplift.dose.rows import CurveForm, Curves
from shunlu.incentives.uplift.dose.spline import Spline
from shunlu.incentives.uplift.dose.weights import centred
from shunlu.incentives.uplift.regression import Regression
from shunlu.incentives.uplift.trial import Floats, Matrix, Rows

POWERS = 1, 0.7, 0.5, 0.35, 0.2, 0.1  # The prior's curves rise as these powers of the dose.
# These are prior standard deviations, in log odds. The evidence weighs those that have a choice.
STEP_DEVIATIONS = 0.15, 0.3, 0.6, 1.2, 2.4, 4.8
SLOPE_DEVIATIONS = np.array([0.001, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4])
SLOPE_PRIOR = 0.7 ** np.arange(len(SLOPE_DEVIATIONS))
FREE_DEVIATION, STRATUM_DEVIATION, MARGIN_DEVIATION = 3.0, 1.0, 0.15
MAX_STRATUM_COLUMNS = 30
SEARCH = {"maxiter": 80, "ftol": 1e-8}
NEWTON_STEPS = 25


class Observations(NamedTuple):
    features: Matrix
    doses: Floats
    strata: Rows
    outcomes: Floats
    weights: Floats | float = 1.0
    """These give the rows the mix of strata that the model is to predict for."""


@dataclass(frozen=True)
class DoseResponse:
    """A margin is `base_weight × base + unit × response`, with steps that are scaled by `sizes`."""

    form: CurveForm
    base: Regression
    base_weight: float
    design: DesignEncoder
    response: MonotoneResponse
    sizes: Floats
    """These are all negative if the outcome falls with the dose."""
    unit: float
    slope_deviation: float

    @property
    def rises(self) -> bool:
        return bool(self.sizes[0] > 0)

    def curves(self, features: Matrix) -> Curves:
        margins, slopes = self.response.terms(self.design.of(features))
        terms = self.unit * np.hstack([margins, slopes * self.sizes])
        terms[:, 0] += self.base_weight * self.base.margin(features)
        return Curves(self.form, terms)


class _Fit(NamedTuple):
    weights: Floats
    covariance: Floats


def fit_response(
    rows: Observations, form: CurveForm, categorical: list[int], seed: int
) -> DoseResponse:
    """Only differences in dose within a stratum inform the curve, so strata cannot confound it."""
    centre = float(rows.outcomes.mean()) if form.is_money else 0.0
    base = Regression(categorical, seed).fit(rows.features, rows.outcomes - centre)
    design = fit_design(rows.features, categorical)
    numbers, offsets, unit = design.of(rows.features), base.margin(rows.features), 1.0
    if form.is_money:
        unit = float((rows.outcomes - offsets).std() or 1) * OUTCOME_VARIANCE**0.5
    offsets, outcomes = offsets / unit, (rows.outcomes - centre) / unit
    steps = form.spline.steps(rows.doses)
    within, count, width = centred(steps, rows.strata), steps.shape[1], design.width

    # One curve for everyone, with no constraint, shows the direction and sets the priors.
    base_columns = np.column_stack([np.ones(len(steps)), offsets - offsets.mean(), numbers])
    base_priors = np.r_[MAIN_DEVIATION, MARGIN_DEVIATION, [MARGIN_DEVIATION / width**0.5] * width]
    of_strata = _stratum_columns(rows.strata, steps - within)
    columns = np.hstack([within, base_columns, of_strata])
    priors = np.r_[[FREE_DEVIATION] * count, base_priors, [STRATUM_DEVIATION] * of_strata.shape[1]]
    common = _fit_glm(columns, priors, offsets, outcomes, form.is_money)
    rises, margins = common.weights[:count], offsets + columns @ common.weights
    sizes, of_steps = _shape(_Fit(rises, common.covariance[:count, :count]), form.spline)
    _, errors, curvatures = margin_loss(margins, outcomes, form.is_money)
    # A common category may matter as much as a number, and a rare one less.
    scales = 1 / (numbers.std(axis=0).clip(0.5, 1) * width**0.5)
    of_slope = _slope_deviation(numbers * scales, within @ sizes, errors, curvatures)

    deviations = np.zeros((2 + width, 2 + count))
    deviations[0] = np.r_[MAIN_DEVIATION, MAIN_DEVIATION, of_steps]
    deviations[2:] = np.outer(scales, np.r_[MARGIN_DEVIATION, of_slope, [of_slope / 2] * count])
    terms = np.zeros((len(steps), 2 + count))
    terms[:, 0] = margins - within @ rises
    likelihood = Likelihood(within * sizes, outcomes, is_money=form.is_money)
    _, weights, shifts = fit_terms(terms, numbers, likelihood, deviations, likelihood.steps, SEARCH)
    betas = np.vstack([weights, shifts])
    response = MonotoneResponse(betas[:, :1], betas[:, 1:2] + betas[:, 2:])

    # A user's stratum is unknown at scoring, so the margin is refitted without it, to what the
    # model expects at doses that are drawn regardless of the strata (standardisation).
    updates, slopes = response.terms(numbers)
    drawn = np.random.default_rng(seed).permutation(steps)
    at_drawn = (slopes * sizes * drawn).sum(axis=1)
    at_least = terms[:, 0] + updates[:, 0] - (slopes * sizes * (steps - within)).sum(axis=1)
    targets = at_least + at_drawn if form.is_money else special.expit(at_least + at_drawn)
    # Log odds that are averaged over strata rise less steeply than those within one.
    columns = np.column_stack([at_drawn, base_columns])
    priors = np.r_[1e-6 if form.is_money else 1, MAIN_DEVIATION, [FREE_DEVIATION] * (1 + width)]
    refit = _fit_glm(columns, priors, offsets + at_drawn, targets, form.is_money, rows.weights)
    steepening, shift, stretch, *of_numbers = refit.weights.tolist()
    shift += centre / unit - stretch * offsets.mean()
    response = response._replace(of_margin=np.r_[of_numbers, shift][:, None])
    sizes = sizes * max(1 + steepening, 0.1)
    return DoseResponse(form, base, 1 + stretch, design, response, sizes, unit, of_slope)


def _stratum_columns(strata: Rows, mean_steps: Floats) -> Floats:
    """Returns indicators of the largest strata. For the rest, their mean doses stand in."""
    sizes = np.bincount(strata)
    if np.count_nonzero(sizes) == 1:
        return np.empty((len(strata), 0))
    largest = np.argsort(-sizes, kind="stable")[:MAX_STRATUM_COLUMNS]
    return np.hstack([strata[:, None] == largest, mean_steps - mean_steps.mean(axis=0)])


def _fit_glm(
    columns: Floats,
    deviations: Floats,
    offsets: Floats,
    outcomes: Floats,
    is_money: bool,
    counts: Floats | float = 1.0,
) -> _Fit:
    """Finds the posterior mode by Newton's method, with step halving."""

    def cost(weights: Floats) -> tuple[float, Floats, Floats]:
        loss, errors, curvatures = margin_loss(
            offsets + columns @ weights, outcomes, is_money, counts
        )
        return loss + ((weights / deviations) ** 2).sum() / 2, errors, curvatures

    weights = np.zeros(len(deviations))
    for _ in range(NEWTON_STEPS):
        loss, errors, curvatures = cost(weights)
        gradient = errors @ columns + weights / deviations**2
        covariance = np.linalg.inv((columns.T * curvatures) @ columns + np.diag(deviations**-2.0))
        step = covariance @ gradient
        if gradient @ step < 1e-4:
            break
        while cost(weights - step)[0] > loss:
            step /= 2
        weights = weights - step
    return _Fit(weights, np.asarray(covariance, np.float64))


def _shape(rises: _Fit, spline: Spline) -> tuple[Floats, Floats]:
    """Returns the steps' signed sizes and prior deviations, averaged over their posterior."""
    choices = list(product(map(spline.shape, POWERS), STEP_DEVIATIONS))

    def log_posterior(sizes: Floats, of_step: float) -> float:
        prior = np.outer(sizes, sizes) * FREE_DEVIATION**2 + np.diag((of_step * sizes) ** 2)
        normal = stats.multivariate_normal(cov=prior + rises.covariance, allow_singular=True)
        return float(normal.logpdf(rises.weights) - np.log(of_step))

    posterior = special.softmax([log_posterior(*choice) for choice in choices])
    sizes = posterior @ [each for each, _ in choices]
    deviations = posterior @ [each * of_step for each, of_step in choices] / sizes
    trend = sizes @ np.linalg.solve(rises.covariance, rises.weights)
    return (sizes if trend >= 0 else -sizes), deviations


def _slope_deviation(numbers: Matrix, rises: Floats, errors: Floats, curvatures: Floats) -> float:
    """Returns the posterior mean of how much users' slopes differ, by a Laplace approximation."""
    columns = (numbers - numbers.mean(axis=0)) * rises[:, None]
    informations, axes = np.linalg.eigh((columns.T * curvatures) @ columns)
    variances = SLOPE_DEVIATIONS[:, None] ** 2
    growth = 1 + variances * informations.clip(0)
    log_evidence = ((errors @ columns @ axes) ** 2 * variances / growth - np.log(growth)) / 2
    return float(special.softmax(log_evidence.sum(axis=1) + np.log(SLOPE_PRIOR)) @ SLOPE_DEVIATIONS)
