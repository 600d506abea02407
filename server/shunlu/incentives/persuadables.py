"""Describes a group of users by the features in which it differs most from the rest."""

import numpy as np
from numpy.typing import NDArray

from shunlu.features.schema import Schema

_FEATURES, _MAX_ROWS = 5, 100_000
_LEAST_DIFFERENCE = 0.1  # In standard deviations.


def difference_rows(
    schema: Schema, features: NDArray[np.float32], in_group: NDArray[np.bool_]
) -> list[list[str]]:
    """Each row has a feature, and what is typical of the group and of the others."""
    step = 1 + len(features) // _MAX_ROWS
    features, in_group = features[::step], in_group[::step]
    if in_group.all() or not in_group.any():
        return []
    found = [
        _of_category(name, schema.codes[name], values, in_group)
        if name in schema.codes
        else _of_number(name, values, in_group)
        for name, values in zip(schema.names, features.T, strict=True)
    ]
    largest = sorted(found, key=lambda each: -each[0])[:_FEATURES]
    return [row for difference, row in largest if difference >= _LEAST_DIFFERENCE]


def mid_ranks(values: NDArray[np.floating]) -> NDArray[np.float64]:
    """Ranks from 0 to 1, alike for equal values. SciPy's would take half a second to import."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[places] / len(values))


def _of_number(
    name: str, values: NDArray[np.float32], in_group: NDArray[np.bool_]
) -> tuple[float, list[str]]:
    is_known = ~np.isnan(values)
    values, in_group = values[is_known], in_group[is_known]
    if in_group.all() or not in_group.any():
        return 0, []
    if len(levels := np.unique(values)) <= 2:
        return _of_shares(f"{name} is {levels[-1]:g}", values == levels[-1], in_group)
    ranges = (
        np.quantile(values[rows], [0.25, 0.75], method="nearest") for rows in (in_group, ~in_group)
    )
    cells = (f"{_short(low)} to {_short(high)}" for low, high in ranges)
    # Ranks, so that no outlier decides.
    return _standardised(mid_ranks(values), in_group), [f"{name}, the middle half", *cells]


def _of_category(
    name: str, codes: dict[str, int], values: NDArray[np.float32], in_group: NDArray[np.bool_]
) -> tuple[float, list[str]]:
    """Picks the category that the group has most in excess."""
    places = np.nan_to_num(values + 1).astype(np.intp)
    inside, outside = (
        np.bincount(places[rows], minlength=places.max() + 1) / rows.sum()
        for rows in (in_group, ~in_group)
    )
    place = int(np.argmax(inside - outside))
    word = next((word for word, code in codes.items() if code == place - 1), "blank")
    return _of_shares(f"{name} is {word}", places == place, in_group)


def _of_shares(
    label: str, holds: NDArray[np.bool_], in_group: NDArray[np.bool_]
) -> tuple[float, list[str]]:
    shares = (f"{holds[rows].mean():.0%}" for rows in (in_group, ~in_group))
    return _standardised(holds.astype(np.float64), in_group), [label, *shares]


def _standardised(values: NDArray[np.float64], in_group: NDArray[np.bool_]) -> float:
    return float(abs(values[in_group].mean() - values[~in_group].mean()) / (values.std() or 1))


def _short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
