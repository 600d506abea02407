"""Builds point-in-time profiles of merchants, places and customers."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from math import isnan, nan

import numpy as np

from shunlu.eta.cells import area_of
from shunlu.eta.features import customer_keys, merchant_keys, pickup_keys
from shunlu.eta.orders import DeliveryOrder
from shunlu.features.profiles import Profiles, user_keys

# A profile's prior is its peers' mean, with the weight of this many orders.
PRIOR_ORDERS, PRIOR_WAITS = 10, 5


@dataclass(slots=True)
class _Sums:
    counts: list[int]
    totals: list[float]
    """These are the sums of each span's slowness, and then of the wait in seconds."""
    orders: int = 0
    peers: str = ""
    code: float = nan
    lat: float = nan
    lng: float = nan


class ProfileBuilder:
    """Shrinkage is hierarchical: a merchant's means shrink towards those of its area and goods
    type, which shrink towards those of the goods type, and then towards the global means.
    """

    def __init__(self, span_count: int) -> None:
        self._priors = [*[PRIOR_ORDERS] * span_count, PRIOR_WAITS]
        width = len(self._priors)
        self._sums = defaultdict[str, _Sums](lambda: _Sums([0] * width, [0.0] * width))
        self._means: dict[str, list[float]] = {}
        self._merchants = 0

    def add(self, order: DeliveryOrder, slowness: list[float], wait_s: float) -> None:
        area = area_of(order.pickup)
        hierarchy = merchant_keys(order.merchant_id, order.city_id, order.goods_type, area)
        peers = dict(pairwise(hierarchy))
        values = [(at, each) for at, each in enumerate([*slowness, wait_s]) if not isnan(each)]
        keys = *hierarchy, *pickup_keys(order.pickup), *customer_keys(order, area)
        for key in filter(None, keys):
            sums = self._sums[key]
            sums.orders += 1
            sums.peers = peers.get(key, "")
            for at, value in values:
                sums.counts[at] += 1
                sums.totals[at] += value
        merchant = self._sums[hierarchy[0]]
        if isnan(merchant.code):
            merchant.code, self._merchants = self._merchants, self._merchants + 1
        if order.pickup:
            merchant.lat, merchant.lng = order.pickup.lat, order.pickup.lng
        self._means.clear()

    def profile_of(self, key: str) -> list[float] | None:
        if (sums := self._sums.get(key)) is None:
            return None
        # The count itself only grows, so it would tell a model the date.
        trust = sums.orders / (sums.orders + PRIOR_ORDERS)
        return [trust, *self._shrunk(key), sums.code, sums.lat, sums.lng]

    def as_profiles(self, names: list[str], known_s: float) -> Profiles:
        values = [self.profile_of(key) for key in self._sums]
        return Profiles.of(names, user_keys(self._sums), np.full(len(values), known_s), values)

    def _shrunk(self, key: str) -> list[float]:
        if key not in self._means:
            sums = self._sums[key]
            if sums.peers:
                expected = self._shrunk(sums.peers)
            else:
                wait_s = sums.totals[-1] / sums.counts[-1] if sums.counts[-1] else nan
                expected = [*[0.0] * (len(self._priors) - 1), wait_s]
            terms = zip(sums.totals, sums.counts, self._priors, expected, strict=True)
            self._means[key] = [(total + k * prior) / (n + k) for total, n, k, prior in terms]
        return self._means[key]
