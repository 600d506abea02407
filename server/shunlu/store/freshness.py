"""Bringing views up to date before a call, at no cost where nothing has been written."""

from collections.abc import Callable

from shunlu.store.records import Store

CatchUp = Callable[[float], None]


class Views:
    """Those that the calls of one service read."""

    def __init__(self, store: Store, *catch_ups: CatchUp) -> None:
        self._store = store
        self._catch_ups = catch_ups
        self._seen: object = None

    def catch_up(self, now_s: float) -> None:
        with self._store.moment() as moment:
            self.reach(moment, now_s)

    def reach(self, moment: object, now_s: float) -> None:
        if moment != self._seen:
            for catch_up in self._catch_ups:
                catch_up(now_s)
            self._seen = moment
