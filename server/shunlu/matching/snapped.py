"""An order or a trip on the roads, and what the snapping of both has in common."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from msgspec import Struct

from shunlu import _native
from shunlu._native import Cost, SnappedPoint
from shunlu.errors import InvalidInput
from shunlu.features.profiles import user_key
from shunlu.matching.checks import iso
from shunlu.matching.cost_model import ZERO_COST
from shunlu.matching.days import Day
from shunlu.matching.items import Person

Native = TypeVar("Native", _native.Order, _native.Trip)

# A trip with riders, or under way, stays stored this long after it should have ended.
LATE_TRIP_KEPT_S = 2 * 3600
LAST_DATE = "recurrence.last_date"


class Snapped(Struct, Generic[Native], kw_only=True):
    """An order or a trip on the roads, with one C++ object for each day that it runs."""

    days: list[Native]
    closes_s: float
    """The item can be matched until this time."""
    expires_s: float
    timing_field: str
    points: Sequence[SnappedPoint]
    """An order has its pickup and drop-off. A trip has its last served place, then those ahead."""
    cells: tuple[int, int]
    """These are the H3 cells of the start and the end. A trip with no destination ends in 0."""
    starts_s: float
    distance_m: float
    solo: Cost = ZERO_COST
    """This is the cost of a trip's drive with no riders."""
    max_walk_m: int = 0
    off_road: InvalidInput | None = None
    """This is set if the trip's fix is off the map. The car stays where it was last known."""

    @property
    def is_regular(self) -> bool:
        return self.timing_field.endswith(LAST_DATE)

    def still_open(self, now_s: float) -> "Snapped[Native]":
        return self._until(self.closes_s, now_s)

    def still_stored(self, now_s: float) -> "Snapped[Native]":
        return self._until(self.expires_s, now_s)

    def _until(self, end_s: float, now_s: float) -> "Snapped[Native]":
        if end_s < now_s:
            message = f"has already passed: it held until {iso(end_s)}, and it is {iso(now_s)}."
            raise InvalidInput("WINDOW_PASSED", message, self.timing_field)
        return self


def start_s(days: list[Day], now_s: float) -> float:
    return max(days[0].earliest_s, now_s) if days else now_s


def owner_key(person: Person) -> int:
    return user_key(person.id) if person.id else 0


def native_person(person: Person, required_car_tags: Sequence[str] = ()) -> _native.Person | str:
    """Returns only the id where there is no more, which is far quicker to hand over."""
    if not (person.blocked_ids or person.offered_tags or person.required_tags or required_car_tags):
        return person.id
    return _native.Person(
        person.id,
        blocked_ids=person.blocked_ids,
        offered_tags=person.offered_tags,
        required_tags=person.required_tags,
        required_car_tags=required_car_tags,
    )
