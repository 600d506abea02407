"""A campaign's grants: as they are stored, and in memory at 24 bytes each."""

import struct
from bisect import bisect_right
from typing import NamedTuple

import msgspec

DIGEST_BYTES = 16
_COUPON_AND_TIME = struct.Struct("<II")


class GrantBatch(msgspec.Struct, frozen=True, array_like=True):
    """It holds the grants of one transaction."""

    grants: int
    forecast: float
    """This and the count above are the campaign's totals, with this batch."""
    at_s: int
    users: dict[str, bytes]
    """Each coupon has its users' digests, joined."""


class Grant(NamedTuple):
    coupon: str
    at_s: int


class Grants:
    """One thread adds. Others read without a lock, since every change is a single append."""

    def __init__(self) -> None:
        self._count = 0
        self._coupons: list[str] = []
        self._numbers: dict[str, int] = {}
        # A dict of users would take five times the memory. Ten million fill each bucket to 4 KB.
        self._buckets: dict[bytes, bytearray] = {}
        self._minutes_s: list[int] = []
        self._forecasts: list[float] = []

    def add(self, batch: GrantBatch) -> None:
        """Batches must come in order. One that was added before is ignored."""
        if batch.grants <= self._count:
            return
        for coupon, users in batch.users.items():
            if coupon not in self._numbers:
                self._numbers[coupon] = len(self._coupons)
                self._coupons.append(coupon)
            rest = _COUPON_AND_TIME.pack(self._numbers[coupon], batch.at_s)
            for at in range(0, len(users), DIGEST_BYTES):
                user = users[at : at + DIGEST_BYTES]
                self._buckets.setdefault(user[:2], bytearray()).extend(user + rest)
        self._count = batch.grants
        if self._minutes_s and batch.at_s < self._minutes_s[-1] + 60:
            self._forecasts[-1] = batch.forecast
        else:
            self._forecasts.append(batch.forecast)
            self._minutes_s.append(batch.at_s)

    def of(self, user: bytes) -> Grant | None:
        bucket = self._buckets.get(user[:2], b"")
        if (at := bucket.find(user)) < 0:
            return None
        start = at + DIGEST_BYTES
        number, at_s = _COUPON_AND_TIME.unpack(bucket[start : start + _COUPON_AND_TIME.size])
        return Grant(self._coupons[number], at_s)

    def forecast_until(self, time_s: float) -> float:
        """Returns the forecast spend of the grants that were made by then, to the minute."""
        at = bisect_right(self._minutes_s, time_s)
        return self._forecasts[at - 1] if at else 0.0
