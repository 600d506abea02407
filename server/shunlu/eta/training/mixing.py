"""What is served is a weighted sum of the learners' answers. This chooses it, and exports it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from shunlu.eta.features import COURIER_FEATURES
from shunlu.eta.training.learners import LIGHTGBM
from shunlu.eta.training.rows import EtaRows
from shunlu.eta.training.task import StageModel
from shunlu.learning.graph import GraphBuilder, rows_of
from shunlu.learning.parity import ORDINARY_ROWS, check_parity

# In standard errors. Among some thirty comparisons, luck often gives a lead of two.
CLEAR_LEAD = 3

Floats = NDArray[np.float64]
Mix = dict[str, Floats]
"""For each learner, the weight of each of its answers (a row) in each of ours (a column)."""


@dataclass(frozen=True)
class TargetScaling:
    """From all features and seconds, to the features that vary and targets of about 1."""

    used: list[str]
    medians_s: Floats
    units_s: Floats

    @classmethod
    def of(cls, rows: EtaRows) -> "TargetScaling":
        medians_s = np.nanmedian(rows.targets, axis=0)
        units_s = np.nanmean(np.abs(rows.targets - medians_s), axis=0)
        return cls(rows.varying(), medians_s, np.maximum(units_s, 1))

    def scaled(self, rows: EtaRows) -> EtaRows:
        return replace(rows.only(self.used), targets=(rows.targets - self.medians_s) / self.units_s)

    def answers_s(self, fits: Mapping[str, StageModel], rows: EtaRows) -> dict[str, Floats]:
        scaled = self.scaled(rows)
        return {n: fit.predict(scaled) * self.units_s + self.medians_s for n, fit in fits.items()}


def mixed(mix: Mix, answers_s: Mapping[str, Floats]) -> Floats:
    return np.asarray(sum(answers_s[name] @ weights for name, weights in mix.items()))


def blend_of(
    fits: Mapping[str, StageModel], scaling: TargetScaling, train: EtaRows, validation: EtaRows
) -> Mix | None:
    """The mean of LightGBM and the best of the others, whose errors are least like its own."""
    answers_s = scaling.answers_s(fits, validation)
    if LIGHTGBM not in fits or len(fits) < 2:
        return None
    partner = min(
        (name for name in fits if name != LIGHTGBM),
        key=lambda name: np.nanmean(np.abs(answers_s[name] - validation.targets) / scaling.units_s),
    )
    pair = {name: fits[name] for name in (LIGHTGBM, partner)}
    weights = np.eye(len(scaling.units_s)) / 2
    # Stages are less noisy than the total, so half of it is their sum, stretched as is usual.
    stages_s = mixed(dict.fromkeys(pair, weights), scaling.answers_s(pair, train))[:, :-1]
    stretch = np.nanmedian(train.targets[:, -1] / np.maximum(stages_s.sum(axis=1), 1))
    weights[:-1, -1], weights[-1, -1] = stretch / 4, 1 / 4
    return dict.fromkeys(pair, weights)


def choose(errors_s: Mapping[str, Floats], usual: str | None) -> list[str]:
    """For each target, the candidate with the least error, if it clearly beats the usual one."""
    chosen = []
    for target in range(next(iter(errors_s.values())).shape[1]):
        errors = {name: e[~np.isnan(e[:, target]), target] for name, e in errors_s.items()}
        best = min(errors, key=lambda name: errors[name].mean())
        lead = errors[usual or best] - errors[best]
        is_clear = lead.mean() > CLEAR_LEAD * lead.std() / np.sqrt(len(lead))
        chosen.append(best if is_clear else usual or best)
    return chosen


def mix_of(candidates: Mapping[str, Mix], chosen: list[str]) -> Mix:
    mix: Mix = {}
    for target, candidate in enumerate(chosen):
        for name, weights in candidates[candidate].items():
            mix.setdefault(name, np.zeros(weights.shape))[:, target] = weights[:, target]
    return mix


def export_mix(
    mix: Mix,
    fits: Mapping[str, StageModel],
    forest: StageModel,
    scaling: TargetScaling,
    sample: EtaRows,
) -> onnx.ModelProto:
    """From "features", and perhaps "couriers", to "seconds": the stages, the total, the spread."""
    graph, width = GraphBuilder(), len(scaling.units_s)
    used = graph.constant([sample.names.index(name) for name in scaling.used], np.int64)
    fed = {"features": graph.add("Gather", "features", used, axis=1), "couriers": "couriers"}
    inputs = {"features": rows_of("features", TensorProto.FLOAT, len(sample.names))}
    scaled = scaling.scaled(sample[-ORDINARY_ROWS:])

    def include(name: str, fit: StageModel, targets: list[int]) -> str:
        part = fit.to_onnx(targets)
        given: dict[str, Any] = {v.name: getattr(scaled, v.name) for v in part.graph.input}
        check_parity(part, given, {"scaled": fit.predict(scaled)[:, targets]}, name)
        if "couriers" in given:
            shape: list[str | int] = ["n", "couriers", len(COURIER_FEATURES)]
            inputs["couriers"] = helper.make_tensor_value_info("couriers", TensorProto.FLOAT, shape)
        return graph.include(part, **{name: fed[name] for name in given})["scaled"]

    columns, blocks = [], []
    for name, weights in mix.items():
        targets = np.flatnonzero(weights.any(axis=1)).tolist()
        columns.append(include(name, fits[name], targets))
        blocks.append(np.pad((scaling.units_s[:, None] * weights)[targets], ((0, 0), (0, 1))))
    columns.append(include("the forest", forest, [0]))
    blocks.append(scaling.units_s[-1] * np.eye(1, width + 1, width))
    offsets_s = np.append(mixed(mix, dict.fromkeys(mix, scaling.medians_s)), 0)
    joined = graph.add("Concat", *columns, axis=1)
    constants = graph.constant(np.vstack(blocks)), graph.constant(offsets_s)
    graph.add("Gemm", joined, *constants, output="seconds")
    outputs = [rows_of("seconds", TensorProto.FLOAT, width + 1)]
    return graph.model("eta", list(inputs.values()), outputs)
