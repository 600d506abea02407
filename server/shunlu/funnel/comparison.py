"""Trains a funnel's models, and compares them over all impressions. This module imports torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import log_loss, roc_auc_score
from torch import nn

from shunlu.funnel.kinds import CLICKS_ONLY, kinds_of
from shunlu.funnel.model import KIND, OUTPUT, FunnelModelConfig
from shunlu.funnel.reading import FunnelData
from shunlu.learning.bootstrap import Estimate, bootstrap_mean
from shunlu.learning.deep.tabular import tabular_net
from shunlu.learning.encoder import fit_encoder
from shunlu.learning.examples import Examples
from shunlu.learning.funnel.network import ClicksOnly, FunnelNetwork, FunnelRows, fit_funnel
from shunlu.learning.funnel.steps import Funnel
from shunlu.learning.importance import Importance, permutation_importance
from shunlu.learning.model import TabularModel, export_checked
from shunlu.learning.ranking_metrics import auc, calibration
from shunlu.models.distribution import distributions_of
from shunlu.models.repository import Artifact, Manifest


class FunnelMetrics(msgspec.Struct, frozen=True):
    """These measure the purchase probability on the test set, unless a name says otherwise."""

    auc: Estimate
    calibration_error: Estimate
    predicted_over_observed: float
    log_loss: float
    log_loss_saved: Estimate
    """This is the reduction in log loss, as a share of the first model's."""
    click_auc: float | None
    validation_log_loss: float = msgspec.field(name="tuning_log_loss")


@dataclass(frozen=True)
class FunnelComparison:
    metrics: dict[str, FunnelMetrics]
    test_probabilities: dict[str, NDArray[np.float64]]
    chosen: str
    importance: Importance
    """This is of the chosen model's purchase probability."""
    artifact: Artifact


def compare(
    data: FunnelData, kinds: Sequence[str], seed: int, advance: Callable[[], None]
) -> FunnelComparison:
    """Exports the model with the lowest validation log loss."""
    validation, test = data.split.validation, data.split.test
    clicked, bought = test.took(0), test.labels
    models, metrics, probabilities = {}, {}, {}
    for kind in kinds:
        models[kind] = model = fit_kind(kind, data, seed)
        click, *_, buy = model.predict(test.features).T.astype(np.float64)
        probabilities[kind], on_validation = buy, model.predict(validation.features)[:, -1]
        metrics[kind] = FunnelMetrics(
            auc=auc(test, buy),
            calibration_error=calibration(test, buy).error,
            predicted_over_observed=float(buy.mean() / bought.mean()),
            log_loss=float(log_loss(bought, buy)),
            log_loss_saved=log_loss_saved(test, buy, probabilities[kinds[0]]),
            click_auc=None if clicked.all() else float(roc_auc_score(clicked, click)),
            validation_log_loss=float(log_loss(validation.labels, on_validation)),
        )
        advance()
    chosen = min(metrics, key=lambda kind: metrics[kind].validation_log_loss)
    onnx, _ = export_checked(models[chosen], data.split.train, "torch")
    steps = models[chosen].parameters["steps"]
    config = FunnelModelConfig(model=chosen, steps=steps, schema=data.schema, seed=seed)
    names, predict = data.schema.names, models[chosen].predict
    importance = permutation_importance(lambda x: predict(x)[:, -1], validation.features, names)
    manifest = Manifest(
        kind=KIND,
        features=list(names),
        parameters=msgspec.to_builtins(config),
        data={f"{name}_rows": len(part) for name, part in data.split.parts().items()},
        metrics={**msgspec.to_builtins(metrics[chosen]), "importance": importance},
        inputs=distributions_of(names, data.split.train.features, data.schema.codes),
        columns=dict(data.renames),
    )
    return FunnelComparison(metrics, probabilities, chosen, importance, Artifact(manifest, onnx))


def fit_kind(kind: str, data: FunnelData, seed: int) -> TabularModel:
    """Trains one kind of model, on the steps of the funnel that the kind uses."""
    train, validation = data.split.train, data.split.validation
    encoder = fit_encoder(train.features, train.categorical_columns)

    def rows(funnel: Funnel, examples: Examples) -> FunnelRows:
        numbers, ids = encoder.encode(examples.features)
        labels = examples.took([data.funnel.steps.index(step) for step in funnel.steps])
        return FunnelRows(numbers, ids, labels, np.zeros((len(examples), 1), np.float32))

    def fit(funnel: Funnel, train: Examples, validation: Examples) -> FunnelNetwork:
        return fit_funnel(
            funnel, encoder, rows(funnel, train), rows(funnel, validation), seed
        ).network

    funnel = kinds_of(data.funnel)[kind]
    network: nn.Module
    if kind == CLICKS_ONLY:
        click, buy = (Funnel((step,)) for step in funnel.steps)
        clicked = (each[each.took(0)] for each in (train, validation))
        network = ClicksOnly(fit(click, train, validation), fit(buy, *clicked))
    else:
        network = fit(funnel, train, validation)
    return tabular_net(encoder, network, train.features, OUTPUT, {"steps": funnel.steps})


def log_loss_saved(examples: Examples, ours: NDArray[Any], baseline: NDArray[Any]) -> Estimate:
    """Estimates the reduction in log loss as a share of the baseline's, paired by group."""
    losses = (-np.log(np.where(examples.labels, p, 1 - p).clip(1e-15)) for p in (ours, baseline))
    our_sums, their_sums = (np.bincount(examples.group_numbers(), each) for each in losses)
    return bootstrap_mean((their_sums - our_sums) / their_sums.mean())
