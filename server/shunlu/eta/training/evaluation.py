"""Evaluates the models on the test set, which had no part in training or model selection."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from shunlu.eta.stages import TOTAL
from shunlu.eta.training.comparison import EtaComparison
from shunlu.eta.training.conformal import calibrate, calibration_sample
from shunlu.eta.training.ensemble import Floats
from shunlu.eta.training.examples import EtaExamples
from shunlu.eta.training.rows import EtaRows
from shunlu.learning.bootstrap import (
    Estimate,
    Statistic,
    bootstrap,
    bootstrap_mean,
    difference,
    weighted_mean,
)

MEDIAN, KEPT, KEPT_WITHOUT_REAL_TIME = "global median", "kept", "kept, no real time"
Slices = dict[str, NDArray[np.bool_]]


@dataclass(frozen=True)
class StageAccuracy:
    orders: int
    mae_s: float
    within: dict[int, float]
    """For N minutes, this is the share with |actual − predicted| ≤ N."""
    on_time: dict[int, float]
    """For N minutes, this is the share with actual − predicted ≤ N."""


@dataclass(frozen=True)
class FallbackAccuracy:
    mae_s: float
    p90_coverage: Estimate


def accuracy(residuals_s: Floats, minutes: Sequence[int]) -> StageAccuracy | None:
    residuals_s = residuals_s[~np.isnan(residuals_s)]
    if not len(residuals_s):
        return None
    return StageAccuracy(
        len(residuals_s),
        float(np.abs(residuals_s).mean()),
        {n: float((np.abs(residuals_s) <= 60 * n).mean()) for n in minutes},
        {n: float((residuals_s <= 60 * n).mean()) for n in minutes},
    )


def weighted_mae(residuals_s: Floats) -> Statistic:
    """Its units are the rows with a known residual."""
    return weighted_mean(np.abs(residuals_s[~np.isnan(residuals_s)]))


@dataclass(frozen=True)
class EtaEvaluation:
    chosen: dict[str, str]
    """Each span has the name of its candidate."""
    residuals_s: dict[str, Floats]
    """Each model has its actual less predicted times, with a column for each span."""
    p50_coverage: Estimate
    p90_coverage: Estimate
    without: dict[str, FallbackAccuracy]
    """Each input that an order can lack has the figures of the test set without it."""
    slices: dict[str, Slices]

    def mae_s(self, model: str) -> dict[str, float]:
        errors_s = np.nanmean(np.abs(self.residuals_s[model]), axis=0).tolist()
        return dict(zip(self.chosen, errors_s, strict=True))

    def gain_s(self, span: int) -> Estimate:
        """Estimates how much lower the MAE is than the global median's, as the gate does."""
        kept, median = (self.residuals_s[model][:, span] for model in (KEPT, MEDIAN))
        ours, theirs = weighted_mae(kept), weighted_mae(median)
        return bootstrap(difference(theirs, ours), np.ones(np.isfinite(kept).sum()))

    def table(self) -> list[list[str]]:
        rows = ([m, *(f"{s:,.0f}" for s in self.mae_s(m).values())] for m in self.residuals_s)
        return [["model", *self.chosen], *rows]

    def summary(self) -> list[str]:
        kept = ", ".join(f"{name} for {span}" for span, name in self.chosen.items())
        if len(set(self.chosen.values())) == 1:
            kept = f"{self.chosen[TOTAL]} for every stage and the total"
        return [
            f"The kept model, which is the one that is saved, uses {kept}.",
            f"The total's p50 covers {self.p50_coverage:.1%} of the test deliveries, and its p90 "
            f"{self.p90_coverage:.1%}. Brackets hold 95% confidence intervals.",
        ]

    def verdict(self) -> str:
        gain_s, coverage = self.gain_s(-1), self.p90_coverage
        if gain_s.high < 0:
            result, advice = "is worse than", "Do not use it: check whether deliveries have changed"
        elif gain_s.low <= 0:
            result, advice = "is not significantly better than", "Add deliveries or columns"
        elif coverage.high < 0.9:
            result, advice = "beats", "Use it, but add a margin to its p90, which covers too few"
        else:
            result, advice = "beats", "Use it, and quote its p90 to customers"
        return (
            f"On the test set the model {result} the global median, with a mean absolute error of "
            f"{self.mae_s(KEPT)[TOTAL]:,.0f} s against {self.mae_s(MEDIAN)[TOTAL]:,.0f} s for the "
            f"total time. {advice}."
        )


def evaluate(
    examples: EtaExamples, comparison: EtaComparison, inputs: Sequence[str]
) -> EtaEvaluation:
    """The quantiles are calibrated on the validation set. `inputs` are taken away in turn."""
    rows, durations = examples.test, examples.durations
    validation = calibration_sample(durations.seconds[durations.validation, -1])
    level = comparison.p90_level(
        comparison.outcomes(examples.held_out[validation]), examples.rows[: durations.test[0]]
    )

    def kept_s(*missing: str) -> Floats:
        quantiles = calibrate(comparison.outcomes(examples.lacking({*missing}, validation)), level)
        tested = examples.lacking({*missing}, slice(len(durations.validation), None))
        return comparison.estimates_s(tested, quantiles=quantiles)

    def coverage(quantiles_s: Floats) -> Estimate:
        return bootstrap_mean((total_s <= quantiles_s)[~np.isnan(total_s)])

    def without(name: str) -> FallbackAccuracy:
        *_, estimated_s, _, p90_s, _ = kept_s(name).T
        return FallbackAccuracy(float(np.nanmean(np.abs(total_s - estimated_s))), coverage(p90_s))

    estimates_s = {
        MEDIAN: comparison.scaling.medians_s[None],
        **{name: comparison.estimates_s(rows, name) for name in comparison.candidates},
        KEPT: kept_s(),
        KEPT_WITHOUT_REAL_TIME: comparison.estimates_s(rows.without(["real_time"])),
    }
    total_s, (*_, p50_s, p90_s, _) = rows.targets[:, -1], estimates_s[KEPT].T
    return EtaEvaluation(
        {span.name: name for span, name in zip(durations.spans, comparison.chosen, strict=True)},
        {name: rows.targets - s[:, : len(durations.spans)] for name, s in estimates_s.items()},
        coverage(p50_s),
        coverage(p90_s),
        {name: without(name) for name in inputs},
        _slices(rows),
    )


def _slices(rows: EtaRows) -> dict[str, Slices]:
    hours, is_new = rows.column("hour_of_day"), np.isnan(rows.column("merchant_code"))
    slices = {
        "distance": _quartiles(rows.column("distance_m") / 1000, " km"),
        "price": _quartiles(np.expm1(rows.column("log_price")), ""),
        "hour": {f"{hour:02.0f}:00": hours == hour for hour in np.unique(hours)},
        "merchant": {"new": is_new, "known": ~is_new},
    }
    return {by: groups for by, groups in slices.items() if groups}


def _quartiles(values: NDArray[np.floating], unit: str) -> Slices:
    if np.isnan(values).all():
        return {}
    cuts = np.unique([float(f"{cut:.2g}") for cut in np.nanquantile(values, [0.25, 0.5, 0.75])])
    values = values.astype(np.float64) * (1 + 1e-6)  # float32 may have put it just below its cut.
    bands = {f"{a:,g} to {b:,g}{unit}": (a <= values) & (values < b) for a, b in pairwise(cuts)}
    return {
        f"under {cuts[0]:,g}{unit}": values < cuts[0],
        **bands,
        f"{cuts[-1]:,g}{unit} or more": values >= cuts[-1],
    }
