from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from shunlu.incentives.uplift.trial import Floats, Matrix, Trial
from shunlu.learning.graph import Graph


@dataclass(frozen=True)
class Chances:
    """What a learner gives: the chance of an order by row and level, in Python and in ONNX."""

    predict: Callable[[Matrix], Floats]
    draw: Callable[[Graph, str], str]
    """Adds the nodes that lead from the named float32 features to float64 chances."""
    parameters: dict[str, Any]

    def uplifts(self, features: Matrix) -> Floats:
        chances = self.predict(features)
        return chances[:, 1:] - chances[:, :1]


Fit = Callable[[Trial], Chances]
"""A learner that has done all that it can with the log alone, so that folds share that work."""
