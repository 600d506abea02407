"""Quotes count against the budget at their expected cost, until redemptions say otherwise."""

import math
import threading
from collections import defaultdict
from typing import NamedTuple
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from shunlu.incentives.subsidy.dictionary import KEPT_S, Slots, SubsidyConfig
from shunlu.incentives.subsidy.ledger import BySlot
from shunlu.store.change_feed import Follower
from shunlu.store.collection import Collection
from shunlu.store.records import Record, Store

_FLUSH_EVERY_S = 5
# A slot with no report, where more top subsidies than this were due, is a gap in the reports.
_GAP_ORDERS = 5


class _Quoted(NamedTuple):
    cost: float = 0.0
    latest_s: int = 0


_QUOTED = Collection("subsidy_quoted_1", _Quoted)
_COMPLETE = Collection("subsidy_complete_1", int)


class QuotedCosts:
    """Each process sums its own quotes by slot, and stores its sums every few seconds."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._writer = uuid4().hex
        self._lock = threading.Lock()
        self._sums: dict[tuple[int, str], _Quoted] = defaultdict(_Quoted)
        self._by_slot: dict[Slots, BySlot] = {}
        self._unstored: set[int] = set()
        self._flushed_s = -math.inf
        self.complete_until_s = 0
        """The backend has said that it has sent the redemptions of all earlier quotes."""
        self.catch_up = Follower(store, [_QUOTED.kind, _COMPLETE.kind], self._apply).catch_up

    def add(self, slot_start_s: int, time_s: float, cost: float) -> None:
        with self._lock:
            was = self._sums[slot_start_s, self._writer]
            new = _Quoted(was.cost + cost, max(was.latest_s, int(time_s)))
            self._set(slot_start_s, self._writer, new)
            self._unstored.add(slot_start_s)

    def by_slot(self, slots: Slots) -> BySlot:
        with self._lock:
            if slots not in self._by_slot:
                self._by_slot[slots] = quoted = BySlot.zeros(slots)
                for cost, latest_s in self._sums.values():
                    quoted.add(slots, latest_s, cost)
            return self._by_slot[slots].copy()

    def is_due(self, now_s: float) -> bool:
        return abs(now_s - self._flushed_s) >= _FLUSH_EVERY_S

    def flush(self, now_s: float) -> None:
        """The sums are totals, so a write that fails is made good by the next."""
        with self._lock:
            sums = {start_s: self._sums[start_s, self._writer] for start_s in self._unstored}
        if not sums:
            return
        self._flushed_s = now_s
        records = [
            _QUOTED.record(f"{start_s}/{self._writer}", cost, max(now_s, start_s) + KEPT_S)
            for start_s, cost in sums.items()
        ]
        self._store.write(records, now_s)
        with self._lock:
            self._unstored -= {s for s, cost in sums.items() if self._sums[s, self._writer] == cost}

    def note_complete(self, until_s: float, now_s: float) -> None:
        if until_s > self.complete_until_s:
            # The time is the record's version, so it never goes back.
            whole_s = math.ceil(until_s)
            record = _COMPLETE.record("until", whole_s, now_s + KEPT_S, version=whole_s)
            self._store.write([record], now_s)
            self.catch_up(now_s)

    def purge(self, now_s: float) -> None:
        with self._lock:
            for key in [key for key in self._sums if key[0] + KEPT_S < now_s]:
                del self._sums[key]
            self._by_slot = {}

    def _apply(self, record: Record, now_s: float) -> None:
        if record.kind == _COMPLETE.kind:
            self.complete_until_s = _COMPLETE.decode(record)
            return
        start, _, writer = record.id.partition("/")
        if writer != self._writer and record.is_live(now_s):
            with self._lock:
                self._set(int(start), writer, _QUOTED.decode(record))

    def _set(self, start_s: int, writer: str, new: _Quoted) -> None:
        was, self._sums[start_s, writer] = self._sums[start_s, writer], new
        for slots, quoted in self._by_slot.items():
            quoted.add(slots, new.latest_s, new.cost - was.cost)


def unreported(
    terms: SubsidyConfig, quoted: BySlot, reported: BySlot, complete_until_s: float
) -> float:
    """Returns what counts against the budget besides the recorded redemptions.

    A slot's quotes are taken to be spread evenly from its start to the latest of them.
    """
    slots, costs, amounts = terms.slots, quoted.amounts, reported.amounts
    starts_s = slots.start_s + slots.length_s * np.arange(slots.count)
    spans_s = np.maximum(quoted.latest_s + 1 - starts_s, 1)

    def share_before(time_s: float) -> NDArray[np.float64]:
        return np.asarray(np.clip((time_s - starts_s) / spans_s, 0, 1))

    logged = min(terms.logged_slots, slots.count)
    only_logged = max(terms.logged_spend - amounts[:logged].sum(), 0)
    settled = share_before(max(complete_until_s, slots.start_of(logged)))
    is_gap = (reported.latest_s == 0) & (costs > _GAP_ORDERS * max(terms.amounts, default=0))
    heard = np.maximum(share_before(reported.latest_s.max() + 1) * ~is_gap, settled)
    return float(only_logged + costs @ (1 - heard))
