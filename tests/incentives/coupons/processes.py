"""Small campaigns, and processes that serve them from one store."""

import numpy as np

from shunlu.experiments.running import Experiments
from shunlu.incentives.coupons.answers import Coupons
from shunlu.incentives.coupons.dictionary import (
    HELD_OUT,
    KIND,
    NONE,
    Campaign,
    CouponDictionary,
    dictionary_of,
)
from shunlu.incentives.coupons.redemptions import CouponRedemption
from shunlu.models.live import ModelSnapshot
from shunlu.models.repository import Version
from shunlu.platform import Platform

DAY_S = 86_400
_CODES = {"two": 0, "five": 1, "": NONE, "held": HELD_OUT}


def campaign(name, plan, *, number=1, budget=None, redemption=1.0, starts_s=0, ends_s=7 * DAY_S):
    """`plan` gives each user the coupon two or five, nothing, or the holdout."""
    terms = Campaign(
        name=name,
        starts_s=starts_s,
        ends_s=ends_s,
        coupons=["two", "five"],
        face_values=[2, 5],
        budget=budget,
    )
    coupons = np.array([_CODES[each] for each in plan.values()])
    manifest, _, arrays = dictionary_of(terms, list(plan), coupons, np.full(len(plan), redemption))
    return CouponDictionary(Version(KIND, number, manifest, b"", arrays))


class Process:
    """It hears of other processes only when it writes, or is told to."""

    def __init__(self, store, *live, now_s=0):
        self.store, self.live = store, live
        platform = Platform(store, Experiments(store, now_s), self._models, lambda: None)
        self.coupons = Coupons(platform, now_s)

    def ask(self, *user_ids, now_s=0):
        answers = self.coupons.answer(user_ids, now_s).by_user
        return [getattr(each.coupon, "name", each.coupon) for each in answers]

    def redeem(self, *sent, now_s=0):
        results = self.coupons.redeem([CouponRedemption(*each) for each in sent], now_s)
        return [getattr(each, "reason", each) for each in results]

    def totals(self, now_s=0):
        self.coupons.catch_up(now_s)
        accounts = (each.account for each in self.coupons.statuses(now_s))
        return [(each.granted.grants, each.spent) for each in accounts]

    def before_next_commit(self, rival):
        """So the rival wins a race: after this process has decided, and before it commits."""

        def commit(*args):
            del self.store.commit
            rival()
            return self.store.commit(*args)

        self.store.commit = commit

    def _models(self):
        return ModelSnapshot({KIND: self.live[0]}, beside={KIND: self.live[1:]})
