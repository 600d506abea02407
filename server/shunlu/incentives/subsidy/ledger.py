"""The ledger of redemptions. Each order counts once, under the minute of its quote.

A campaign's spend is the sum of its minutes, so no promotion or roll-back can lose or reset it.
"""

import itertools
import threading
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.incentives.subsidy.dictionary import KEPT_S, Slots
from shunlu.store.change_feed import Follower, until_unchanged
from shunlu.store.collection import Collection
from shunlu.store.records import Record, Store

_MICROS = 1_000_000


class Redemption(NamedTuple):
    order_id: str
    quote_time_s: float
    amount: float


class Spend(NamedTuple):
    """The amount is in millionths, so that sums are exact in any order."""

    micros: int = 0
    redemptions: int = 0

    @property
    def amount(self) -> float:
        return self.micros / _MICROS

    def left_of(self, budget: float) -> float:
        return (round(budget * _MICROS) - self.micros) / _MICROS

    def plus(self, other: "Spend") -> "Spend":
        return Spend(self.micros + other.micros, self.redemptions + other.redemptions)


class BySlot(NamedTuple):
    """It holds a sum for each slot of a campaign, and the time of the latest quote in that sum."""

    amounts: NDArray[np.float64]
    latest_s: NDArray[np.float64]

    @classmethod
    def zeros(cls, slots: Slots) -> "BySlot":
        return cls(*np.zeros((2, slots.count)))

    def copy(self) -> "BySlot":
        return BySlot(*np.array(self))

    def add(self, slots: Slots, time_s: int, amount: float) -> None:
        if slots.covers(time_s):
            slot = slots.index(time_s)
            self.amounts[slot] += amount
            self.latest_s[slot] = max(self.latest_s[slot], time_s)


class _MinuteShard(NamedTuple):
    """It holds one shard of one minute's spend."""

    minute_s: int
    spend: Spend
    expires_s: float


_REDEMPTIONS = Collection("subsidy_redemption_1", Redemption)
_MINUTES = Collection("subsidy_minute_1", list[str])


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store
        # Readers take only `_summing`, and so never wait for the disk.
        self._writing, self._summing = threading.Lock(), threading.Lock()
        self._sums: dict[str, _MinuteShard] = {}
        self._totals: dict[Slots, Spend] = {}
        self._by_slot: dict[Slots, BySlot] = {}
        self.catch_up = Follower(store, [_MINUTES.kind], self._apply).catch_up

    def spend(self, slots: Slots) -> Spend:
        with self._summing:
            if slots not in self._totals:
                inside = [each.spend for each in self._sums.values() if slots.covers(each.minute_s)]
                self._totals[slots] = reduce(Spend.plus, inside, Spend())
            return self._totals[slots]

    def by_slot(self, slots: Slots) -> BySlot:
        """A redemption's quote counts as made at the end of its minute."""
        with self._summing:
            if slots not in self._by_slot:
                self._by_slot[slots] = reported = BySlot.zeros(slots)
                for each in self._sums.values():
                    reported.add(slots, each.minute_s + 59, each.spend.amount)
            return self._by_slot[slots].copy()

    def record(self, redemptions: Sequence[Redemption], now_s: float) -> list[Redemption | None]:
        """Returns each order's earlier redemption, or None if it is counted now."""
        # All writers hit the same few minutes. The loser of a race retries on another shard, so
        # that a stream of small batches cannot starve a large one.
        shards = itertools.count()

        def attempt() -> list[Redemption | None] | None:
            earlier, new = self._deduplicate(redemptions, now_s)
            return earlier if not new or self._commit(new, next(shards), now_s) else None

        with self._writing:
            earlier = until_unchanged(attempt)
        self.catch_up(now_s)
        return earlier

    def purge(self, now_s: float) -> None:
        with self._summing:
            self._sums = {id: each for id, each in self._sums.items() if each.expires_s >= now_s}
            self._totals, self._by_slot = {}, {}

    def _deduplicate(
        self, redemptions: Sequence[Redemption], now_s: float
    ) -> tuple[list[Redemption | None], list[Redemption]]:
        stored = self._store.read(_REDEMPTIONS.kind, [each.order_id for each in redemptions], now_s)
        known = {id: _REDEMPTIONS.decode(record) for id, record in stored.items()}
        earlier, new = [], []
        for each in redemptions:
            earlier.append(known.get(each.order_id))
            if each.order_id not in known:
                known[each.order_id] = each
                new.append(each)
        return earlier, new

    def _commit(self, new: Sequence[Redemption], shard: int, now_s: float) -> bool:
        """Writes the redemptions and their minutes' sums in one transaction."""
        changes: list[tuple[Record | None, Record]] = []
        increments: dict[int, Spend] = {}
        for each in new:
            at_s = int(each.quote_time_s // 60) * 60
            increments[at_s] = increments.get(at_s, Spend()).plus(
                Spend(round(each.amount * _MICROS), 1)
            )
            changes.append(
                (None, _REDEMPTIONS.record(each.order_id, each, max(now_s, at_s) + KEPT_S))
            )
        ids = [f"{at_s}/{shard}" for at_s in increments]
        stored = self._store.read(_MINUTES.kind, ids, now_s)
        for id, (at_s, increment) in zip(ids, increments.items(), strict=True):
            spend = _decode_shard(stored[id]).spend.plus(increment) if id in stored else increment
            # As text, since a sum may outgrow MessagePack's integers.
            record = _MINUTES.record(id, list(map(str, spend)), max(now_s, at_s) + KEPT_S)
            changes.append((stored.get(id), record))
        return self._store.write_if_unchanged(changes, now_s)

    def _apply(self, record: Record, now_s: float) -> None:
        if not record.is_live(now_s):
            return
        new = _decode_shard(record)
        with self._summing:
            was = self._sums[record.id].spend if record.id in self._sums else Spend()
            increment = Spend(
                new.spend.micros - was.micros, new.spend.redemptions - was.redemptions
            )
            self._sums[record.id] = new
            for slots, total in self._totals.items():
                if slots.covers(new.minute_s):
                    self._totals[slots] = total.plus(increment)
            for slots, reported in self._by_slot.items():
                reported.add(slots, new.minute_s + 59, increment.amount)


def _decode_shard(record: Record) -> _MinuteShard:
    spend = Spend(*map(int, _MINUTES.decode(record)))
    return _MinuteShard(int(record.id.partition("/")[0]), spend, record.expires_s)
