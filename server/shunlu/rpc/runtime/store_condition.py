"""What the store allows at present, which the health service shows."""

import logging
import math
from enum import Enum

from shunlu.errors import Exhausted, Unavailable
from shunlu.store.records import DAMAGED, Store

_CHECK_EVERY_S = 0.5

log = logging.getLogger(__name__)


class Condition(Enum):
    FRESH = "fresh"
    FULL = "full"
    """Reads are fresh and removals work. Other writes are refused."""
    STALE = "stale"
    """The server answers reads from memory, and refuses writes."""
    TOO_STALE = "too stale"
    DAMAGED = "damaged"
    MUST_RELOAD = "must reload"

    @property
    def is_lost(self) -> bool:
        return self not in (Condition.FRESH, Condition.FULL)

    @property
    def serves_reads(self) -> bool:
        return self in (Condition.FRESH, Condition.FULL, Condition.STALE)


class StoreCheck:
    """Checks the store twice a second at most. In between, the last result stands."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._checked_s = -math.inf
        self._failure: Exhausted | Unavailable | None = None

    def run(self, now_s: float) -> Condition:
        """Gives FRESH or FULL, or raises Unavailable."""
        if abs(now_s - self._checked_s) >= _CHECK_EVERY_S:
            self._checked_s = now_s
            try:
                self._store.check()
                self._failure = None
            except (Exhausted, Unavailable) as error:
                self._failure = error
        if isinstance(self._failure, Unavailable):
            raise self._failure.with_traceback(None)
        return Condition.FULL if self._failure else Condition.FRESH


class OwnStore:
    """The condition of a store that no other process writes to, so memory is never behind it."""

    def __init__(self, store: Store) -> None:
        self._check = StoreCheck(store)
        self.condition = Condition.FRESH

    def follow(self, now_s: float) -> None:
        try:
            condition, why = self._check.run(now_s), ""
        except Unavailable as error:
            condition = Condition.DAMAGED if error.reason == DAMAGED else Condition.STALE
            why = str(error)
        log_change(self.condition, condition, why)
        self.condition = condition


def log_change(before: Condition, after: Condition, why: str) -> None:
    if after is before or (before, after) == (Condition.STALE, Condition.TOO_STALE):
        return
    if after.is_lost:
        log.error("store lost", extra={"why": why})
    elif after is Condition.FULL:
        log.error("store full")
    else:
        log.info("store regained")
