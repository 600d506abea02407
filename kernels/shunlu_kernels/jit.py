"""The one way a kernel is compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    try:
        return cast(Function, numba.njit(cache=True, nogil=True)(function))
    except RuntimeError:
        # A read-only install with no home has nowhere to cache; it compiles at each start.
        return cast(Function, numba.njit(nogil=True)(function))
