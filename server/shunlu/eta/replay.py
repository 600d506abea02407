"""Replays past deliveries as events, for point-in-time real-time features."""

from collections.abc import Iterable, Iterator, Sequence, Set
from math import isnan, nan

import msgspec

from shunlu.eta.features import OrderFeatures
from shunlu.eta.orders import DeliveryOrder
from shunlu.eta.realtime import CANCELLED, NO_REAL_TIME, DeliveryEvent, RealTimeFeatures
from shunlu.eta.stages import MILESTONES

_FORGET_EVERY_S = 3600


class Delivery(msgspec.Struct, frozen=True, gc=False):
    order: DeliveryOrder
    times_s: tuple[float, ...]
    """Each of MILESTONES has a time, or NaN."""
    courier_id: str = ""
    cancelled_s: float = nan


def events_of(deliveries: Iterable[Delivery]) -> Iterator[DeliveryEvent]:
    for delivery in deliveries:
        order = delivery.order
        origin = {"merchant_id": order.merchant_id, "city_id": order.city_id}
        yield DeliveryEvent(MILESTONES[0], order.placed_s, order.id, place=order.pickup, **origin)
        for kind, time_s in zip(MILESTONES[1:], delivery.times_s[1:], strict=True):
            if not isnan(time_s):
                yield DeliveryEvent(kind, time_s, order.id, delivery.courier_id)
        if not isnan(delivery.cancelled_s):
            yield DeliveryEvent(CANCELLED, delivery.cancelled_s, order.id)


def replay_features(
    events: Iterable[DeliveryEvent], rows: Sequence[OrderFeatures], signals: Set[str]
) -> list[list[float]]:
    """Returns each order's real-time features, from the events strictly before it was placed."""
    features, real_time = RealTimeFeatures(), [NO_REAL_TIME] * len(rows)
    pending = sorted(events, key=lambda event: event.time_s)[::-1]
    forgot_s = 0.0
    for at, row in sorted(enumerate(rows), key=lambda pair: pair[1].order.placed_s):
        now_s, due = row.order.placed_s, []
        while pending and pending[-1].time_s < now_s:
            due.append(pending.pop())
        features.apply(due)
        if now_s > forgot_s + _FORGET_EVERY_S:
            features.forget(forgot_s := now_s)
        if features.has_recent(signals, now_s):
            (real_time[at],) = features.read([row.order.id], [row.keys], now_s)
    return real_time
