from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from shunlu.incentives.uplift.trial import Floats, Matrix
from shunlu.learning.graph import Graph


@dataclass(frozen=True)
class Draft:
    """What a learner gives: an uplift for each row and treatment, in Python and in ONNX."""

    predict: Callable[[Matrix], Floats]
    draw: Callable[[Graph, str], str]
    """Adds the nodes that lead from the named float32 features to float64 uplifts."""
    parameters: dict[str, Any] = field(default_factory=dict)
