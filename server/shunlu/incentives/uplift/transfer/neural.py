"""Pre-training on the log, and fine-tuning on the trial."""

from dataclasses import dataclass

import numpy as np
from scipy import special
from torch import Tensor
from torch.nn import functional

from shunlu.incentives.uplift.design import fit_design, to_float64
from shunlu.incentives.uplift.task import ArmModel
from shunlu.incentives.uplift.transfer.linear import (
    INTERCEPTS_ONLY,
    ON_LOG,
    ON_TRIAL,
    FineTune,
    Prior,
    centred_doses,
    fit_update,
)
from shunlu.incentives.uplift.transfer.network import (
    LOG_SIZE,
    TRIAL_SIZE,
    AtEveryLevel,
    Head,
    NetworkInputs,
    TransferNetwork,
    fit_tree_model,
    split,
)
from shunlu.incentives.uplift.trial import Trial
from shunlu.learning.deep.export import export_network
from shunlu.learning.deep.training import Arrays, Schedule, fit_network, predict
from shunlu.learning.encoder import Encoder
from shunlu.learning.graph import GraphBuilder

PRE_TRAINING = Schedule(
    learning_rate=2e-3, batch_rows=512, max_epochs=5, checks_per_epoch=2, patience_checks=2
)
FINE_TUNING = Schedule(
    learning_rate=1e-4, max_epochs=5, checks_per_epoch=2, min_steps_per_check=1, patience_checks=2
)


@dataclass(frozen=True)
class TransferModel:
    inputs: NetworkInputs
    network: TransferNetwork
    epochs: tuple[float, ...]  # Of each stage so far.

    def probabilities(self) -> ArmModel:
        inputs, network = self.inputs, AtEveryLevel(self.network).eval()
        sample = {
            "numbers": np.zeros((2, inputs.design.width), np.float32),
            "leaves": np.zeros((2, len(inputs.leaf_counts)), np.int32),
        }

        def to_onnx(graph: GraphBuilder, features: str) -> str:
            exported = export_network(network, sample, ["levels"])
            outputs = graph.include(exported, **inputs.to_onnx(graph, features))
            return to_float64(graph, outputs["levels"])

        return ArmModel(
            lambda features: predict(network, inputs.of(features)).astype(np.float64),
            to_onnx,
            {
                "trees": [len(model.id_counts) for model in inputs.tree_models],
                "leaves": [sum(model.id_counts) for model in inputs.tree_models],
                "epochs": [round(each, 2) for each in self.epochs],
            },
        )


def two_tree_models(log: Trial, seed: int) -> FineTune:
    of_log = fit_tree_model(log, LOG_SIZE, seed)

    def fit(trial: Trial) -> ArmModel:
        tree_models = of_log, fit_tree_model(trial, TRIAL_SIZE, seed)
        return fine_tune(pre_train(tree_models, log, seed), trial, seed).probabilities()

    return fit


def one_tree_model(log: Trial, seed: int) -> FineTune:
    pre_trained = pre_train((fit_tree_model(log, LOG_SIZE, seed),), log, seed)
    return lambda trial: fine_tune(pre_trained, trial, seed).probabilities()


def pre_train(tree_models: tuple[Encoder, ...], log: Trial, seed: int) -> TransferModel:
    inputs = NetworkInputs(fit_design(log.features, log.schema.categorical), tree_models)
    base_logit = float(special.logit((log.outcomes.sum() + 1) / (len(log) + 2)))

    def build() -> TransferNetwork:
        head = Head(inputs.design.width, centred_doses(log), base_logit)
        return TransferNetwork(head, inputs.leaf_counts)

    arrays = arrays_of(inputs, log)
    train, validation = ([array[rows] for array in arrays] for rows in split(log, seed))
    fitted = fit_network(build, _loss, train, validation, PRE_TRAINING, seed)
    update_head(fitted.network, arrays, log, ON_LOG)
    return TransferModel(inputs, fitted.network, (fitted.epochs,))


def fine_tune(pre_trained: TransferModel, trial: Trial, seed: int) -> TransferModel:
    network, arrays = pre_trained.network.for_fine_tuning(), arrays_of(pre_trained.inputs, trial)
    update_head(network, arrays, trial, ON_TRIAL)
    train, validation = ([array[rows] for array in arrays] for rows in split(trial, seed))
    fitted = fit_network(lambda: network, _fine_loss, train, validation, FINE_TUNING, seed)
    # The network has now seen these rows, so refitting its spreads on them would overfit.
    update_head(fitted.network, arrays, trial, INTERCEPTS_ONLY)
    return TransferModel(pre_trained.inputs, fitted.network, (*pre_trained.epochs, fitted.epochs))


def update_head(network: TransferNetwork, arrays: Arrays, rows: Trial, prior: Prior) -> None:
    network.head.apply_update(
        fit_update(predict(network.eval(), arrays[:2]), arrays[0], rows, prior)
    )


def arrays_of(inputs: NetworkInputs, rows: Trial) -> Arrays:
    return [*inputs.of(rows.features), rows.arms, rows.outcomes.astype(np.float32)]


def _loss(
    network: TransferNetwork, numbers: Tensor, leaves: Tensor, levels: Tensor, ordered: Tensor
) -> Tensor:
    logits = network.head.logits(network(numbers, leaves)).gather(1, levels[:, None])
    return functional.binary_cross_entropy_with_logits(logits.squeeze(1), ordered)


def _fine_loss(network: TransferNetwork, *batch: Tensor) -> Tensor:
    """Batch norm keeps the log's statistics, under which the head was fitted."""
    return _loss(network.eval(), *batch)
