"""Redemptions of coupons. Each order counts once, in the account of the campaign that pays."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from shunlu.errors import InvalidInput, NotFound, ShunluError
from shunlu.incentives.coupons.accounts import LATE_S, Accounts, Changes, OpenAccount
from shunlu.incentives.coupons.dictionary import CouponDictionary, digest
from shunlu.incentives.coupons.grants import Grant
from shunlu.incentives.coupons.liability import rounded_delay_s
from shunlu.incentives.subsidy.dictionary import KEPT_S
from shunlu.store.collection import Collection


class CouponRedemption(NamedTuple):
    order_id: str
    amount: float
    user_id: str = ""
    campaign: str = ""
    coupon: str = ""


class Counted(NamedTuple):
    is_new: bool
    lacks_grant: bool = False


class _Stored(NamedTuple):
    campaign: str
    amount: float


_REDEMPTIONS = Collection("coupon_redemption_1", _Stored)


def record(
    accounts: Accounts,
    live: Sequence[CouponDictionary],
    redemptions: Sequence[CouponRedemption],
    now_s: float,
) -> list[Counted | ShunluError]:
    def decide(some: Sequence[CouponRedemption], changes: Changes) -> list[Counted | ShunluError]:
        stored = accounts.store.read(_REDEMPTIONS.kind, [each.order_id for each in some], now_s)
        known = {id: _REDEMPTIONS.decode(each) for id, each in stored.items()}
        unopened = [OpenAccount.new(each, now_s) for each in live if not accounts.of(each, now_s)]
        payers = [
            each
            for each in (*accounts.open.values(), *unopened)
            if now_s <= each.account.ends_s + LATE_S
        ]
        added: dict[str, list[tuple[int, float]]] = {}

        def count(sent: CouponRedemption) -> Counted | ShunluError:
            if earlier := known.get(sent.order_id):
                return _repeated(sent, earlier)
            if not (found := _payer(sent, payers, now_s)):
                return _no_payer(sent)
            payer, grant = found
            known[sent.order_id] = new = _Stored(payer.account.name, sent.amount)
            changes.read[_REDEMPTIONS.kind, sent.order_id] = 0
            changes.records.append(_REDEMPTIONS.record(sent.order_id, new, now_s + KEPT_S))
            delay_s = rounded_delay_s(now_s - grant.at_s) if grant else 0
            added.setdefault(payer.id, []).append((delay_s, sent.amount))
            return Counted(is_new=True, lacks_grant=bool(sent.user_id) and not grant)

        results = [count(each) for each in some]
        for payer in (each for each in payers if each.id in added):
            sums = dict(payer.account.redeemed_by_delay)
            for delay_s, amount in added[payer.id]:
                sums[delay_s] = round(sums.get(delay_s, 0) + amount, 6)
            total = payer.account.redemptions + len(added[payer.id])
            changes.put(payer, replace(payer.account, redemptions=total, redeemed_by_delay=sums))
        return results

    return accounts.change(redemptions, decide, now_s)


def _payer(
    sent: CouponRedemption, accounts: Sequence[OpenAccount], now_s: float
) -> tuple[OpenAccount, Grant | None] | None:
    """A campaign that is named pays even without a grant, since the money is gone."""
    named = [each for each in accounts if sent.campaign in ("", each.account.name)]
    user = digest(sent.user_id)
    grants = [
        (each, grant)
        for each in named
        if (grant := each.grants.of(user)) and sent.coupon in ("", grant.coupon)
    ]
    if grants:
        return max(grants, key=lambda found: found[1].at_s)
    if not (sent.campaign and named):
        return None
    return max(named, key=lambda x: (x.account.starts_s <= now_s, x.account.starts_s)), None


def _repeated(sent: CouponRedemption, earlier: _Stored) -> Counted | InvalidInput:
    if sent.amount == earlier.amount and sent.campaign in ("", earlier.campaign):
        return Counted(is_new=False)
    payer = f" of {earlier.campaign!r}" if earlier.campaign else ""
    message = f"this order has already redeemed a coupon{payer} for {earlier.amount:g}."
    return InvalidInput("ALREADY_REDEEMED", f"{message} That stands.", "order_id")


def _no_payer(sent: CouponRedemption) -> NotFound:
    if sent.campaign:
        return NotFound("UNKNOWN_CAMPAIGN", "is not live, and has not ended lately.", "campaign")
    return NotFound("NOT_GRANTED", "has no such coupon. Name the `campaign` that pays.", "user_id")
