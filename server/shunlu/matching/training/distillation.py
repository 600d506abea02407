"""Teaches the coarse ranker to order matches as the fine one does."""

import warnings

import numpy as np
from scipy.special import logit
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from shunlu._native import COARSE_UNITS
from shunlu.matching.ranking.coarse import CoarseWeights
from shunlu.matching.ranking.features import CALENDAR, CONTEXT, REAL_TIME
from shunlu.matching.training.examples import FeatureSource
from shunlu.models.runtime import Model

_MAX_REQUESTS = 3000


def distil(source: FeatureSource, scene: str, teacher: Model, before_s: float) -> CoarseWeights:
    """From listed items, and the sample of the others that each response logs. No label is used."""
    rows = source.logs.columns(
        f"""SELECT request_id AS request, q.user_id, q.topic, time_s, rank, {source.selection}
        FROM responses JOIN (
            FROM requests WHERE scene = $scene AND time_s < $before_s
            ORDER BY time_s DESC, request_id LIMIT {_MAX_REQUESTS}
        ) q USING (request_id)
        WHERE rank > 0 OR detour_s NOT NULL ORDER BY ALL""",
        scene=scene,
        before_s=before_s,
    )
    matrix = source.matrix(rows)
    # The coarse ranker runs before real-time features are read, so its teacher sees usual ones.
    live = [source.names.index(name) for name in REAL_TIME]
    matrix[:, live] = np.ma.masked_invalid(matrix[:, live]).mean(axis=0).filled(np.nan)
    scores = teacher.score(matrix.take([source.names.index(n) for n in teacher.features], axis=1))
    targets = logit(scores.astype(np.float64).clip(1e-6, 1 - 1e-6))

    names = [n for n in teacher.features if n in CONTEXT or n not in (*REAL_TIME, *CALENDAR)] or [
        CONTEXT[0]
    ]
    inputs = np.ma.masked_invalid(
        matrix[:, [source.names.index(name) for name in names]].astype(np.float64)
    )
    usual, spread = inputs.mean(axis=0).filled(0), inputs.std(axis=0).filled(0) + 1e-6
    network = MLPRegressor(
        hidden_layer_sizes=[COARSE_UNITS],
        batch_size=min(256, len(targets)),
        learning_rate_init=0.005,
        max_iter=30,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(
            ((inputs - usual) / spread).filled(0),
            (targets - targets.mean()) / (targets.std() + 1e-9),
        )
    weights = network.coefs_[0] / spread[:, None]
    layers = weights, usual, network.intercepts_[0] - usual @ weights, network.coefs_[1][:, 0]
    return CoarseWeights(np.array(names), *(np.asarray(layer, np.float32) for layer in layers))
