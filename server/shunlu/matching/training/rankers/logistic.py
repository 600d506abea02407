"""Trains the logistic regression rankers, on encoded features with or without tree leaves."""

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
from shunlu.matching.training.rankers.position_bias import RankingTask

PENALTIES = (10_000, 1_000, 100, 10, 1)


def lr(task: RankingTask) -> TabularModel:
    return _regress(task, fit_encoder(task.train.features, task.train.categorical_columns))


def gbdt_lr(task: RankingTask) -> TabularModel:
    examples, trees = task.train, classifier(task)
    fitted = _regress(task, fit_encoder(examples.features, examples.categorical_columns, trees))
    fitted.parameters.update(trees=trees.num_trees(), leaves=trees.params["num_leaves"])
    return fitted


def _regress(task: RankingTask, encoder: Encoder) -> TabularModel:
    """Lowers the L2 penalty for as long as the validation loss falls."""
    train, validation = task.train, task.validation
    train_rows, validation_rows = (
        design_matrix(encoder, part.features) for part in (train, validation)
    )
    regression = best = LogisticRegression(warm_start=True, max_iter=200)
    best_loss = np.inf
    for penalty in PENALTIES:
        # A fit that does not converge is scored on the validation set like any other.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            regression.set_params(C=1 / penalty)
            regression.fit(train_rows, train.labels, task.bias.weights(task.train))
        probabilities = regression.predict_proba(validation_rows)
        loss = log_loss(
            validation.labels, probabilities, sample_weight=task.bias.weights(task.validation)
        )
        if loss >= best_loss:
            break
        best, best_loss = copy.deepcopy(regression), loss
    return TabularModel(
        lambda features: best.predict_proba(design_matrix(encoder, features))[:, 1],
        lambda: linear_to_onnx(encoder, best.coef_[0], best.intercept_, "score", "Sigmoid"),
        {"l2_penalty": 1 / best.C},
    )
