"""A trained model: from orders to guarded estimates, in one call of ONNX Runtime."""

import struct
from collections.abc import Sequence
from enum import IntFlag, auto
from math import isfinite, isnan, nan
from typing import NamedTuple

import msgspec
import numpy as np

from shunlu.errors import InvalidInput
from shunlu.eta import activity
from shunlu.eta.activity import ON_DUTY, Activity
from shunlu.eta.features import Described, Describer, courier_sets, feature_groups, profile_names
from shunlu.eta.orders import Order
from shunlu.eta.stages import WAIT, spans_between
from shunlu.features.profiles import Profiles
from shunlu.features.schema import Schema
from shunlu.models.config import config_of
from shunlu.models.repository import Version
from shunlu.models.runtime import Session
from shunlu.roads.network import Roads
from shunlu.zones import time_zone

KIND = "eta"
LAYOUT_VERSION = 1
MAX_WAIT_IN_MEANS = 3
_CACHED = 20_000
NO_REAL_TIME = [nan] * len(activity.FEATURES)


class Lack(IntFlag):
    """What the model learnt from and an estimate had to do without."""

    NO_REAL_TIME = auto()
    NO_DISTANCE = auto()
    NO_COURIERS = auto()
    NO_ROAD_TIME = auto()
    NO_DUTY_EVENTS = auto()
    NEW_MERCHANT = auto()


# Each mix of the first three has a calibration of its own.
CALIBRATED = int(Lack.NO_REAL_TIME | Lack.NO_DISTANCE | Lack.NO_COURIERS)
_NO_REAL_TIME, _NO_DISTANCE, _NO_COURIERS, _NO_ROAD_TIME, _NO_DUTY, _NEW = map(int, Lack)
_NAMES = [tuple(str(each.name) for each in Lack(bits)) for bits in range(1 << len(Lack))]


class Promise(msgspec.Struct, frozen=True):
    """A quantile is the total, plus so many times (the total + `spread_weight` × the spread)."""

    spread_weight: float
    p50: float
    p90: float


class EtaModelConfig(msgspec.Struct, frozen=True, kw_only=True):
    """The manifest's parameters."""

    layout_version: int = LAYOUT_VERSION
    timezone: str
    moments: list[int]
    words: Schema
    detour_factor: float
    signals: frozenset[str]
    """What its real-time features need to hear."""
    learnt_from: frozenset[str]
    """Groups of features."""
    attends: bool
    learners: dict[str, str]
    promises: list[Promise]
    trained_until_s: float


class Estimate(msgspec.Struct, frozen=True, gc=False):
    stages_s: list[float]
    total_s: float
    total_p50_s: float
    total_p90_s: float
    spread_s: float
    is_new_merchant: bool
    fallbacks: tuple[str, ...]


class Live(NamedTuple):
    activity: Activity
    now_s: float
    max_age_s: float
    """The present says nothing of an order placed further from it than this."""


class EtaModel:
    def __init__(self, version: Version) -> None:
        self.name = str(version)
        self.layout = layout = config_of(version, EtaModelConfig, LAYOUT_VERSION)
        self.zone = time_zone(layout.timezone, "timezone")
        self.spans = spans_between(layout.moments)
        self.stages = [span.name for span in self.spans[:-1]]
        self.wait_at = self.stages.index(WAIT) if WAIT in self.stages else None
        names = [name for group in feature_groups(self.spans).values() for name in group]
        try:
            profiles = Profiles(tuple(profile_names(self.spans)), **version.arrays)
            if names != version.manifest.features or len(layout.promises) != CALIBRATED + 1:
                raise ValueError("its manifest does not agree with its stages")
        except (TypeError, ValueError) as error:
            raise InvalidInput("BAD_MODEL", f"{version} is damaged: {error}.") from error
        self._describer = Describer(
            self.zone,
            layout.words,
            len(self.spans),
            layout.detour_factor,
            profiles.lookup(),
            _CACHED,
        )
        self._row = struct.Struct(f"{len(names)}f")
        self._session = Session(self.name, version.onnx)
        self.signals = layout.signals - {ON_DUTY}
        self._can_lack = _can_lack(layout)
        self.predict([Order("", "", layout.trained_until_s)] * 2, None)

    def predict(
        self, orders: Sequence[Order], roads: Roads | None, live: Live | None = None
    ) -> list[Estimate]:
        rows = self.describe(orders, roads)
        return self.estimate(orders, rows, self.real_time(orders, rows, live))

    def describe(self, orders: Sequence[Order], roads: Roads | None) -> list[Described]:
        roads = roads if self._can_lack & _NO_ROAD_TIME else None
        return [self._describer.row(order, roads) for order in orders]

    def real_time(
        self, orders: Sequence[Order], rows: Sequence[Described], live: Live | None
    ) -> list[list[float]]:
        if not live or not live.activity.hears(self.signals, live.now_s):
            return [NO_REAL_TIME] * len(orders)
        found = live.activity.read([o.id for o in orders], [r.where for r in rows], live.now_s)
        return [
            values if abs(order.placed_s - live.now_s) <= live.max_age_s else NO_REAL_TIME
            for order, values in zip(orders, found, strict=True)
        ]

    def estimate(
        self, orders: Sequence[Order], rows: Sequence[Described], real_time: Sequence[list[float]]
    ) -> list[Estimate]:
        if not orders:
            return []
        # Several times as fast as np.array on lists.
        pack = self._row.pack
        cells = b"".join(
            [pack(*row.values, *now) for row, now in zip(rows, real_time, strict=True)]
        )
        inputs = {"features": np.frombuffer(cells, np.float32).reshape(len(orders), -1)}
        if self.layout.attends:
            inputs["couriers"] = courier_sets(orders)
        (seconds,) = self._session.run(["seconds"], inputs)
        answers = seconds.tolist()
        if seconds.shape != (len(orders), len(self.spans) + 1) or not isfinite(
            sum(map(sum, answers))
        ):
            raise InvalidInput("BAD_MODEL", f"{self.name} gave other than a time for each stage.")
        estimates, can_lack, promises = [], self._can_lack, self.layout.promises
        for order, row, now, raw in zip(orders, rows, real_time, answers, strict=True):
            lacks = can_lack & _lacks(order, row, now)
            times = guarded(raw, self.wait_at, row.usual_wait_s, promises[lacks & CALIBRATED])
            estimates.append(Estimate(*times, row.is_new_merchant, _NAMES[lacks]))
        return estimates


def guarded(
    raw_s: list[float], wait_at: int | None, usual_wait_s: float, promise: Promise
) -> tuple[list[float], float, float, float, float]:
    """From the graph's stages, total and spread: the stages, total, p50, p90 and spread."""
    # Without max(), which would take as long as all the rest.
    *stages_s, total_s, spread_s = [each if each > 0.0 else 0.0 for each in raw_s]
    if wait_at is not None and stages_s[wait_at] > MAX_WAIT_IN_MEANS * usual_wait_s:
        stages_s[wait_at] = MAX_WAIT_IN_MEANS * usual_wait_s
    # Each stage is a median. Delays are skewed, so the total's median is at least their sum.
    if total_s < (least_s := sum(stages_s)):
        total_s = least_s
    scale_s = total_s + promise.spread_weight * spread_s
    p50_s = total_s + promise.p50 * scale_s
    p90_s = total_s + promise.p90 * scale_s if promise.p90 > 0.0 else total_s
    return stages_s, total_s, p50_s if p50_s > 0.0 else 0.0, p90_s, spread_s


_ON_DUTY_AT = list(activity.FEATURES).index("city_couriers_on_duty")


def _lacks(order: Order, row: Described, now: list[float]) -> int:
    return (
        (_NO_REAL_TIME if now is NO_REAL_TIME else _NO_DUTY * isnan(now[_ON_DUTY_AT]))
        | _NO_DISTANCE * isnan(row.distance_m)
        | _NO_COURIERS * (not order.couriers and isnan(order.courier_distance_m))
        | _NO_ROAD_TIME * isnan(row.road_s)
        | _NEW * row.is_new_merchant
    )


def _can_lack(layout: EtaModelConfig) -> int:
    groups = layout.learnt_from
    return (
        _NO_REAL_TIME * ("real_time" in groups)
        | _NO_DISTANCE * ("distance" in groups)
        | _NO_COURIERS * bool(groups & {"courier", "candidates"})
        | _NO_ROAD_TIME * ("road" in groups)
        | _NO_DUTY * (ON_DUTY in layout.signals)
        | _NEW
    )
