"""A learner's input and output: feature matrices with masking, the task, and the fitted model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from shunlu.eta.features import CATEGORIES
from shunlu.eta.model import MissingInputs
from shunlu.learning.model import FittedModel

_TRIP = "distance", "dropoff", "route", "road"
# Feature dropout masks these groups or columns with these probabilities, since callers may send
# less than the training file had. The first mask is what POST /predict/ lacks.
_MASKS: list[tuple[float, tuple[str, ...]]] = [
    (0.2, (*_TRIP, "customer", "price", "building", "sky")),
    (0.7, ("real_time",)),
    (0.3, ("area_couriers_on_duty", "city_couriers_on_duty")),
    (0.5, ("candidates",)),
    (0.5, ("courier",)),
    (0.4, ("road",)),
    (0.1, ("dropoff", "route", "road")),
    (0.04, ("pickup", "route", "road")),
    *(
        (0.08, (name,))
        for name in (
            *("customer", "price", "floor", "has_lift", "city_id", "goods_type"),
            *("weather", "temperature_c", "precipitation_mm"),
        )
    ),
]
_GROUPS_BY_INPUT = {
    MissingInputs.NO_REAL_TIME: ("real_time",),
    MissingInputs.NO_DISTANCE: _TRIP,
    MissingInputs.NO_COURIERS: ("candidates", "courier"),
}


@dataclass(frozen=True)
class EtaRows:
    groups: Mapping[str, list[str]]
    features: NDArray[np.float32]
    couriers: NDArray[np.float32]
    targets: NDArray[np.float64]
    """There is a column for each stage and then the total, with NaN where it is unknown."""

    @property
    def names(self) -> list[str]:
        return [name for group in self.groups.values() for name in group]

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "EtaRows":
        return EtaRows(self.groups, self.features[rows], self.couriers[rows], self.targets[rows])

    def __add__(self, other: "EtaRows") -> "EtaRows":
        return EtaRows(
            self.groups,
            np.concatenate([self.features, other.features]),
            np.concatenate([self.couriers, other.couriers]),
            np.concatenate([self.targets, other.targets]),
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

    def without(self, hidden: Iterable[str], which: NDArray[np.bool_] | None = None) -> "EtaRows":
        """Returns a copy with those groups or columns masked, in the given rows or in all."""
        features, couriers = self.features.copy(), self.couriers
        which = np.ones(len(self), bool) if which is None else which
        for name in hidden:
            features[np.ix_(which, np.isin(self.names, self.groups.get(name, [name])))] = np.nan
            if name == "candidates":
                couriers = couriers * ~which[:, None, None]
        return replace(self, features=features, couriers=couriers)

    def lacking(self, missing: int) -> "EtaRows":
        return self.without(n for each in MissingInputs(missing) for n in _GROUPS_BY_INPUT[each])

    def with_dropout(self, seed: int) -> "EtaRows":
        random, rows = np.random.default_rng(seed), self
        for probability, hidden in _MASKS:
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
        return [at for at, name in enumerate(self.train.names) if name in CATEGORIES]


StageModel = FittedModel[EtaRows, Callable[[Sequence[int]], onnx.ModelProto]]
"""A fitted learner predicts a column for each target, and exports only the given targets.

The graph leads from "features", and perhaps "couriers", to "scaled".
"""
