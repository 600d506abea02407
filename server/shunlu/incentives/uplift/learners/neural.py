"""Training and export of the neural uplift learners."""

from collections.abc import Callable

import numpy as np
from scipy import special
from torch import Tensor, nn

from shunlu.incentives.uplift.design import fit_design, to_float32, to_float64
from shunlu.incentives.uplift.learners.architectures import UpliftNetwork
from shunlu.incentives.uplift.task import ArmModel, UpliftTask
from shunlu.incentives.uplift.trial import SMALL_ROWS, at_most, stratified_folds
from shunlu.learning.deep.export import export_network
from shunlu.learning.deep.training import Schedule, fit_network, predict
from shunlu.learning.graph import GraphBuilder

SMALL_SCHEDULE = Schedule(learning_rate=4e-3, batch_rows=128, max_epochs=15, patience_checks=6)
SCHEDULE = Schedule(
    learning_rate=3e-3, batch_rows=512, max_epochs=10, checks_per_epoch=2, patience_checks=4
)
MAX_VALIDATION_ROWS = 50_000


class Uplifts(nn.Module):
    def __init__(self, network: UpliftNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, design: Tensor) -> Tensor:
        expected = self.network.expected(self.network(design))
        return expected[:, 1:] - expected[:, :1]


def train(task: UpliftTask, build: Callable[[int, int, bool, float], UpliftNetwork]) -> ArmModel:
    trial = task.trial
    design = fit_design(trial.features, trial.schema.categorical)
    mean = float(trial.outcomes.mean())
    if trial.is_money:
        centre, scale, start = mean, float(trial.outcomes.std()) or 1.0, 0.0
    else:
        centre, scale, start = 0.0, 1.0, float(special.logit(mean))
    rows = design.of(trial.features)
    arrays = rows, trial.arms, ((trial.outcomes - centre) / scale).astype(np.float32)
    train, validation = next(stratified_folds([trial.outcomes, trial.arms], 5, task.seed))
    fitted = fit_network(
        lambda: build(rows.shape[1], len(trial.arm_names), trial.is_money, start),
        _loss,
        [array[train] for array in arrays],
        [array[at_most(validation, MAX_VALIDATION_ROWS, task.seed)] for array in arrays],
        SMALL_SCHEDULE if len(trial) < SMALL_ROWS else SCHEDULE,
        task.seed,
    )
    uplifts, sample = Uplifts(fitted.network).eval(), rows[:2].copy()

    def to_onnx(graph: GraphBuilder, features: str) -> str:
        network = export_network(uplifts, {"design": sample}, ["uplifts"])
        outputs = graph.include(network, design=to_float32(graph, design.to_onnx(graph, features)))
        return graph.add("Mul", to_float64(graph, outputs["uplifts"]), graph.constant(scale))

    return ArmModel(
        lambda features: predict(uplifts, [design.of(features)]).astype(np.float64) * scale,
        to_onnx,
        {"epochs": round(fitted.epochs, 2)},
    )


def _loss(network: UpliftNetwork, design: Tensor, arms: Tensor, outcomes: Tensor) -> Tensor:
    if network.training:
        return network.loss(design, arms, outcomes)
    return network.outcome_loss(network(design), arms, outcomes)
