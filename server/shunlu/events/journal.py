"""Keeps events in the store in order of arrival, and feeds them to the features and the logs."""

import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from math import inf

import msgspec
import numpy as np

from shunlu.events.event import Event
from shunlu.events.folder import EVENTS, Columns, LogFolder, as_times
from shunlu.features.realtime import RealTime
from shunlu.store.leases import lease
from shunlu.store.records import JournalEntry, Record, Store, decoded

_ENCODER = msgspec.msgpack.Encoder()
_DECODER = msgspec.msgpack.Decoder(list[Event])
_READ_AT_ONCE = 200
_ROWS_A_FILE = 20_000
# This record's version is the sequence of the last entry that the logs hold.
_WATERMARK_KIND, _WATERMARK_ID = "mark", "archived"


def encode(events: Sequence[Event]) -> bytes | None:
    return _ENCODER.encode(events) if events else None


class Journal:
    def __init__(self, store: Store, real_time: RealTime[Event], now_s: float) -> None:
        self._store = store
        self._real_time = real_time
        self._following = threading.Lock()
        self.is_shared = store.is_shared
        self.dropped = 0
        """This counts the events that never reached the logs."""
        self.on_events: Callable[[Sequence[Event]], None] = lambda _: None
        """This is called with each entry's events, after the real-time features have them."""
        self._archived = self._stored_watermark(now_s)
        self.catch_up()
        if real_time.sequence < self._archived:
            # After a quiet spell the store keeps no entry, but the logs' numbering goes on.
            real_time.apply([], sequence=self._archived)

    def record(self, events: Sequence[Event], now_s: float) -> None:
        if events:
            entry = encode(events)
            self._store.write([], now_s, lambda _: entry)
            self.catch_up()

    def catch_up(self) -> None:
        with self._following:
            for entry in self._entries(self._real_time.sequence):
                events = decoded(entry, _DECODER.decode)
                self._real_time.apply(events, arrived_s=entry.arrived_s, sequence=entry.sequence)
                self.on_events(events)

    def archive(self, folder: LogFolder, now_s: float) -> None:
        """Copies new entries to the logs. The store keeps those that a restart must replay."""
        if self._store.entries(self._archived, 1):
            self._with_lease(lambda: self._copy(folder, now_s), now_s)
        self._store.trim(self._archived, now_s - self._real_time.memory_s)

    def drop_old(self, now_s: float) -> None:
        """Replaces `archive` when the logs have no space, so that the store does not grow."""
        before_s = now_s - self._real_time.memory_s
        if any(entry.arrived_s < before_s for entry in self._store.entries(self._archived, 1)):
            self._with_lease(lambda: self._skip(before_s, now_s), now_s)
        self._store.trim(self._archived, before_s)

    def _with_lease(self, advance: Callable[[], None], now_s: float) -> None:
        with lease(self._store, "archive", now_s) as is_ours:
            if is_ours:
                self._archived = max(self._archived, self._stored_watermark(now_s))
                advance()

    def _skip(self, before_s: float, now_s: float) -> None:
        for entry in takewhile(lambda e: e.arrived_s < before_s, self._entries(self._archived)):
            self.dropped += len(_DECODER.decode(entry.payload))
            self._archived = entry.sequence
        self._save_watermark(now_s)

    def _save_watermark(self, now_s: float) -> None:
        sequence = max(self._archived, self._stored_watermark(now_s))
        record = Record(_WATERMARK_KIND, _WATERMARK_ID, sequence, b"", inf, inf)
        # On a full store too, or other processes would log the same entries, and none be trimmed.
        self._store.commit({}, [record], now_s, may_use_reserve=True)

    def _stored_watermark(self, now_s: float) -> int:
        record = self._store.read(_WATERMARK_KIND, [_WATERMARK_ID], now_s).get(_WATERMARK_ID)
        return record.version if record else 0

    def _copy(self, folder: LogFolder, now_s: float) -> None:
        rows: list[tuple[JournalEntry, Event]] = []
        for entry in self._entries(self._archived):
            rows += ((entry, event) for event in decoded(entry, _DECODER.decode))
            if len(rows) >= _ROWS_A_FILE:
                self._write(folder, rows, now_s)
                rows = []
        if rows:
            self._write(folder, rows, now_s)

    def _entries(self, after: int) -> Iterator[JournalEntry]:
        while True:
            entries = self._store.entries(after, _READ_AT_ONCE)
            yield from entries
            if len(entries) < _READ_AT_ONCE:
                return
            after = entries[-1].sequence

    def _write(
        self, folder: LogFolder, rows: list[tuple[JournalEntry, Event]], now_s: float
    ) -> None:
        entries, events = zip(*rows, strict=True)
        sequences = [entry.sequence for entry in entries]
        folder.add(EVENTS, event_columns(events, sequences, [e.arrived_s for e in entries]), now_s)
        # This comes first, or a failing store would have the same rows written again and again.
        self._archived = sequences[-1]
        self._save_watermark(now_s)


def event_columns(
    events: Sequence[Event], sequences: Sequence[int], arrivals_s: Sequence[float]
) -> Columns:
    figures = np.array([event.figures or (np.nan, np.nan) for event in events], np.float32)
    return {
        "kind": [event.kind.value for event in events],
        "time": as_times([event.time_s for event in events]),
        "topic": [event.topic for event in events],
        "item_id": [event.item_id for event in events],
        "request_id": [event.request_id for event in events],
        "user_id": [event.user_id for event in events],
        "cell": np.array([event.cell for event in events], np.int64),
        "position": np.array([event.position for event in events], np.int64),
        "figure_1": figures[:, 0].copy(),
        "figure_2": figures[:, 1].copy(),
        "starts": as_times([event.starts_s for event in events]),
        "due": as_times([event.due_s for event in events]),
        "arrived": as_times(arrivals_s),
        "sequence": np.array(sequences, np.int64),
    }
