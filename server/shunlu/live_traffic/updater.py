"""Takes a traffic update, and sees it through to the searches of every process."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shunlu.errors import Unsupported
from shunlu.live_traffic import checks
from shunlu.live_traffic.checks import GivenWaySpeeds, Skipped
from shunlu.live_traffic.map_speeds import SpeedsByMap
from shunlu.live_traffic.speeds import SpeedRows
from shunlu.roads.network import Roads
from shunlu.store.acknowledgements import Acknowledgements
from shunlu.store.records import Store

# In a country, a process may need a minute for the refresh under way and another for the next.
MAX_WAIT_S = 300
ACKNOWLEDGEMENTS = "live_speeds_applied_1"
_POLL_EVERY_S = 0.05


class TrafficUpdate(NamedTuple):
    ways: GivenWaySpeeds
    node_pairs: SpeedRows
    expires_s: float | None = None
    more_follows: bool = False
    clear: bool = False


class UpdateOutcome(NamedTuple):
    applied_count: int
    skipped: list[Skipped]
    expires_s: float
    unconfirmed_count: int


class TrafficCounts(NamedTuple):
    live_segments: int
    closed_segments: int
    stored_speeds: int


class TrafficUpdater:
    def __init__(
        self, store: Store, speeds: SpeedsByMap, refresh_searches: Callable[[float], None]
    ) -> None:
        """`refresh_searches` returns once this process's searches use the speeds in force."""
        self._speeds = speeds
        self._updates = speeds.updates
        self._refresh_searches = refresh_searches
        self._acknowledgements = Acknowledgements(store, ACKNOWLEDGEMENTS)
        self._refreshing = threading.RLock()
        self._applied_position = 0

    def update(self, update: TrafficUpdate, roads: Roads, now_s: float) -> UpdateOutcome:
        """Stores the update. Unless more follows, it then waits until searches use it."""
        started_s = time.monotonic()

        def clock_s() -> float:
            return now_s + time.monotonic() - started_s

        expires_s = checks.checked_expiry_s(update.expires_s, now_s)
        index = self._speeds.on(roads).index
        if len(update.node_pairs) and not (index.has_node_ids or len(update.ways.way_ids)):
            reason = checks.NO_NODE_IDS
            raise Unsupported(reason, checks.WHY_SKIPPED[reason], "node_pairs")
        parts = (
            checks.checked_ways(update.ways, index, clear=update.clear),
            checks.checked_node_pairs(update.node_pairs, index, clear=update.clear),
        )
        self._updates.catch_up(now_s)
        if update.clear:
            # It must outlast everything that it hides.
            expires_s = max(expires_s, self._updates.last_expiry_s())
        rows = [part.rows for part in parts]
        self._updates.append(rows, expires_s, clock_s(), more_follows=update.more_follows)
        return UpdateOutcome(
            applied_count=sum(part.applied_count for part in parts),
            skipped=[each for part in parts for each in part.skipped],
            expires_s=expires_s,
            unconfirmed_count=0 if update.more_follows else self._wait_for_searches(clock_s),
        )

    def refresh(self, now_s: float) -> None:
        """Moves searches to the speeds in force, with every update that has arrived meanwhile."""
        with self._refreshing:
            position, started_s = self._updates.position(now_s), time.monotonic()
            self._refresh_searches(now_s)
            is_new, self._applied_position = position > self._applied_position, position
        if is_new and self._acknowledgements.has_lease:
            self.renew_lease(now_s + time.monotonic() - started_s)

    def join(self, now_s: float) -> None:
        """Makes other processes' updates wait for this one, which is about to serve."""
        self.renew_lease(now_s)
        self._updates.catch_up(now_s)
        self.refresh(now_s)

    def renew_lease(self, now_s: float) -> None:
        self._acknowledgements.renew(self._applied_position, now_s)

    def leave(self, now_s: float) -> None:
        self._acknowledgements.release(now_s)

    def counts(self, roads: Roads | None) -> TrafficCounts:
        """Counts as of the last refresh, so it never waits for one."""
        speeds = self._speeds.on(roads).latest if roads else None
        measured_s = speeds.measured_s if speeds else np.empty(0)
        closed = int(np.isinf(measured_s).sum())
        return TrafficCounts(len(measured_s), closed, self._updates.speed_count)

    def _wait_for_searches(self, clock_s: Callable[[], float]) -> int:
        """Returns how many other processes have not confirmed."""
        position, give_up_s = self._updates.position(clock_s()), clock_s() + MAX_WAIT_S
        others = self._acknowledgements.others(clock_s())
        # A refresh that another thread began may be the one that applies this update.
        while self._applied_position < position:
            if self._refreshing.acquire(timeout=_POLL_EVERY_S):
                try:
                    if self._applied_position < position:
                        self.refresh(clock_s())
                finally:
                    self._refreshing.release()
        return self._acknowledgements.wait_for(others, position, clock_s(), give_up_s - clock_s())
