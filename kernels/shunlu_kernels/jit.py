"""The one way a kernel is compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    return _compiled(function, nogil=True)


def brief_kernel(function: Function) -> Function:
    """It keeps the GIL, since getting that back could take far longer than the work."""
    return _compiled(function, nogil=False)


def inlined_kernel(function: Function) -> Function:
    """A step of another kernel's inner loop, where a call would cost more than the step."""
    return cast(Function, numba.njit(inline="always")(function))


def _compiled(function: Function, *, nogil: bool) -> Function:
    try:
        return cast(Function, numba.njit(cache=True, nogil=nogil)(function))
    except RuntimeError:
        # A read-only install with no home has nowhere to cache; it compiles at each start.
        return cast(Function, numba.njit(nogil=nogil)(function))
