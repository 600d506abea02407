"""Runs independent fits side by side, since a small one takes one core and releases the GIL."""

import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from shunlu.threads import core_count

Item = TypeVar("Item")
Fitted = TypeVar("Fitted")


def in_threads(fit: Callable[[Item], Fitted], items: Iterable[Item]) -> list[Fitted]:
    """`fit` must share no random state. With a spare thread, three folds share two cores."""
    # A fit may silence warnings for a while, which is safe across threads only if they all do.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(core_count() + 1) as pool:
        return list(pool.map(fit, items))
