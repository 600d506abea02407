"""Rankers that are a logistic regression on what the encoder gives."""

import copy
import warnings

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from shunlu.learning.encoder import Encoder, fit_encoder
from shunlu.learning.encoder_graph import export_encoder
from shunlu.learning.graph import Graph, chain, rows_of
from shunlu.matching.training.rankers.boosted import classifier
from shunlu.matching.training.rankers.task import Draft, Task

PENALTIES = (10_000, 1_000, 100, 10, 1)


def lr(task: Task) -> Draft:
    examples = task.fitting.examples
    return _regress(task, fit_encoder(examples.features, examples.categorical_columns))


def gbdt_lr(task: Task) -> Draft:
    examples, trees = task.fitting.examples, classifier(task)
    draft = _regress(task, fit_encoder(examples.features, examples.categorical_columns, trees))
    draft.parameters.update(trees=trees.num_trees(), leaves=trees.params["num_leaves"])
    return draft


def _regress(task: Task, encoder: Encoder) -> Draft:
    """Eases the L2 penalty for as long as the tuning part gains by it."""
    fitting, tuning = task.fitting.examples, task.tuning.examples
    fitting_rows, tuning_rows = (_design(encoder, part.features) for part in (fitting, tuning))
    regression = best = LogisticRegression(warm_start=True, max_iter=200)
    best_loss = np.inf
    for penalty in PENALTIES:
        # A fit that stops short is judged on the tuning part like any other.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            regression.set_params(C=1 / penalty)
            regression.fit(fitting_rows, fitting.labels, task.fitting.weights())
        chances = regression.predict_proba(tuning_rows)
        loss = log_loss(tuning.labels, chances, sample_weight=task.tuning.weights())
        if loss >= best_loss:
            break
        best, best_loss = copy.deepcopy(regression), loss
    return Draft(
        chain(export_encoder(encoder), _export(encoder, best)),
        lambda features: best.predict_proba(_design(encoder, features))[:, 1],
        {"l2_penalty": 1 / best.C},
    )


def _design(encoder: Encoder, features: NDArray[np.float32]) -> sparse.csr_matrix:
    """The numbers, and then a column for each id."""
    numbers, ids = encoder.encode(features)
    width = numbers.shape[1]
    values = np.hstack([numbers, np.ones(ids.shape)])
    own_columns = np.broadcast_to(np.arange(width, dtype=np.int32), numbers.shape)
    columns = np.hstack([own_columns, width + ids])
    starts = np.arange(len(values) + 1) * values.shape[1]
    shape = len(values), width + sum(encoder.id_counts)
    return sparse.csr_matrix((values.ravel(), columns.ravel(), starts), shape)


def _export(encoder: Encoder, regression: LogisticRegression) -> onnx.ModelProto:
    graph, width = Graph(), len(encoder.centres)
    of_numbers, of_ids = np.split(regression.coef_[0], [width])
    of_ids = of_ids.copy()
    of_ids[: encoder.id_counts[0]] += regression.intercept_  # Every row has just one of these.
    across = graph.constant([1], np.int64)
    from_ids = graph.add("ReduceSum", graph.add("Gather", graph.constant(of_ids), "ids"), across)
    logits = graph.add("Gemm", "numbers", graph.constant(of_numbers[:, None]), from_ids)
    graph.add("Squeeze", graph.add("Sigmoid", logits), across, output="score")
    inputs = [
        rows_of("numbers", TensorProto.FLOAT, width),
        rows_of("ids", TensorProto.INT32, len(encoder.id_counts)),
    ]
    return graph.model("regression", inputs, [rows_of("score", TensorProto.FLOAT)])
