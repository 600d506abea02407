"""The one way a kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    return _compiled(function, nogil=True)


def brief_kernel(function: Function) -> Function:
    """It keeps the GIL, since getting that back could take far longer than the work."""
    return _compiled(function, nogil=False)


def inlined_kernel(function: Function) -> Function:
    """A step of another kernel's inner loop, where a call would cost more than the step."""
    return cast(Function, numba.njit(inline="always")(function))


class _Cache(FunctionCache):
    """A full disk costs the next start a compilation, and does not stop this one."""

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
