"""Defines what a replay plays, and the policies that it compares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from shunlu._native import Cost
from shunlu.matching.days import AnyItem
from shunlu.matching.items import Order, Trip
from shunlu.matching.snapping import Snapper
from shunlu.tables import Column, Rows
from shunlu.units import DAY_S

POSTED = Column("posted_time", "time", False, ("posted_at", "created_at", "request_time"))


class Posting(Struct, Generic[AnyItem], frozen=True):
    """Nothing is known of the item before this time."""

    time_s: float
    item: AnyItem
    drive: Cost
    """This is the drive straight from its start to its end, at a traffic factor of 1."""

    @property
    def opens_s(self) -> float:
        """The ride or the drive can start from this time."""
        assert self.item.window
        return max(self.item.window.earliest_s, self.time_s)


@dataclass(frozen=True)
class History:
    orders: list[Posting[Order]]
    trips: list[Posting[Trip]]


class Policy(NamedTuple):
    batch_s: int | None
    """With None, each order is booked in its turn."""
    walks: bool

    @property
    def name(self) -> str:
        how = f"batch_{self.batch_s}s" if self.batch_s else "in_turn"
        return f"{how}_walk" if self.walks else how

    @property
    def description(self) -> str:
        how = f"a batch every {self.batch_s} s" if self.batch_s else "each order in turn"
        return f"{how}, {'with walks' if self.walks else 'at the door'}"

    @property
    def in_turn(self) -> "Policy":
        return Policy(None, self.walks)

    def applied_to(self, order: Order) -> Order:
        return order if self.walks else replace(order, max_walk_m=0)


def posting_of(snapper: Snapper, item: AnyItem, time_s: float) -> Posting[AnyItem]:
    points = list(snapper.item(item, now_s=0).points)
    return Posting(time_s, item, snapper.cost_model.direct(points[0], points[-1], ""))


def postings(
    rows: Rows, items: Mapping[int, AnyItem], snapper: Snapper, notice_s: float
) -> list[Posting[AnyItem]]:
    """A row with no time of posting is posted `notice_s` before its window opens."""

    def posting(row: int, item: AnyItem) -> Posting[AnyItem]:
        assert item.window
        posted_s = rows.number(POSTED.name, row)
        usual_s = item.window.earliest_s - notice_s
        # More notice would change little, and a replay would step through all of it.
        earliest_s = item.window.earliest_s - DAY_S
        return posting_of(snapper, item, usual_s if posted_s is None else max(posted_s, earliest_s))

    return sorted((posting(*each) for each in items.items()), key=lambda each: each.time_s)


def with_default_walk(rows: Rows, orders: Mapping[int, Order], walk_m: int) -> dict[int, Order]:
    return {
        row: replace(order, max_walk_m=walk_m) if rows.count("max_walk_m", row) is None else order
        for row, order in orders.items()
    }


def policies(batches_s: Sequence[int], *, anyone_walks: bool) -> list[Policy]:
    """The first is the baseline."""
    walking = (False, True) if anyone_walks else (False,)
    return [
        Policy(batch_s, walks) for walks in walking for batch_s in (None, *sorted({*batches_s}))
    ]
