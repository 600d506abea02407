"""Listing some drivers and some riders lower for each other. Another domain says who they are."""

import threading
from collections.abc import Callable, Sequence, Set
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import Unavailable
from shunlu.events.responses import Query
from shunlu.matching.items import Order, Trip
from shunlu.matching.ranking.features import Matrix
from shunlu.matching.records import order_of, trip_of
from shunlu.store.records import Record, Store

_READ_AT_ONCE = 200
_SWEEP_EVERY_S = 600

Marked = Callable[[], Set[int]]


class RiskyPairFilter:
    """`applies` is for a Demotion. The index cannot say whose an item is, so this follows the feed.

    People are marked by the key of their id.
    """

    def __init__(
        self, store: Store, key_of: Callable[[str], int], drivers: Marked, riders: Marked
    ) -> None:
        self._store = store
        self._key_of = key_of
        # By the topic of a query: those who ask, and those who are listed.
        self._sides = {Order.KIND: (drivers, riders), Trip.KIND: (riders, drivers)}
        self._owners: dict[str, dict[str, int]] = {kind: {} for kind in self._sides}
        self._expiries_s: dict[str, dict[str, float]] = {kind: {} for kind in self._sides}
        self._sequence = 0
        self._swept_s = 0.0
        self._reading = threading.Lock()

    def applies(self, query: Query, ids: Sequence[str], features: Matrix) -> NDArray[np.bool_]:
        askers, listed = self._sides[query.topic]
        if self._key_of(query.user_id) not in askers():
            return np.zeros(len(ids), np.bool_)
        # It takes up the latest writes itself, but leaves a bulk load to `catch_up`.
        if self._reading.acquire(blocking=False):
            try:
                # Without the store there is nothing new, and the search is marked as stale.
                with suppress(Unavailable):
                    self._read_some()
            finally:
                self._reading.release()
        marked = listed()
        return np.array(
            [key in marked for key in map(self._owners[query.topic].get, ids)], np.bool_
        )

    def catch_up(self, now_s: float) -> None:
        with self._reading:
            while self._read_some():
                pass
            # An expiry is not in the feed.
            if now_s >= self._swept_s + _SWEEP_EVERY_S:
                self._swept_s = now_s
                for kind, expiries_s in self._expiries_s.items():
                    for id in [id for id, expires_s in expiries_s.items() if expires_s < now_s]:
                        del expiries_s[id], self._owners[kind][id]

    def _read_some(self) -> bool:
        """Whether there may be more."""
        records = self._store.changes(self._sequence, _READ_AT_ONCE, self._sides)
        for record in records:
            self._apply(record)
            self._sequence = record.sequence
        return len(records) == _READ_AT_ONCE

    def _apply(self, record: Record) -> None:
        owners, expiries_s = self._owners[record.kind], self._expiries_s[record.kind]
        if record.payload and (user_id := _owner_of(record)):
            owners[record.id], expiries_s[record.id] = self._key_of(user_id), record.expires_s
        elif record.id in owners:
            del owners[record.id], expiries_s[record.id]


def _owner_of(record: Record) -> str:
    return (order_of(record).rider if record.kind == Order.KIND else trip_of(record).driver).id
