"""Each user's coupon, as flat arrays of 18 bytes a user.

The key is the 128-bit BLAKE2 digest of a user's id, so collisions are infeasible, and ids of any
length take the same space.
"""

import struct
from bisect import bisect_left
from collections.abc import Sequence
from datetime import UTC, datetime
from enum import Enum, auto
from hashlib import blake2b

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.models.config import config_of
from shunlu.models.repository import Artifact, Manifest, Version

KIND = "coupons"
LAYOUT_VERSION = 1
MAX_COUPONS = 2**15 - 1
NONE, HELD_OUT = -1, -2
_LAST_TIME_S = datetime.max.replace(microsecond=0, tzinfo=UTC).timestamp()
_HALVES = struct.Struct("<QQ")


class Campaign(msgspec.Struct, frozen=True, kw_only=True):
    """These fields are stored as the manifest's parameters."""

    layout_version: int = LAYOUT_VERSION
    name: str
    starts_s: float
    ends_s: float
    coupons: list[str] = []
    face_values: list[float] = []
    budget: float | None = None

    def __str__(self) -> str:
        starts, ends = (datetime.fromtimestamp(s, UTC) for s in (self.starts_s, self.ends_s))
        return f"The campaign runs from {starts:%F %R} to {ends:%F %R} UTC."


class NoCoupon(Enum):
    NOT_CHOSEN = auto()
    UNKNOWN_USER = auto()
    NOT_STARTED = auto()
    EXPIRED = auto()


def dictionary_of(
    campaign: Campaign,
    user_ids: Sequence[str],
    coupons: NDArray[np.integer],
    redemption: NDArray[np.float64] | None = None,
) -> Artifact:
    """`coupons` has each user's index among the campaign's, NONE or HELD_OUT. No id may repeat.

    `redemption` has the probability that each user redeems.
    """
    if len(campaign.coupons) > MAX_COUPONS:
        message = f"has {len(campaign.coupons):,} kinds; the limit is {MAX_COUPONS:,}."
        raise InvalidInput("TOO_LARGE", message, "coupon")
    high, low = (
        np.fromiter(map(digest, user_ids), "S16", len(user_ids)).view("<u8").reshape(-1, 2).T
    )
    order = np.argsort(high)
    manifest = Manifest(
        kind=KIND,
        parameters=msgspec.to_builtins(campaign),
        data={"users": len(user_ids), "coupons_given": int((coupons >= 0).sum())},
    )
    arrays = {"high": high[order], "low": low[order], "coupon": coupons[order].astype(np.int16)}
    if redemption is not None:
        arrays["redemption"] = redemption[order].astype(np.float16)
    return Artifact(manifest, arrays=arrays)


class CouponDictionary:
    def __init__(self, version: Version) -> None:
        self.name = str(version)
        self.campaign = config_of(version, Campaign, LAYOUT_VERSION)
        if not all(0 <= s <= _LAST_TIME_S for s in (self.campaign.starts_s, self.campaign.ends_s)):
            raise InvalidInput(
                "BAD_MODEL", f"{version} cannot be read: its dates are out of range."
            )
        high, low, coupon = (version.arrays[name] for name in ("high", "low", "coupon"))
        if [each.dtype.name for each in (high, low, coupon)] != ["uint64", "uint64", "int16"]:
            raise ValueError("they are of the wrong types")
        if not high.shape == low.shape == coupon.shape == (len(high),):
            raise ValueError("they differ in length")
        if (high[1:] < high[:-1]).any() or coupon.max(initial=-1) >= len(self.campaign.coupons):
            raise ValueError("they are out of order, or name an unknown coupon")
        # Plain Python reads a memoryview sooner than NumPy starts a search.
        self._high, self._low, self._coupon = high.data, low.data, coupon.data

    def holdout_design(self) -> tuple[list[str], list[bool]]:
        """Returns the digests of the users whom a plan chose, and whether each is held out."""
        high, low, coupon = map(np.asarray, (self._high, self._low, self._coupon))
        halves = zip(high[coupon != NONE].tolist(), low[coupon != NONE].tolist(), strict=True)
        digests = [_HALVES.pack(*each).hex() for each in halves]
        return digests, (coupon[coupon != NONE] == HELD_OUT).tolist()

    def coupon_of(self, user_id: str, now_s: float) -> str | NoCoupon:
        if now_s < self.campaign.starts_s:
            return NoCoupon.NOT_STARTED
        if now_s >= self.campaign.ends_s:
            return NoCoupon.EXPIRED
        high, low = _HALVES.unpack(digest(user_id))
        at = bisect_left(self._high, high)
        while at < len(self._high) and self._high[at] == high:
            if self._low[at] == low:
                coupon = self._coupon[at]
                return self.campaign.coupons[coupon] if coupon >= 0 else NoCoupon.NOT_CHOSEN
            at += 1
        return NoCoupon.UNKNOWN_USER


def digest(user_id: str) -> bytes:
    return blake2b(user_id.encode(), digest_size=16).digest()
