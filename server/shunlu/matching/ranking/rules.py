"""Defines the scoring rules that rank when there is no model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu.matching.ranking.features import CONTEXT, Matrix

Scores = NDArray[np.float32]

_TIME, _SHARED, _APPROACH = map(CONTEXT.index, ("time_overlap", "shared_fraction", "approach_s"))


@dataclass(frozen=True)
class ScoringRule:
    score: Callable[[Matrix], Scores]
    """This scores feature rows, which start with CONTEXT."""
    slopes: Mapping[str, float]
    """The coarse ranker uses this weighted sum, which orders matches as `score` does."""


def _on_the_way(features: Matrix) -> Scores:
    """Reads only these two, so that a match that is better in both always ranks higher."""
    # A trip with no destination has no time overlap.
    scores: Scores = 0.8 * np.fmax(features[:, _TIME], 0) + 0.2 * features[:, _SHARED]
    return scores


def _nearest(features: Matrix) -> Scores:
    return np.asarray(300 / (300 + features[:, _APPROACH]), np.float32)


RULES = {
    "on_the_way": ScoringRule(_on_the_way, {"time_overlap": 0.8, "shared_fraction": 0.2}),
    "nearest": ScoringRule(_nearest, {"approach_s": -1.0}),
}
