"""What every learner is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from numpy.typing import NDArray

from shunlu.eta.features import CATEGORIES
from shunlu.eta.training.rows import Rows


@dataclass(frozen=True)
class Task:
    """Targets are scaled: 0 is the median, and 1 is the median's mean absolute error above it."""

    fitting: Rows
    tuning: Rows
    seed: int
    effort: Any = None
    """An earlier fit's. With it, `tuning` is part of `fitting`, and no guide to when to stop."""

    @property
    def categorical(self) -> list[int]:
        return [at for at, name in enumerate(self.fitting.names) if name in CATEGORIES]


@dataclass(frozen=True)
class Fit:
    predict: Callable[[Rows], NDArray[Any]]
    """A column for each target."""
    export: Callable[[Sequence[int]], onnx.ModelProto]
    """From "features", and perhaps "couriers", to "scaled": a column for each target asked for."""
    effort: Any
    """What the tuning rows settled, such as the number of trees."""


Learner = Callable[[Task], Fit]
