"""Lifts, with intervals at the unit of randomisation."""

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
SAMPLE_RATIO_ALARM = 0.001


@dataclass(frozen=True)
class Lift:
    """An arm's relative lift over the control, with its 95% confidence interval, or NaN."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0


@dataclass(frozen=True)
class EffectEstimate:
    metric: str
    arm: int
    rate: float
    control_rate: float
    plain: Lift
    cuped: Lift


def findings(units: Units, arm_count: int) -> list[EffectEstimate]:
    """Compares each arm with the first, on each metric."""
    found = []
    for metric, (top, bottom) in METRICS.items():
        tops, bottoms = units.during[top], units.during[bottom]
        habit = _excess(units.before[top], units.before[bottom])
        for arm in range(1, arm_count):
            sides = units.arms == 0, units.arms == arm
            control_rate, rate = (_rate(tops[side], bottoms[side]) for side in sides)
            plain, cuped = (
                lift(tops, bottoms, covariate, *sides) for covariate in (0 * habit, habit)
            )
            found.append(EffectEstimate(metric, arm, rate, control_rate, plain, cuped))
    return found


def lift(
    tops: Floats,
    bottoms: Floats,
    covariate: Floats,
    control: NDArray[np.bool_],
    treated: NDArray[np.bool_],
) -> Lift:
    """Uses the delta method on the log of each rate, with CUPED to reduce the variance."""
    sides = control, treated
    if any(s.sum() < MIN_UNITS or not tops[s].any() or not bottoms[s].any() for s in sides):
        return Lift()
    # What each unit adds to the log of its arm's rate.
    pulls = [tops[s] / tops[s].mean() - bottoms[s] / bottoms[s].mean() for s in sides]
    centred = [covariate[side] - covariate[side].mean() for side in sides]
    spread = sum(each @ each for each in centred)
    slope = sum(a @ b for a, b in zip(pulls, centred, strict=True)) / spread if spread > 0 else 0.0
    logs = [math.log(_rate(tops[s], bottoms[s])) - slope * covariate[s].mean() for s in sides]
    variances = [
        np.var(a - slope * b, ddof=1) / len(a) for a, b in zip(pulls, centred, strict=True)
    ]
    if not any(variances):
        return Lift()
    # Welch's degrees of freedom.
    freedom = sum(variances) ** 2 / sum(
        v**2 / (len(a) - 1) for v, a in zip(variances, pulls, strict=True)
    )
    margin = stats.t.ppf(0.975, freedom) * math.sqrt(sum(variances))
    return Lift(*(math.expm1(logs[1] - logs[0] + shift) for shift in (0, -margin, margin)))


def sample_ratio_p(experiment: Experiment, units: Units) -> float:
    """Returns the p-value of the test for a sample ratio mismatch."""
    weights = np.array([arm.weight for arm in experiment.arms])
    expected = units.enrolled.sum() * weights / weights.sum()
    return float(stats.chisquare(units.enrolled, expected).pvalue) if expected.all() else 1.0


def _rate(tops: Floats, bottoms: Floats) -> float:
    return float(tops.sum() / bottoms.sum()) if bottoms.any() else math.nan


def _excess(tops: Floats, bottoms: Floats) -> Floats:
    """Returns each unit's past count less what the common rate predicts, or 0 with no past."""
    return tops - float(np.nan_to_num(_rate(tops, bottoms))) * bottoms
