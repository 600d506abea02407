"""The rows of a trial: each user's features, arm and outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.features.schema import Schema
from shunlu.incentives.uplift.outliers import OutcomeCap

Floats = NDArray[np.float64]
Matrix = NDArray[np.float32]
Rows = NDArray[np.int64]

SMALL_ROWS = 5_000
MIN_ROWS_IN_ARM = 20
MIN_EVENTS = 10
# Two rows in different folds each help to score the other. Where there is nothing to find, that
# doubles the variance of a cross-fitted figure, which a test of the rows as independent misses.
CROSS_FIT_SPREAD = 2**0.5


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
    cap: OutcomeCap | None = None  # It has been applied to `outcomes`.
    strata: Rows | None = None  # The treatment was randomised within each of these groups.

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

    @property
    def stratum_codes(self) -> Rows:
        """A trial that was randomised as a whole is one stratum."""
        return np.zeros(len(self), np.int64) if self.strata is None else self.strata

    def arm_sizes_by_stratum(self) -> NDArray[np.int64]:
        """Returns [strata, arms]."""
        codes, width = self.stratum_codes, len(self.arm_names)
        counts = np.bincount(codes * width + self.arms, minlength=(codes.max() + 1) * width)
        return counts.reshape(-1, width)

    def stratum_weights(self) -> Floats:
        """Returns weights under which every arm has the same mix of strata."""
        sizes = self.arm_sizes_by_stratum()
        own = sizes[self.stratum_codes, self.arms] / sizes.sum(axis=1)[self.stratum_codes]
        return np.asarray(self.arm_sizes[self.arms] / len(self) / own)

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(
            self,
            features=self.features[rows],
            arms=self.arms[rows],
            outcomes=self.outcomes[rows],
            redeemed=None if self.redeemed is None else self.redeemed[rows],
            strata=None if self.strata is None else self.strata[rows],
        )

    def rows_of(self, *arms: int) -> Rows:
        return np.flatnonzero(np.isin(self.arms, arms))

    def folds(self, seed: int) -> Iterator[tuple[Rows, Rows]]:
        return stratified_folds([self.outcomes, self.arms], self.fold_count, seed)

    def capped(self, limit: int, seed: int) -> Self:
        """Samples about `limit` rows at random. A small arm keeps more than its share."""
        if len(self) <= limit:
            return self
        random = np.random.default_rng(seed)
        least = limit // (5 * len(self.arm_names))
        kept = [
            random.permutation(self.rows_of(arm))[: max(least, size * limit // len(self))]
            for arm, size in enumerate(self.arm_sizes)
        ]
        sample = self.take(np.sort(np.concatenate(kept)))
        sample.require_enough(f"A sample of {limit:,} rows", ["Raise --compare-rows."])
        return sample

    def require_enough(self, source: str, notes: Sequence[str] = ()) -> None:
        """`source` starts the sentence of an error, and `notes` follow it."""

        def refusal(reason: str, fault: str) -> InvalidInput:
            return InvalidInput(reason, "\n".join([f"{source} {fault}.", *notes]))

        for name, size in zip(self.arm_names, self.arm_sizes, strict=True):
            if size < MIN_ROWS_IN_ARM:
                fault = f"has {size} usable rows of the arm {name!r}, and needs {MIN_ROWS_IN_ARM}"
                raise refusal("TOO_FEW_ROWS", fault)
        values, counts = np.unique(self.outcomes, return_counts=True)
        usual, others = values[counts.argmax()], len(self) - counts.max()
        if not others:
            fault = "never occurs" if usual == 0 else f"is {usual:g} in every row"
            raise refusal("NO_OUTCOME", f"has nothing to learn: the outcome {self.outcome} {fault}")
        if others < MIN_EVENTS:
            fault = f"has {others} rows where {self.outcome} is not {usual:g}"
            raise refusal("NO_OUTCOME", f"{fault}, and needs {MIN_EVENTS}")


def stratified_folds(
    keys: list[NDArray[Any]], count: int, seed: int
) -> Iterator[tuple[Rows, Rows]]:
    """Yields training and held-out rows, stratified by `keys`, of which the last leads.

    Without stratification, a fold's sampling error would be anticorrelated with its training set's.
    """
    order = np.lexsort([np.random.default_rng(seed).random(len(keys[0])), *keys])
    folds = np.empty(len(order), np.int64)
    folds[order] = np.arange(len(order)) % count
    for fold in range(count):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def at_most(rows: Rows, limit: int, seed: int) -> Rows:
    return rows if len(rows) <= limit else np.random.default_rng(seed).permutation(rows)[:limit]
