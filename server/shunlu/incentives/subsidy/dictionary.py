"""The subsidy dictionary: for each slot of a campaign, the level of each class, and a reserve."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, fields
from typing import Annotated, Any, NamedTuple

import h3.api.basic_int as h3
import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.incentives.subsidy.cells import (
    MAX_RESOLUTION,
    MIN_RESOLUTION,
    Cells,
    backoff_steps,
    to_area,
)
from shunlu.models.config import config_of
from shunlu.models.repository import Arrays, Version
from shunlu.units import DAY_S

KIND = "subsidy"
LAYOUT_VERSION = 1
MAX_AMOUNT = 1e12
MAX_CAMPAIGN_DAYS = 92
# A campaign's records in the store must outlast the campaign.
KEPT_S = (MAX_CAMPAIGN_DAYS + 8) * DAY_S

Amount = Annotated[float, msgspec.Meta(ge=0, le=MAX_AMOUNT)]


class Slots(msgspec.Struct, frozen=True):
    """Slots are equally long, whatever the local clock does, and start on whole minutes."""

    start_s: Annotated[int, msgspec.Meta(multiple_of=60)]
    length_s: Annotated[int, msgspec.Meta(gt=0, le=DAY_S, multiple_of=60)]
    count: Annotated[int, msgspec.Meta(gt=0)]

    @property
    def end_s(self) -> int:
        return self.start_of(self.count)

    def start_of(self, slot: int) -> int:
        return self.start_s + slot * self.length_s

    def index(self, time_s: float) -> int:
        """The index is negative before the first slot, and `count` or more after the last."""
        return int((time_s - self.start_s) // self.length_s)

    def covers(self, time_s: float) -> bool:
        return self.start_s <= time_s < self.end_s


class SubsidyConfig(msgspec.Struct, frozen=True, kw_only=True):
    """It holds those of the manifest's parameters that a server needs."""

    layout_version: int = LAYOUT_VERSION
    slots: Slots
    resolution: Annotated[int, msgspec.Meta(ge=MIN_RESOLUTION, le=MAX_RESOLUTION)]
    amounts: tuple[Amount, ...]
    """Each level takes this amount off the price."""
    budget: Amount
    """The budget covers all the slots together."""
    logged_slots: Annotated[int, msgspec.Meta(ge=0)] = 0
    logged_spend: Annotated[float, msgspec.Meta(ge=0)] = 0.0
    """The log that `replan` read shows this spend in that many first slots."""


class Subsidy(NamedTuple):
    amount: float = 0.0
    expected_cost: float = 0.0
    """This is the amount times the probability of an order."""
    is_control: bool = False


class SlotTable(msgspec.Struct, frozen=True):
    """It is one slot's part of a dictionary. Cells are 64-bit integers, in ascending order."""

    resolution: int
    amounts: tuple[float, ...]
    area: memoryview
    origins: memoryview
    destinations: memoryview
    levels: memoryview
    costs: memoryview | None = None
    """Each class has the expected cost of one quote, as a 32-bit float."""
    control: memoryview | None = None

    def subsidy(self, origin: Place, destination: Place) -> Subsidy | None:
        """Returns the subsidy, or None outside the dictionary's area."""
        start = h3.latlng_to_cell(origin.lat, origin.lng, self.resolution)
        end = h3.latlng_to_cell(destination.lat, destination.lng, self.resolution)
        area, mask = self.area.cast("q"), to_area(self.resolution)
        for cell in (mask.of(start), mask.of(end)):
            if bisect_left(area, cell) == bisect_right(area, cell):
                return None
        origins, destinations = self.origins.cast("q"), self.destinations.cast("q")
        for to_origin, to_destination in backoff_steps(self.resolution):
            here, there = to_origin.of(start), to_destination.of(end)
            last = bisect_right(origins, here)
            row = bisect_left(destinations, there, bisect_left(origins, here), last)
            if row < last and destinations[row] == there:
                cost = self.costs.cast("f")[row] if self.costs else 0.0
                is_control = bool(self.control and self.control[row])
                return Subsidy(self.amounts[self.levels[row]], cost, is_control)
        return Subsidy()


@dataclass(frozen=True)
class ClassLayout:
    """The classes of slot s are the rows `starts[s]:starts[s + 1]`, by origin and destination."""

    area: Cells
    starts: NDArray[np.int64]
    origins: Cells
    destinations: Cells

    @classmethod
    def of(cls, arrays: Arrays) -> "ClassLayout":
        return cls(*(arrays[each.name].astype(np.int64, casting="safe") for each in fields(cls)))

    def rows(self, slot: int) -> slice:
        return slice(self.starts[slot], self.starts[slot + 1])

    def slot_of_rows(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


@dataclass(frozen=True)
class Dictionary:
    name: str
    terms: SubsidyConfig
    layout: ClassLayout
    levels: NDArray[np.uint8]  # By row.
    reserves: NDArray[np.float64]  # By slot.
    costs: NDArray[np.float32]  # By row: the expected cost of one quote.
    control: NDArray[np.bool_]  # By row: whether it is in the control group.

    @classmethod
    def of(cls, version: Version) -> "Dictionary":
        terms, arrays = config_of(version, SubsidyConfig, LAYOUT_VERSION), version.arrays
        try:
            levels = arrays["levels"].astype(np.uint8, casting="safe")
            costs = arrays["costs"] if "costs" in arrays else _mean_costs(version, len(levels))
            dictionary = cls(
                str(version),
                terms,
                ClassLayout.of(arrays),
                levels,
                arrays["reserves"].astype(np.float64),
                costs.astype(np.float32, casting="safe"),
                arrays.get("control", np.zeros_like(levels, bool)).astype(bool, casting="safe"),
            )
            dictionary._check()
        except (LookupError, TypeError, ValueError) as error:
            raise InvalidInput("BAD_MODEL", f"{version} cannot be read: {error}.") from error
        return dictionary

    def arrays(self) -> Arrays:
        own = "levels", "reserves", "costs", "control"
        return {**vars(self.layout), **{name: getattr(self, name) for name in own}}

    def table(self, slot: int) -> SlotTable:
        layout, rows = self.layout, self.layout.rows(slot)
        columns = layout.area, *(column[rows] for column in self._by_row())
        views = (column.view(np.uint8).data for column in columns)
        return SlotTable(self.terms.resolution, self.terms.amounts, *views)

    def _by_row(self) -> tuple[NDArray[Any], ...]:
        return self.layout.origins, self.layout.destinations, self.levels, self.costs, self.control

    def _check(self) -> None:
        layout, slots = self.layout, self.terms.slots.count
        starts, by_row = layout.starts, self._by_row()
        if starts.shape != (slots + 1,) or self.reserves.shape != (slots,):
            raise ValueError(f"its arrays are not for {slots} slots")
        # Before they are trusted with the size of an array.
        is_rising = starts[0] == 0 and (starts[:-1] <= starts[1:]).all()
        if not is_rising or any(column.shape != (starts[-1],) for column in by_row):
            raise ValueError("its arrays differ in length")
        slot_of_rows = layout.slot_of_rows()
        if self.levels.max(initial=0) >= len(self.terms.amounts):
            raise ValueError("a level has no amount")
        if not (np.isfinite(self.reserves) & (self.reserves >= 0)).all():
            raise ValueError("a reserve is negative, or not a number")
        if not (np.isfinite(self.costs) & (self.costs >= 0)).all():
            raise ValueError("a cost is negative, or not a number")
        by_origin, by_destination = np.diff(layout.origins), np.diff(layout.destinations)
        rises = (by_origin > 0) | (by_origin == 0) & (by_destination > 0)
        if not (rises | (np.diff(slot_of_rows) > 0)).all() or (np.diff(layout.area) <= 0).any():
            raise ValueError("its cells are out of order")


def _mean_costs(version: Version, rows: int) -> NDArray[np.float32]:
    """The first format has no cost by class, so each quote counts at the plan's mean."""
    spend, queries = (
        version.manifest.metrics.get(f"expected_{x}", 0) for x in ("spend", "queries")
    )
    return np.full(rows, min(spend / queries, MAX_AMOUNT) if queries else 0, np.float32)
