"""Each user's coupon, as flat arrays of 18 bytes a user, or 20 with redemption probabilities.

The key is the 128-bit BLAKE2 digest of a user's id, so collisions are infeasible, and ids of any
length take the same space.
"""

import re
import struct
from bisect import bisect_left
from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any, NamedTuple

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
_WHOLE_FLOAT = re.compile(r"-?\d+\.0+|-?\d\.\d+[eE]\+\d\d")
_SAMPLED_IDS = 10_000
# A margin to the 90th percentile leaves alone a plan whose budget is its 95th.
MARGIN_DEVIATIONS = 1.28
# Probabilities are stored in 16 bits, with up to this relative error.
_PRECISION = 1e-3


class Campaign(msgspec.Struct, frozen=True, kw_only=True):
    """These fields are stored as the manifest's parameters."""

    layout_version: int = LAYOUT_VERSION
    name: str
    starts_s: float
    ends_s: float
    coupons: list[str] = []
    face_values: list[float] = []
    budget: float | None = None
    closes: str = ""
    """A version that `coupons end` made has the key of the campaign that it ends."""
    newer: list[str] = []
    """Such a version also has the keys of the campaigns that were newer than that one."""

    @classmethod
    def of(cls, version: Version) -> "Campaign":
        campaign = config_of(version, cls, LAYOUT_VERSION)
        faces, budget = campaign.face_values, campaign.budget
        if not all(0 <= s <= _LAST_TIME_S for s in (campaign.starts_s, campaign.ends_s)):
            fault = "its dates are out of range"
        elif (faces or budget is not None) and len(faces) != len(campaign.coupons):
            fault = "a coupon has no face value"
        elif not all(amount >= 0 for amount in (*faces, budget or 0)):
            fault = "an amount is negative"
        else:
            return campaign
        raise InvalidInput("BAD_MODEL", f"{version} cannot be read: {fault}.")

    @property
    def dates(self) -> str:
        starts, ends = (datetime.fromtimestamp(s, UTC) for s in (self.starts_s, self.ends_s))
        return f"from {starts:%F %R} to {ends:%F %R} UTC"

    def key(self, version: str) -> str:
        """Versions share their grants by this key. Each one without a name stands alone."""
        return self.closes or (f"name {self.name}" if self.name else f"{version} {self.starts_s}")

    def overlap_s(self, starts_s: float, ends_s: float) -> float:
        return min(self.ends_s, ends_s) - max(self.starts_s, starts_s)

    def is_replan_of(self, starts_s: float, ends_s: float) -> bool:
        """A version that starts later and lies mostly after those dates is a new campaign."""
        return self.starts_s <= starts_s or (self.starts_s + self.ends_s) / 2 <= ends_s

    def __str__(self) -> str:
        return f"The campaign runs {self.dates}."


class Offer(NamedTuple):
    """It is a user's coupon in a plan. Where the plan does not say, it is surely redeemed."""

    coupon: str
    face_value: float
    redemption: float


def check_ids(user_ids: Sequence[str]) -> None:
    """Refuses ids that were written as floats. A few such ids among others are real ones."""
    sample = user_ids[:: len(user_ids) // _SAMPLED_IDS + 1]
    floats = [id for id in sample if _WHOLE_FLOAT.fullmatch(id)]
    has_fractions = any(re.fullmatch(r"\d+\.\d*[1-9]", id) for id in sample)
    if 2 * len(floats) > len(sample) and not has_fractions:
        message = (
            f"ids such as {floats[0]!r} are floats, as pandas writes integers after a join that "
            "leaves a blank. GetCoupons compares ids as text, so it would find none of them. "
            'Write them as integers, as with .astype("Int64"), or read them as text.'
        )
        raise InvalidInput("FLOAT_IDS", message, "user_id")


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
    check_ids(user_ids)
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
        self.campaign = Campaign.of(version)
        self.key = self.campaign.key(self.name)
        high, low, coupon = (version.arrays[name] for name in ("high", "low", "coupon"))
        if [each.dtype.name for each in (high, low, coupon)] != ["uint64", "uint64", "int16"]:
            raise ValueError("they are of the wrong types")
        if not high.shape == low.shape == coupon.shape == (len(high),):
            raise ValueError("they differ in length")
        if (high[1:] < high[:-1]).any() or coupon.max(initial=-1) >= len(self.campaign.coupons):
            raise ValueError("they are out of order, or name an unknown coupon")
        self._redemption = rates = version.arrays.get("redemption")
        if rates is not None and (
            rates.shape != high.shape or not ((rates >= 0) & (rates <= 1)).all()
        ):
            raise ValueError("a user has no probability of redemption")
        self.deviations = _margin(self.campaign, coupon, rates)
        """The spend's projections add this many standard deviations."""
        # Plain Python reads a memoryview sooner than NumPy starts a search.
        self._high, self._low, self._coupon = high.data, low.data, coupon.data

    def holdout_design(self) -> tuple[list[str], list[bool]]:
        """Returns the digests of the users whom a plan chose, and whether each is held out."""
        high, low, coupon = map(np.asarray, (self._high, self._low, self._coupon))
        halves = zip(high[coupon != NONE].tolist(), low[coupon != NONE].tolist(), strict=True)
        digests = [_HALVES.pack(*each).hex() for each in halves]
        return digests, (coupon[coupon != NONE] == HELD_OUT).tolist()

    def offer_to(self, user: bytes) -> Offer | int | None:
        """Takes a digest. It returns NONE or HELD_OUT for no coupon, and None for a stranger."""
        high, low = _HALVES.unpack(user)
        at = bisect_left(self._high, high)
        while at < len(self._high) and self._high[at] == high:
            if self._low[at] == low:
                return self._offer(at) if self._coupon[at] >= 0 else self._coupon[at]
            at += 1
        return None

    def _offer(self, at: int) -> Offer:
        coupon, faces = self._coupon[at], self.campaign.face_values
        redemption = 1.0 if self._redemption is None else self._redemption.item(at)
        return Offer(self.campaign.coupons[coupon], faces[coupon] if faces else 0.0, redemption)


def _margin(campaign: Campaign, coupons: NDArray[np.int16], rates: NDArray[Any] | None) -> float:
    """A plan that keeps to its budget on average is asked for no more margin than it has."""
    if campaign.budget is None or rates is None:
        return MARGIN_DEVIATIONS
    faces = np.take(campaign.face_values, coupons[coupons >= 0])
    costs = faces * rates[coupons >= 0]
    slack, deviation = campaign.budget - costs.sum(), np.sqrt(costs @ (faces - costs))
    if slack < -_PRECISION * campaign.budget or not deviation:
        return MARGIN_DEVIATIONS
    return min(float(slack / deviation), MARGIN_DEVIATIONS)


def digest(user_id: str) -> bytes:
    return blake2b(user_id.encode(), digest_size=16).digest()
