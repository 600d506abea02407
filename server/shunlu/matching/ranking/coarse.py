"""Holds the weights of the coarse ranker (cpp/ranking/coarse.h), by the names of its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu._native import COARSE_CUTS, COARSE_UNITS, CoarseRanker, CoarseTerm, ItemFeatures
from shunlu.matching.ranking.columns import FeatureColumns
from shunlu.matching.ranking.features import CONTEXT, REAL_TIME
from shunlu.models.repository import Arrays

_LAYERS = "names", "weights", "usual", "bias", "output"
_NO_LIMITS = np.array([-np.inf, np.inf], np.float32)


class Embedding(NamedTuple):
    """An input's rows for the hidden layer: by category or by bin, and last for a missing value."""

    table: NDArray[np.float32]
    limits: NDArray[np.float32]
    """A number has its least value, the cuts between its bins, and its greatest. A category has
    none.
    """


@dataclass(frozen=True)
class CoarseWeights:
    names: NDArray[np.str_]
    weights: NDArray[np.float32]
    usual: NDArray[np.float32]
    """These values are imputed for inputs that are NaN. The fields' names are stored."""
    bias: NDArray[np.float32]
    output: NDArray[np.float32]
    embeddings: Mapping[int, Embedding] = field(default_factory=dict)
    """An input that is no measure may have one, by its position among `names`."""

    @classmethod
    def linear(cls, slopes: Mapping[str, float]) -> "CoarseWeights":
        """Builds a linear score from two ReLUs: one for positive sums, and one for negative."""
        signs = np.zeros(COARSE_UNITS, np.float32)
        signs[:2] = 1, -1
        weights = np.outer(list(slopes.values()), signs).astype(np.float32)
        return cls(
            np.array(list(slopes)), weights, np.zeros(len(slopes), np.float32), 0 * signs, signs
        )

    @classmethod
    def stored_in(cls, arrays: Arrays) -> "CoarseWeights | None":
        if not any(name.startswith("coarse_") for name in arrays):
            return None
        embeddings = {
            at: Embedding(*(arrays[f"coarse_{part}_{at}"] for part in Embedding._fields))
            for at in range(len(arrays["coarse_names"]))
            if f"coarse_table_{at}" in arrays
        }
        return cls(**{name: arrays[f"coarse_{name}"] for name in _LAYERS}, embeddings=embeddings)

    @property
    def arrays(self) -> Arrays:
        return {f"coarse_{name}": getattr(self, name) for name in _LAYERS} | {
            f"coarse_{part}_{at}": array
            for at, embedding in self.embeddings.items()
            for part, array in embedding._asdict().items()
        }

    def check(self, features: Sequence[str]) -> None:
        """Raises ValueError or TypeError unless the weights fit a model with these features."""
        names = self.names.tolist()
        if strays := {*names} - {*CONTEXT, *features} | {*names} & {*REAL_TIME}:
            raise ValueError(f"the coarse ranker cannot read {min(strays)}")
        self._ranker([*CONTEXT, *names], [], None)

    def for_columns(self, columns: FeatureColumns) -> CoarseRanker:
        of_items = [name for name in self.names.tolist() if name in columns.of_items]
        return self._ranker(columns.names, of_items, columns.item_features(of_items))

    def _ranker(
        self, columns: Sequence[str], of_items: list[str], item_features: ItemFeatures | None
    ) -> CoarseRanker:
        weights = np.zeros((len(CONTEXT), COARSE_UNITS), np.float32)
        usual = np.zeros(len(CONTEXT), np.float32)
        requester_terms, item_terms = [], []
        for at, name in enumerate(self.names.tolist()):
            column = columns.index(name)
            if name in CONTEXT:
                weights[column], usual[column] = self.weights[at], self.usual[at]
            elif name in of_items:
                item_terms.append(self._term(at, of_items.index(name)))
            else:
                requester_terms.append(self._term(at, column - len(CONTEXT)))
        return CoarseRanker(
            weights=weights,
            imputed=usual,
            bias=self.bias.tolist(),
            output=self.output.tolist(),
            requester_terms=requester_terms,
            item_terms=item_terms,
            item_features=item_features,
        )

    def _term(self, at: int, column: int) -> CoarseTerm:
        slope = self.weights[at]
        imputing = Embedding(np.outer([0, self.usual[at]], slope), _NO_LIMITS)
        table, limits = self.embeddings.get(at, imputing)
        low, *cuts, high = limits.tolist() or (0, 0)
        return CoarseTerm(
            column=column,
            is_category=not len(limits),
            cuts=cuts + [np.inf] * (COARSE_CUTS - len(cuts)),
            low=low,
            high=high,
            slope=slope.tolist(),
            table=np.ascontiguousarray(table, np.float32),
        )
