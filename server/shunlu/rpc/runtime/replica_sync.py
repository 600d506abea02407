"""A process that shares its store: catching up before each call, and living through an outage."""

import time
from contextlib import suppress

from shunlu.errors import Exhausted, Unavailable
from shunlu.rpc.runtime.executors import WouldBlock, is_on_event_loop, outside_deadline
from shunlu.rpc.runtime.store_condition import Condition, StoreCheck, log_change
from shunlu.store.freshness import CatchUp, Views
from shunlu.store.records import DAMAGED, REPLACED, Store

# A removal leaves the feed after a day, and whoever missed it would keep the item for good.
_RELOAD_AFTER_S = 3600.0
_CONDITIONS = {REPLACED: Condition.MUST_RELOAD, DAMAGED: Condition.DAMAGED}


class ReplicaSync:
    def __init__(self, store: Store, catch_up: CatchUp, max_stale_s: float) -> None:
        self._store = store
        self._catch_up = catch_up
        self._max_stale_s = max_stale_s
        self._check = StoreCheck(store)
        self._fresh_s = self._reached_s = time.time()
        self.condition = Condition.FRESH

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

    def follow(self, now_s: float) -> None:
        """Takes up the others' writes between calls, so that a call finds little left to do."""
        try:
            self._check_no_gap(now_s)
            condition, why = self._check.run(now_s), ""
            self._catch_up(now_s)
            self._fresh_s, self._reached_s = now_s, time.time()
        except Unavailable as error:
            is_too_stale = now_s - self._fresh_s > self._max_stale_s
            lost = Condition.TOO_STALE if is_too_stale else Condition.STALE
            condition, why = _CONDITIONS.get(error.reason, lost), str(error)
        log_change(self.condition, condition, why)
        self.condition = condition

    def _check_no_gap(self, now_s: float) -> None:
        if now_s - self._reached_s > _RELOAD_AFTER_S:
            with suppress(Exhausted):
                self._store.check()
            raise Unavailable(REPLACED, "this server has been away from its store for too long.")
