"""The decision for each slot of time, which is made once and stored before any quote uses it."""

import threading
from bisect import bisect_left, bisect_right
from functools import lru_cache
from operator import attrgetter

import msgspec

from shunlu.incentives.subsidy.dictionary import KEPT_S, SlotTable
from shunlu.store.change_feed import Follower, until_unchanged
from shunlu.store.collection import Collection
from shunlu.store.records import Record, Store
from shunlu.units import DAY_S

_TABLES_IN_MEMORY = 256
# A process holds an expired decision until its next purge, and may still read its table.
_TABLE_OUTLASTS_S = 2 * DAY_S
_START, _END = attrgetter("start_s"), attrgetter("end_s")


class Decision(msgspec.Struct, frozen=True):
    start_s: int
    end_s: int
    dictionary: str = ""
    """It is empty if no dictionary was in effect, and the quote was zero."""
    reserve: float = 0.0
    is_stopped: bool = False


_DECISIONS = Collection("subsidy_decision_1", Decision)
_TABLES = Collection("subsidy_table_1", SlotTable)
_LATEST = Collection("subsidy_latest_1", str)


class Decisions:
    """Decisions never overlap. Each stores its own table, and so outlives its dictionary."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._listing = threading.Lock()
        self._made: list[Decision] = []
        self._expiries_s: dict[int, float] = {}
        self.table = lru_cache(_TABLES_IN_MEMORY)(self._read_table)
        self.catch_up = Follower(store, [_DECISIONS.kind], self._apply).catch_up

    def within(self, start_s: float, end_s: float) -> Decision | None:
        """Returns the first decision that overlaps that period."""
        with self._listing:
            made = self._made
            at = bisect_right(made, start_s, key=_END)
            return made[at] if at < len(made) and made[at].start_s < end_s else None

    def add(self, decision: Decision, table: SlotTable | None, now_s: float) -> None:
        """Nothing changes if any process has decided any of its time meanwhile."""
        id, later_s = str(decision.start_s), now_s + _TABLE_OUTLASTS_S
        # Overlapping decisions may differ in id. Both rewrite "latest", so only one commits.
        records = [
            _LATEST.record("latest", id, now_s + KEPT_S),
            _DECISIONS.record(id, decision, now_s + KEPT_S),
        ]
        records += [_TABLES.record(id, table, later_s + KEPT_S)] if table else []

        def attempt() -> bool | None:
            changes = [(self._store.read(r.kind, [r.id], now_s).get(r.id), r) for r in records]
            self.catch_up(now_s)
            is_taken = self.within(decision.start_s, decision.end_s) is not None
            return is_taken or self._store.write_if_unchanged(changes, now_s) or None

        until_unchanged(attempt)
        self.catch_up(now_s)

    def purge(self, now_s: float) -> None:
        with self._listing:
            self._expiries_s = {k: at_s for k, at_s in self._expiries_s.items() if at_s >= now_s}
            self._made = [each for each in self._made if each.start_s in self._expiries_s]
        self.table.cache_clear()

    def _apply(self, record: Record, now_s: float) -> None:
        if not record.is_live(now_s):
            return
        decision = _DECISIONS.decode(record)
        with self._listing:
            # Any decision that this one overlaps has expired.
            first = bisect_right(self._made, decision.start_s, key=_END)
            last = bisect_left(self._made, decision.end_s, key=_START)
            self._made[first:last] = [decision]
            self._expiries_s[decision.start_s] = record.expires_s

    def _read_table(self, decision: Decision) -> SlotTable:
        (record,) = self._store.read(_TABLES.kind, [str(decision.start_s)], now_s=0).values()
        return _TABLES.decode(record)
