"""Training examples: each delivery's point-in-time features, as of when it was placed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from math import nan
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.eta import features, realtime
from shunlu.eta.features import TEXT_CATEGORIES, FeatureExtractor, OrderFeatures, straight_line_m
from shunlu.eta.orders import DeliveryOrder
from shunlu.eta.realtime import CANCELLED, OFF_DUTY, ON_DUTY, DeliveryEvent, signals_of
from shunlu.eta.replay import Delivery, events_of, replay_features
from shunlu.eta.stages import MILESTONES, wait_index
from shunlu.eta.training.durations import Durations, durations_of
from shunlu.eta.training.profiles import ProfileBuilder
from shunlu.eta.training.rows import EtaRows
from shunlu.features.profiles import Profiles
from shunlu.features.schema import Schema, fit_schema
from shunlu.learning.split import Indices
from shunlu.roads.network import Roads

# A served profile is never fresh, so a training profile must not include the same day's rush.
PROFILE_LAG_S = 12 * 3600
# To train for cold starts, one order in this many is also shown with its merchant hidden.
COLD_START_EVERY = 12
USUAL_DETOUR_FACTOR = 1.4


@dataclass(frozen=True)
class EtaSource:
    deliveries: Sequence[Delivery]
    """They must be in the order in which they were placed."""
    zone: ZoneInfo
    duty: Sequence[DeliveryEvent] = ()
    roads: Roads | None = None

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
    profiles: Profiles
    vocabulary: Schema
    detour_factor: float
    signals: frozenset[str]

    def notes(self) -> Iterator[str]:
        yield from self.durations.notes
        if self.source.roads and (unrouted := np.isnan(self.rows.column("road_s")).sum()):
            yield f"{unrouted:,} deliveries have no road time: a place is missing or off the map."

    def augmented(self, rows: Indices | slice, seed: int) -> EtaRows:
        """Returns each order twice: in full, and with feature dropout, as many callers send it."""
        return self.rows[rows] + self.cold_start_rows[rows].with_dropout(seed)


def examples_of(source: EtaSource) -> EtaExamples:
    durations = durations_of(source.deliveries)
    orders, spans = [each.order for each in durations.deliveries], durations.spans
    texts = {name: [getattr(order, name) for order in orders] for name in TEXT_CATEGORIES}
    vocabulary, history = fit_schema(texts, set(texts)), ProfileBuilder(len(spans))
    detour_factor = _detour_factor(orders)
    extractor = FeatureExtractor(
        source.zone, vocabulary, len(spans), detour_factor, history.profile_of, cache_size=0
    )
    extracted, cold_start, frozen = _extract_in_order(durations, history, extractor, source.roads)

    events = source.events()
    signals = _signals(events, durations)
    real_time = np.array(replay_features(events, extracted, signals - {ON_DUTY}), np.float32)
    real_time[:, [not needs <= signals for needs in realtime.FEATURES.values()]] = nan
    couriers, groups = features.courier_sets(orders), features.feature_groups(spans)

    def rows(found: list[OrderFeatures], which: Indices | slice = slice(None)) -> EtaRows:
        values = np.array([row.values for row in found], np.float32)
        matrix = np.hstack([values, real_time[which]])
        return EtaRows(groups, matrix, couriers[which], durations.seconds[which])

    last_s = float(np.nanmax([each.times_s for each in durations.deliveries]))
    return EtaExamples(
        source,
        durations,
        rows(extracted),
        rows(cold_start),
        rows(frozen, durations.test),
        history.as_profiles(features.profile_names(spans), last_s),
        vocabulary,
        detour_factor,
        signals,
    )


def _extract_in_order(
    durations: Durations, history: ProfileBuilder, extractor: FeatureExtractor, roads: Roads | None
) -> tuple[list[OrderFeatures], list[OrderFeatures], list[OrderFeatures]]:
    """A delivery joins the profiles only after it has ended. On return, all have joined."""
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

    extracted, cold_start, frozen = [], [], []
    for at, order in enumerate(orders):
        catch_up(order.placed_s)
        if at == durations.test[0]:
            frozen = [extractor.extract(later, roads) for later in orders[at:]]
        extracted.append(row := extractor.extract(order, roads))
        if at % COLD_START_EVERY == 0:
            row = extractor.extract(msgspec.structs.replace(order, merchant_id=""), roads)
        cold_start.append(row)
    catch_up(np.inf)
    return extracted, cold_start, frozen


def _slowness(durations: Durations, detour_factor: float) -> NDArray[np.float64]:
    """Returns the residuals of the log durations, regressed on log distance in the training set."""
    orders, train = [each.order for each in durations.deliveries], durations.train
    given_m = np.array([order.distance_m for order in orders])
    straight_m = np.array([straight_line_m(order.pickup, order.dropoff) for order in orders])
    far = np.log1p(np.where(np.isnan(given_m), detour_factor * straight_m, given_m) / 1000)
    design = np.column_stack([np.ones(len(far)), np.nan_to_num(far), np.isnan(far)])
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
