"""Inference: from orders to estimates, in one call of ONNX Runtime."""

import struct
from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import isfinite, isnan
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from shunlu.errors import InvalidInput, ShunluError, map_valid
from shunlu.eta import realtime
from shunlu.eta.config import (
    KIND,
    LAYOUT_VERSION,
    NO_QUANTILES,
    Calibration,
    ConformalQuantiles,
    EtaModelConfig,
    MissingInputs,
)
from shunlu.eta.features import OrderFeatures
from shunlu.eta.inputs import Inputs
from shunlu.eta.orders import DeliveryOrder
from shunlu.eta.predictors import ImportedPredictor, Matrix, Predictor, TrainedPredictor
from shunlu.eta.realtime import NO_REAL_TIME, ON_DUTY
from shunlu.eta.stages import spans_between, wait_index
from shunlu.models.config import config_of, reading_arrays
from shunlu.models.monitor import NO_FAULTS, InputFaults, InputMonitor
from shunlu.models.repository import Version
from shunlu.roads.network import Roads
from shunlu.zones import time_zone

if TYPE_CHECKING:
    from shunlu.models.explanations import Contribution, ModelExplainer

__all__ = ["KIND", "DeliveryEstimate", "EtaModel"]

MAX_WAIT_IN_MEANS = 3
UNCALIBRATED, NO_EXPLANATION = "UNCALIBRATED", "NO_EXPLANATION"
_NO_REAL_TIME, _NO_DISTANCE, _NO_COURIERS, _NO_ROAD_TIME, _NO_DUTY, _NEW = map(int, MissingInputs)
_OWN_FALLBACKS = {"distance_m": _NO_DISTANCE, "courier_distance_m": _NO_COURIERS}
_ON_DUTY_AT = list(realtime.FEATURES).index("city_couriers_on_duty")


class DeliveryEstimate(msgspec.Struct, frozen=True, gc=False):
    stages_s: list[float]
    total_s: float
    total_p50_s: float
    total_p90_s: float
    spread_s: float
    is_new_merchant: bool
    fallbacks: tuple[str, ...]
    faults: InputFaults
    contributions: "Sequence[Contribution]" = ()


class Case(msgspec.Struct, frozen=True, gc=False):
    """The orders that lack the same inputs share this."""

    quantiles: ConformalQuantiles = NO_QUANTILES
    is_new_merchant: bool = False
    fallbacks: tuple[str, ...] = ()
    faults: InputFaults = NO_FAULTS


class EtaModel:
    def __init__(self, version: Version) -> None:
        self.name = str(version)
        self.config = config = config_of(version, EtaModelConfig, LAYOUT_VERSION)
        self.zone = time_zone(config.timezone, "timezone")
        spans = spans_between(config.milestones)
        self.spans = spans[-1:] if config.is_imported else spans
        self.stages = [span.name for span in self.spans[:-1]]
        self.wait_at = wait_index(self.spans)
        self.manifest, self._version = version.manifest, version
        self._calibrations = config.all_calibrations()
        try:
            kind = ImportedPredictor if config.is_imported else TrainedPredictor
            self.predictor: Predictor = kind(version, config, self.zone, self.spans)
            if not config.is_imported and all(each.missing for each in self._calibrations):
                raise ValueError("it has no calibration")
        except (KeyError, TypeError, ValueError) as error:
            raise InvalidInput("BAD_MODEL", f"{version} is damaged: {error}.") from error
        self.inputs = Inputs(
            self.predictor.names,
            has_fixed_pickups=config.has_fixed_pickups,
            is_imported=config.is_imported,
        )
        trained = version.manifest.inputs
        self.monitor = InputMonitor(self.name, self.inputs.names, trained, trained)
        self.signals = config.signals - {ON_DUTY}
        self.expected_inputs = expected_inputs(config.feature_groups, config.signals)
        self._row = struct.Struct(f"{len(self.predictor.names)}f")
        self._case = lru_cache(1024)(self._find_case)
        warm_up = self.extract([DeliveryOrder("", "", config.trained_until_s)] * 2, None)
        self.estimate_each(warm_up, [NO_REAL_TIME] * 2)

    def predict(self, orders: Sequence[DeliveryOrder]) -> list[DeliveryEstimate]:
        """Predicts with no map and no real-time features."""
        return self.estimate(self.extract(orders, None), [NO_REAL_TIME] * len(orders))

    def extract(self, orders: Sequence[DeliveryOrder], roads: Roads | None) -> list[OrderFeatures]:
        """Raises InvalidInput if any order has text where the model learnt a number."""
        roads = roads if self.expected_inputs & _NO_ROAD_TIME else None
        return [self.predictor.extract(order, roads) for order in orders]

    def extract_each(
        self, orders: Sequence[DeliveryOrder | InvalidInput], roads: Roads | None
    ) -> list[OrderFeatures | InvalidInput]:
        """Gives such an order its error, and keeps those that are errors already."""
        roads = roads if self.expected_inputs & _NO_ROAD_TIME else None
        rows: list[OrderFeatures | InvalidInput] = []
        extract = self.predictor.extract
        for order in orders:
            try:
                rows.append(order if isinstance(order, InvalidInput) else extract(order, roads))
            except InvalidInput as error:
                rows.append(error.with_traceback(None))
        return rows

    def matrix(self, rows: Sequence[OrderFeatures], real_time: Sequence[list[float]]) -> Matrix:
        # Packing is several times as fast as np.array on lists.
        pack = self._row.pack
        cells = b"".join([pack(*r.values, *now) for r, now in zip(rows, real_time, strict=True)])
        return np.frombuffer(cells, np.float32).reshape(len(rows), -1)

    def estimate(
        self,
        rows: Sequence[OrderFeatures],
        real_time: Sequence[list[float]],
        *,
        explain: bool = False,
    ) -> list[DeliveryEstimate]:
        if not rows:
            return []
        matrix = self.matrix(rows, real_time)
        seconds = self.predictor.seconds(matrix, rows)
        outputs, shape = seconds.tolist(), (len(rows), len(self.spans) + 1)
        if seconds.shape != shape or not isfinite(sum(map(sum, outputs))):
            raise InvalidInput("BAD_MODEL", f"{self.name} did not give a time for each stage.")
        if rows[0].order.merchant_id:  # Only a warm-up has no merchant.
            self.monitor.observe(matrix)
        estimates, expected, wait_at = [], self.expected_inputs, self.wait_at
        case_of, faults_of, given = self._case, self.monitor.faults, self.inputs.given
        for row, now, raw_s in zip(rows, real_time, outputs, strict=True):
            missing = expected & _missing_inputs(row, now)
            case = case_of(missing, faults_of(given(row.order, row.values)))
            estimates.append(postprocess(raw_s, wait_at, row.usual_wait_s, case))
        return self._explained(estimates, matrix) if explain else estimates

    def estimate_each(
        self,
        rows: Sequence[OrderFeatures],
        real_time: Sequence[list[float]],
        *,
        explain: bool = False,
    ) -> Sequence[DeliveryEstimate | ShunluError]:
        """Gives an order its error if an imported model overflows on it, or gives it NaN."""
        try:
            return self.estimate(rows, real_time, explain=explain)
        except InvalidInput:
            if not self.config.is_imported:
                raise
        seconds = self.predictor.seconds(self.matrix(rows, real_time), rows)
        error = InvalidInput("BAD_VALUE", f"{self.name} gives no finite time for these values.")
        return map_valid(
            [at if np.isfinite(each).all() else error for at, each in enumerate(seconds)],
            lambda kept: self.estimate(
                [rows[at] for at in kept], [real_time[at] for at in kept], explain=explain
            ),
        )

    def _find_case(self, missing: int, faults: InputFaults) -> Case:
        flags = MissingInputs(missing).names
        unnamed = (name for name in faults.missing if not missing & _OWN_FALLBACKS.get(name, 0))
        faults = faults._replace(missing=tuple(unnamed))
        quantiles = quantiles_for(self._calibrations, {*flags, *faults.missing})
        fallbacks = *flags, *faults.reasons, *(() if quantiles else (UNCALIBRATED,))
        return Case(
            quantiles or NO_QUANTILES,
            bool(missing & _NEW),
            fallbacks,
            faults if any(faults) else NO_FAULTS,
        )

    def _explained(
        self, estimates: list[DeliveryEstimate], matrix: Matrix
    ) -> list[DeliveryEstimate]:
        replace = msgspec.structs.replace
        if self._explainer is None:
            return [replace(e, fallbacks=(*e.fallbacks, NO_EXPLANATION)) for e in estimates]
        totals_s = np.array([each.total_s for each in estimates])
        lists = self._explainer.explain(self.predictor.features(matrix), totals_s)
        return [replace(e, contributions=parts) for e, parts in zip(estimates, lists, strict=True)]

    @cached_property
    def _explainer(self) -> "ModelExplainer | None":
        from shunlu.models.explanations import ModelExplainer  # It imports Numba.

        codes = self.config.vocabulary.codes | self.config.extras.codes
        with reading_arrays(self._version):
            return ModelExplainer.stored_in(self._version.arrays, self.manifest.features, codes)


def quantiles_for(
    calibrations: Sequence[Calibration], missing: set[str]
) -> ConformalQuantiles | None:
    """Takes the calibration for just those missing inputs, or else the hardest for some of them."""
    within = [each for each in calibrations if each.missing <= missing]
    known = missing & {name for each in calibrations for name in each.missing}
    exact = [each for each in within if each.missing == known]
    return next((each.quantiles for each in (*exact, *within)), None)


def postprocess(
    raw_s: list[float], wait_at: int | None, usual_wait_s: float, case: Case
) -> DeliveryEstimate:
    """Bounds the graph's stages, total and spread, and adds the quantiles of the total."""
    # Calls of max() would take as long as all the rest.
    *stages_s, total_s, spread_s = [each if each > 0.0 else 0.0 for each in raw_s]
    if wait_at is not None and stages_s[wait_at] > MAX_WAIT_IN_MEANS * usual_wait_s:
        stages_s[wait_at] = MAX_WAIT_IN_MEANS * usual_wait_s
    # Each stage is a median. Delays are skewed, so the total's median is at least their sum.
    if total_s < (least_s := sum(stages_s)):
        total_s = least_s
    quantiles = case.quantiles
    scale_s = total_s + quantiles.spread_weight * spread_s
    p50_s = total_s + quantiles.p50 * scale_s
    p50_s = p50_s if p50_s > 0.0 else 0.0
    p90_s = total_s + quantiles.p90 * scale_s if quantiles.p90 > 0.0 else total_s
    return DeliveryEstimate(
        stages_s, total_s, p50_s, p90_s, spread_s, case.is_new_merchant, case.fallbacks, case.faults
    )


def expected_inputs(groups: frozenset[str], signals: frozenset[str]) -> int:
    """Returns the MissingInputs that apply to a model of those feature groups and signals."""
    return (
        _NO_REAL_TIME * ("real_time" in groups)
        | _NO_DISTANCE * ("distance" in groups)
        | _NO_COURIERS * bool(groups & {"courier", "candidates"})
        | _NO_ROAD_TIME * ("road" in groups)
        | _NO_DUTY * (ON_DUTY in signals)
        | _NEW
    )


def _missing_inputs(row: OrderFeatures, now: list[float]) -> int:
    return (
        (_NO_REAL_TIME if now is NO_REAL_TIME else _NO_DUTY * isnan(now[_ON_DUTY_AT]))
        | _NO_DISTANCE * isnan(row.distance_m)
        | _NO_COURIERS * (not row.order.couriers and isnan(row.order.courier_distance_m))
        | _NO_ROAD_TIME * isnan(row.road_s)
        | _NEW * row.is_new_merchant
    )
