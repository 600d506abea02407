"""Ranks risky drivers and riders lower for each other. The safety domain says who they are."""

from collections.abc import Callable, Set

import numpy as np
from numpy.typing import NDArray

from shunlu._native import Shortlist
from shunlu.events.responses import Query
from shunlu.features.profiles import user_key
from shunlu.matching.items import Order
from shunlu.matching.ranking.features import Matrix

# Returns the `user_key` of each user who is risky at present.
RiskyUsers = Callable[[], Set[int]]


class RiskyPairFilter:
    """Flags the matches in which both people are risky. Its `applies` is for a Demotion."""

    def __init__(self, drivers: RiskyUsers, riders: RiskyUsers) -> None:
        self._drivers = drivers
        self._riders = riders

    def applies(self, query: Query, shortlist: Shortlist, features: Matrix) -> NDArray[np.bool_]:
        is_driver = query.topic == Order.KIND
        requesters = self._drivers if is_driver else self._riders
        if user_key(query.user_id) not in requesters():
            return np.zeros(len(features), np.bool_)
        owners = self._riders() if is_driver else self._drivers()
        return np.array([key in owners for key in shortlist.owner_keys()], np.bool_)
