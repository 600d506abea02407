"""Lets a writer wait until every process that shares the store has acted on its write."""

import math
import threading
import time
import uuid

from shunlu.errors import Unavailable
from shunlu.store.change_feed import live_records
from shunlu.store.collection import Collection
from shunlu.store.records import Record, Store

LEASE_S = 15
_POLL_EVERY_S = 0.05


class Acknowledgements:
    """Each process stores the last sequence that it has acted on, under a lease that it renews.

    A process must `renew` before it reads the change feed for the last time ahead of serving. A
    writer then either finds its lease, or has its write read.
    """

    def __init__(self, store: Store, kind: str) -> None:
        self._store = store
        self._records = Collection(kind, int)
        self._id = uuid.uuid4().hex
        self._writing = threading.Lock()
        self._stored_sequence = 0
        self._renewed_s = -math.inf
        self.has_lease = False

    def renew(self, sequence: int, now_s: float) -> None:
        """Writes only if the sequence has risen or a third of the lease has passed."""
        with self._writing:
            is_due = sequence > self._stored_sequence or abs(now_s - self._renewed_s) > LEASE_S / 3
            if is_due and self._store.is_shared:
                sequence = max(sequence, self._stored_sequence)
                self._put(self._records.encode(sequence), now_s)
                self._stored_sequence, self._renewed_s, self.has_lease = sequence, now_s, True

    def release(self, now_s: float) -> None:
        """Tells writers that this process has stopped serving."""
        with self._writing:
            if self.has_lease:
                self.has_lease = False
                self._put(None, now_s)

    def others(self, now_s: float) -> list[str]:
        """Returns the ids of the other processes that hold a lease."""
        if not self._store.is_shared:
            return []
        records = live_records(self._store, self._records.kind, now_s)
        return [record.id for record in records if record.id != self._id]

    def wait_for(self, ids: list[str], sequence: int, now_s: float, at_most_s: float) -> int:
        """Returns how many did not acknowledge before their lease, or the time, ran out."""
        started_s, lapsed = time.monotonic(), 0
        while ids:
            waited_s = time.monotonic() - started_s
            try:
                records = self._store.read(self._records.kind, ids, now_s + waited_s)
            except Unavailable:
                break
            lapsed += len(ids) - len(records)
            ids = [
                id
                for id, record in records.items()
                if record.payload is not None and self._records.decode(record) < sequence
            ]
            if not ids or waited_s >= at_most_s:
                break
            time.sleep(_POLL_EVERY_S)
        return lapsed + len(ids)

    def _put(self, payload: bytes | None, now_s: float) -> None:
        record = Record(self._records.kind, self._id, 0, payload, now_s + LEASE_S, 0)
        # A server must start, and keep its lease, on a full disk too.
        self._store.commit({}, [record], now_s, may_use_reserve=True)
