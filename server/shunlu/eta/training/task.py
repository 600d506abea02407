"""What every learner is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx

from shunlu.eta.features import CATEGORIES
from shunlu.eta.training.rows import EtaRows
from shunlu.learning.model import FittedModel


@dataclass(frozen=True)
class EtaTask:
    """Targets are scaled: 0 is the median, and 1 is the median's mean absolute error above it."""

    train: EtaRows
    validation: EtaRows
    seed: int
    best_hyperparameters: dict[str, Any] = field(default_factory=dict)
    """An earlier model's parameters. If given, `validation` overlaps `train` and cannot guide."""

    @property
    def categorical(self) -> list[int]:
        return [at for at, name in enumerate(self.train.names) if name in CATEGORIES]


StageModel = FittedModel[EtaRows, Callable[[Sequence[int]], onnx.ModelProto]]
"""It predicts a column for each target, and exports only the targets that it is asked for.

The graph leads from "features", and perhaps "couriers", to "scaled".
"""
