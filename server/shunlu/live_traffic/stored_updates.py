"""Keeps the updates in the store, follows them, and deletes what later ones have superseded."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from shunlu.errors import Exhausted
from shunlu.live_traffic.speeds import FORMS, Form, SpeedRows, superseded
from shunlu.store.change_feed import Follower
from shunlu.store.collection import Collection
from shunlu.store.leases import lease
from shunlu.store.records import Record, Store

MAX_STORED_SPEEDS = 40_000_000
MAX_STORED_RECORDS = 100_000
# If the rest of an update has not come by then, its first requests take effect alone.
HOLD_S = 60
# That is 100 kB, so that a page of the change feed, a purge or a copy stays small.
_ROWS_A_RECORD = 5000
_RECORDS_A_COMMIT = 50
# A record stays in the change feed for this long, so that every process sees it.
_REMEMBERED_S = 60


class _Payload(msgspec.Struct, frozen=True):
    form: Form
    keys: bytes
    speeds_kmh: bytes
    held_until_s: float
    position: int = 0
    """A record that was rewritten keeps the sequence of its first write here."""

    def __post_init__(self) -> None:
        if len(self.speeds_kmh) % 4 or len(self.keys) != 4 * len(self.speeds_kmh):
            raise ValueError("its ids and speeds differ in number")


SPEEDS = Collection("live_speeds_1", _Payload)


@dataclass(frozen=True, eq=False)
class StoredSpeeds:
    id: str
    sequence: int
    position: int
    """The speeds of a higher position win."""
    expires_s: float
    held_until_s: float
    rows: SpeedRows


class StoredUpdates:
    def __init__(self, store: Store, now_s: float) -> None:
        self._store = store
        self._follower = Follower(store, [SPEEDS.kind], self._apply)
        self._by_id: dict[str, StoredSpeeds] = {}
        self._in_force: tuple[StoredSpeeds, ...] = ()
        self._unchanged_until_s = math.inf
        self._position = self._compacted_position = 0
        self.speed_count = 0
        self.catch_up(now_s)

    def catch_up(self, now_s: float) -> None:
        # The lock spans the feed's pages, so that nobody sees half of an update.
        with self._follower.lock:
            self._follower.catch_up(now_s)

    def append(
        self, parts: Sequence[SpeedRows], expires_s: float, now_s: float, *, more_follows: bool
    ) -> None:
        """With `more_follows`, the speeds are held back until an update without it arrives."""
        chunks = [
            part[first : first + _ROWS_A_RECORD]
            for part in parts
            for first in range(0, len(part), _ROWS_A_RECORD)
        ]
        self._check_room(chunks, now_s)
        if not chunks:
            # An empty record still ends the wait of those that are held back.
            chunks, expires_s = [parts[0]], now_s + HOLD_S
        held_until_s = now_s + HOLD_S if more_follows else 0
        records = [
            _record(uuid.uuid4().hex, _payload(chunk, held_until_s), expires_s, now_s)
            for chunk in chunks
        ]
        self._store.commit({}, records, now_s)
        self.catch_up(now_s)

    def in_force(self, now_s: float) -> tuple[StoredSpeeds, ...]:
        """Returns them oldest first, as the same object until they change."""
        with self._follower.lock:
            if now_s >= self._unchanged_until_s:
                self._advance(now_s)
            return self._in_force

    def position(self, now_s: float) -> int:
        """Returns the position of the latest update that has taken effect. It never falls."""
        self.in_force(now_s)
        return self._position

    def last_expiry_s(self) -> float:
        with self._follower.lock:
            return max((each.expires_s for each in self._by_id.values()), default=0)

    def compact(self, now_s: float) -> None:
        """Rewrites each record of which half is superseded. The speeds in force do not change."""
        with self._follower.lock:
            in_force, position = self.in_force(now_s), self._position
        if position == self._compacted_position or not self._is_compaction_due(in_force):
            return
        with lease(self._store, "live_speeds", now_s) as is_ours:
            if not is_ours:
                return
            for form in FORMS:
                if stored := [each for each in in_force if each.rows.form == form]:
                    self._drop_superseded(stored, now_s)
        self._compacted_position = position
        self.catch_up(now_s)

    def _is_compaction_due(self, in_force: Sequence[StoredSpeeds]) -> bool:
        """It sorts every row, so it waits until a quarter of the rows or the records are new."""
        sizes = [len(each.rows) for each in in_force]
        new = [len(each.rows) for each in in_force if each.position > self._compacted_position]
        return bool(new) and (4 * sum(new) >= sum(sizes) or 4 * len(new) >= len(sizes))

    def _drop_superseded(self, stored: Sequence[StoredSpeeds], now_s: float) -> None:
        marks = superseded([each.rows for each in stored], [each.expires_s for each in stored])
        due = [
            (each, is_superseded)
            for each, is_superseded in zip(stored, marks, strict=True)
            if 2 * is_superseded.sum() >= len(each.rows) > 0
        ]
        for first in range(0, len(due), _RECORDS_A_COMMIT):
            some = due[first : first + _RECORDS_A_COMMIT]
            records = [_rewritten(each, each.rows[~marked], now_s) for each, marked in some]
            # On a conflict, another process has compacted these since this one last caught up.
            read = {(SPEEDS.kind, each.id): each.sequence for each, _ in some}
            self._store.commit(read, records, now_s, may_use_reserve=True)

    def _check_room(self, chunks: Sequence[SpeedRows], now_s: float) -> None:
        self.in_force(now_s)
        for count, limit, unit in (
            (self.speed_count + sum(map(len, chunks)), MAX_STORED_SPEEDS, "live speeds"),
            (len(self._by_id) + len(chunks), MAX_STORED_RECORDS, "records of live speeds"),
        ):
            if count > limit:
                message = f"the store holds at most {limit:,} {unit}. Retry once some have expired."
                raise Exhausted("TRAFFIC_FULL", message)

    def _apply(self, record: Record, now_s: float) -> None:
        self._unchanged_until_s = -math.inf
        if record.payload is None:
            self._by_id.pop(record.id, None)
            return
        payload = SPEEDS.decode(record)
        keys = np.frombuffer(payload.keys, "<i8").reshape(-1, 2)
        rows = SpeedRows(payload.form, keys, np.frombuffer(payload.speeds_kmh, "<f4"))
        position = payload.position or record.sequence
        self._by_id[record.id] = StoredSpeeds(
            record.id, record.sequence, position, record.expires_s, payload.held_until_s, rows
        )

    def _advance(self, now_s: float) -> None:
        stored = sorted(self._by_id.values(), key=lambda each: each.position)
        released = (each.position for each in stored if each.held_until_s <= now_s)
        self._position = max(self._position, max(released, default=0))
        live = [each for each in stored if now_s < each.expires_s]
        self._by_id = {each.id: each for each in live}
        self.speed_count = sum(len(each.rows) for each in live)
        in_force = tuple(each for each in live if each.position <= self._position)
        if in_force != self._in_force:
            self._in_force = in_force
        changes_s = [each.expires_s for each in live]
        changes_s += (each.held_until_s for each in live[len(in_force) :])
        self._unchanged_until_s = min(changes_s, default=math.inf)


def _payload(rows: SpeedRows, held_until_s: float, position: int = 0) -> _Payload:
    keys, speeds_kmh = rows.keys.astype("<i8").tobytes(), rows.speeds_kmh.astype("<f4").tobytes()
    return _Payload(rows.form, keys, speeds_kmh, held_until_s, position)


def _record(id: str, payload: _Payload, expires_s: float, now_s: float) -> Record:
    return Record(SPEEDS.kind, id, 0, SPEEDS.encode(payload), expires_s, now_s + _REMEMBERED_S)


def _rewritten(old: StoredSpeeds, rows: SpeedRows, now_s: float) -> Record:
    if not len(rows):
        # A process that misses the tombstone only keeps rows that cannot win.
        return Record(SPEEDS.kind, old.id, 0, None, 0, now_s + _REMEMBERED_S)
    return _record(old.id, _payload(rows, 0, old.position), old.expires_s, now_s)
