"""Lists the numbers in many ranges at once."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Integer = TypeVar("Integer", np.int32, np.int64)


def spans(firsts: NDArray[Any], sizes: NDArray[Any], dtype: type[Integer]) -> NDArray[Integer]:
    """Concatenates the ranges that have these first values and sizes."""
    values = np.repeat((firsts - (np.cumsum(sizes) - sizes)).astype(dtype), sizes)
    values += np.arange(len(values), dtype=dtype)
    return values
