"""What a ranker may know of a match. Training and serving both read it from here."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Records with the fields of `Fit` in cpp/book/insertion.h.
FitRows = NDArray[np.void]

MEASURED = (
    "detour_s",
    "detour_m",
    "overlap",
    "shared_fraction",
    "approach_s",
    "approach_m",
    "onward_m",
    "ride_s",
    "ride_m",
    "driver_delay_s",
    "rider_delay_s",
    "solo_s",
    "price_minor",
)


def _price_per_detour_s(fits: Any) -> Any:
    # The minute keeps an order that lies on the way from being worth infinitely much.
    return fits["price_minor"] / (fits["detour_s"] + 60)


FEATURES: Mapping[str, Callable[[Any], Any]] = {
    **{name: itemgetter(name) for name in MEASURED},
    "price_per_detour_s": _price_per_detour_s,
}


def feature_matrix(fits: FitRows, names: Sequence[str]) -> NDArray[np.float32]:
    matrix = np.empty((len(fits), len(names)), np.float32)
    for column, name in enumerate(names):
        matrix[:, column] = FEATURES[name](fits)
    return matrix
