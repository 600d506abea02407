"""A learner's input and output: feature matrices with masking, the task, and the fitted model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from shunlu.eta.features import ATTRIBUTE_PREFIX, CATEGORIES
from shunlu.eta.training.masks import DROPOUT, LONE_DROPOUT, columns_of
from shunlu.learning.model import FittedModel


@dataclass(frozen=True)
class EtaRows:
    groups: Mapping[str, list[str]]
    features: NDArray[np.float32]
    couriers: NDArray[np.float32]
    targets: NDArray[np.float64]
    """There is a column for each stage and then the total, with NaN where it is unknown."""
    categorical: Sequence[str] = CATEGORIES

    @property
    def names(self) -> list[str]:
        return [name for group in self.groups.values() for name in group]

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "EtaRows":
        arrays = self.features[rows], self.couriers[rows], self.targets[rows]
        return EtaRows(self.groups, *arrays, self.categorical)

    def __add__(self, other: "EtaRows") -> "EtaRows":
        return EtaRows(
            self.groups,
            np.concatenate([self.features, other.features]),
            np.concatenate([self.couriers, other.couriers]),
            np.concatenate([self.targets, other.targets]),
            self.categorical,
        )

    def column(self, name: str) -> NDArray[np.float32]:
        return self.features[:, self.names.index(name)]

    def varying(self) -> list[str]:
        """Lists the columns that are not constant. The model must ignore the others."""
        varies = np.fmin.reduce(self.features) < np.fmax.reduce(self.features)
        return [name for name, each in zip(self.names, varies, strict=True) if each]

    def only(self, names: list[str]) -> "EtaRows":
        groups = {group: [n for n in its if n in names] for group, its in self.groups.items()}
        features = self.features[:, [name in names for name in self.names]]
        return replace(self, groups=groups, features=np.ascontiguousarray(features))

    def only_values_of(self, names: list[str]) -> "EtaRows":
        """Keeps every column in its place, and masks those that are not named."""
        features = np.where(np.isin(self.names, names), self.features, np.float32(np.nan))
        return replace(self, features=features)

    def without(self, hidden: Iterable[str], which: NDArray[np.bool_] | None = None) -> "EtaRows":
        """Returns a copy with those groups or columns masked, in the given rows or in all."""
        features, couriers = self.features.copy(), self.couriers
        which = np.ones(len(self), bool) if which is None else which
        columns = columns_of(hidden, self.groups)
        features[np.ix_(which, np.isin(self.names, columns))] = np.nan
        if "candidates" in columns:
            couriers = couriers * ~which[:, None, None]
        return replace(self, features=features, couriers=couriers)

    def with_dropout(self, seed: int) -> "EtaRows":
        random, rows = np.random.default_rng(seed), self
        attributes = [name for name in self.names if name.startswith(ATTRIBUTE_PREFIX)]
        for probability, hidden in (*DROPOUT, *((LONE_DROPOUT, (name,)) for name in attributes)):
            rows = rows.without(hidden, random.random(len(self)) < probability)
        return rows


@dataclass(frozen=True)
class EtaTask:
    """Targets are centred on their median, and divided by their mean absolute deviation."""

    train: EtaRows
    validation: EtaRows
    seed: int
    best_hyperparameters: dict[str, Any] = field(default_factory=dict)
    """A refit reuses these, since its `validation` overlaps `train` and cannot choose them."""

    @property
    def categorical(self) -> list[int]:
        return [at for at, name in enumerate(self.train.names) if name in self.train.categorical]


StageModel = FittedModel[EtaRows, Callable[[Sequence[int]], onnx.ModelProto]]
"""A fitted learner predicts a column for each target, and exports only the given targets.

The graph leads from "features", and perhaps "couriers", to "scaled".
"""
