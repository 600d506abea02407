"""Reads ONNX as skl2onnx, onnxmltools and PyTorch write it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import onnx
from numpy.typing import NDArray
from scipy.special import softmax

from shunlu.errors import ShunluError
from shunlu.learning.importing.checking import compare
from shunlu.learning.importing.onnx_edits import computing
from shunlu.learning.importing.onnx_features import described, guard_inputs, skl2onnx_notes
from shunlu.learning.importing.onnx_inputs import Columns, Feed, Layout, Runner
from shunlu.learning.importing.onnx_loading import ScoreOutput, load_onnx, score_output
from shunlu.learning.importing.onnx_probing import Prober
from shunlu.learning.importing.onnx_serving import (
    Pick,
    for_any_batch,
    in_our_opsets,
    last_operator,
    row_by_row_graph,
    served_graph,
)
from shunlu.learning.importing.onnx_trees import OLD_TREES, OldTrees
from shunlu.learning.importing.sampling import sample_rows
from shunlu.learning.importing.source import Converted, ModelSource
from shunlu.learning.importing.training_table import with_training_table

NAMES_KEY = "feature_names"
"""This entry of a file's metadata may list its features' names, as JSON."""

_LINKS = {"Sigmoid": "logit", "Exp": "log"}
_TRIAL_ROWS = 61


Estimator = Callable[[Mapping[str, NDArray[Any]]], NDArray[Any]]
"""This runs the model that a file was exported from, on columns by their names in the model."""


def read_onnx(content: bytes, source: ModelSource, estimator: Estimator | None = None) -> Converted:
    try:
        return _convert(load_onnx(content, source), source, estimator)
    except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
        raise source.damaged(f"{type(error).__name__}: {error!s:.200}") from error


def _convert(whole: onnx.ModelProto, source: ModelSource, estimator: Estimator | None) -> Converted:
    output = score_output(whole, source)
    if len(output.classes or ()) > 2:
        raise source.too_many_scores(len(output.classes or ()))
    graph = computing(whole, [output.name])
    trees = [OldTrees(node) for node in graph.graph.node if node.op_type in OLD_TREES]
    layout = Layout.of(graph.graph, source)
    runner = Runner(graph, layout, [output.name], source.label)
    own_names = _own_names(whole, layout, source)
    names, prober = source.name_features(own_names), Prober(graph, layout, source.label)
    feed = Feed(layout, restores_decimals=bool(trees) and np.dtype(np.float64) in layout.dtypes)
    model = described(graph, names, prober, trees, feed, source)
    model = with_training_table(model, source)
    notes = [*model.notes, *guard_inputs(model, feed, prober, output.name)]
    if graph.producer_name == "skl2onnx" and estimator is None:
        notes += skl2onnx_notes(model, feed, prober, trees)

    rows = sample_rows(model, _TRIAL_ROWS)
    columns = feed.columns(rows.astype(np.float64))
    scores = _independent_scores(runner, columns, source)
    pick, link = _meaning(scores, output, graph, source, notes)

    def original(rows: NDArray[np.float64]) -> NDArray[Any]:
        (found,) = runner.run(feed.columns(rows))
        found = softmax(found, axis=1) if pick == "softmax" else found
        return found[:, 0 if pick == "first" else -1]

    ours, is_lone = in_our_opsets(graph, trees)
    served = _served(ours, feed, "only" if is_lone and pick == "second" else pick, rows, original)
    if any(node.op_type == "Scan" and node.input[0] == "features" for node in served.graph.node):
        notes.append(
            f"The file takes only batches of {layout.batch_size}, so rows are scored one by one. "
            "For speed, export it with a dynamic batch size."
        )
    model = replace(model, graph=served, link=link, notes=notes)

    def exported_from(rows: NDArray[np.float64]) -> NDArray[Any]:
        assert estimator is not None
        return estimator(dict(zip(own_names, feed.columns(rows), strict=True)))

    return Converted(model, original, None, not feed.bounds, exported_from if estimator else None)


def _own_names(whole: onnx.ModelProto, layout: Layout, source: ModelSource) -> list[str]:
    """An input of one column is named for its feature. One that the score ignores is dropped."""
    if text := next((each.value for each in whole.metadata_props if each.key == NAMES_KEY), ""):
        names = msgspec.convert(json.loads(text), list[str])
        every = Layout.of(whole.graph, source)
        if len(names) != len(every.dtypes):
            raise source.unsupported(f"lists {len(names)} {NAMES_KEY} for {len(every.dtypes)}.")
        used = {each.name for each in layout.inputs}
        return [names[at] for each in every.inputs if each.name in used for at in each.features]
    names = [e.name if len(e.features) == 1 else "" for e in layout.inputs for _ in e.features]
    if whole.producer_name == "skl2onnx":
        names = list(map(source.with_dot, names))
    return names if all(names) else [""] * len(names)


def _independent_scores(runner: Runner, columns: Columns, source: ModelSource) -> NDArray[Any]:
    (scores,) = runner.run(columns)
    if len(scores) != _TRIAL_ROWS:
        raise source.unsupported("gives other than one score for each row.")
    (again,) = runner.run([column[:10:-1] for column in columns])
    spread = 1 + float(np.abs(scores[np.isfinite(scores)]).max(initial=0))
    if not np.allclose(scores[:10:-1], again, 0, 1e-4 * spread, equal_nan=True):
        raise source.unsupported(
            "gives a row a score that is random, or that depends on the other rows. "
            "Call model.eval() before the export."
        )
    return scores


def _meaning(
    scores: NDArray[Any],
    output: ScoreOutput,
    graph: onnx.ModelProto,
    source: ModelSource,
    notes: list[str],
) -> tuple[Pick, str]:
    """Returns which column is the score, and its link."""
    last, _ = last_operator(graph)
    if scores.shape[1] > 2:
        raise source.too_many_scores(scores.shape[1])
    if scores.shape[1] == 1:
        return "only", _LINKS.get(last, "identity")
    known = scores[np.isfinite(scores).all(axis=1)]
    if (known > -1e-6).all() and np.allclose(known.sum(axis=1), 1, atol=1e-4):
        second = repr(output.classes[1]) if output.classes else "of the second column"
        notes.append(f"The score is the probability of the class {second}.")
        return "second", "logit"
    if output.classes is not None:
        notes.append("The model gives no probabilities, so the score is its decision function.")
        # ONNX Runtime's SVM has the second class's margin in its first column.
        return "first" if last == "SVMClassifier" else "second", "identity"
    if last == "Sigmoid" or graph.producer_name in ("skl2onnx", "OnnxMLTools"):
        raise source.too_many_scores(2)
    notes.append("The two outputs are taken for logits: the score is the second one's softmax.")
    return "softmax", "logit"


def _served(
    model: onnx.ModelProto,
    feed: Feed,
    pick: Pick,
    rows: NDArray[np.float32],
    original: Callable[[NDArray[np.float64]], NDArray[Any]],
) -> onnx.ModelProto:
    if (batch_size := feed.layout.batch_size) is None:
        return served_graph(model, feed, pick)
    graph = served_graph(for_any_batch(model, batch_size), feed, pick)
    try:
        for part in (rows[:1], rows):
            compare(graph, part, original(part.astype(np.float64)), "ONNX")
    except ShunluError:
        return row_by_row_graph(model, feed, pick)
    return graph
