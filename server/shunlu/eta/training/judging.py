"""How the models do on the last part of the time split, which nothing was fitted or chosen on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from shunlu.eta.model import Lack
from shunlu.eta.training.comparison import EtaComparison
from shunlu.eta.training.durations import Durations
from shunlu.eta.training.examples import EtaExamples
from shunlu.eta.training.mixing import Floats
from shunlu.eta.training.rows import EtaRows
from shunlu.learning.bootstrap import Estimate, bootstrap_mean

MEDIAN, KEPT, KEPT_WITHOUT_REAL_TIME = "global median", "kept", "kept, no real time"
Slices = dict[str, NDArray[np.bool_]]


@dataclass(frozen=True)
class Accuracy:
    orders: int
    mae_s: float
    within: dict[int, float]
    """By minutes: the share with |actual − predicted| no greater."""
    on_time: dict[int, float]
    """By minutes: the share with actual − predicted no greater."""


def accuracy(late_s: Floats, minutes: Sequence[int]) -> Accuracy | None:
    late_s = late_s[~np.isnan(late_s)]
    if not len(late_s):
        return None
    return Accuracy(
        len(late_s),
        float(np.abs(late_s).mean()),
        {n: float((np.abs(late_s) <= 60 * n).mean()) for n in minutes},
        {n: float((late_s <= 60 * n).mean()) for n in minutes},
    )


@dataclass(frozen=True)
class EtaEvaluation:
    spans: list[str]
    chosen: list[str]
    late_s: dict[str, Floats]
    """Actual less predicted, by model. A column for each span."""
    p50_coverage: Estimate
    p90_coverage: Estimate
    slices: dict[str, Slices]

    def mae_s(self, model: str) -> list[float]:
        return list(np.nanmean(np.abs(self.late_s[model]), axis=0).tolist())

    @property
    def kept_mae_s(self) -> dict[str, float]:
        return dict(zip(self.spans, self.mae_s(KEPT), strict=True))

    def table(self) -> list[list[str]]:
        rows = ([model, *(f"{s:,.0f}" for s in self.mae_s(model))] for model in self.late_s)
        return [["model", *self.spans], *rows]

    def summary(self) -> list[str]:
        kept = ", ".join(
            f"{name} for {span}" for span, name in zip(self.spans, self.chosen, strict=True)
        )
        if len(set(self.chosen)) == 1:
            kept = f"{self.chosen[0]} for every stage and the total"
        return [
            f"Kept {kept}.",
            f"The total's p50 covers {self.p50_coverage:.1%} of them, and its p90 "
            f"{self.p90_coverage:.1%}.",
        ]


def judge(durations: Durations, examples: EtaExamples, comparison: EtaComparison) -> EtaEvaluation:
    rows, width, validation = examples.test, len(durations.spans), durations.parts.validation
    promise = comparison.promise(examples.rows[validation], examples.rows[: validation.stop])
    kept_s = comparison.estimates_s(rows, comparison.mix, promise)
    estimates_s = {
        MEDIAN: comparison.scaling.medians_s[None],
        **{name: comparison.estimates_s(rows, mix) for name, mix in comparison.candidates.items()},
        KEPT: kept_s,
        KEPT_WITHOUT_REAL_TIME: comparison.estimates_s(
            rows.lacking(Lack.NO_REAL_TIME), comparison.mix
        ),
    }
    has_total = ~np.isnan(rows.targets[:, -1])
    p50, p90 = (
        bootstrap_mean((rows.targets[:, -1] <= kept_s[:, at])[has_total]) for at in (-3, -2)
    )
    return EtaEvaluation(
        [span.name for span in durations.spans],
        comparison.chosen,
        {name: rows.targets - each[:, :width] for name, each in estimates_s.items()},
        p50,
        p90,
        _slices(rows, examples.is_new_merchant),
    )


def _slices(rows: EtaRows, is_new: NDArray[np.bool_]) -> dict[str, Slices]:
    hours = rows.column("hour_of_day")
    slices = {
        "distance": _quarters(rows.column("distance_m") / 1000, " km"),
        "price": _quarters(np.expm1(rows.column("log_price")), ""),
        "hour": {f"{hour:02.0f}:00": hours == hour for hour in np.unique(hours)},
        "merchant": {"new": is_new, "known": ~is_new},
    }
    return {by: groups for by, groups in slices.items() if groups}


def _quarters(values: NDArray[np.floating], unit: str) -> Slices:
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
