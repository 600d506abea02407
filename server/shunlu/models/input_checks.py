"""Compares a model's inputs with its training set."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.models.distribution import Distribution

# A feature that was blank more often than this is optional, so a request may lack it.
_MAX_BLANK_SHARE = 0.2


def is_expected(trained: Distribution) -> bool:
    """Says whether the feature nearly always had a value in training, as far as is known."""
    return (trained.blank_share or 0) <= _MAX_BLANK_SHARE


def plausible_range(trained: Distribution) -> tuple[float, float]:
    """Returns the bounds beyond which a lone value is far out of range."""
    if trained.is_categorical or trained.low is None or trained.high is None:
        return -math.inf, math.inf
    width = (trained.high - trained.low) or max(abs(trained.high), 1)
    return trained.low - width, trained.high + width


def differences(
    trained: Mapping[str, Distribution], columns: Mapping[str, NDArray[Any]]
) -> dict[str, str]:
    """Describes each column that is mostly blank or far out of range, by its name."""
    found = {}
    for name, values in columns.items():
        if name in trained and len(values):
            low, high = plausible_range(trained[name])
            if (blank := np.isnan(values).mean()) > 0.5 and is_expected(trained[name]):
                found[name] = f"{name} is blank in {blank:.0%} of the rows."
            elif (outside := ((values < low) | (values > high)).mean()) > 0.5:
                found[name] = f"{name} is far out of range in {outside:.0%} of the rows."
    return found


def check_inputs(found: Mapping[str, str], table: object, *, skip_checks: bool) -> list[str]:
    """Stops on any of those `differences`. With `skip_checks`, it returns them as notes."""
    if found and not skip_checks:
        lines = [
            f"{table} differs from the model's training data.",
            *found.values(),
            "Correct the table, name your columns with --column, or go on with --skip-checks.",
        ]
        raise InvalidInput("BAD_INPUTS", "\n".join(lines))
    return list(found.values())
