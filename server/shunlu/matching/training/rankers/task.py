"""What each ranker's trainer is given."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu.learning.examples import Examples


@dataclass(frozen=True)
class Part:
    examples: Examples
    offsets: NDArray[np.float64]  # What each row's position did to its log odds: 0 or less.

    def weights(self) -> NDArray[np.float32]:
        """A no from far down the list counts for less, by just what restores the odds."""
        return np.where(self.examples.labels, 1, np.exp(self.offsets)).astype(np.float32)


@dataclass(frozen=True)
class RankingTask:
    train: Part
    validation: Part
    seed: int
