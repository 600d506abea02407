"""Each user's coupon among the live campaigns. A first grant is stored before it is answered."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from shunlu.errors import Exhausted, ShunluError, Unavailable
from shunlu.incentives.coupons import redemptions
from shunlu.incentives.coupons.accounts import Account, Accounts, Changes, OpenAccount
from shunlu.incentives.coupons.dictionary import HELD_OUT, KIND, CouponDictionary, Offer, digest
from shunlu.incentives.coupons.grants import GrantBatch
from shunlu.incentives.coupons.live_campaigns import by_precedence
from shunlu.platform import Domain, Platform
from shunlu.store.records import REPLACED

# A user who gets nothing is told why in this order: by whether the campaign knows them, and then by
# whether it is within its dates.
_KNOWN, _KNOWN_OUTSIDE, _UNKNOWN, _OUTSIDE = range(4)


class NoCoupon(Enum):
    NOT_CHOSEN = auto()
    NOT_STARTED = auto()
    EXPIRED = auto()
    UNKNOWN_USER = auto()
    NO_CAMPAIGN = auto()
    BUDGET_STOP = auto()
    NOT_RECORDED = auto()


class Held(NamedTuple):
    coupon: str
    dictionary: CouponDictionary


class Answer(NamedTuple):
    coupon: str | NoCoupon
    dictionary: CouponDictionary | None
    earlier: Sequence[Held] = ()
    is_provisional: bool = False


class Answers(NamedTuple):
    by_user: list[Answer]
    newest: CouponDictionary | None
    fallback: str = ""


class CampaignStatus(NamedTuple):
    dictionary: CouponDictionary
    account: Account
    liability: float
    is_stopped: bool


class _Wanted(NamedTuple):
    """A campaign would give this user a first coupon."""

    user: bytes
    offer: Offer
    dictionary: CouponDictionary


_Live = Sequence[tuple[CouponDictionary, OpenAccount | None]]


class Coupons(Domain):
    def __init__(self, platform: Platform, now_s: float) -> None:
        self._models = platform.models
        self._accounts = Accounts(platform.store)
        self._dated: list[tuple[str, str]] = []
        self.catch_up(now_s)

    def catch_up(self, now_s: float) -> None:
        self._accounts.catch_up(now_s)

    def promoted(self) -> list[CouponDictionary]:
        found = self._models().find_all(KIND, CouponDictionary)
        return [found[at] for at in by_precedence([(each.key, each.campaign) for each in found])]

    def answer(
        self,
        user_ids: Sequence[str],
        now_s: float,
        before_writing: Callable[[], None] = lambda: None,
    ) -> Answers:
        """It uses the store only for first grants, and calls `before_writing` ahead of that."""
        promoted = self.promoted()
        if not promoted:
            return Answers([Answer(NoCoupon.NO_CAMPAIGN, None)] * len(user_ids), None)
        live = [(each, self._accounts.of(each, now_s)) for each in promoted]
        found = {id: _look_up(digest(id), live, now_s) for id in user_ids}
        wanted = [each for each, _ in found.values() if isinstance(each, _Wanted)]
        given, fallback = self._grant(wanted, now_s, before_writing) if wanted else ({}, "")
        answers = {
            id: _with_held(given[each.user] if isinstance(each, _Wanted) else each, held)
            for id, (each, held) in found.items()
        }
        newest = next((each for each in promoted if now_s < each.campaign.ends_s), promoted[0])
        return Answers([answers[id] for id in user_ids], newest, fallback)

    def redeem(
        self, sent: Sequence[redemptions.CouponRedemption], now_s: float
    ) -> list[redemptions.Counted | ShunluError]:
        return redemptions.record(self._accounts, self.promoted(), sent, now_s)

    def statuses(self, now_s: float) -> list[CampaignStatus]:
        statuses = []
        for dictionary in self.promoted():
            opened = self._account(dictionary, now_s)
            projection, campaign = opened.projection(dictionary, now_s), dictionary.campaign
            liability, granted = projection.liability, opened.account.granted
            usual = Offer("", min(campaign.face_values, default=0), 1)
            if granted.face_value:
                face_value = granted.face_value / granted.grants
                usual = Offer("", face_value, granted.mean / granted.face_value)
            is_stopped = not projection.grant(usual, campaign.budget)
            statuses.append(CampaignStatus(dictionary, opened.account, liability, is_stopped))
        return statuses

    def maintain(self, now_s: float) -> None:
        """Gives each account the dates of its promoted version, and frees those that are over."""
        self._accounts.purge(now_s)
        found = [(each, self._accounts.of(each, now_s)) for each in self.promoted()]
        # Only on a change, so that replicas which disagree do not undo each other for ever.
        if (dated := [(each.name, opened.id) for each, opened in found if opened]) == self._dated:
            return

        def redate(some: Sequence[CouponDictionary], changes: Changes) -> list[None]:
            for each in some:
                if opened := self._accounts.of(each, now_s):
                    account = opened.account.dated(each.campaign.starts_s, each.campaign.ends_s)
                    if account != opened.account:
                        changes.put(opened, account)
            return [None] * len(some)

        with suppress(Exhausted):
            self._accounts.change([each for each, _ in found], redate, now_s)
            self._dated = dated

    def _account(self, dictionary: CouponDictionary, now_s: float) -> OpenAccount:
        return self._accounts.of(dictionary, now_s) or OpenAccount.new(dictionary, now_s)

    def _grant(
        self, wanted: Sequence[_Wanted], now_s: float, before_writing: Callable[[], None]
    ) -> tuple[dict[bytes, Answer], str]:
        users, fallback = [each.user for each in wanted], ""
        if self._is_any_covered(wanted, now_s):
            before_writing()
            try:
                answers = self._accounts.change(wanted, partial(self._decide, now_s), now_s)
                return dict(zip(users, answers, strict=True)), ""
            except (Exhausted, Unavailable) as error:
                if error.reason == REPLACED:
                    raise
                fallback = error.reason
        accounts = {each: self._account(each, now_s) for each in {w.dictionary for w in wanted}}
        answers = [_unwritten(each, accounts[each.dictionary], fallback) for each in wanted]
        return dict(zip(users, answers, strict=True)), fallback

    def _is_any_covered(self, wanted: Sequence[_Wanted], now_s: float) -> bool:
        dictionaries = {each.dictionary for each in wanted}
        projections = {d: self._account(d, now_s).projection(d, now_s) for d in dictionaries}
        return any(projections[d].grant(offer, d.campaign.budget) for _, offer, d in wanted)

    def _decide(self, now_s: float, wanted: Sequence[_Wanted], changes: Changes) -> list[Answer]:
        answers: dict[bytes, Answer] = {}
        for dictionary in {each.dictionary for each in wanted}:
            opened, campaign = self._account(dictionary, now_s), dictionary.campaign
            projection = opened.projection(dictionary, now_s)
            new: dict[str, list[bytes]] = {}
            for user, offer, _ in (each for each in wanted if each.dictionary is dictionary):
                if grant := opened.grants.of(user):
                    answers[user] = Answer(grant.coupon, dictionary)
                elif projection.grant(offer, campaign.budget):
                    new.setdefault(offer.coupon, []).append(user)
                    answers[user] = Answer(offer.coupon, dictionary)
                else:
                    answers[user] = Answer(NoCoupon.BUDGET_STOP, dictionary)
            if new:
                account, granted = opened.account, projection.granted
                users = {coupon: b"".join(digests) for coupon, digests in new.items()}
                latest = [
                    *account.latest,
                    GrantBatch(granted.grants, granted.mean, int(now_s), users),
                ]
                account = account.dated(campaign.starts_s, max(account.ends_s, campaign.ends_s))
                changes.put(opened, replace(account, granted=granted, latest=latest))
        return [answers[each.user] for each in wanted]


def _look_up(user: bytes, live: _Live, now_s: float) -> tuple[Answer | _Wanted, list[Held]]:
    """Returns what the newest campaign that chose the user says, and the user's other grants.

    A holdout counts as chosen: an older campaign's coupon would spoil the comparison.
    """
    decided: Answer | _Wanted | None = None
    held, reasons = [], []
    for dictionary, opened in live:
        campaign, grant = dictionary.campaign, opened.grants.of(user) if opened else None
        if grant and now_s < campaign.ends_s:
            if decided:
                held.append(Held(grant.coupon, dictionary))
            decided = decided or Answer(grant.coupon, dictionary)
        elif not decided:
            offer = dictionary.offer_to(user)
            is_known = offer is not None or grant is not None
            if not campaign.starts_s <= now_s < campaign.ends_s:
                why = NoCoupon.EXPIRED if now_s >= campaign.ends_s else NoCoupon.NOT_STARTED
                reasons.append((_KNOWN_OUTSIDE if is_known else _OUTSIDE, Answer(why, dictionary)))
            elif isinstance(offer, Offer):
                decided = _Wanted(user, offer, dictionary)
            elif offer == HELD_OUT:
                decided = Answer(NoCoupon.NOT_CHOSEN, dictionary)
            elif is_known:
                reasons.append((_KNOWN, Answer(NoCoupon.NOT_CHOSEN, dictionary)))
            else:
                reasons.append((_UNKNOWN, Answer(NoCoupon.UNKNOWN_USER, None)))
    return decided or min(reasons, key=itemgetter(0))[1], held


def _unwritten(wanted: _Wanted, opened: OpenAccount, fallback: str) -> Answer:
    """Money under a budget is promised only by a grant that every process and restart will see."""
    user, offer, dictionary = wanted
    if grant := opened.grants.of(user):
        return Answer(grant.coupon, dictionary)
    if dictionary.campaign.budget is None:
        return Answer(offer.coupon, dictionary, is_provisional=True)
    return Answer(NoCoupon.NOT_RECORDED if fallback else NoCoupon.BUDGET_STOP, dictionary)


def _with_held(answer: Answer, held: Sequence[Held]) -> Answer:
    if not held:
        return answer
    if isinstance(answer.coupon, str):
        return answer._replace(earlier=held)
    return Answer(*held[0], held[1:])
