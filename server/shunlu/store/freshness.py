"""Syncs in-memory views with the store before a call, which gives read-your-writes."""

import math
from collections.abc import Callable
from time import perf_counter

from shunlu.store.records import Store

CatchUp = Callable[[float], None]


class Views:
    """These are the in-memory views that one service's calls read."""

    def __init__(self, store: Store, *catch_ups: CatchUp) -> None:
        self._store = store
        self._catch_ups = catch_ups
        self._seen: object = None
        self._asked_s = -math.inf

    def catch_up(self, arrived_s: float, now_s: float) -> None:
        """Applies the writes made before `arrived_s`, which is a `perf_counter` time.

        Calls that queued together share one round trip to the store.
        """
        if self._asked_s <= arrived_s:
            asked_s = perf_counter()
            with self._store.revision() as revision:
                self.advance_to(revision, now_s)
            self._asked_s = asked_s

    def are_current(self) -> bool:
        with self._store.revision() as revision:
            return revision == self._seen

    def advance_to(self, revision: object, now_s: float) -> None:
        if revision != self._seen:
            for catch_up in self._catch_ups:
                catch_up(now_s)
            self._seen = revision
