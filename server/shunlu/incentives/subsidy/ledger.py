"""What has been paid out. Each order counts once, under the minute of its quote.

A campaign's spend is that of its minutes, so no promotion or roll-back can lose or reset it.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from shunlu.errors import InvalidInput
from shunlu.incentives.subsidy.dictionary import MAX_AMOUNT, Slots
from shunlu.incentives.subsidy.records import every_record, kind_of, record_of
from shunlu.limits import check_id
from shunlu.store.records import Record, Store

_REDEMPTION, _MINUTE = kind_of("redemption"), kind_of("minute")
_MICROS = 1_000_000


class Redemption(NamedTuple):
    order_id: str
    quote_time_s: float
    amount: float


class Spend(NamedTuple):
    """In millionths, so that sums are exact in any order."""

    micros: int = 0
    redemptions: int = 0

    @property
    def amount(self) -> float:
        return self.micros / _MICROS

    def left_of(self, budget: float) -> float:
        return (round(budget * _MICROS) - self.micros) / _MICROS

    def plus(self, other: "Spend") -> "Spend":
        return Spend(self.micros + other.micros, self.redemptions + other.redemptions)


def checked_redemption(order_id: str, quote_time_s: float, amount: float) -> Redemption:
    check_id(order_id, "order_id")
    if not 0 <= amount <= MAX_AMOUNT:
        raise InvalidInput("BAD_VALUE", f"{amount:g} is not from 0 to {MAX_AMOUNT:g}.", "amount")
    return Redemption(order_id, quote_time_s, amount)


class Ledger:
    def __init__(self, store: Store, now_s: float) -> None:
        self._store = store
        # Readers take only the second, and so never wait for the disk.
        self._writing, self._summing = threading.Lock(), threading.Lock()
        self._minutes: dict[int, Spend] = {}
        self._totals: dict[Slots, Spend] = {}
        self.reload(now_s)

    def spend(self, slots: Slots) -> Spend:
        with self._summing:
            if slots not in self._totals:
                inside = [spend for at_s, spend in self._minutes.items() if slots.covers(at_s)]
                self._totals[slots] = Spend(*map(sum, zip(*inside, strict=True)))
            return self._totals[slots]

    def record(self, redemptions: Sequence[Redemption], now_s: float) -> list[Redemption | None]:
        """For each, what its order had already redeemed, or None if it has been counted now."""
        with self._writing:
            while True:
                earlier, new = self._sift(redemptions, now_s)
                if not new or self._commit(new, now_s):
                    return earlier

    def _sift(
        self, redemptions: Sequence[Redemption], now_s: float
    ) -> tuple[list[Redemption | None], list[Redemption]]:
        stored = self._store.read(_REDEMPTION, [each.order_id for each in redemptions], now_s)
        known = {
            id: msgspec.msgpack.decode(record.payload or b"", type=Redemption)
            for id, record in stored.items()
        }
        earlier, new = [], []
        for each in redemptions:
            earlier.append(known.get(each.order_id))
            if each.order_id not in known:
                known[each.order_id] = each
                new.append(each)
        return earlier, new

    def _commit(self, new: Sequence[Redemption], now_s: float) -> bool:
        """The redemptions and their minutes' sums, in one transaction."""
        minutes = [int(each.quote_time_s // 60) * 60 for each in new]
        stored = self._store.read(_MINUTE, [str(at_s) for at_s in set(minutes)], now_s)
        sums = {int(id): _spend_in(record) for id, record in stored.items()}
        changes: list[tuple[Record | None, Record]] = []
        for at_s, each in zip(minutes, new, strict=True):
            sums[at_s] = sums.get(at_s, Spend()).plus(Spend(round(each.amount * _MICROS), 1))
            changes.append((None, record_of(_REDEMPTION, each.order_id, each, max(now_s, at_s))))
        for at_s, spend in sums.items():
            # As text, since a sum may outgrow MessagePack's integers.
            record = record_of(_MINUTE, str(at_s), list(map(str, spend)), max(now_s, at_s))
            changes.append((stored.get(record.id), record))
        if not self._store.write_if_unchanged(changes, now_s):
            return False
        self._remember(sums)
        return True

    def _remember(self, sums: dict[int, Spend]) -> None:
        with self._summing:
            for at_s, spend in sums.items():
                was = self._minutes.get(at_s, Spend())
                rise = Spend(spend.micros - was.micros, spend.redemptions - was.redemptions)
                self._minutes[at_s] = spend
                for slots, total in self._totals.items():
                    if slots.covers(at_s):
                        self._totals[slots] = total.plus(rise)

    def reload(self, now_s: float) -> None:
        """It also frees the memory of the minutes that the store has forgotten."""
        with self._writing:
            kept = {int(r.id): _spend_in(r) for r in every_record(self._store, _MINUTE, now_s)}
            with self._summing:
                self._minutes, self._totals = kept, {}


def _spend_in(record: Record) -> Spend:
    return Spend(*map(int, msgspec.msgpack.decode(record.payload or b"")))
