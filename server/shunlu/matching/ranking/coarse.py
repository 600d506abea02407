"""Holds the weights of the coarse ranker (cpp/ranking/coarse.h), by the names of its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu._native import COARSE_UNITS, CoarseRanker
from shunlu.models.repository import Arrays


@dataclass(frozen=True)
class CoarseWeights:
    names: NDArray[np.str_]
    weights: NDArray[np.float32]
    usual: NDArray[np.float32]
    """These values are imputed for inputs that are NaN. The fields' names are stored."""
    bias: NDArray[np.float32]
    output: NDArray[np.float32]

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
    def stored_in(cls, arrays: Arrays) -> "CoarseWeights":
        return cls(**{name: arrays[f"coarse_{name}"] for name in cls.__dataclass_fields__})

    @property
    def arrays(self) -> Arrays:
        return {f"coarse_{name}": array for name, array in vars(self).items()}

    def for_inputs(self, inputs: Sequence[str]) -> CoarseRanker:
        rows = [inputs.index(name) for name in self.names.tolist()]
        weights = np.zeros((len(inputs), COARSE_UNITS), np.float32)
        usual = np.zeros(len(inputs), np.float32)
        weights[rows], usual[rows] = self.weights, self.usual
        return CoarseRanker(
            weights=weights, imputed=usual, bias=self.bias.tolist(), output=self.output.tolist()
        )
