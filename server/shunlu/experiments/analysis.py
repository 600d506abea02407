"""Lifts over the control, with confidence intervals at the unit of randomisation."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from shunlu.experiments.design import Experiment
from shunlu.experiments.units import METRICS, Units
from shunlu_kernels.earth import Floats

# With fewer units in an arm, its variance is too poorly known for any interval.
MIN_UNITS = 10
SAMPLE_RATIO_ALPHA = 0.001
FAMILY_WISE_ALPHA = 0.05


@dataclass(frozen=True)
class Lift:
    """An arm's relative lift over the control and its confidence interval, or NaN."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @property
    def is_significant(self) -> bool:
        return self.low > 0 or self.high < 0

    def __str__(self) -> str:
        if math.isnan(self.low):
            return "too little data"
        return f"{self.value:+.1%} ({self.low:+.1%} to {self.high:+.1%})"


@dataclass(frozen=True)
class EffectEstimate:
    metric: str
    arm: int
    rate: float
    control_rate: float
    plain: Lift
    cuped: Lift


def findings(units: Units, arm_count: int) -> list[EffectEstimate]:
    """Compares each arm with the control, which is the first, on each metric."""
    effects = []
    for metric, (numerator, denominator) in METRICS.items():
        counts = units.during[numerator], units.during[denominator]
        covariate = _residuals(units.before[numerator], units.before[denominator])
        for arm in range(1, arm_count):
            groups = units.arms == 0, units.arms == arm
            control_rate, rate = (_rate(counts[0][group], counts[1][group]) for group in groups)
            plain, cuped = (
                lift(*counts, each, *groups, arm_count) for each in (0 * covariate, covariate)
            )
            effects.append(EffectEstimate(metric, arm, rate, control_rate, plain, cuped))
    return effects


def confidence_level(arm_count: int) -> float:
    """Applies the Bonferroni correction, so that all arms' intervals hold together at 95%."""
    return 1 - FAMILY_WISE_ALPHA / (arm_count - 1)


def interval_note(arm_count: int) -> str:
    if arm_count == 2:
        return "Brackets hold 95% confidence intervals."
    return (
        f"Brackets hold {100 * confidence_level(arm_count):.4g}% confidence intervals: the "
        f"Bonferroni correction for {arm_count - 1} comparisons with the control, at 95% overall."
    )


def lift(
    numerators: Floats,
    denominators: Floats,
    covariate: Floats,
    control: NDArray[np.bool_],
    treated: NDArray[np.bool_],
    arm_count: int = 2,
) -> Lift:
    """Uses the delta method on the log of each rate, with CUPED to reduce the variance.

    `arm_count` is the number of the experiment's arms, the control included.
    """
    influences, centred, log_rates = [], [], []
    for group in control, treated:
        top, bottom = numerators[group], denominators[group]
        if len(top) < MIN_UNITS or not top.any() or not bottom.any():
            return Lift()
        # A unit's influence is what it adds to the log of its arm's rate.
        influences.append(top / top.mean() - bottom / bottom.mean())
        centred.append(covariate[group] - covariate[group].mean())
        log_rates.append(math.log(_rate(top, bottom)))
    x, y = np.concatenate(centred), np.concatenate(influences)
    theta = x @ y / (x @ x) if x.any() else 0.0
    imbalance = covariate[treated].mean() - covariate[control].mean()
    log_lift = log_rates[1] - log_rates[0] - theta * imbalance
    adjusted = [a - theta * b for a, b in zip(influences, centred, strict=True)]
    variances = np.array([np.var(each, ddof=1) / len(each) for each in adjusted])
    if not variances.any():
        return Lift()
    welch_df = variances.sum() ** 2 / (variances**2 / [len(each) - 1 for each in adjusted]).sum()
    # A small arm that happens to lack the rare, large units has both a skewed rate and a low
    # variance, so Welch's variance alone gives too many false positives.
    pooled = _pooled_variance(numerators, denominators, theta * covariate, control, treated)
    standard_error = max(variances.sum(), pooled) ** 0.5
    margin = stats.t.ppf((1 + confidence_level(arm_count)) / 2, welch_df) * standard_error
    return Lift(math.expm1(log_lift), math.expm1(log_lift - margin), math.expm1(log_lift + margin))


def _pooled_variance(
    numerators: Floats,
    denominators: Floats,
    explained: Floats,
    control: NDArray[np.bool_],
    treated: NDArray[np.bool_],
) -> float:
    """Returns the variance of the log lift if both arms' units come from one population."""
    both = control | treated
    influences = (
        numerators / numerators[both].mean() - denominators / denominators[both].mean() - explained
    )
    squares = sum(influences[group].var() * group.sum() for group in (control, treated))
    return float(squares / (both.sum() - 2) * (1 / control.sum() + 1 / treated.sum()))


def sample_ratio_p(experiment: Experiment, units: Units) -> float:
    """Returns the p-value of the test for a sample ratio mismatch."""
    weights = np.array([arm.weight for arm in experiment.arms])
    expected = units.enrolled.sum() * weights / weights.sum()
    return float(stats.chisquare(units.enrolled, expected).pvalue) if expected.all() else 1.0


def _rate(numerators: Floats, denominators: Floats) -> float:
    return float(numerators.sum() / denominators.sum()) if denominators.any() else math.nan


def _residuals(numerators: Floats, denominators: Floats) -> Floats:
    """Returns each unit's count less what the pooled rate predicts, or 0 for a unit with none."""
    return numerators - float(np.nan_to_num(_rate(numerators, denominators))) * denominators
