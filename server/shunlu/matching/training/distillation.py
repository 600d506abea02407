"""Distils the ranker into the coarse ranker, a small network that scores every feasible match."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor

from shunlu._native import COARSE_CUTS, COARSE_UNITS
from shunlu.features.schema import Schema
from shunlu.matching.ranking.coarse import CoarseWeights, Embedding
from shunlu.matching.ranking.features import CALENDAR, CONTEXT, REAL_TIME, Matrix, is_users_own
from shunlu.models.explanations import LINKS
from shunlu.models.runtime import Model

_EPOCHS, _FINE_EPOCHS, _MAX_ROWS = 30, 10, 80_000
# Only the top of a search matters, so its rows are kept more often.
_TOP_SHARE, _TOP_ODDS = 0.05, 20
# An input that moves the teacher by less than this share of its spread is not worth its time.
_MIN_EFFECT = 0.05


class Searches(NamedTuple):
    """Holds the matches of some searches, as the teacher reads them."""

    features: Matrix
    numbers: NDArray[np.intp]
    """Each row has the number of its search, from 0."""


def distil(searches: Searches, teacher: Model, schema: Schema, link: str) -> CoarseWeights:
    """Regresses on the teacher's scores, on the scale of `link`."""
    random, features = np.random.default_rng(0), searches.features.copy()
    # The coarse ranker runs before real-time features are read, so its teacher sees their means.
    live = [at for at, name in enumerate(schema.names) if name in REAL_TIME]
    features[:, live] = np.ma.masked_invalid(features[:, live]).mean(axis=0).filled(np.nan)
    targets = LINKS[link](teacher.score(features))
    kept = _training_rows(targets, searches.numbers, random)
    features, targets = features[kept], targets[kept]

    def matters(column: int) -> bool:
        rows = features[:2000].copy()
        rows[:, column] = random.permutation(features[:, column])[: len(rows)]
        moved = LINKS[link](teacher.score(rows)) - targets[: len(rows)]
        return bool(moved.std() > _MIN_EFFECT * targets.std())

    columns = [
        at
        for at, name in enumerate(schema.names)
        if name not in (*REAL_TIME, *CALENDAR) and (not is_users_own(name) or matters(at))
    ]
    if not columns:
        return CoarseWeights.linear({CONTEXT[0]: -1})
    names = [schema.names[at] for at in columns]
    return _fitted(names, features[:, columns].astype(np.float64), targets, schema)


def _training_rows(
    targets: NDArray[np.float64], numbers: NDArray[np.intp], random: np.random.Generator
) -> NDArray[np.intp]:
    order, sizes = np.lexsort((-targets, numbers)), np.bincount(numbers)
    places = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    odds = np.where(places < _TOP_SHARE * np.repeat(sizes, sizes), _TOP_ODDS, 1)
    size = min(len(order), _MAX_ROWS)
    return order[random.choice(len(order), size, replace=False, p=odds / odds.sum())]


def _fitted(
    names: list[str], inputs: NDArray[np.float64], targets: NDArray[np.float64], schema: Schema
) -> CoarseWeights:
    limits, rows = {}, {}
    for at, name in enumerate(names):
        values = inputs[:, at]
        if name in schema.codes:
            limits[at], count = (
                np.zeros(0, np.float32),
                max(schema.codes[name].values(), default=0) + 1,
            )
            rows[at] = np.nan_to_num(values, nan=count).astype(int), count + 1
            inputs[:, at] = np.nan
        elif is_users_own(name):
            limits[at] = _limits(values, targets)
            count, bins = len(limits[at]) - 1, np.searchsorted(limits[at][1:-1], values)
            rows[at] = np.where(np.isnan(values), count, bins), count + 1
            inputs[:, at] = values.clip(limits[at][0], limits[at][-1])
    known = np.ma.masked_invalid(inputs)
    means, deviations = known.mean(axis=0).filled(0), known.std(axis=0).filled(0) + 1e-6
    design = ((known - means) / deviations).filled(0).astype(np.float32)
    if rows:
        one_hot = (sparse.eye_array(n, dtype=np.float32, format="csr")[r] for r, n in rows.values())
        design = sparse.hstack([sparse.csr_array(design), *one_hot], format="csr")
    network = MLPRegressor(
        hidden_layer_sizes=[COARSE_UNITS],
        batch_size=min(256, len(targets)),
        learning_rate_init=0.005,
        max_iter=_EPOCHS,
        random_state=0,
    )
    targets = ((targets - targets.mean()) / (targets.std() + 1e-9)).astype(np.float32)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(design, targets)
        network.set_params(warm_start=True, learning_rate_init=0.0005, max_iter=_FINE_EPOCHS)
        network.fit(design, targets)

    starts = np.cumsum([len(names), *(count for _, count in rows.values())])
    slopes, *tables, _ = np.split(network.coefs_[0].astype(np.float64), starts)
    # The slope of an input that never varied was not trained.
    varies = known.ptp(axis=0).filled(0) > 0
    weights = slopes * (varies / deviations)[:, None]
    embeddings = {}
    for (at, (used, count)), table in zip(rows.items(), tables, strict=True):
        # A row that nothing trained would keep its random start.
        counts = np.bincount(used, minlength=count)
        table[counts == 0] = np.average(table, axis=0, weights=counts)
        table[-1] += means[at] * weights[at]
        embeddings[at] = Embedding(table.astype(np.float32), limits[at])
    return CoarseWeights(
        names=np.array(names),
        weights=np.asarray(weights, np.float32),
        usual=np.asarray(means, np.float32),
        bias=np.asarray(network.intercepts_[0] - means @ weights, np.float32),
        output=np.asarray(network.coefs_[1][:, 0], np.float32),
        embeddings=embeddings,
    )


def _limits(values: NDArray[np.float64], targets: NDArray[np.float64]) -> NDArray[np.float32]:
    """Returns the least value, the cuts at which the target steps most, and the greatest."""
    is_known = np.isfinite(values)
    if not is_known.any():
        return np.zeros(2, np.float32)
    known = values[is_known]
    steps = DecisionTreeRegressor(max_leaf_nodes=COARSE_CUTS + 1, min_samples_leaf=50)
    tree = steps.fit(known[:, None], targets[is_known]).tree_
    cuts = np.sort(tree.threshold[tree.feature == 0])
    low, high = np.quantile(known, [0.001, 0.999])
    return np.array([low, *cuts, high], np.float32)
