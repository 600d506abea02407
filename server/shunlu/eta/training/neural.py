"""Trains and exports any of the networks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto
from torch import Tensor, nn

from shunlu.eta.training import networks
from shunlu.eta.training.rows import EtaRows, EtaTask, StageModel
from shunlu.learning.deep.export import export_network
from shunlu.learning.deep.training import Schedule, fit_network, predict
from shunlu.learning.encoder import Encoder, fit_encoder
from shunlu.learning.encoder_graph import export_encoder
from shunlu.learning.graph import GraphBuilder, chain, rows_of

SCHEDULE = Schedule(learning_rate=2e-3, weight_decay=0.3, batch_rows=512, max_epochs=20)
_FIELDS = (
    ("time", "sky"),
    ("merchant", "kind", "price", "extras"),
    ("pickup",),
    ("distance", "dropoff", "route", "road", "customer", "building"),
    ("courier", "candidates", "real_time"),
)


def fit_neural(task: EtaTask, build: Callable[[networks.NetworkShape], nn.Module]) -> StageModel:
    encoder = fit_encoder(task.train.features, task.categorical)
    shape = _shape(task.train, encoder)
    names = ["numbers", "ids", "couriers"] if build is networks.Attention else ["numbers", "ids"]

    def inputs(rows: EtaRows) -> list[NDArray[Any]]:
        return [*encoder.encode(rows.features), rows.couriers][: len(names)]

    train, validation = (
        [rows.targets.astype(np.float32), *inputs(rows)] for rows in (task.train, task.validation)
    )
    schedule = replace(SCHEDULE, batch_rows=int(np.clip(len(task.train) // 30, 32, 512)))
    if epochs := task.best_hyperparameters.get("epochs"):
        schedule = replace(schedule, max_epochs=math.ceil(epochs))
    fitted = fit_network(lambda: build(shape), _loss, train, validation, schedule, task.seed)

    def to_onnx(targets: Sequence[int]) -> onnx.ModelProto:
        sample = dict(zip(names, train[1:], strict=True))
        network = _with_dynamic_couriers(export_network(fitted.network, sample, ["all"]))
        return chain(
            chain(export_encoder(encoder), network), _select_targets(shape.targets, targets)
        )

    return StageModel(
        lambda rows: predict(fitted.network, inputs(rows)), to_onnx, {"epochs": fitted.epochs}
    )


def _loss(network: nn.Module, targets: Tensor, *inputs: Tensor) -> Tensor:
    errors: Tensor = (network(*inputs) - targets.nan_to_num()).abs() * ~targets.isnan()
    return errors.mean()


def _shape(rows: EtaRows, encoder: Encoder) -> networks.NetworkShape:
    field_of = {group: field for field, groups in enumerate(_FIELDS) for group in groups}
    fields = [field_of[group] for group, names in rows.groups.items() for _ in names]
    id_fields = [fields[lookup.column] for lookup in encoder.lookups]
    return networks.NetworkShape(fields, id_fields, sum(encoder.id_counts), rows.targets.shape[1])


def _with_dynamic_couriers(model: onnx.ModelProto) -> onnx.ModelProto:
    """Makes the courier axis dynamic. The exporter fixes it, though no node depends on it."""
    del model.graph.value_info[:]
    for value in model.graph.input:
        if value.name == "couriers":
            value.type.tensor_type.shape.dim[1].dim_param = "couriers"
    return model


def _select_targets(width: int, targets: Sequence[int]) -> onnx.ModelProto:
    graph = GraphBuilder()
    graph.add("Gather", "all", graph.constant(targets, np.int64), axis=1, output="scaled")
    inputs = [rows_of("all", TensorProto.FLOAT, width)]
    return graph.model(
        "select_targets", inputs, [rows_of("scaled", TensorProto.FLOAT, len(targets))]
    )
