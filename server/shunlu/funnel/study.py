"""A funnel's models side by side, judged over all impressions. This module imports torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import log_loss, roc_auc_score

from shunlu.funnel.model import KIND, FunnelModelConfig
from shunlu.funnel.reading import Impressions
from shunlu.funnel.training import fit_candidate
from shunlu.learning.bootstrap import Estimate, bootstrap_mean
from shunlu.learning.examples import Examples
from shunlu.learning.model import TabularModel, export_checked
from shunlu.learning.ranking_metrics import auc, calibration
from shunlu.models.repository import Artifact, Manifest


@dataclass(frozen=True)
class FunnelMetrics:
    """Of the probability of a purchase in the test part, where a name does not say otherwise."""

    auc: Estimate
    calibration_error: Estimate
    predicted_over_observed: float
    log_loss: float
    log_loss_saved: Estimate  # As a share of the first model's.
    click_auc: float | None
    tuning_log_loss: float


@dataclass(frozen=True)
class FunnelStudy:
    candidates: dict[str, TabularModel]
    figures: dict[str, FunnelMetrics]
    buy_probabilities: dict[str, NDArray[np.float64]]  # Of the test rows.

    @property
    def chosen(self) -> str:
        return min(self.figures, key=lambda kind: self.figures[kind].tuning_log_loss)


def study(
    data: Impressions, kinds: Sequence[str], seed: int, advance: Callable[[], None] = lambda: None
) -> FunnelStudy:
    train, validation, test = data.split.parts().values()
    clicked, bought = test.took(0), test.labels
    found = FunnelStudy({}, {}, {})
    for kind in kinds:
        candidate = fit_candidate(kind, data.funnel, train, validation, seed)
        click, *_, buy = candidate.predict(test.features).T.astype(np.float64)
        found.candidates[kind], found.buy_probabilities[kind] = candidate, buy
        found.figures[kind] = FunnelMetrics(
            auc=auc(test, buy),
            calibration_error=calibration(test, buy).error,
            predicted_over_observed=float(buy.mean() / bought.mean()),
            log_loss=float(log_loss(bought, buy)),
            log_loss_saved=log_loss_saved(test, buy, found.buy_probabilities[kinds[0]]),
            click_auc=None if clicked.all() else float(roc_auc_score(clicked, click)),
            tuning_log_loss=float(
                log_loss(validation.labels, candidate.predict(validation.features)[:, -1])
            ),
        )
        advance()
    return found


def artifact_of(data: Impressions, found: FunnelStudy, seed: int) -> Artifact:
    chosen = found.candidates[found.chosen]
    onnx, _ = export_checked(chosen, data.split.train, "torch")
    steps = chosen.parameters["steps"]
    layout = FunnelModelConfig(model=found.chosen, steps=steps, schema=data.schema, seed=seed)
    manifest = Manifest(
        kind=KIND,
        features=list(data.schema.names),
        parameters=msgspec.to_builtins(layout),
        data={f"{name}_rows": len(part) for name, part in data.split.parts().items()},
        metrics=msgspec.to_builtins(found.figures[found.chosen]),
    )
    return Artifact(manifest, onnx)


def log_loss_saved(
    examples: Examples, probabilities: NDArray[Any], baseline: NDArray[Any]
) -> Estimate:
    """As a share of the baseline's, paired by group."""
    ours, theirs = (
        np.bincount(
            examples.group_numbers(), -np.log(np.where(examples.labels, p, 1 - p).clip(1e-15))
        )
        for p in (probabilities, baseline)
    )
    return bootstrap_mean((theirs - ours) / theirs.mean())
