"""Distils the ranker into the coarse ranker, a small network that scores every feasible match."""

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
    """Regresses on the teacher's logits, for listed items and the logged sample of the others."""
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
    # The coarse ranker runs before real-time features are read, so its teacher sees their means.
    live = [source.names.index(name) for name in REAL_TIME]
    matrix[:, live] = np.ma.masked_invalid(matrix[:, live]).mean(axis=0).filled(np.nan)
    scores = teacher.score(matrix.take([source.names.index(n) for n in teacher.features], axis=1))
    targets = logit(scores.astype(np.float64).clip(1e-6, 1 - 1e-6))

    names = [n for n in teacher.features if n not in (*REAL_TIME, *CALENDAR)] or [CONTEXT[0]]
    columns = [source.names.index(name) for name in names]
    inputs = np.ma.masked_invalid(matrix[:, columns].astype(np.float64))
    means, deviations = inputs.mean(axis=0).filled(0), inputs.std(axis=0).filled(0) + 1e-6
    network = MLPRegressor(
        hidden_layer_sizes=[COARSE_UNITS],
        batch_size=min(256, len(targets)),
        learning_rate_init=0.005,
        max_iter=30,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(
            ((inputs - means) / deviations).filled(0),
            (targets - targets.mean()) / (targets.std() + 1e-9),
        )
    weights = network.coefs_[0] / deviations[:, None]
    return CoarseWeights(
        names=np.array(names),
        weights=np.asarray(weights, np.float32),
        usual=np.asarray(means, np.float32),
        bias=np.asarray(network.intercepts_[0] - means @ weights, np.float32),
        output=np.asarray(network.coefs_[1][:, 0], np.float32),
    )
