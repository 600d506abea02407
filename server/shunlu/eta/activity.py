"""Real-time features: the one fold, which the server runs on events and training on a file."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence, Set
from math import inf, nan
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.eta.cells import area_of
from shunlu.eta.stages import ACCEPTED, ARRIVED, MOMENTS, PICKED_UP, PLACED, REACHED, STAGES
from shunlu.features.realtime import Observation, RealTime, WindowedAggregate
from shunlu.geo import Place

CANCELLED, ON_DUTY, OFF_DUTY = "cancelled", "on_duty", "off_duty"
DUTIES = ON_DUTY, OFF_DUTY
# Beside the kinds of event, the signals that some features cannot do without.
PICKUP, COURIER = "pickup", "courier"
OPEN_MINUTES, RECENT_MINUTES, DUTY_MINUTES = 60, 30, 10
MEMORY_S = 4 * 3600

# For a courier who leaves an area but not the city.
_NO_CITY = "\0"

Item = TypeVar("Item")


class Event(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    kind: str
    """One of MOMENTS or DUTIES, or CANCELLED."""
    time_s: float
    order_id: str = ""
    courier_id: str = ""
    merchant_id: str = ""
    city_id: str = ""
    place: Place | None = None


class Where(msgspec.Struct, frozen=True, gc=False):
    """The keys under which an order counts. Without a place, `area` is empty."""

    area: str
    city: str
    merchant: str


class _Progress(msgspec.Struct, gc=False):
    """All that is known of an order. Each event shows all of it again, so any order will do."""

    id: str
    first_s: float
    times_s: list[float | None]
    where: Where | None = None
    courier_id: str = ""
    is_cancelled: bool = False


class _Presence(msgspec.Struct, frozen=True, gc=False):
    courier_id: str
    where: Where
    time_s: float
    is_there: bool


def _placed(scope: str, since: int) -> WindowedAggregate[_Progress]:
    """Of the orders placed in the last hour, those that got as far as `since` or were cancelled."""

    def observation(order: _Progress) -> Observation | None:
        placed_s = order.times_s[PLACED]
        if placed_s is None or not (order.is_cancelled or any(order.times_s[since:])):
            return None
        return getattr(order.where, scope), order.id, placed_s, None

    return WindowedAggregate(OPEN_MINUTES, observation)


def _finished(scope: str, end: int) -> WindowedAggregate[_Progress]:
    """The mean of the stage before that moment, among the orders that have lately reached it."""

    def observation(order: _Progress) -> Observation | None:
        # A window keeps its first observation, so this waits for both ends, whichever comes first.
        start_s, end_s = order.times_s[end - 1], order.times_s[end]
        if start_s is None or end_s is None or end_s < start_s:
            return None
        return getattr(order.where, scope), order.id, end_s, (end_s - start_s, nan)

    return WindowedAggregate(RECENT_MINUTES, observation)


def _picked_up(order: _Progress) -> Observation | None:
    time_s = order.times_s[PICKED_UP]
    return (order.where.merchant, order.id, time_s, None) if order.where and time_s else None


def _working(scope: str) -> WindowedAggregate[_Progress]:
    def observation(order: _Progress) -> Observation | None:
        if not order.courier_id or not any(order.times_s[ACCEPTED:]):
            return None
        return getattr(order.where, scope), order.courier_id, max(filter(None, order.times_s)), None

    return WindowedAggregate(RECENT_MINUTES, observation)


def _on_duty(scope: str) -> WindowedAggregate[_Presence]:
    return WindowedAggregate(
        DUTY_MINUTES,
        lambda it: (getattr(it.where, scope), it.courier_id, it.time_s, (float(it.is_there), nan)),
    )


_REGIONS = "area", "city"
# By scope: each aggregate, and whether it gives a count alone (1) or a mean as well (2).
_ORDER_TALLIES = {
    **{
        scope: [
            *((_placed(scope, since), 1) for since in (PLACED, ACCEPTED, REACHED)),
            (_working(scope), 1),
            (_finished(scope, ACCEPTED), 2),
        ]
        for scope in _REGIONS
    },
    "merchant": [
        *((_placed("merchant", since), 1) for since in (PLACED, PICKED_UP)),
        (WindowedAggregate(RECENT_MINUTES, _picked_up), 1),
        *((_finished("merchant", end), 2) for end in range(ACCEPTED, REACHED + 1)),
    ],
}
_DUTY_TALLIES = {scope: _on_duty(scope) for scope in _REGIONS}

_OF_A_REGION = {
    "backlog": {MOMENTS[ACCEPTED]},
    "open_orders": set(),
    "working_couriers": {COURIER},
    "load": {COURIER},
    "accept_s": {MOMENTS[ACCEPTED]},
    "couriers_on_duty": {ON_DUTY},
}
# Each feature, with the signals that it needs.
FEATURES: dict[str, set[str]] = {
    **{f"area_{name}": {PICKUP, *needs} for name, needs in _OF_A_REGION.items()},
    **{f"city_{name}": needs for name, needs in _OF_A_REGION.items()},
    "merchant_orders_in": set(),
    "merchant_orders_out": {MOMENTS[PICKED_UP]},
    "merchant_queue": {MOMENTS[PICKED_UP]},
    **{
        f"merchant_recent_{STAGES[start]}_s": set(MOMENTS[start : start + 2])
        for start in (PLACED, ACCEPTED, ARRIVED, PICKED_UP)
    },
}
_UNKNOWN_REGION = [nan] * len(_OF_A_REGION)


class Activity:
    def __init__(self) -> None:
        self._of_orders = RealTime(
            t for aggregates in _ORDER_TALLIES.values() for t, _ in aggregates
        )
        self._of_duty = RealTime(_DUTY_TALLIES.values())
        self._orders: OrderedDict[str, _Progress] = OrderedDict()
        self._couriers: OrderedDict[str, _Presence] = OrderedDict()
        self._heard_s: dict[str, float] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._orders) + len(self._couriers)

    def knows(self, event: Event) -> bool:
        """Of an order's events of one kind the first counts, and of a courier's the latest."""
        if event.kind in DUTIES:
            last = self._couriers.get(event.courier_id)
            return last is not None and event.time_s <= last.time_s
        if (order := self._orders.get(event.order_id)) is None:
            return False
        if event.kind == CANCELLED:
            return order.is_cancelled
        return order.times_s[MOMENTS.index(event.kind)] is not None

    def apply(self, events: Iterable[Event]) -> None:
        with self._lock:
            orders, presences = {}, []
            for event in events:
                if self.knows(event):
                    continue
                for signal in signals_of(event):
                    self._heard_s[signal] = max(event.time_s, self._heard_s.get(signal, -inf))
                if event.kind in DUTIES:
                    presences += self._move(event)
                elif (order := self._advance(event)).where:
                    orders[order.id] = order
            if orders:
                self._of_orders.apply(0, inf, list(orders.values()))
            if presences:
                self._of_duty.apply(0, inf, presences)

    def hears(self, signals: Set[str], now_s: float) -> bool:
        """Whether each has come lately. Where some do not, a count of zero would be a lie."""
        since_s = now_s - 60 * OPEN_MINUTES
        return all(self._heard_s.get(signal, -inf) > since_s for signal in signals)

    def read(self, ids: Sequence[str], wheres: Sequence[Where], now_s: float) -> list[list[float]]:
        """FEATURES for each order, which does not count itself."""
        areas = self._regions("area", [where.area for where in wheres], now_s)
        areas[""] = [_UNKNOWN_REGION] * 2
        cities = self._regions("city", [where.city for where in wheres], now_s)
        merchants = self._tallied("merchant", [where.merchant for where in wheres], 11, now_s)
        rows = []
        for id, where, merchant in zip(ids, wheres, merchants.tolist(), strict=True):
            placed, gone, out, _, accept_s, _, to_pickup_s, _, wait_s, _, ride_s = merchant
            known = self._orders.get(id)
            if own := bool(known and known.where and not any(known.times_s[ACCEPTED:])):
                placed -= placed > gone
            of_merchant = placed, out, placed - gone, accept_s, to_pickup_s, wait_s, ride_s
            rows.append([*areas[where.area][own], *cities[where.city][own], *of_merchant])
        return rows

    def _regions(self, scope: str, keys: list[str], now_s: float) -> dict[str, list[list[float]]]:
        """For each, as an order sees it before its own event has been counted, and after."""
        keys = list(set(keys))
        matrix = self._tallied(scope, keys, 8, now_s)
        self._of_duty.fill(matrix, 6, [(_DUTY_TALLIES[scope], keys, 2)], now_s)
        hears_of_duty = self._heard_s.get(ON_DUTY, -inf) > now_s - 60 * DUTY_MINUTES
        return {
            key: [_region(found, 0, hears_of_duty), _region(found, 1, hears_of_duty)]
            for key, found in zip(keys, matrix.tolist(), strict=True)
        }

    def _tallied(
        self, scope: str, keys: list[str], width: int, now_s: float
    ) -> NDArray[np.float32]:
        matrix = np.empty((len(keys), width), np.float32)
        self._of_orders.fill(matrix, 0, [(t, keys, n) for t, n in _ORDER_TALLIES[scope]], now_s)
        return matrix

    def forget(self, now_s: float) -> None:
        self._of_orders.forget(now_s)
        self._of_duty.forget(now_s)
        with self._lock:
            _drop_first(self._orders, lambda order: order.first_s < now_s - MEMORY_S)
            _drop_first(self._couriers, lambda last: last.time_s < now_s - MEMORY_S)

    def _advance(self, event: Event) -> _Progress:
        if (order := self._orders.get(event.order_id)) is None:
            order = _Progress(event.order_id, event.time_s, [None] * len(MOMENTS))
            self._orders[order.id] = order
        if event.kind == CANCELLED:
            order.is_cancelled = True
        else:
            order.times_s[MOMENTS.index(event.kind)] = event.time_s
        if event.kind == MOMENTS[PLACED]:
            order.where = Where(area_of(event.place), event.city_id.casefold(), event.merchant_id)
        order.courier_id = order.courier_id or event.courier_id
        return order

    def _move(self, event: Event) -> list[_Presence]:
        where = Where(area_of(event.place), event.city_id.casefold(), "")
        now = _Presence(event.courier_id, where, event.time_s, event.kind == ON_DUTY)
        last = self._couriers.pop(now.courier_id, None)
        self._couriers[now.courier_id] = now
        changes = [now] if now.is_there else []
        if last and last.is_there and (last.where != where or not now.is_there):
            # A window keeps a member's first observation of a minute, so leaving takes a later one.
            left_s = max(now.time_s, last.time_s // 60 * 60 + 60)
            stays = now.is_there and last.where.city == where.city
            left = Where(last.where.area, _NO_CITY, "") if stays else last.where
            changes.append(_Presence(now.courier_id, left, left_s, False))
        return changes


def signals_of(event: Event) -> list[str]:
    signals = [event.kind]
    if event.kind == MOMENTS[PLACED] and event.place:
        signals.append(PICKUP)
    if event.kind not in DUTIES and event.courier_id:
        signals.append(COURIER)
    return signals


def _region(found: list[float], own: int, hears_of_duty: bool) -> list[float]:
    placed, taken, ended, working, _, accept_s, observed, share_there = found
    placed -= own
    backlog = placed - taken if placed > taken else 0.0
    open_orders = placed - ended if placed > ended else 0.0
    on_duty = (round(observed * share_there) if observed else 0) if hears_of_duty else nan
    return [backlog, open_orders, working, open_orders / (working + 1), accept_s, on_duty]


def _drop_first(items: OrderedDict[str, Item], is_old: Callable[[Item], bool]) -> None:
    while items and is_old(next(iter(items.values()))):
        items.popitem(last=False)
