"""Defines the scoring rules that rank when there is no model. cpp/ranking/rules.h scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu._native import ON_THE_WAY_SLOPES, nearest_scores, on_the_way_scores
from shunlu.matching.ranking.features import Matrix

Scores = NDArray[np.float32]


@dataclass(frozen=True)
class ScoringRule:
    score: Callable[[Matrix], Scores]
    """This scores feature rows, which start with CONTEXT."""
    slopes: Mapping[str, float]
    """The coarse ranker uses this weighted sum, which orders matches as `score` does."""


RULES = {
    "on_the_way": ScoringRule(on_the_way_scores, ON_THE_WAY_SLOPES),
    "nearest": ScoringRule(nearest_scores, {"approach_s": -1.0}),
}
