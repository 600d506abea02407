"""The one encoder: raw features into the bounded numbers and the ids that other models need.

encoder_graph.py does the same in ONNX, so that a served model takes raw features.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import lightgbm
import numpy as np
from numpy.typing import NDArray

LIMIT_SIGMAS = 5.0
MIN_ROWS_IN_CATEGORY = 5
MAX_CATEGORIES = 100_000
ROWS_PER_BATCH = 65_536


class Encoded(NamedTuple):
    numbers: NDArray[np.float32]  # One for each feature. 0 if missing, constant or categorical.
    ids: NDArray[np.int32]  # One for each lookup, then one for each tree. No two share an id.


@dataclass(frozen=True)
class Lookup:
    """A value gets the choice at the first cut that it does not exceed. NaN gets the last."""

    column: int
    cuts: NDArray[np.float64]
    choices: NDArray[np.int64]  # From 0, and one more of them than of cuts.


@dataclass(frozen=True)
class Encoder:
    centres: NDArray[np.float32]
    scales: NDArray[np.float32]
    lookups: tuple[Lookup, ...]
    trees: lightgbm.Booster | None
    id_counts: tuple[int, ...]  # For each column of ids.

    @property
    def first_ids(self) -> NDArray[np.int64]:
        return np.cumsum([0, *self.id_counts[:-1]])

    def encode(self, features: NDArray[np.float32]) -> Encoded:
        with np.errstate(over="ignore", invalid="ignore"):
            numbers = (features - self.centres) * self.scales
        numbers[np.isnan(numbers)] = 0
        ids = np.empty((len(features), len(self.id_counts)), np.int32)
        for at, lookup in enumerate(self.lookups):
            ids[:, at] = lookup.choices[np.searchsorted(lookup.cuts, features[:, lookup.column])]
        if self.trees:
            for start in range(0, len(features), ROWS_PER_BATCH):
                rows = slice(start, start + ROWS_PER_BATCH)
                leaves = self.trees.predict(features[rows], pred_leaf=True, num_threads=1)
                ids[rows, len(self.lookups) :] = np.reshape(leaves, (len(features[rows]), -1))
        ids += self.first_ids
        return Encoded(numbers.clip(-LIMIT_SIGMAS, LIMIT_SIGMAS, out=numbers), ids)


def fit_encoder(
    features: NDArray[np.float32], categorical: Sequence[int], trees: lightgbm.Booster | None = None
) -> Encoder:
    """Each category gets an id, and so does each leaf of `trees`.

    That a number is missing can be telling. Trees see it; without them it gets an id as well.
    """
    centres, scales = np.zeros((2, features.shape[1]), np.float32)
    lookups = []
    for column, values in enumerate(features.T):
        if column in categorical:
            lookups.append(_vocabulary(column, values))
            continue
        centres[column], scales[column] = _centre_and_scale(values)
        if not trees and np.isnan(values).any():
            lookups.append(Lookup(column, np.array([np.inf]), np.array([0, 1])))
    if not lookups and not trees:  # One id for all rows spares every model the case of none.
        lookups.append(Lookup(0, np.array([np.inf]), np.array([0, 0])))
    counts = [int(lookup.choices.max()) + 1 for lookup in lookups]
    if trees:
        counts += [tree["num_leaves"] for tree in trees.dump_model()["tree_info"]]
    return Encoder(centres, scales, tuple(lookups), trees, tuple(counts))


def _centre_and_scale(column: NDArray[np.float32]) -> tuple[float, float]:
    values = column[np.isfinite(column)].astype(np.float64)
    if not len(values) or values.min() == values.max():
        return 0, 0
    # A few wild values must not squeeze the rest into a point, unless they are all that varies.
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    if low < high:
        values = values.clip(low, high)
    return values.mean(), 1 / max(values.std(), 1e-30)


def _vocabulary(column: int, values: NDArray[np.float32]) -> Lookup:
    """Rare codes share choice 0, which thereby learns what to make of an unseen one."""
    is_missing = np.isnan(values)
    seen, counts = np.unique(values[~is_missing].astype(np.float64), return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
    codes = np.sort(seen[commonest[counts[commonest] >= MIN_ROWS_IN_CATEGORY]])
    cuts = np.unique([*codes - 1, *codes, np.inf])
    choices = np.zeros(len(cuts) + 1, np.int64)
    choices[np.searchsorted(cuts, codes)] = np.arange(1, len(codes) + 1)
    if is_missing.sum() >= MIN_ROWS_IN_CATEGORY:
        choices[-1] = len(codes) + 1
    return Lookup(column, cuts, choices)
