"""What holds in each stretch of time. It is decided once, and stored before anyone is told."""

import threading
from bisect import bisect_right
from functools import lru_cache
from operator import attrgetter

import msgspec

from shunlu.incentives.subsidy.dictionary import SlotTable
from shunlu.incentives.subsidy.records import every_record, kind_of, record_of
from shunlu.store.records import Store

_DECISION, _TABLE = kind_of("decision"), kind_of("table")
_TABLES_IN_MEMORY = 256
_END = attrgetter("end_s")


class Decision(msgspec.Struct, frozen=True):
    start_s: int
    end_s: int
    dictionary: str = ""
    """Empty if none was in effect, and the answer was zero."""
    reserve: float = 0.0
    is_stopped: bool = False


class Decisions:
    """They never overlap. Each keeps its own table, and so needs its dictionary no longer."""

    def __init__(self, store: Store, now_s: float) -> None:
        self._store = store
        self._adding = threading.Lock()
        self._made: list[Decision] = []
        self.table = lru_cache(_TABLES_IN_MEMORY)(self._read_table)
        self.reload(now_s)

    def within(self, start_s: float, end_s: float) -> Decision | None:
        """The first that overlaps that time."""
        made = self._made
        at = bisect_right(made, start_s, key=_END)
        return made[at] if at < len(made) and made[at].start_s < end_s else None

    def add(self, decision: Decision, table: SlotTable | None, now_s: float) -> None:
        """Nothing changes if any of its time has been decided meanwhile."""
        id = str(decision.start_s)
        records = [record_of(_DECISION, id, decision, now_s)]
        records += [record_of(_TABLE, id, table, now_s)] if table else []
        with self._adding:
            if not self.within(decision.start_s, decision.end_s):
                self._store.write(records, now_s)
                # A new list, since readers take no lock.
                at = bisect_right(self._made, decision.start_s, key=_END)
                self._made = [*self._made[:at], decision, *self._made[at:]]

    def reload(self, now_s: float) -> None:
        """It also frees the memory of those that the store is about to forget."""
        with self._adding:
            records = every_record(self._store, _DECISION, now_s + 2 * 86_400)
            made = (msgspec.msgpack.decode(r.payload or b"", type=Decision) for r in records)
            self._made = sorted(made, key=_END)
            self.table.cache_clear()

    def _read_table(self, start_s: int) -> SlotTable:
        (record,) = self._store.read(_TABLE, [str(start_s)], now_s=0).values()
        return msgspec.msgpack.decode(record.payload or b"", type=SlotTable)
