"""Where the trips under watch are kept: in this process, or in a store that several share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeVar

from shunlu.errors import Exhausted, NotFound, ShunluError, Unsupported
from shunlu.safety.watch.deadlines import DeadlineQueue
from shunlu.safety.watch.feed import AlertFeed
from shunlu.safety.watch.records import Trace, Watch
from shunlu.safety.watch.settings import WatchSettings

Result = TypeVar("Result")
Start = Callable[[Trace | None], Watch]
"""Makes a trip to be watched, given the trace that is kept under its id."""


class TripStore(Protocol):
    """A step has the trip to itself. It may be run again on a newer copy, so it changes no more.

    The alerts that it raises or withdraws go to the feed, once. If it leaves the trip in another
    state than WATCHED, the trace takes the trip's place.
    """

    deadlines: DeadlineQueue
    feed: AlertFeed

    def add(self, new: Watch, now_s: float) -> bool:
        """False if it was there already. Either way it is durable on return."""

    def change(
        self, id: str, step: Callable[[Watch], Result], now_s: float, *, is_durable: bool
    ) -> Result: ...

    def change_all(
        self,
        ids: Sequence[str],
        step: Callable[[Watch], None],
        now_s: float,
        *,
        may_use_reserve: bool = False,
    ) -> None:
        """Passes over those that are not under watch."""

    def start_or_change(
        self,
        ids: Sequence[str],
        starts: Mapping[str, Start],
        step: Callable[[Watch], Result],
        now_s: float,
    ) -> list[Result | ShunluError]:
        """Each id succeeds or fails by itself. One that is not under watch needs a start."""

    def trace(self, id: str, now_s: float) -> Trace | None: ...

    def save_some(self, now_s: float) -> None:
        """A second's share of the changes that were not durable."""

    def catch_up(self, now_s: float) -> None: ...

    def unsaved_count(self) -> int: ...


def not_watched() -> NotFound:
    return NotFound("NOT_WATCHED", "no such trip is under watch.", "trip_id")


def trip_over() -> Unsupported:
    return Unsupported("TRIP_OVER", "this trip is over. A new one needs a new id.", "trip_id")


def check_room(settings: WatchSettings, count: int) -> None:
    if count >= settings.max_trips:
        message = f"{settings.max_trips:,} trips are under watch, which is the limit."
        raise Exhausted("WATCH_FULL", message)
