"""Draws rows like those that an imported model was trained on."""

import numpy as np
from numpy.typing import NDArray

from shunlu.learning.imported import ImportedModel

TYPICAL_COUNT = 256
LEVELS = (np.arange(TYPICAL_COUNT) + 0.5) / TYPICAL_COUNT
"""A feature's typical values are its quantiles at these levels."""


def sample_rows(model: ImportedModel, count: int, seed: int = 0) -> NDArray[np.float32]:
    """Draws from the training table, or else each feature alone from its typical values.

    A feature that the file tells nothing of is drawn from the standard normal distribution.
    """
    random = np.random.default_rng(seed)
    if (rows := model.training_rows) is not None:
        return rows[np.resize(random.permutation(len(rows)), count)]
    columns = [
        random.choice(model.typical_values[name], count)
        if name in model.typical_values
        else random.normal(size=count)
        for name in model.schema.names
    ]
    return np.column_stack(columns).astype(np.float32)
