"""The two kinds of ETA graph, each with the features that it takes: trained here, or imported."""

from collections.abc import Callable, Sequence
from math import isnan, nan
from typing import Any, Protocol
from zoneinfo import ZoneInfo

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from shunlu.eta import features, realtime
from shunlu.eta.config import EtaModelConfig
from shunlu.eta.features import ATTRIBUTE_PREFIX, FeatureExtractor, OrderFeatures
from shunlu.eta.orders import TEXT_FIELDS, DeliveryOrder
from shunlu.eta.stages import Span
from shunlu.features.attributes import AttributeReader, not_a_number, number_of
from shunlu.features.profiles import Profiles
from shunlu.features.schema import Schema
from shunlu.models.repository import Version
from shunlu.models.runtime import Session
from shunlu.roads.network import Roads

Matrix = NDArray[np.float32]
TEXTS = "merchant_id", *TEXT_FIELDS
"""An imported model may read these fields of an order, each with its own codes."""
_PROFILES = "users", "known_s", "values"


class Predictor(Protocol):
    names: list[str]
    """These are the columns of a matrix: an order's values, and then the real-time features."""

    def extract(self, order: DeliveryOrder, roads: Roads | None, /) -> OrderFeatures: ...

    def seconds(self, matrix: Matrix, rows: Sequence[OrderFeatures], /) -> NDArray[Any]:
        """Returns each row's stages, total and spread."""

    def features(self, matrix: Matrix, /) -> Matrix:
        """Returns the columns that the manifest lists."""


class TrainedPredictor:
    def __init__(
        self, version: Version, config: EtaModelConfig, zone: ZoneInfo, spans: Sequence[Span]
    ) -> None:
        groups = features.feature_groups(spans, config.extras.names)
        self.names = [name for group in groups.values() for name in group]
        if self.names != version.manifest.features:
            raise ValueError("its manifest does not agree with its stages")
        arrays = (version.arrays[name] for name in _PROFILES)
        profiles = Profiles(tuple(features.profile_names(spans)), *arrays)
        self.extract = FeatureExtractor(
            zone,
            config.vocabulary,
            len(spans),
            config.detour_factor,
            profiles.lookup(),
            extras=config.extras,
        ).extract
        self._session = Session(str(version), version.onnx)
        self._has_attention = config.has_attention

    def seconds(self, matrix: Matrix, rows: Sequence[OrderFeatures]) -> NDArray[Any]:
        inputs = {"features": matrix}
        if self._has_attention:
            inputs["couriers"] = features.courier_sets([row.order for row in rows])
        return self._session.run(["seconds"], inputs)[0]

    def features(self, matrix: Matrix) -> Matrix:
        return matrix


class ImportedPredictor:
    """Feeds a user's graph as it is. Nothing stands in for a missing value, as in its training."""

    def __init__(
        self, version: Version, config: EtaModelConfig, zone: ZoneInfo, spans: Sequence[Span]
    ) -> None:
        self._schema = schema = config.vocabulary
        if list(schema.names) != version.manifest.features:
            raise ValueError("its manifest does not agree with its features")
        attributes = [name for name in schema.names if name.startswith(ATTRIBUTE_PREFIX)]
        extras = Schema((features.PRICE, features.PROMISED_LEAD, *attributes), schema.codes)
        no_words = Schema((), {name: {} for name in features.TEXT_CATEGORIES})
        self._extractor = FeatureExtractor(
            zone, no_words, len(spans), nan, lambda _: None, extras=extras
        )
        groups = features.feature_groups(spans, extras.names)
        ours = [name for group in groups.values() for name in group]
        own = [name for name in schema.names if name not in realtime.FEATURES]
        self._readers = [
            self._text_reader(name) if name in TEXTS else self._reader(name, ours.index(name))
            for name in own
        ]
        self.names = [*own, *realtime.FEATURES]
        self._columns = [self.names.index(name) for name in schema.names]
        self._session = Session(str(version), version.onnx)

    def extract(self, order: DeliveryOrder, roads: Roads | None) -> OrderFeatures:
        row, schema = self._extractor.extract(order, roads), self._schema
        is_new = TEXTS[0] in schema.codes and isnan(schema.code(TEXTS[0], order.merchant_id))
        return replace(row, values=[read(row) for read in self._readers], is_new_merchant=is_new)

    def seconds(self, matrix: Matrix, _: Sequence[OrderFeatures]) -> NDArray[Any]:
        (totals_s,) = self._session.run(["score"], {"features": self.features(matrix)})
        return np.column_stack([totals_s, np.zeros_like(totals_s)])

    def features(self, matrix: Matrix) -> Matrix:
        return matrix.take(self._columns, axis=1)

    def _text_reader(self, name: str) -> Callable[[OrderFeatures], float]:
        encoder = AttributeReader(self._schema)

        def read(row: OrderFeatures) -> float:
            if (value := encoder.value(name, text := getattr(row.order, name))) is None:
                raise not_a_number(text, name)
            return value

        return read

    def _reader(self, name: str, at: int) -> Callable[[OrderFeatures], float]:
        if name not in self._schema.codes or name.startswith(ATTRIBUTE_PREFIX):
            return lambda row: row.values[at]
        # The model takes one of our numbers, such as the weekday, as a category.
        codes = {number_of(word): code for word, code in self._schema.codes[name].items()}
        return lambda row: codes.get(row.values[at], nan)
