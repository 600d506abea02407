"""Compiles kernels with Numba, and caches them on disk where it can.

Importing Numba takes a quarter of a second, and most commands run no kernel. So it is imported when
a kernel is first used.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., object])

_MAKING = threading.RLock()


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
        self._made: object = None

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

    @property
    def _dispatcher(self) -> Any:
        if self._made is None:
            with _MAKING:
                if self._made is None:
                    self._made = _dispatcher_of(self._function, self._options)
        return self._made


def _dispatcher_of(function: Callable[..., object], options: dict[str, Any]) -> object:
    try:
        import numba
    except AttributeError as error:
        # Python would take it for a missing attribute of the kernel, and hide it.
        raise ImportError("Numba is installed, but cannot be imported") from error

    dispatcher: Any = numba.njit(**options)(function)
    # A read-only install with no home has nowhere to cache; it compiles at each start.
    with suppress(RuntimeError):
        dispatcher._cache = _cache_of(function)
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
