"""Listing some drivers and some riders lower for each other. Another domain says who they are."""

import threading
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from shunlu.events.responses import Query
from shunlu.matching.items import Order, Trip
from shunlu.matching.ranking.features import Matrix
from shunlu.matching.records import order_of, trip_of
from shunlu.store.records import Store

_READ_AT_ONCE = 200
_SWEEP_EVERY_S = 600

IsMarked = Callable[[str], bool]


class Pairings:
    """`applies` is for a Demotion. The book holds no ids of people, so this follows the feed."""

    def __init__(self, store: Store, drivers: IsMarked, riders: IsMarked) -> None:
        self._store = store
        # By the topic of a query: the test of who asks, and the test of whom it lists.
        self._tests = {Order.KIND: (drivers, riders), Trip.KIND: (riders, drivers)}
        self._people: dict[str, dict[str, tuple[str, float]]] = {kind: {} for kind in self._tests}
        self._sequence = 0
        self._swept_s = 0.0
        self._reading = threading.Lock()

    def applies(self, query: Query, ids: Sequence[str], features: Matrix) -> NDArray[np.bool_]:
        is_asker_marked, is_marked = self._tests[query.topic]
        if not is_asker_marked(query.user_id):
            return np.zeros(len(ids), np.bool_)
        # It takes up the latest writes itself. After a bulk load it waits for no one.
        if self._reading.acquire(blocking=False):
            try:
                self._read_some()
            finally:
                self._reading.release()
        people = map(self._people[query.topic].get, ids)
        return np.array([each is not None and is_marked(each[0]) for each in people], np.bool_)

    def catch_up(self, now_s: float) -> None:
        with self._reading:
            while self._read_some():
                pass
            if now_s >= self._swept_s + _SWEEP_EVERY_S:
                self._swept_s = now_s
                for people in self._people.values():
                    for id in [id for id, (_, expires_s) in people.items() if expires_s < now_s]:
                        del people[id]

    def _read_some(self) -> bool:
        """Whether there may be more."""
        records = self._store.changes(self._sequence, _READ_AT_ONCE)
        for record in records:
            self._sequence = record.sequence
            if (people := self._people.get(record.kind)) is None:
                continue
            is_order = record.kind == Order.KIND
            person = record.payload and (
                order_of(record).rider if is_order else trip_of(record).driver
            )
            if person and person.id:
                people[record.id] = person.id, record.expires_s
            else:
                people.pop(record.id, None)
        return len(records) == _READ_AT_ONCE
