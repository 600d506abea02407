"""What a ranker learns from: groups of rows, each row with its features and its outcome."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput

MAX_GRADE = 30  # LightGBM has no gain for a higher one.
MAX_CODE = 2**24  # Above it, float32 cannot tell one whole number from the next.


@dataclass(frozen=True)
class Examples:
    features: NDArray[np.float32]  # [rows, names], raw. NaN is a missing value.
    names: tuple[str, ...]
    categorical: frozenset[str]  # Whole numbers from 0. Codes in the millions slow LightGBM.
    groups: NDArray[np.int64]  # A group's rows are adjacent, and groups are in time order.
    grades: NDArray[np.int64]  # From 0. Higher is better.
    labels: NDArray[np.bool_]  # The yes/no target.
    positions: NDArray[np.int64] | None = None  # Where each row was shown, from 1.
    # Whether NDCG scores a group with no grade above 0 as 1, as LightGBM does, or leaves it out.
    counts_ungraded_groups: bool = True
    steps: NDArray[np.bool_] | None = None  # [rows, steps], which of a funnel's each row took.

    def __post_init__(self) -> None:
        if fault := self._fault():
            raise InvalidInput("BAD_EXAMPLES", fault)

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, rows: NDArray[np.bool_]) -> Self:
        return replace(
            self,
            features=self.features[rows],
            groups=self.groups[rows],
            grades=self.grades[rows],
            labels=self.labels[rows],
            positions=None if self.positions is None else self.positions[rows],
            steps=None if self.steps is None else self.steps[rows],
        )

    @property
    def categorical_columns(self) -> list[int]:
        return [column for column, name in enumerate(self.names) if name in self.categorical]

    def took(self, steps: int | list[int]) -> NDArray[np.bool_]:
        assert self.steps is not None, "these examples are of no funnel"
        return self.steps[:, steps]

    def group_numbers(self) -> NDArray[np.int64]:
        """Returns each row's group, counted from 0."""
        return np.cumsum(np.diff(self.groups, prepend=self.groups[:1]) != 0)

    def group_sizes(self) -> NDArray[np.int64]:
        return np.bincount(self.group_numbers())

    def cut(self, *shares: float) -> list[Self]:
        """Returns consecutive parts with those shares of the groups, and a last with the rest."""
        numbers = self.group_numbers()
        ends = np.round(np.cumsum(shares) * (numbers.max(initial=-1) + 1))
        parts = np.searchsorted(ends, numbers, side="right")
        return [self[parts == part] for part in range(len(shares) + 1)]

    def require_both_classes(self, part: str) -> None:
        if not len(self):
            raise InvalidInput("NO_EXAMPLES", f"The {part} set has no rows. Give more groups.")
        if self.labels.all() or not self.labels.any():
            raise InvalidInput(
                "ONE_CLASS",
                f"The {part} set has only one class: {'all' if self.labels[0] else 'none'} of "
                f"its {len(self):,} rows are positive. Give more data, with both outcomes.",
            )

    def _fault(self) -> str:
        columns = (self.grades, self.labels, self.positions)
        if not self.names:
            return "There are no features."
        if self.features.shape != (len(self), len(self.names)) or self.features.dtype != np.float32:
            return f"The features must be float32, {len(self):,} rows by {len(self.names)} names."
        if any(column is not None and column.shape != (len(self),) for column in columns):
            return f"Each of the {len(self):,} rows needs one grade, label and position."
        if unknown := self.categorical - set(self.names):
            return f"{', '.join(sorted(unknown))} is categorical, but is not among the features."
        if len(np.unique(self.groups)) != len(self.group_sizes()):
            return "The rows of a group must be adjacent."
        if ((self.grades < 0) | (self.grades > MAX_GRADE)).any():
            return f"Grades must be from 0 to {MAX_GRADE}."
        if self.positions is not None and (self.positions < 1).any():
            return "Positions count from 1."
        for column in self.categorical_columns:
            codes = self.features[:, column]
            if ((codes < 0) | (codes > MAX_CODE) | (np.floor(codes) < codes)).any():
                return f"{self.names[column]} needs whole numbers from 0 to {MAX_CODE:,} as codes."
        return ""


@dataclass(frozen=True)
class Split:
    """Models learn from `train`, their settings from `validation`, and nothing from `test`."""

    train: Examples
    validation: Examples
    test: Examples

    def __post_init__(self) -> None:
        for name, part in self.parts().items():
            part.require_both_classes(name)

    def parts(self) -> dict[str, Examples]:
        return {"training": self.train, "validation": self.validation, "test": self.test}
