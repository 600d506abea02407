"""Who got which arm, and what came of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.features.schema import Schema

Floats = NDArray[np.float64]
Matrix = NDArray[np.float32]
Rows = NDArray[np.int64]

SMALL_ROWS = 5_000


@dataclass(frozen=True)
class Trial:
    schema: Schema
    arm_names: tuple[str, ...]  # Control comes first.
    outcome: str
    is_money: bool  # Any amount, as against a yes or no.
    features: Matrix
    arms: NDArray[np.int64]  # Into `arm_names`.
    outcomes: Floats
    redeemed: Floats | None = None

    def __len__(self) -> int:
        return len(self.arms)

    @property
    def treatments(self) -> range:
        return range(1, len(self.arm_names))

    @property
    def arm_sizes(self) -> NDArray[np.int64]:
        return np.bincount(self.arms, minlength=len(self.arm_names))

    @property
    def fold_count(self) -> int:
        return 5 if len(self) < SMALL_ROWS else 3

    def take(self, rows: NDArray[Any]) -> "Trial":
        return replace(
            self,
            features=self.features[rows],
            arms=self.arms[rows],
            outcomes=self.outcomes[rows],
            redeemed=None if self.redeemed is None else self.redeemed[rows],
        )

    def rows_of(self, *arms: int) -> Rows:
        return np.flatnonzero(np.isin(self.arms, arms))

    def folds(self, seed: int) -> Iterator[tuple[Rows, Rows]]:
        return dealt_folds([self.outcomes, self.arms], self.fold_count, seed)

    def capped(self, limit: int, seed: int) -> "Trial":
        """A random sample of about `limit` rows, in which a small arm keeps more than its share."""
        if len(self) <= limit:
            return self
        random = np.random.default_rng(seed)
        least = limit // (5 * len(self.arm_names))
        kept = [
            random.permutation(self.rows_of(arm))[: max(least, size * limit // len(self))]
            for arm, size in enumerate(self.arm_sizes)
        ]
        return self.take(np.sort(np.concatenate(kept)))


def dealt_folds(keys: list[NDArray[Any]], count: int, seed: int) -> Iterator[tuple[Rows, Rows]]:
    """Rows to fit and rows held out. They are sorted by `keys`, the last first, and dealt out.

    Were the folds not alike, a fold's luck would be the opposite of what its model was shown.
    """
    order = np.lexsort([np.random.default_rng(seed).random(len(keys[0])), *keys])
    folds = np.empty(len(order), np.int64)
    folds[order] = np.arange(len(order)) % count
    for fold in range(count):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def at_most(rows: Rows, limit: int, seed: int) -> Rows:
    return rows if len(rows) <= limit else np.random.default_rng(seed).permutation(rows)[:limit]
