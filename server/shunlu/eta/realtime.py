"""Real-time features of deliveries. Serving and training aggregate events with the same code."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence, Set
from math import inf, nan
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.eta.cells import area_of
from shunlu.eta.stages import ACCEPTED, ARRIVED, MILESTONES, PICKED_UP, PLACED, REACHED, STAGES
from shunlu.features.realtime import Observation, RealTime, WindowedAggregate
from shunlu.geo import Place

CANCELLED, ON_DUTY, OFF_DUTY = "cancelled", "on_duty", "off_duty"
DUTIES = ON_DUTY, OFF_DUTY
# A signal is an input that a feature needs: a kind of event, or one of these two fields.
PICKUP, COURIER = "pickup", "courier"
OPEN_MINUTES, RECENT_MINUTES, DUTY_MINUTES = 60, 30, 10
MEMORY_S = 4 * 3600

# This city key takes the departure of a courier who leaves an area but not the city.
_NO_CITY = "\0"

Item = TypeVar("Item")


class DeliveryEvent(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    kind: str
    """The kind is one of MILESTONES or DUTIES, or CANCELLED."""
    time_s: float
    order_id: str = ""
    courier_id: str = ""
    merchant_id: str = ""
    city_id: str = ""
    place: Place | None = None


class GroupKeys(msgspec.Struct, frozen=True, gc=False):
    """An order is aggregated under these keys. Without a pickup, `area` is empty."""

    area: str
    city: str
    merchant: str


class _OrderState(msgspec.Struct, gc=False):
    """Each event has the whole state aggregated again, so events may arrive out of order."""

    id: str
    first_s: float
    times_s: list[float | None]
    keys: GroupKeys | None = None
    courier_id: str = ""
    is_cancelled: bool = False


class _CourierState(msgspec.Struct, frozen=True, gc=False):
    courier_id: str
    keys: GroupKeys
    time_s: float
    is_present: bool


def _placed(scope: str, since: int) -> WindowedAggregate[_OrderState]:
    """Counts the last hour's orders that have reached the milestone `since`, or were cancelled."""

    def observation(order: _OrderState) -> Observation | None:
        placed_s = order.times_s[PLACED]
        if placed_s is None or not (order.is_cancelled or any(order.times_s[since:])):
            return None
        return getattr(order.keys, scope), order.id, placed_s, None

    return WindowedAggregate(OPEN_MINUTES, observation)


def _finished(scope: str, end: int) -> WindowedAggregate[_OrderState]:
    """Averages the stage that ends at the milestone `end`, over the orders that just ended it."""

    def observation(order: _OrderState) -> Observation | None:
        # A window keeps its first observation, so this waits for both ends, whichever comes first.
        start_s, end_s = order.times_s[end - 1], order.times_s[end]
        if start_s is None or end_s is None or end_s < start_s:
            return None
        return getattr(order.keys, scope), order.id, end_s, (end_s - start_s, nan)

    return WindowedAggregate(RECENT_MINUTES, observation)


def _picked_up(order: _OrderState) -> Observation | None:
    time_s = order.times_s[PICKED_UP]
    return (order.keys.merchant, order.id, time_s, None) if order.keys and time_s else None


def _working(scope: str) -> WindowedAggregate[_OrderState]:
    def observation(order: _OrderState) -> Observation | None:
        if not order.courier_id or not any(order.times_s[ACCEPTED:]):
            return None
        return getattr(order.keys, scope), order.courier_id, max(filter(None, order.times_s)), None

    return WindowedAggregate(RECENT_MINUTES, observation)


def _on_duty(scope: str) -> WindowedAggregate[_CourierState]:
    return WindowedAggregate(
        DUTY_MINUTES,
        lambda it: (getattr(it.keys, scope), it.courier_id, it.time_s, (float(it.is_present), nan)),
    )


_REGIONS = "area", "city"
# Each aggregate has its number of columns: 1 for a count, and 2 for a count and a mean.
_ORDER_AGGREGATES = {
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
_DUTY_AGGREGATES = {scope: _on_duty(scope) for scope in _REGIONS}

_REGION_FEATURES = {
    "backlog": {MILESTONES[ACCEPTED]},
    "open_orders": set(),
    "working_couriers": {COURIER},
    "load": {COURIER},
    "accept_s": {MILESTONES[ACCEPTED]},
    "couriers_on_duty": {ON_DUTY},
}
# Each feature is listed with the signals that it needs.
FEATURES: dict[str, set[str]] = {
    **{f"area_{name}": {PICKUP, *needs} for name, needs in _REGION_FEATURES.items()},
    **{f"city_{name}": needs for name, needs in _REGION_FEATURES.items()},
    "merchant_orders_in": set(),
    "merchant_orders_out": {MILESTONES[PICKED_UP]},
    "merchant_queue": {MILESTONES[PICKED_UP]},
    **{
        f"merchant_recent_{STAGES[start]}_s": set(MILESTONES[start : start + 2])
        for start in (PLACED, ACCEPTED, ARRIVED, PICKED_UP)
    },
}
NO_REAL_TIME = [nan] * len(FEATURES)
_UNKNOWN_REGION = [nan] * len(_REGION_FEATURES)


class RealTimeFeatures:
    def __init__(self) -> None:
        self._of_orders = RealTime(
            each for aggregates in _ORDER_AGGREGATES.values() for each, _ in aggregates
        )
        self._of_duty = RealTime(_DUTY_AGGREGATES.values())
        self._orders: OrderedDict[str, _OrderState] = OrderedDict()
        self._couriers: OrderedDict[str, _CourierState] = OrderedDict()
        self._last_seen_s: dict[str, float] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._orders) + len(self._couriers)

    def is_redundant(self, event: DeliveryEvent) -> bool:
        """Only an order's first event of each kind counts, and only a courier's latest event."""
        if event.kind in DUTIES:
            last = self._couriers.get(event.courier_id)
            return last is not None and event.time_s <= last.time_s
        if (order := self._orders.get(event.order_id)) is None:
            return False
        if event.kind == CANCELLED:
            return order.is_cancelled
        return order.times_s[MILESTONES.index(event.kind)] is not None

    def apply(self, events: Iterable[DeliveryEvent]) -> None:
        with self._lock:
            orders, courier_states = {}, []
            for event in events:
                if self.is_redundant(event):
                    continue
                for signal in signals_of(event):
                    self._last_seen_s[signal] = max(
                        event.time_s, self._last_seen_s.get(signal, -inf)
                    )
                if event.kind in DUTIES:
                    courier_states += self._move(event)
                elif (order := self._advance(event)).keys:
                    orders[order.id] = order
            if orders:
                self._of_orders.apply(list(orders.values()))
            if courier_states:
                self._of_duty.apply(courier_states)

    def has_recent(self, signals: Set[str], now_s: float) -> bool:
        """Says whether every signal came in the last hour. If not, counts of zero would mislead."""
        since_s = now_s - 60 * OPEN_MINUTES
        return all(self._last_seen_s.get(signal, -inf) > since_s for signal in signals)

    def read(
        self, ids: Sequence[str], group_keys: Sequence[GroupKeys], now_s: float
    ) -> list[list[float]]:
        """Returns the FEATURES of each order, with the order itself left out of the counts."""
        areas = self._regions("area", [keys.area for keys in group_keys], now_s)
        areas[""] = [_UNKNOWN_REGION] * 2
        cities = self._regions("city", [keys.city for keys in group_keys], now_s)
        merchants = self._aggregate("merchant", [keys.merchant for keys in group_keys], 11, now_s)
        rows = []
        for id, keys, merchant in zip(ids, group_keys, merchants.tolist(), strict=True):
            placed, left, out, _, accept_s, _, to_pickup_s, _, wait_s, _, ride_s = merchant
            known = self._orders.get(id)
            if own := bool(known and known.keys and not any(known.times_s[ACCEPTED:])):
                placed -= placed > left
            of_merchant = placed, out, placed - left, accept_s, to_pickup_s, wait_s, ride_s
            rows.append([*areas[keys.area][own], *cities[keys.city][own], *of_merchant])
        return rows

    def _regions(self, scope: str, keys: list[str], now_s: float) -> dict[str, list[list[float]]]:
        """Returns two rows for each key: as counted, and less an order that was itself counted."""
        keys = list(set(keys))
        matrix = self._aggregate(scope, keys, 8, now_s)
        self._of_duty.fill(matrix, 6, [(_DUTY_AGGREGATES[scope], keys, 2)], now_s)
        has_duty_events = self._last_seen_s.get(ON_DUTY, -inf) > now_s - 60 * DUTY_MINUTES
        return {
            key: [_region(found, 0, has_duty_events), _region(found, 1, has_duty_events)]
            for key, found in zip(keys, matrix.tolist(), strict=True)
        }

    def _aggregate(
        self, scope: str, keys: list[str], width: int, now_s: float
    ) -> NDArray[np.float32]:
        matrix = np.empty((len(keys), width), np.float32)
        self._of_orders.fill(matrix, 0, [(a, keys, n) for a, n in _ORDER_AGGREGATES[scope]], now_s)
        return matrix

    def forget(self, now_s: float) -> None:
        self._of_orders.forget(now_s)
        self._of_duty.forget(now_s)
        with self._lock:
            _drop_first(self._orders, lambda order: order.first_s < now_s - MEMORY_S)
            _drop_first(self._couriers, lambda last: last.time_s < now_s - MEMORY_S)

    def _advance(self, event: DeliveryEvent) -> _OrderState:
        if (order := self._orders.get(event.order_id)) is None:
            order = _OrderState(event.order_id, event.time_s, [None] * len(MILESTONES))
            self._orders[order.id] = order
        if event.kind == CANCELLED:
            order.is_cancelled = True
        else:
            order.times_s[MILESTONES.index(event.kind)] = event.time_s
        if event.kind == MILESTONES[PLACED]:
            order.keys = GroupKeys(
                area_of(event.place), event.city_id.casefold(), event.merchant_id
            )
        order.courier_id = order.courier_id or event.courier_id
        return order

    def _move(self, event: DeliveryEvent) -> list[_CourierState]:
        keys = GroupKeys(area_of(event.place), event.city_id.casefold(), "")
        now = _CourierState(event.courier_id, keys, event.time_s, event.kind == ON_DUTY)
        last = self._couriers.pop(now.courier_id, None)
        self._couriers[now.courier_id] = now
        changes = [now] if now.is_present else []
        if last and last.is_present and (last.keys != keys or not now.is_present):
            # A window keeps a member's first observation of a minute, so leaving takes a later one.
            left_s = max(now.time_s, last.time_s // 60 * 60 + 60)
            stays = now.is_present and last.keys.city == keys.city
            left = GroupKeys(last.keys.area, _NO_CITY, "") if stays else last.keys
            changes.append(_CourierState(now.courier_id, left, left_s, False))
        return changes


def signals_of(event: DeliveryEvent) -> list[str]:
    signals = [event.kind]
    if event.kind == MILESTONES[PLACED] and event.place:
        signals.append(PICKUP)
    if event.kind not in DUTIES and event.courier_id:
        signals.append(COURIER)
    return signals


def _region(found: list[float], own: int, has_duty_events: bool) -> list[float]:
    placed, accepted, ended, working, _, accept_s, observed, share_present = found
    placed -= own
    backlog = placed - accepted if placed > accepted else 0.0
    open_orders = placed - ended if placed > ended else 0.0
    on_duty = (round(observed * share_present) if observed else 0) if has_duty_events else nan
    return [backlog, open_orders, working, open_orders / (working + 1), accept_s, on_duty]


def _drop_first(items: OrderedDict[str, Item], is_old: Callable[[Item], bool]) -> None:
    while items and is_old(next(iter(items.values()))):
        items.popitem(last=False)
