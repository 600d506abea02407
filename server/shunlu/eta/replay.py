"""Replays past deliveries as events, for point-in-time real-time features."""

from collections.abc import Iterable, Iterator, Sequence, Set
from math import isnan, nan

import msgspec

from shunlu.eta.model import NO_REAL_TIME
from shunlu.eta.orders import DeliveryOrder
from shunlu.eta.realtime import CANCELLED, DeliveryEvent, GroupKeys, RealTimeFeatures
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
        yield DeliveryEvent(
            MILESTONES[0],
            order.placed_s,
            order.id,
            "",
            order.merchant_id,
            order.city_id,
            order.pickup,
        )
        for kind, time_s in zip(MILESTONES[1:], delivery.times_s[1:], strict=True):
            if not isnan(time_s):
                yield DeliveryEvent(kind, time_s, order.id, delivery.courier_id)
        if not isnan(delivery.cancelled_s):
            yield DeliveryEvent(CANCELLED, delivery.cancelled_s, order.id)


def replay_features(
    events: Iterable[DeliveryEvent],
    orders: Sequence[DeliveryOrder],
    group_keys: Sequence[GroupKeys],
    signals: Set[str],
) -> list[list[float]]:
    """Returns each order's real-time features, from the events strictly before it was placed."""
    features, rows = RealTimeFeatures(), [NO_REAL_TIME] * len(orders)
    pending = sorted(events, key=lambda event: event.time_s)[::-1]
    forgot_s = 0.0
    for at in sorted(range(len(orders)), key=lambda at: orders[at].placed_s):
        now_s, due = orders[at].placed_s, []
        while pending and pending[-1].time_s < now_s:
            due.append(pending.pop())
        features.apply(due)
        if now_s > forgot_s + _FORGET_EVERY_S:
            features.forget(forgot_s := now_s)
        if features.has_recent(signals, now_s):
            (rows[at],) = features.read([orders[at].id], [group_keys[at]], now_s)
    return rows
