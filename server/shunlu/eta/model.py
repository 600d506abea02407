"""Inference: from orders to estimates, in one call of ONNX Runtime."""

import struct
from collections.abc import Sequence
from enum import IntFlag, auto
from math import isfinite, isnan, nan

import msgspec
import numpy as np

from shunlu.errors import InvalidInput
from shunlu.eta import features, realtime
from shunlu.eta.features import FeatureExtractor, OrderFeatures
from shunlu.eta.orders import DeliveryOrder
from shunlu.eta.realtime import ON_DUTY
from shunlu.eta.stages import spans_between, wait_index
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
NO_REAL_TIME = [nan] * len(realtime.FEATURES)


class MissingInputs(IntFlag):
    """The model was trained with these inputs, and an order lacks them. The names are public."""

    NO_REAL_TIME = auto()
    NO_DISTANCE = auto()
    NO_COURIERS = auto()
    NO_ROAD_TIME = auto()
    NO_DUTY_EVENTS = auto()
    NEW_MERCHANT = auto()


# Each combination of the first three flags has its own conformal calibration.
CALIBRATED = int(MissingInputs.NO_REAL_TIME | MissingInputs.NO_DISTANCE | MissingInputs.NO_COURIERS)
_NO_REAL_TIME, _NO_DISTANCE, _NO_COURIERS, _NO_ROAD_TIME, _NO_DUTY, _NEW = map(int, MissingInputs)
_ON_DUTY_AT = list(realtime.FEATURES).index("city_couriers_on_duty")
_NAMES = [
    tuple(str(each.name) for each in MissingInputs(bits)) for bits in range(1 << len(MissingInputs))
]


class ConformalQuantiles(msgspec.Struct, frozen=True):
    """A quantile is total + score × (total + `spread_weight` × spread), for the scores below."""

    spread_weight: float
    p50: float
    p90: float


class EtaModelConfig(msgspec.Struct, frozen=True, kw_only=True):
    """These are the manifest's parameters, so the field names are the stored format."""

    layout_version: int = LAYOUT_VERSION
    timezone: str
    milestones: list[int] = msgspec.field(name="moments")
    vocabulary: Schema = msgspec.field(name="words")
    detour_factor: float
    signals: frozenset[str]
    """The real-time features need recent events with these signals."""
    feature_groups: frozenset[str] = msgspec.field(name="learnt_from")
    has_attention: bool = msgspec.field(name="attends")
    learners: dict[str, str]
    quantiles: list[ConformalQuantiles] = msgspec.field(name="promises")
    """The index is an order's MissingInputs & CALIBRATED."""
    trained_until_s: float


class DeliveryEstimate(msgspec.Struct, frozen=True, gc=False):
    stages_s: list[float]
    total_s: float
    total_p50_s: float
    total_p90_s: float
    spread_s: float
    is_new_merchant: bool
    fallbacks: tuple[str, ...]


class EtaModel:
    def __init__(self, version: Version) -> None:
        self.name = str(version)
        self.config = config = config_of(version, EtaModelConfig, LAYOUT_VERSION)
        self.zone = time_zone(config.timezone, "timezone")
        self.spans = spans_between(config.milestones)
        self.stages = [span.name for span in self.spans[:-1]]
        self.wait_at = wait_index(self.spans)
        names = [name for group in features.feature_groups(self.spans).values() for name in group]
        try:
            profiles = Profiles(tuple(features.profile_names(self.spans)), **version.arrays)
            if names != version.manifest.features or len(config.quantiles) != CALIBRATED + 1:
                raise ValueError("its manifest does not agree with its stages")
        except (TypeError, ValueError) as error:
            raise InvalidInput("BAD_MODEL", f"{version} is damaged: {error}.") from error
        self._extractor = FeatureExtractor(
            self.zone, config.vocabulary, len(self.spans), config.detour_factor, profiles.lookup()
        )
        self._row = struct.Struct(f"{len(names)}f")
        self._session = Session(self.name, version.onnx)
        self.signals = config.signals - {ON_DUTY}
        self._expected_inputs = _expected_inputs(config)
        self.predict([DeliveryOrder("", "", config.trained_until_s)] * 2)

    def predict(self, orders: Sequence[DeliveryOrder]) -> list[DeliveryEstimate]:
        """Predicts with no map and no real-time features."""
        return self.estimate(self.extract(orders, None), [NO_REAL_TIME] * len(orders))

    def extract(self, orders: Sequence[DeliveryOrder], roads: Roads | None) -> list[OrderFeatures]:
        roads = roads if self._expected_inputs & _NO_ROAD_TIME else None
        return [self._extractor.extract(order, roads) for order in orders]

    def estimate(
        self, rows: Sequence[OrderFeatures], real_time: Sequence[list[float]]
    ) -> list[DeliveryEstimate]:
        if not rows:
            return []
        # Packing is several times as fast as np.array on lists.
        pack, pairs = self._row.pack, list(zip(rows, real_time, strict=True))
        cells = b"".join([pack(*row.values, *now) for row, now in pairs])
        inputs = {"features": np.frombuffer(cells, np.float32).reshape(len(rows), -1)}
        if self.config.has_attention:
            inputs["couriers"] = features.courier_sets([row.order for row in rows])
        (seconds,) = self._session.run(["seconds"], inputs)
        outputs, shape = seconds.tolist(), (len(rows), len(self.spans) + 1)
        if seconds.shape != shape or not isfinite(sum(map(sum, outputs))):
            raise InvalidInput("BAD_MODEL", f"{self.name} did not give a time for each stage.")
        estimates, expected, calibrations = [], self._expected_inputs, self.config.quantiles
        for (row, now), raw_s in zip(pairs, outputs, strict=True):
            missing = expected & _missing_inputs(row, now)
            quantiles = calibrations[missing & CALIBRATED]
            estimates.append(postprocess(raw_s, self.wait_at, row.usual_wait_s, quantiles, missing))
        return estimates


def postprocess(
    raw_s: list[float],
    wait_at: int | None,
    usual_wait_s: float,
    quantiles: ConformalQuantiles,
    missing: int = 0,
) -> DeliveryEstimate:
    """Bounds the graph's stages, total and spread, and adds the quantiles of the total."""
    # Calls of max() would take as long as all the rest.
    *stages_s, total_s, spread_s = [each if each > 0.0 else 0.0 for each in raw_s]
    if wait_at is not None and stages_s[wait_at] > MAX_WAIT_IN_MEANS * usual_wait_s:
        stages_s[wait_at] = MAX_WAIT_IN_MEANS * usual_wait_s
    # Each stage is a median. Delays are skewed, so the total's median is at least their sum.
    if total_s < (least_s := sum(stages_s)):
        total_s = least_s
    scale_s = total_s + quantiles.spread_weight * spread_s
    p50_s = total_s + quantiles.p50 * scale_s
    p50_s = p50_s if p50_s > 0.0 else 0.0
    p90_s = total_s + quantiles.p90 * scale_s if quantiles.p90 > 0.0 else total_s
    is_new = missing & _NEW != 0
    return DeliveryEstimate(stages_s, total_s, p50_s, p90_s, spread_s, is_new, _NAMES[missing])


def _missing_inputs(row: OrderFeatures, now: list[float]) -> int:
    return (
        (_NO_REAL_TIME if now is NO_REAL_TIME else _NO_DUTY * isnan(now[_ON_DUTY_AT]))
        | _NO_DISTANCE * isnan(row.distance_m)
        | _NO_COURIERS * (not row.order.couriers and isnan(row.order.courier_distance_m))
        | _NO_ROAD_TIME * isnan(row.road_s)
        | _NEW * row.is_new_merchant
    )


def _expected_inputs(config: EtaModelConfig) -> int:
    groups = config.feature_groups
    return (
        _NO_REAL_TIME * ("real_time" in groups)
        | _NO_DISTANCE * ("distance" in groups)
        | _NO_COURIERS * bool(groups & {"courier", "candidates"})
        | _NO_ROAD_TIME * ("road" in groups)
        | _NO_DUTY * (ON_DUTY in config.signals)
        | _NEW
    )
