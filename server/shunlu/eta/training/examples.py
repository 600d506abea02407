"""Training examples: each delivery's point-in-time features, as of when it was placed."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from math import isnan, nan
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.eta import features, realtime
from shunlu.eta.features import (
    CATEGORIES,
    NO_EXTRAS,
    PRICE,
    PROMISED_LEAD,
    TEXT_CATEGORIES,
    FeatureExtractor,
    OrderFeatures,
    straight_line_m,
)
from shunlu.eta.inputs import Inputs
from shunlu.eta.orders import DeliveryOrder
from shunlu.eta.realtime import CANCELLED, OFF_DUTY, ON_DUTY, DeliveryEvent, signals_of
from shunlu.eta.replay import Delivery, events_of, replay_features
from shunlu.eta.stages import MILESTONES, wait_index
from shunlu.eta.training.durations import Durations, durations_of
from shunlu.eta.training.masks import NEW_MERCHANT, hidden_by
from shunlu.eta.training.profiles import ProfileBuilder
from shunlu.eta.training.rows import EtaRows
from shunlu.features.profiles import Profiles
from shunlu.features.schema import Schema, fit_schema
from shunlu.learning.split import Indices
from shunlu.models.distribution import Distribution
from shunlu.roads.network import Roads

# A served profile is never fresh, so a training profile must not include the same day's rush.
PROFILE_LAG_S = 12 * 3600
# To train for cold starts, one order in this many is also shown with its merchant hidden.
COLD_START_EVERY = 12
USUAL_DETOUR_FACTOR = 1.4
SAME_PICKUP_M = 100


@dataclass(frozen=True)
class EtaSource:
    deliveries: Sequence[Delivery]
    """They must be in the order in which they were placed."""
    zone: ZoneInfo
    duty: Sequence[DeliveryEvent] = ()
    roads: Roads | None = None
    attributes: Schema = NO_EXTRAS
    """These are the features order.<key>. A numeric one must have no text among the deliveries."""
    columns: Mapping[str, str] = field(default_factory=dict)

    def events(self) -> list[DeliveryEvent]:
        return [*events_of(self.deliveries), *self.duty]


@dataclass(frozen=True)
class EtaExamples:
    source: EtaSource
    durations: Durations
    rows: EtaRows
    cold_start_rows: EtaRows
    """These are the same rows, but some have their merchant's history hidden."""
    test: EtaRows
    """The test rows have the profiles frozen at the first of them, as a deployed model would."""
    new_merchant_rows: EtaRows
    """These are the validation and the test rows, with every merchant's history hidden."""
    served_rows: EtaRows
    """These are the same deliveries with the saved profiles, which have seen their outcomes."""
    profiles: Profiles
    vocabulary: Schema
    extras: Schema
    inputs: dict[str, Distribution]
    detour_factor: float
    signals: frozenset[str]

    def notes(self) -> Iterator[str]:
        yield from self.durations.notes
        if self.source.roads and (unrouted := np.isnan(self.rows.column("road_s")).sum()):
            yield f"{unrouted:,} deliveries have no road time: a place is missing or off the map."

    def augmented(self, rows: Indices | slice, seed: int) -> EtaRows:
        """Returns each order twice: in full, and with feature dropout, as many callers send it."""
        return self.rows[rows] + self.cold_start_rows[rows].with_dropout(seed)

    @property
    def has_fixed_pickups(self) -> bool:
        orders = [each.order for each in self.durations.deliveries if each.order.pickup]
        last = {order.merchant_id: order.pickup for order in orders}
        moved_m = [straight_line_m(order.pickup, last[order.merchant_id]) for order in orders]
        return bool(orders) and bool(np.quantile(moved_m, 0.95) <= SAME_PICKUP_M)

    @cached_property
    def held_out(self) -> EtaRows:
        """Returns the validation rows, and then the test rows."""
        return self.rows[self.durations.validation] + self.test

    def lacking(
        self, missing: Set[str], which: Indices | slice, of: EtaRows | None = None
    ) -> EtaRows:
        """Returns those held-out rows, or `served_rows`, as if their orders lacked the inputs."""
        rows = (self.new_merchant_rows if NEW_MERCHANT in missing else of or self.held_out)[which]
        rows = rows.without(hidden_by(missing))
        if "distance_m" in missing:  # The straight line stands in for it.
            distance_m = self.detour_factor * rows.column("straight_m")
            rows.column("distance_m")[:] = distance_m
            rows.column("log_distance")[:] = np.log1p(distance_m / 1000)
        return rows


def examples_of(source: EtaSource) -> EtaExamples:
    durations = durations_of(source.deliveries)
    orders, spans = [each.order for each in durations.deliveries], durations.spans
    texts = {name: [getattr(order, name) for order in orders] for name in TEXT_CATEGORIES}
    vocabulary, history = fit_schema(texts, set(texts)), ProfileBuilder(len(spans))
    detour_factor, extras = _detour_factor(orders), _extras(orders, source.attributes)
    extractor = FeatureExtractor(
        source.zone,
        vocabulary,
        len(spans),
        detour_factor,
        history.profile_of,
        cache_size=0,
        extras=extras,
    )
    extracted, hidden, frozen = _extract_in_order(durations, history, extractor, source.roads)
    cold_start = [row if at % COLD_START_EVERY else hidden[at] for at, row in enumerate(extracted)]
    held_out = np.concatenate([durations.validation, durations.test])

    events = source.events()
    signals = _signals(events, durations)
    real_time = np.array(replay_features(events, extracted, signals - {ON_DUTY}), np.float32)
    real_time[:, [not needs <= signals for needs in realtime.FEATURES.values()]] = nan
    couriers, groups = features.courier_sets(orders), features.feature_groups(spans, extras.names)
    categorical = (*CATEGORIES, *extras.codes)

    def rows(found: list[OrderFeatures], which: Indices | slice = slice(None)) -> EtaRows:
        values = np.array([row.values for row in found], np.float32)
        matrix = np.hstack([values, real_time[which]])
        return EtaRows(groups, matrix, couriers[which], durations.seconds[which], categorical)

    all_rows = rows(extracted)
    inputs = Inputs(all_rows.names)
    given = inputs.columns(orders, [row.values for row in extracted])

    last_s = float(np.nanmax([each.times_s for each in durations.deliveries]))
    return EtaExamples(
        source,
        durations,
        all_rows,
        rows(cold_start),
        rows(frozen, durations.test),
        rows([hidden[at] for at in held_out], held_out),
        rows([extractor.extract(orders[at], source.roads) for at in held_out], held_out),
        history.as_profiles(features.profile_names(spans), last_s),
        vocabulary,
        extras,
        inputs.distributions(given, categorical),
        detour_factor,
        signals,
    )


def _extract_in_order(
    durations: Durations, history: ProfileBuilder, extractor: FeatureExtractor, roads: Roads | None
) -> tuple[list[OrderFeatures], dict[int, OrderFeatures], list[OrderFeatures]]:
    """Returns every row, some with their merchant hidden, and the test rows with frozen profiles.

    A delivery joins the profiles only after it has ended. On return, all have joined.
    """
    orders, wait_at = [each.order for each in durations.deliveries], wait_index(durations.spans)
    slowness = _slowness(durations, extractor.detour_factor).tolist()
    waits_s = None if wait_at is None else durations.seconds[:, wait_at].tolist()
    lag_s = min(PROFILE_LAG_S, (orders[-1].placed_s - orders[0].placed_s) / 20)
    known_s = np.nanmax([each.times_s for each in durations.deliveries], axis=1) + lag_s
    pending = np.argsort(-known_s, kind="stable").tolist()

    def catch_up(now_s: float) -> None:
        while pending and known_s[pending[-1]] < now_s:
            at = pending.pop()
            history.add(orders[at], slowness[at], waits_s[at] if waits_s else nan)

    extracted, hidden, frozen = [], {}, []
    for at, order in enumerate(orders):
        catch_up(order.placed_s)
        if at == durations.test[0]:
            frozen = [extractor.extract(later, roads) for later in orders[at:]]
        extracted.append(extractor.extract(order, roads))
        if at % COLD_START_EVERY == 0 or at >= durations.validation[0]:
            hidden[at] = extractor.extract(msgspec.structs.replace(order, merchant_id=""), roads)
    catch_up(np.inf)
    return extracted, hidden, frozen


def _extras(orders: Sequence[DeliveryOrder], attributes: Schema) -> Schema:
    is_given = {
        PRICE: not all(isnan(order.price) for order in orders),
        PROMISED_LEAD: not all(isnan(order.promised_s) for order in orders),
    }
    return Schema((*filter(is_given.get, is_given), *attributes.names), attributes.codes)


def _slowness(durations: Durations, detour_factor: float) -> NDArray[np.float64]:
    """Returns the residuals of the log durations, regressed on the logs of the distance and of
    any promised lead time in the training set.
    """
    orders, train = [each.order for each in durations.deliveries], durations.train
    given_m = np.array([order.distance_m for order in orders])
    straight_m = np.array([straight_line_m(order.pickup, order.dropoff) for order in orders])
    far = np.log1p(np.where(np.isnan(given_m), detour_factor * straight_m, given_m) / 1000)
    lead = np.log(np.maximum([order.promised_s - order.placed_s for order in orders], 0) + 60)
    known = np.column_stack([far, lead])
    design = np.column_stack([np.ones(len(far)), np.nan_to_num(known), np.isnan(known)])
    logs = np.log(durations.seconds + 60)
    for column in logs.T:
        is_known = ~np.isnan(column[train])
        column -= design @ np.linalg.lstsq(design[train][is_known], column[train][is_known])[0]
    return logs


def _detour_factor(orders: Sequence[DeliveryOrder]) -> float:
    pairs_m = ((o.distance_m, straight_line_m(o.pickup, o.dropoff)) for o in orders)
    ratios = [given / straight for given, straight in pairs_m if given > 0 and straight > 100]
    return float(np.median(ratios)) if ratios else USUAL_DETOUR_FACTOR


def _signals(events: Sequence[DeliveryEvent], durations: Durations) -> frozenset[str]:
    """Returns the signals that a server needs, for its real-time features to match training."""
    unused = set(MILESTONES[1:]) - {MILESTONES[span.end] for span in durations.spans}
    seen = set(chain.from_iterable(map(signals_of, events)))
    return frozenset(seen - unused - {CANCELLED, OFF_DUTY})
