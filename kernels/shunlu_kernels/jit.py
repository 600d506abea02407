"""Compiles kernels with Numba, and caches them on disk where it can."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    return _compiled(function, nogil=True)


def brief_kernel(function: Function) -> Function:
    """Compiles a kernel that keeps the GIL, since retaking it could take longer than the work."""
    return _compiled(function, nogil=False)


def inlined_kernel(function: Function) -> Function:
    """Compiles a step of another kernel's inner loop, where a call would cost too much."""
    return cast(Function, numba.njit(inline="always")(function))


class _Cache(FunctionCache):
    """Ignores a failure to save, so that a full disk only costs the next start a compilation."""

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]
        except OSError:
            # The index may already name a file that holds older code.
            with suppress(OSError):
                self.flush()  # type: ignore[no-untyped-call]


def _compiled(function: Function, *, nogil: bool) -> Function:
    dispatcher: Any = numba.njit(nogil=nogil)(function)
    # A read-only install with no home has nowhere to cache; it compiles at each start.
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return cast(Function, dispatcher)
