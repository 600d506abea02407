"""What the risk and responsibility trainers share: features, labels, and a model per outcome."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from shunlu.learning.importance import Importance, permutation_importance
from shunlu.learning.split import split_by_time
from shunlu.safety.classifier import DistilledRule
from shunlu.safety.explanations import Wording
from shunlu.safety.labels import Label, LabelSource
from shunlu.safety.training.distillation import distil
from shunlu.safety.training.self_training import self_train_trees
from shunlu.safety.training.trees import (
    CalibratedTrees,
    LabelledRows,
    Matrix,
    fit_trees,
    with_dropout,
)


@dataclass(frozen=True)
class OutcomeLabels:
    values: NDArray[np.float64]
    """Each row has 1, 0, or NaN if it is unlabelled."""
    weights: NDArray[np.float64]
    sources: Counter[str]

    @classmethod
    def of(
        cls, column: NDArray[np.float64], trip_ids: Sequence[str], labels: Iterable[Label]
    ) -> "OutcomeLabels":
        """A label overrides the column. Its weight counts only where the column is blank."""
        by_trip = {x.trip_id: x for x in labels if x.source is not LabelSource.SELF_TRAINING}
        values, weights, sources = column.copy(), np.ones(len(column)), Counter[str]()
        for at, (trip_id, given) in enumerate(zip(trip_ids, column.tolist(), strict=True)):
            if label := by_trip.get(trip_id):
                values[at], weights[at] = label.happened, label.weight if math.isnan(given) else 1
                sources[label.source.value] += 1
            elif not math.isnan(given):
                sources["table"] += 1
        return cls(values, weights, sources)

    def labelled(self, rows: slice) -> NDArray[np.intp]:
        indices = np.arange(len(self.values))[rows]
        return indices[~np.isnan(self.values[indices])]

    def rows(self, features: Matrix, rows: slice) -> LabelledRows:
        indices = self.labelled(rows)
        return LabelledRows(features[indices], self.values[indices] > 0, self.weights[indices])


@dataclass(frozen=True)
class OutcomeModel:
    trees: CalibratedTrees
    test: LabelledRows
    rules: list[DistilledRule]
    label_counts: Counter[str]
    importance: Importance


@dataclass(frozen=True)
class FeatureMatrix:
    """A table's features in time order, with the training rows before the test rows."""

    names: list[str]
    features: Matrix
    train: slice
    test: slice
    wording: Wording
    groups: Sequence[Sequence[str]]
    """The features of a group, such as those of the chat, go missing together."""
    monotone: Sequence[str] = ()

    def fit(self, labels: OutcomeLabels, *, self_training: bool) -> OutcomeModel:
        groups = [self._columns(group) for group in self.groups]
        rows = with_dropout(labels.rows(self.features, self.train), groups)
        categorical, monotone = self._columns(self.wording.categories), self._columns(self.monotone)
        fit = partial(fit_trees, categorical=categorical, monotone=monotone)
        train, test = self.features[self.train], labels.rows(self.features, self.test)
        unlabelled = train[np.isnan(labels.values[self.train])]
        trees, added = self_train_trees(fit, rows, unlabelled) if self_training else (fit(rows), 0)
        rules = distil(trees.probabilities, train, test, self.names, self.wording)
        importance = permutation_importance(trees.raw_scores, train, self.names)
        sources = labels.sources + Counter(self_training=added)
        return OutcomeModel(trees, test, rules, sources, importance)

    def _columns(self, names: Iterable[str]) -> list[int]:
        return [self.names.index(name) for name in names if name in self.names]


def mean_importance(models: Collection[OutcomeModel]) -> Importance:
    """Every outcome counts alike, whatever the spread of its log odds."""
    totals: dict[str, float] = defaultdict(float)
    for model in models:
        for name, share in model.importance.items():
            totals[name] += share / len(models)
    return {name: round(totals[name], 4) for name in sorted(totals, key=lambda n: -totals[n])}


def split_rows(times_s: NDArray[np.float64], test_share: float) -> tuple[slice, slice]:
    """Splits sorted rows into train and test. Rows with no distinct times are split by position."""
    order = times_s if times_s[0] < times_s[-1] else np.arange(len(times_s))
    cut = max(1, len(split_by_time(order, [1 - test_share])[0]))
    return slice(cut), slice(cut, None)


def varying(features: Matrix, names: Sequence[str], rows: slice) -> tuple[Matrix, list[str]]:
    """Drops the columns that are constant in those rows."""
    kept = np.flatnonzero(np.fmin.reduce(features[rows]) < np.fmax.reduce(features[rows]))
    return features[:, kept], [names[at] for at in kept.tolist()]
