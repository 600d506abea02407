"""Finished deliveries as the events that a server would have been sent."""

from collections.abc import Iterable, Iterator, Sequence, Set
from math import isnan, nan

import msgspec

from shunlu.eta.activity import CANCELLED, Activity, Event, Where
from shunlu.eta.model import NO_REAL_TIME
from shunlu.eta.orders import Order
from shunlu.eta.stages import MOMENTS

_FORGET_EVERY_S = 3600


class Delivery(msgspec.Struct, frozen=True, gc=False):
    order: Order
    times_s: tuple[float, ...]
    """For each of MOMENTS, or NaN."""
    courier_id: str = ""
    cancelled_s: float = nan


def events_of(deliveries: Iterable[Delivery]) -> Iterator[Event]:
    for delivery in deliveries:
        order = delivery.order
        yield Event(
            MOMENTS[0], order.placed_s, order.id, "", order.merchant_id, order.city_id, order.pickup
        )
        for kind, time_s in zip(MOMENTS[1:], delivery.times_s[1:], strict=True):
            if not isnan(time_s):
                yield Event(kind, time_s, order.id, delivery.courier_id)
        if not isnan(delivery.cancelled_s):
            yield Event(CANCELLED, delivery.cancelled_s, order.id)


def replayed(
    events: Iterable[Event], orders: Sequence[Order], wheres: Sequence[Where], signals: Set[str]
) -> list[list[float]]:
    """Each order's real-time features, from the events strictly before it was placed."""
    activity, rows = Activity(), [NO_REAL_TIME] * len(orders)
    waiting = sorted(events, key=lambda event: event.time_s)[::-1]
    forgot_s = 0.0
    for at in sorted(range(len(orders)), key=lambda at: orders[at].placed_s):
        now_s, due = orders[at].placed_s, []
        while waiting and waiting[-1].time_s < now_s:
            due.append(waiting.pop())
        activity.apply(due)
        if now_s > forgot_s + _FORGET_EVERY_S:
            activity.forget(forgot_s := now_s)
        if activity.hears(signals, now_s):
            (rows[at],) = activity.read([orders[at].id], [wheres[at]], now_s)
    return rows
