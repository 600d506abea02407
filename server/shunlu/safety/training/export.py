"""Exports calibrated trees as the files that `safety.classifier.Classifier` serves."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto

from shunlu.learning.explaining import tree_nodes
from shunlu.learning.forest import Forest, read_forest
from shunlu.learning.graph import GraphBuilder, rows_of
from shunlu.learning.parity import TOLERANCE, check_parity, edge_case_rows
from shunlu.learning.promotion import training_period
from shunlu.learning.tree_graph import build_model
from shunlu.models.distribution import distributions_of
from shunlu.models.repository import Artifact, Manifest
from shunlu.safety.classifier import LAYOUT_VERSION, SECTION, ClassifierConfig, DistilledRule
from shunlu.safety.explanations import Wording
from shunlu.safety.training.outcomes import FeatureMatrix, OutcomeModel
from shunlu.safety.training.trees import CalibratedTrees, Matrix


def export_classifier(
    kind: str,
    features: Sequence[str],
    fitted: Mapping[str, CalibratedTrees],
    sample: Matrix,
    wording: Wording,
    rules: Mapping[str, list[DistilledRule]],
) -> Artifact:
    """Exports one ensemble per outcome, checked against LightGBM on ordinary and odd rows."""
    graph, columns = GraphBuilder(), []
    arrays: dict[str, NDArray[Any]] = {}
    for outcome, each in fitted.items():
        forest = _calibrated(each)
        part = graph.include(build_model(forest, TOLERANCE, leaves=False), features="features")
        columns.append(graph.add("Unsqueeze", part["score"], graph.constant([1], np.int64)))
        nodes = tree_nodes(forest)
        arrays |= {f"{outcome}.{name}": array for name, array in nodes._asdict().items()}
    graph.add("Concat", *columns, axis=1, output="raw_scores")
    model = graph.model(
        kind,
        [rows_of("features", TensorProto.FLOAT, len(features))],
        [rows_of("raw_scores", TensorProto.FLOAT, len(fitted))],
    )
    rows = edge_case_rows(sample, [features.index(name) for name in wording.categories])
    expected = np.column_stack([each.raw_scores(rows) for each in fitted.values()])
    check_parity(model, {"features": rows}, {"raw_scores": expected}, "LightGBM")

    config = ClassifierConfig(LAYOUT_VERSION, list(fitted), wording, dict(rules))
    parameters = {SECTION: msgspec.to_builtins(config)}
    manifest = Manifest(kind=kind, features=list(features), parameters=parameters)
    return Artifact(manifest, model.SerializeToString(), arrays)


def export_outcomes(
    kind: str, matrix: FeatureMatrix, models: Mapping[str, OutcomeModel], times_s: ArrayLike
) -> Artifact:
    """`times_s` are those of every row that the models have learned from."""
    trees = {outcome: model.trees for outcome, model in models.items()}
    rules = {outcome: model.rules for outcome, model in models.items()}
    sample = matrix.features[matrix.train]
    artifact = export_classifier(kind, matrix.names, trees, sample, matrix.wording, rules)
    counts = {outcome: dict(model.label_counts) for outcome, model in models.items()}
    data = {"labels": counts, **training_period(times_s)}
    inputs = distributions_of(matrix.names, sample, matrix.wording.categories)
    return with_manifest(artifact, data=data, inputs=inputs)


def with_manifest(artifact: Artifact, **fields: Any) -> Artifact:
    return artifact._replace(manifest=msgspec.structs.replace(artifact.manifest, **fields))


def with_config(
    artifact: Artifact, config: msgspec.Struct, metrics: object, data: Mapping[str, Any] = {}
) -> Artifact:
    """Adds the configuration of the artifact's kind, its test figures, and facts of its data."""
    manifest = artifact.manifest
    return with_manifest(
        artifact,
        parameters={**manifest.parameters, manifest.kind: msgspec.to_builtins(config)},
        data={**manifest.data, **data},
        metrics=msgspec.to_builtins(metrics),
    )


def _calibrated(fitted: CalibratedTrees) -> Forest:
    """The calibration goes into the leaves, so that contributions sum to the calibrated score."""
    forest, (slope, shift) = read_forest(fitted.booster), fitted.platt
    leaves = [replace(x, value=slope * x.value + shift * (x.tree == 0)) for x in forest.leaves]
    return replace(forest, leaves=leaves, is_logistic=False)
