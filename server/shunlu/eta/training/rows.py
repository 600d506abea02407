"""A matrix of examples, and the same with some of it hidden."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.eta.model import Lack

_TRIP = "distance", "dropoff", "route", "road"
# How often a caller is imagined not to know these groups or columns. The first is /predict/.
_GAPS: list[tuple[float, tuple[str, ...]]] = [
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
_BY_LACK = {
    Lack.NO_REAL_TIME: ("real_time",),
    Lack.NO_DISTANCE: _TRIP,
    Lack.NO_COURIERS: ("candidates", "courier"),
}


@dataclass(frozen=True)
class EtaRows:
    groups: Mapping[str, list[str]]
    features: NDArray[np.float32]
    couriers: NDArray[np.float32]
    targets: NDArray[np.float64]
    """A column for each stage, then the total. NaN where unknown."""

    @property
    def names(self) -> list[str]:
        return [name for group in self.groups.values() for name in group]

    @property
    def can_lack(self) -> int:
        """The lacks that would hide any of its columns."""
        return sum(lack for lack, groups in _BY_LACK.items() if any(map(self.groups.get, groups)))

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
        """The other columns teach nothing, and a caller's values in them would only mislead."""
        varies = np.fmin.reduce(self.features) < np.fmax.reduce(self.features)
        return [name for name, each in zip(self.names, varies, strict=True) if each]

    def only(self, names: list[str]) -> "EtaRows":
        groups = {group: [n for n in its if n in names] for group, its in self.groups.items()}
        features = self.features[:, [name in names for name in self.names]]
        return replace(self, groups=groups, features=np.ascontiguousarray(features))

    def without(self, hidden: Iterable[str]) -> "EtaRows":
        rows = self + self[:0]
        rows._hide(np.ones(len(self), bool), hidden)
        return rows

    def lacking(self, lacks: int) -> "EtaRows":
        return self.without(name for lack in Lack(lacks) for name in _BY_LACK[lack])

    def with_gaps(self, seed: int) -> "EtaRows":
        random, rows = np.random.default_rng(seed), self + self[:0]
        for probability, hidden in _GAPS:
            rows._hide(random.random(len(self)) < probability, hidden)
        return rows

    def _hide(self, which: NDArray[np.bool_], hidden: Iterable[str]) -> None:
        for name in hidden:
            columns = np.isin(self.names, self.groups.get(name, [name]))
            self.features[np.ix_(which, columns)] = np.nan
            if name == "candidates":
                self.couriers[which] = 0
