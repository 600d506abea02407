"""A process that shares its store: catching up before each call, and living through an outage."""

import logging
import time
from enum import Enum

from shunlu.app import App
from shunlu.errors import Unavailable
from shunlu.rpc.lanes import WouldBlock, is_on_event_loop, outside_deadline
from shunlu.store.freshness import Views
from shunlu.store.records import REPLACED

_CHECK_EVERY_S = 0.5
# A removal leaves the feed after a day, and whoever missed it would keep the item for good.
_RELOAD_AFTER_S = 3600.0

log = logging.getLogger(__name__)


class Condition(Enum):
    FRESH = "fresh"
    STALE = "stale"
    """It answers reads from memory, and refuses writes."""
    TOO_STALE = "too stale"
    MUST_RELOAD = "must reload"


class KeepingUp:
    def __init__(self, app: App, max_stale_s: float) -> None:
        self._app = app
        self._max_stale_s = max_stale_s
        self._fresh_s = self._checked_s = time.time()
        self._reached_s = time.time()
        self.condition = Condition.FRESH

    def before_call(self, views: Views, arrived_s: float, now_s: float) -> float:
        """0 if the views hold every acknowledged write; otherwise how many seconds old they are."""
        try:
            self._check_no_gap(now_s)
            if not is_on_event_loop():
                outside_deadline(lambda: views.catch_up(arrived_s, now_s))
            # Redis makes even the question wait, behind another replica's batch.
            elif self._app.settings.store or not views.are_current():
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
            if abs(now_s - self._checked_s) >= _CHECK_EVERY_S:
                self._checked_s = now_s
                self._app.store.check()
            self._app.catch_up(now_s)
        except Unavailable as error:
            if self.condition is Condition.FRESH or error.reason == REPLACED:
                log.error("store lost", extra={"why": str(error)})
            is_too_stale = now_s - self._fresh_s > self._max_stale_s
            lost = Condition.TOO_STALE if is_too_stale else Condition.STALE
            self.condition = Condition.MUST_RELOAD if error.reason == REPLACED else lost
        else:
            if self.condition is not Condition.FRESH:
                log.info("store regained")
            self._fresh_s, self._reached_s, self.condition = now_s, time.time(), Condition.FRESH

    def _check_no_gap(self, now_s: float) -> None:
        if now_s - self._reached_s > _RELOAD_AFTER_S:
            self._app.store.check()
            raise Unavailable(REPLACED, "this server has been away from its store for too long.")
