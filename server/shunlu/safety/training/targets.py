"""One outcome's labels for the rows of a table, and fitting to them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.safety.labels import Label, Source
from shunlu.safety.training.fitting import (
    Examples,
    Fitted,
    Matrix,
    fit_trees,
    self_train,
    with_gaps,
)


class Training(NamedTuple):
    test_share: float = 0.25
    self_training: bool = False


@dataclass(frozen=True)
class Target:
    values: NDArray[np.float64]
    """1, 0, or NaN where there is no label."""
    weights: NDArray[np.float64]
    sources: Counter[str]

    @classmethod
    def of(
        cls, column: NDArray[np.float64], trip_ids: Sequence[str], labels: Iterable[Label]
    ) -> "Target":
        """A label wins over the column. Its weight counts only where the column is blank."""
        by_trip = {x.trip_id: x for x in labels if x.source is not Source.SELF_TRAINING}
        values, weights, sources = column.copy(), np.ones(len(column)), Counter[str]()
        for at, (trip_id, given) in enumerate(zip(trip_ids, column.tolist(), strict=True)):
            if label := by_trip.get(trip_id):
                values[at], weights[at] = label.happened, label.weight if math.isnan(given) else 1
                sources[label.source.value] += 1
            elif not math.isnan(given):
                sources["table"] += 1
        return cls(values, weights, sources)

    def labelled(self, rows: slice) -> NDArray[np.intp]:
        ats = np.arange(len(self.values))[rows]
        return ats[~np.isnan(self.values[ats])]

    def examples(self, features: Matrix, rows: slice) -> Examples:
        ats = self.labelled(rows)
        return Examples(features[ats], self.values[ats] > 0, self.weights[ats])


@dataclass(frozen=True)
class Design:
    """A table's features, in the order of time, and where its test begins."""

    names: list[str]
    features: Matrix
    cut: int
    parts: Sequence[Sequence[str]]
    """Features that go missing together."""
    categorical: Sequence[str] = ()
    rising: Sequence[str] = ()

    @property
    def earlier(self) -> slice:
        return slice(self.cut)

    @property
    def test(self) -> slice:
        return slice(self.cut, None)

    def fit(self, target: Target, training: Training) -> Fitted:
        """To the rows before the test. Self-training guesses at no later row either."""
        parts = [self._columns(part) for part in self.parts]
        examples = with_gaps(target.examples(self.features, self.earlier), parts)
        categorical, rising = self._columns(self.categorical), self._columns(self.rising)
        if not training.self_training:
            return fit_trees(examples, categorical, rising=rising)
        unlabelled = self.features[self.earlier][np.isnan(target.values[self.earlier])]
        return self_train(examples, unlabelled, categorical, rising)

    def _columns(self, names: Sequence[str]) -> list[int]:
        return [self.names.index(name) for name in names if name in self.names]


def first_test_row(count: int, training: Training) -> int:
    return max(1, count - round(count * training.test_share))


def varying(features: Matrix) -> NDArray[np.bool_]:
    """The columns that can teach anything."""
    return np.asarray(np.fmin.reduce(features) < np.fmax.reduce(features))
