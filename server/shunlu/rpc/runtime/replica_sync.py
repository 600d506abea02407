"""Applies other processes' writes before each call, and tracks the store through an outage."""

import logging
import math
import time
from contextlib import suppress
from enum import Enum, auto

from shunlu.errors import Exhausted, Unavailable
from shunlu.rpc.runtime.executors import WouldBlock, is_on_event_loop, outside_deadline
from shunlu.store.freshness import CatchUp, Views
from shunlu.store.records import DAMAGED, REPLACED, Store

_CHECK_EVERY_S = 0.5
# A tombstone leaves the change feed after a day, and a replica that missed it would keep the item.
_RELOAD_AFTER_S = 3600.0

log = logging.getLogger(__name__)


class StoreState(Enum):
    FRESH = auto()
    FULL = auto()
    """Reads are fresh and removals work. Other writes are refused."""
    STALE = auto()
    """The server answers reads from memory, and refuses writes."""
    TOO_STALE = auto()
    DAMAGED = auto()
    MUST_RELOAD = auto()

    @property
    def is_lost(self) -> bool:
        return self not in (StoreState.FRESH, StoreState.FULL)

    @property
    def serves_reads(self) -> bool:
        return not self.is_lost or self is StoreState.STALE


class ReplicaSync:
    """If the store is not shared, memory is never behind it, and only its state is tracked."""

    def __init__(self, store: Store, catch_up: CatchUp, max_stale_s: float) -> None:
        self._store = store
        self._catch_up = catch_up
        self._max_stale_s = max_stale_s if store.is_shared else math.inf
        self._fresh_s = self._reached_s = time.time()
        self._checked_s = -math.inf
        self._failure: Exhausted | Unavailable | None = None
        self.state = StoreState.FRESH

    def before_call(self, views: Views, arrived_s: float, now_s: float) -> float:
        """Returns 0 if the views hold every acknowledged write, or else their age in seconds."""
        try:
            self._check_no_gap(now_s)
            if not is_on_event_loop():
                outside_deadline(lambda: views.catch_up(arrived_s, now_s))
            elif not views.are_current():
                raise WouldBlock
        except Unavailable as error:
            stale_s = max(now_s - self._fresh_s, 0.001)
            if error.reason == REPLACED or stale_s > self._max_stale_s:
                raise
            return stale_s
        self._reached_s = now_s
        return 0.0

    def poll(self, now_s: float) -> None:
        """Updates `state`, and applies new writes, so that a call finds little left to do."""
        try:
            self._check_no_gap(now_s)
            state, why = self._check_store(now_s), ""
            if self._store.is_shared:
                self._catch_up(now_s)
            self._fresh_s, self._reached_s = now_s, time.time()
        except Unavailable as error:
            is_too_stale = now_s - self._fresh_s > self._max_stale_s
            lost = StoreState.TOO_STALE if is_too_stale else StoreState.STALE
            by_reason = {REPLACED: StoreState.MUST_RELOAD, DAMAGED: StoreState.DAMAGED}
            state, why = by_reason.get(error.reason, lost), str(error)
        _log_change(self.state, state, why)
        self.state = state

    def _check_store(self, now_s: float) -> StoreState:
        """Returns FRESH or FULL, or raises Unavailable. The result is cached for half a second."""
        if abs(now_s - self._checked_s) >= _CHECK_EVERY_S:
            self._checked_s = now_s
            try:
                self._store.check()
                self._failure = None
            except (Exhausted, Unavailable) as error:
                self._failure = error
        if isinstance(self._failure, Unavailable):
            raise self._failure.with_traceback(None)
        return StoreState.FULL if self._failure else StoreState.FRESH

    def _check_no_gap(self, now_s: float) -> None:
        if now_s - self._reached_s > _RELOAD_AFTER_S and self._store.is_shared:
            with suppress(Exhausted):
                self._store.check()
            raise Unavailable(REPLACED, "this server has been away from its store for too long.")


def _log_change(before: StoreState, after: StoreState, why: str) -> None:
    if after is before or (before, after) == (StoreState.STALE, StoreState.TOO_STALE):
        return
    if after.is_lost:
        log.error("store lost", extra={"why": why})
    elif after is StoreState.FULL:
        log.error("store full")
    else:
        log.info("store regained")
