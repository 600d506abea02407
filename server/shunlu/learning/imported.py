"""A user's own model, read from its file, in the one form that every domain takes."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from numpy.typing import NDArray

from shunlu.features.schema import Schema
from shunlu.learning.forest import Forest
from shunlu.models.distribution import Distribution


@dataclass(frozen=True, kw_only=True)
class ImportedModel:
    graph: onnx.ModelProto
    """It goes from "features", float32 [rows, names], to "score", float32 [rows]."""
    schema: Schema
    """This names the columns. A category is fed as its code, and a new or blank one as NaN.

    Where a feature's categories are all small whole numbers, each is its own code.
    """
    inputs: dict[str, Distribution]
    """These are what the file tells of the training set, which may be only ranges, or nothing."""
    link: str
    """One of models.explanations.LINKS, such as "logit" where the score is a probability."""
    forest: Forest | None
    """Where TreeSHAP can be exact, these trees sum to the score on the scale of `link`."""
    typical_values: dict[str, NDArray[np.float64]]
    """Each feature that the file tells of has equally likely values, to draw sample rows from."""
    library: str
    parity_error: float | None
    """This is the largest difference from the original, or None if that could not be run."""
    notes: list[str] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)
    """Each categorical feature has its categories, as the user spelt them."""
    training_rows: NDArray[np.float32] | None = None
    """These are the user's training table, or a sample of it, if they gave one."""
