"""Compiles kernels with Numba, and caches them on disk where it can.

Importing Numba takes a quarter of a second, and most commands run no kernel. So it is imported when
a kernel is first used.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    return cast(Function, _LazyDispatcher(function, nogil=True))


def brief_kernel(function: Function) -> Function:
    """Compiles a kernel that keeps the GIL, since retaking it could take longer than the work."""
    return cast(Function, _LazyDispatcher(function, nogil=False))


def inlined_kernel(function: Function) -> Function:
    """Compiles a step of another kernel's inner loop, where a call would cost too much."""
    return cast(Function, _LazyDispatcher(function, inline="always"))


class _LazyDispatcher:
    """Stands for Numba's dispatcher, both to Python and to a kernel that calls this one."""

    def __init__(self, function: Callable[..., object], **options: Any) -> None:
        update_wrapper(self, function)
        self._function = function
        self._options = options

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self._dispatcher(*args, **kwargs)

    def __getattr__(self, name: str) -> object:
        """Numba types a callee by its `_numba_type_`, and inlines it by its `targetoptions`."""
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._dispatcher, name)

    def __reduce__(self) -> str:
        """Pickles the kernel by name, as a function is."""
        return self._function.__qualname__

    @cached_property
    def _dispatcher(self) -> Any:
        import numba

        dispatcher: Any = numba.njit(**self._options)(self._function)
        # A read-only install with no home has nowhere to cache; it compiles at each start.
        with suppress(RuntimeError):
            dispatcher._cache = _cache_of(self._function)
        return dispatcher


def _cache_of(function: Callable[..., object]) -> object:
    from numba.core.caching import FunctionCache

    class Cache(FunctionCache):
        """Ignores a failure to save, so a full disk only costs the next start a compilation."""

        def save_overload(self, sig: Any, data: Any) -> None:
            try:
                super().save_overload(sig, data)  # type: ignore[no-untyped-call]
            except OSError:
                # The index may already name a file that holds older code.
                with suppress(OSError):
                    self.flush()  # type: ignore[no-untyped-call]

    return Cache(function)  # type: ignore[no-untyped-call]
