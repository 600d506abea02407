"""Rankers that are a logistic regression on what the encoder gives."""

import copy
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from shunlu.learning.encoder import Encoder, fit_encoder
from shunlu.learning.linear import design_matrix, linear_to_onnx
from shunlu.learning.model import TabularModel
from shunlu.matching.training.rankers.boosted import classifier
from shunlu.matching.training.rankers.task import RankingTask

PENALTIES = (10_000, 1_000, 100, 10, 1)


def lr(task: RankingTask) -> TabularModel:
    examples = task.train.examples
    return _regress(task, fit_encoder(examples.features, examples.categorical_columns))


def gbdt_lr(task: RankingTask) -> TabularModel:
    examples, trees = task.train.examples, classifier(task)
    fitted = _regress(task, fit_encoder(examples.features, examples.categorical_columns, trees))
    fitted.parameters.update(trees=trees.num_trees(), leaves=trees.params["num_leaves"])
    return fitted


def _regress(task: RankingTask, encoder: Encoder) -> TabularModel:
    """Eases the L2 penalty for as long as the validation part gains by it."""
    train, validation = task.train.examples, task.validation.examples
    train_rows, validation_rows = (
        design_matrix(encoder, part.features) for part in (train, validation)
    )
    regression = best = LogisticRegression(warm_start=True, max_iter=200)
    best_loss = np.inf
    for penalty in PENALTIES:
        # A fit that stops short is judged on the validation part like any other.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            regression.set_params(C=1 / penalty)
            regression.fit(train_rows, train.labels, task.train.weights())
        probabilities = regression.predict_proba(validation_rows)
        loss = log_loss(validation.labels, probabilities, sample_weight=task.validation.weights())
        if loss >= best_loss:
            break
        best, best_loss = copy.deepcopy(regression), loss
    return TabularModel(
        lambda features: best.predict_proba(design_matrix(encoder, features))[:, 1],
        lambda: linear_to_onnx(encoder, best.coef_[0], best.intercept_, "score", "Sigmoid"),
        {"l2_penalty": 1 / best.C},
    )
