"""The served ensemble is a weighted sum of the learners' predictions. This module exports it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from shunlu.eta.features import COURIER_FEATURES
from shunlu.eta.training.real_time import PRESENCE, RealTimeCorrection
from shunlu.eta.training.rows import EtaRows, StageModel
from shunlu.learning.graph import GraphBuilder, rows_of
from shunlu.learning.parity import ORDINARY_ROWS, check_parity

Floats = NDArray[np.float64]
EnsembleWeights = dict[str, Floats]
"""Each learner has a matrix from its own targets (rows) to the ensemble's (columns)."""


@dataclass(frozen=True)
class TargetScaling:
    """This drops the constant and the real-time features, and standardises the targets robustly."""

    used: list[str]
    medians_s: Floats
    scales_s: Floats

    @classmethod
    def of(cls, rows: EtaRows) -> "TargetScaling":
        medians_s = np.nanmedian(rows.targets, axis=0)
        scales_s = np.nanmean(np.abs(rows.targets - medians_s), axis=0)
        used = [name for name in rows.varying() if name not in rows.groups["real_time"]]
        return cls(used, medians_s, np.maximum(scales_s, 1))

    def scaled(self, rows: EtaRows) -> EtaRows:
        targets = (rows.targets - self.medians_s) / self.scales_s
        return replace(rows.only(self.used), targets=targets)

    def predictions_s(self, models: Mapping[str, StageModel], rows: EtaRows) -> dict[str, Floats]:
        scaled = self.scaled(rows)
        return {n: m.predict(scaled) * self.scales_s + self.medians_s for n, m in models.items()}


def weighted_sum(ensemble: EnsembleWeights, predictions_s: Mapping[str, Floats]) -> Floats:
    return np.asarray(sum(predictions_s[name] @ weights for name, weights in ensemble.items()))


def export_ensemble(
    ensemble: EnsembleWeights,
    models: Mapping[str, StageModel],
    correction: RealTimeCorrection | None,
    forest: StageModel,
    scaling: TargetScaling,
    sample: EtaRows,
) -> onnx.ModelProto:
    """The graph maps "features", and perhaps "couriers", to the stages, total and spread."""
    graph, width = GraphBuilder(), len(scaling.scales_s)
    used = graph.constant([sample.names.index(name) for name in scaling.used], np.int64)
    fed = {"features": graph.add("Gather", "features", used, axis=1), "couriers": "couriers"}
    inputs = {"features": rows_of("features", TensorProto.FLOAT, len(sample.names))}
    scaled = scaling.scaled(sample[-ORDINARY_ROWS:])

    def include(name: str, model: StageModel, targets: list[int]) -> str:
        part = model.to_onnx(targets)
        given: dict[str, Any] = {v.name: getattr(scaled, v.name) for v in part.graph.input}
        check_parity(part, given, {"scaled": model.predict(scaled)[:, targets]}, name)
        if "couriers" in given:
            shape: list[str | int] = ["n", "couriers", len(COURIER_FEATURES)]
            inputs["couriers"] = helper.make_tensor_value_info("couriers", TensorProto.FLOAT, shape)
        return graph.include(part, **{name: fed[name] for name in given})["scaled"]

    columns, blocks = [], []
    for name, weights in ensemble.items():
        targets = np.flatnonzero(weights.any(axis=1)).tolist()
        columns.append(include(name, models[name], targets))
        blocks.append(np.pad((scaling.scales_s[:, None] * weights)[targets], ((0, 0), (0, 1))))
    if correction:
        columns.append(_correction(graph, correction, sample[-ORDINARY_ROWS:]))
        blocks.append(np.pad(np.diag(correction.scales_s), ((0, 0), (0, 1))))
    columns.append(include("the forest", forest, [0]))
    blocks.append(scaling.scales_s[-1] * np.eye(1, width + 1, width))
    offsets_s = np.append(weighted_sum(ensemble, dict.fromkeys(ensemble, scaling.medians_s)), 0)
    joined = graph.add("Concat", *columns, axis=1)
    constants = graph.constant(np.vstack(blocks)), graph.constant(offsets_s)
    graph.add("Gemm", joined, *constants, output="seconds")
    outputs = [rows_of("seconds", TensorProto.FLOAT, width + 1)]
    return graph.model("eta", list(inputs.values()), outputs)


def _correction(graph: GraphBuilder, correction: RealTimeCorrection, sample: EtaRows) -> str:
    part = correction.trees.to_onnx(range(len(correction.scales_s)))
    expected = {"scaled": correction.trees.predict(sample)}
    check_parity(part, {"features": sample.features}, expected, "the real-time correction")
    column = graph.constant([sample.names.index(PRESENCE)], np.int64)
    is_absent = graph.add("IsNaN", graph.add("Gather", "features", column, axis=1))
    scaled = graph.include(part, features="features")["scaled"]
    return graph.add("Where", is_absent, graph.constant(0), scaled)
