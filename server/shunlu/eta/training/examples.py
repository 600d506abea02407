"""Deliveries as rows of features, each as it would have looked when the order was placed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from math import nan
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.eta import activity
from shunlu.eta.activity import CANCELLED, OFF_DUTY, ON_DUTY, Event, signals_of
from shunlu.eta.features import (
    CODED_WORDS,
    Described,
    Describer,
    courier_sets,
    feature_groups,
    profile_names,
    straight_line_m,
)
from shunlu.eta.orders import Order
from shunlu.eta.replay import Delivery, events_of, replayed
from shunlu.eta.stages import MOMENTS, WAIT
from shunlu.eta.training.durations import Durations
from shunlu.eta.training.history import DeliveryHistory
from shunlu.eta.training.rows import EtaRows
from shunlu.features.profiles import Profiles
from shunlu.features.schema import Schema, fit_schema
from shunlu.roads.network import Roads

# A served profile is never fresh, so training's must not know of the same day's rush.
PROFILE_LAG_S = 12 * 3600
# One order in so many is also shown as if its merchant were new.
AS_NEW_EVERY = 12
USUAL_DETOUR_FACTOR = 1.4


@dataclass(frozen=True)
class EtaExamples:
    rows: EtaRows
    rows_as_new: EtaRows
    """The same, but for some whose merchant's past is hidden."""
    test: EtaRows
    """With the profiles as they stood when that part began, as a deployed model has them."""
    is_new_merchant: NDArray[np.bool_]
    """Of those."""
    profiles: Profiles
    words: Schema
    detour_factor: float
    signals: frozenset[str]


def examples_of(
    durations: Durations,
    every: Sequence[Delivery],
    duty: Iterable[Event],
    zone: ZoneInfo,
    roads: Roads | None,
) -> EtaExamples:
    orders, spans = [each.order for each in durations.deliveries], durations.spans
    words = fit_schema(
        {name: [getattr(o, name) for o in orders] for name in CODED_WORDS}, set(CODED_WORDS)
    )
    history = DeliveryHistory(len(spans))
    describer = Describer(zone, words, len(spans), _detour_factor(orders), history.profile_of)
    described, as_new, frozen = _described_in_turn(durations, history, describer, roads)

    events = [*events_of(every), *duty]
    signals = _signals(events, durations)
    real_time = np.array(
        replayed(events, orders, [row.where for row in described], signals - {ON_DUTY}), np.float32
    )
    real_time[:, [not needs <= signals for needs in activity.FEATURES.values()]] = nan
    couriers, groups = courier_sets(orders), feature_groups(spans)

    def rows(found: list[Described], part: slice = slice(None)) -> EtaRows:
        features = np.hstack([np.array([row.values for row in found], np.float32), real_time[part]])
        return EtaRows(groups, features, couriers[part], durations.seconds[part])

    ends_s = np.nanmax([each.times_s for each in durations.deliveries])
    return EtaExamples(
        rows(described),
        rows(as_new),
        rows(frozen, durations.parts.test),
        np.array([row.is_new_merchant for row in frozen]),
        history.as_profiles(profile_names(spans), float(ends_s)),
        words,
        describer.detour_factor,
        signals,
    )


def _described_in_turn(
    durations: Durations, history: DeliveryHistory, describer: Describer, roads: Roads | None
) -> tuple[list[Described], list[Described], list[Described]]:
    """A delivery joins the history only after it has ended. In the end all have joined."""
    orders, names = [each.order for each in durations.deliveries], [s.name for s in durations.spans]
    slowness = _slowness(durations, describer.detour_factor).tolist()
    waits_s = durations.seconds[:, names.index(WAIT)].tolist() if WAIT in names else None
    lag_s = min(PROFILE_LAG_S, (orders[-1].placed_s - orders[0].placed_s) / 20)
    known_s = np.nanmax([each.times_s for each in durations.deliveries], axis=1) + lag_s
    waiting = np.argsort(-known_s, kind="stable").tolist()

    def catch_up(now_s: float) -> None:
        while waiting and known_s[waiting[-1]] < now_s:
            at = waiting.pop()
            history.add(orders[at], slowness[at], waits_s[at] if waits_s else nan)

    described, as_new, frozen = [], [], []
    for at, order in enumerate(orders):
        catch_up(order.placed_s)
        if at == durations.parts.test.start:
            frozen = [describer.row(later, roads) for later in orders[at:]]
        described.append(describer.row(order, roads))
        if at % AS_NEW_EVERY:
            as_new.append(described[-1])
        else:
            as_new.append(describer.row(msgspec.structs.replace(order, merchant_id=""), roads))
    catch_up(np.inf)
    return described, as_new, frozen


def _slowness(durations: Durations, detour_factor: float) -> NDArray[np.float64]:
    """The logarithm of each duration, less what is usual for the distance."""
    orders, fitting = [each.order for each in durations.deliveries], durations.parts.train
    given_m = np.array([order.distance_m for order in orders])
    straight_m = np.array([straight_line_m(order.pickup, order.dropoff) for order in orders])
    far = np.log1p(np.where(np.isnan(given_m), detour_factor * straight_m, given_m) / 1000)
    design = np.column_stack([np.ones(len(far)), np.nan_to_num(far), np.isnan(far)])
    logs = np.log(durations.seconds + 60)
    for column in logs.T:
        is_known = ~np.isnan(column[fitting])
        column -= design @ np.linalg.lstsq(design[fitting][is_known], column[fitting][is_known])[0]
    return logs


def _detour_factor(orders: Sequence[Order]) -> float:
    pairs_m = ((o.distance_m, straight_line_m(o.pickup, o.dropoff)) for o in orders)
    ratios = [given / straight for given, straight in pairs_m if given > 0 and straight > 100]
    return float(np.median(ratios)) if ratios else USUAL_DETOUR_FACTOR


def _signals(events: Sequence[Event], durations: Durations) -> frozenset[str]:
    """What a server must be sent, for its real-time features to mean what they did here."""
    unlearnt = set(MOMENTS[1:]) - {MOMENTS[span.end] for span in durations.spans}
    heard = set(chain.from_iterable(map(signals_of, events)))
    return frozenset(heard - unlearnt - {CANCELLED, OFF_DUTY})
