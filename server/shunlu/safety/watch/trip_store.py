"""Defines the store of watched trips, which is in one process or shared by several."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeVar

from shunlu.errors import Exhausted, NotFound, ShunluError, Unsupported
from shunlu.safety.settings import WatchSettings
from shunlu.safety.watch.deadlines import DeadlineQueue
from shunlu.safety.watch.feed import AlertFeed
from shunlu.safety.watch.records import Trace, Watch

Result = TypeVar("Result")
Step = Callable[[Watch], Result]
Start = Callable[[Trace | None], Watch]
"""A start makes a new watch, given the trace that is kept under its id."""


class TripStore(Protocol):
    """A step has exclusive access to its trip. It may be retried, so it must change nothing else.

    The alerts that it raises or withdraws go to the feed exactly once. If it ends the trip, a trace
    replaces the watch.
    """

    deadlines: DeadlineQueue
    feed: AlertFeed

    def add(self, new: Watch, now_s: float) -> bool:
        """Returns False if the trip was already there. Either way it is durable on return."""

    def change(self, id: str, step: Step[Result], now_s: float, *, is_durable: bool) -> Result: ...

    def change_all(
        self, ids: Sequence[str], step: Step[None], now_s: float, *, may_use_reserve: bool = False
    ) -> None:
        """Skips the trips that are not under watch."""

    def start_or_change(
        self, ids: Sequence[str], starts: Mapping[str, Start], step: Step[Result], now_s: float
    ) -> list[Result | ShunluError]:
        """Each id succeeds or fails by itself. One that is not under watch needs a start."""

    def trace(self, id: str, now_s: float) -> Trace | None: ...

    def save_some(self, now_s: float) -> None:
        """Saves one second's share of the changes that are not yet durable."""

    def catch_up(self, now_s: float) -> None:
        """Applies the writes of other processes, if there are any."""

    def unsaved_count(self) -> int: ...


def not_watched() -> NotFound:
    return NotFound("NOT_WATCHED", "no such trip is under watch.", "trip_id")


def trip_over() -> Unsupported:
    return Unsupported("TRIP_OVER", "this trip is over. A new one needs a new id.", "trip_id")


def check_room(settings: WatchSettings, count: int) -> None:
    if count >= settings.max_trips:
        message = f"{settings.max_trips:,} trips are under watch, which is the limit."
        raise Exhausted("WATCH_FULL", message)
