"""A trained travel model: its catalogue, its recall and its ranker, and the files that hold it."""

from collections.abc import Mapping
from enum import IntFlag
from math import isfinite
from random import randrange
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.models.config import config_of, reading_arrays
from shunlu.models.distribution import Distribution
from shunlu.models.monitor import InputMonitor
from shunlu.models.repository import Arrays, Artifact, Manifest, Version
from shunlu.models.runtime import Model
from shunlu.travel.actions import Action, ActionKind
from shunlu.travel.calendar import TIME_FEATURES, Calendar
from shunlu.travel.catalogue import Catalogue, Item
from shunlu.travel.index import ItemIndex
from shunlu.travel.network_ranker import LIST_LENGTH, SELECTED_LENGTH, NetworkRanker
from shunlu.travel.popularity import HALF_LIVES_S, Popularity
from shunlu.travel.recall import FEATURES, Recall, RecommendQuery
from shunlu.travel.settings import RecommendSettings
from shunlu.travel.towers import Towers, Vocabulary
from shunlu.travel.traveller import Traveller
from shunlu_kernels import travel_recall

KIND = "travel"
LAYOUT = 1
# These move with time alone, which is no drift.
_CLOCKS = (*TIME_FEATURES, "user_tenure")

RankerName = Literal["trees", "network"]


class Channel(IntFlag):
    REPEATS = travel_recall.REPEATS
    TOWERS = travel_recall.TOWERS
    NEARBY = travel_recall.NEARBY


class Recommendation(NamedTuple):
    item_id: str
    score: float
    channels: Channel


class TravelModelConfig(msgspec.Struct, frozen=True, kw_only=True):
    layout: int = LAYOUT
    ranker: RankerName
    funnel: tuple[str, ...] = ()
    """If the funnel has steps, a score is the probability that an impression reaches the last."""
    calendar: Calendar
    probes: int = 1


class TrainingSummary(NamedTuple):
    """What a manifest keeps of the ranker's features."""

    inputs: Mapping[str, Distribution]
    importance: Mapping[str, float]


class TravelModel:
    def __init__(
        self,
        name: str,
        recall: Recall,
        parameters: TravelModelConfig,
        onnx: bytes,
        selector_onnx: bytes,
        summary: TrainingSummary,
    ) -> None:
        """If there is a selector, it picks the items to list, and the ranker scores only those."""
        self.name, self.recall, self.parameters, self.onnx = name, recall, parameters, onnx
        self.selector_onnx, self.summary = selector_onnx, summary
        steady = {name: each for name, each in summary.inputs.items() if name not in _CLOCKS}
        self.monitor = InputMonitor(name, FEATURES, steady, ())
        self._selector = Model(name, selector_onnx, FEATURES) if selector_onnx else None
        self._ranker: Model | NetworkRanker
        if parameters.ranker == "trees":
            self._ranker = Model(name, onnx, FEATURES)
        elif recall.towers:
            vectors = recall.towers.index.vectors
            length = SELECTED_LENGTH if selector_onnx else LIST_LENGTH
            self._ranker = NetworkRanker(name, onnx, vectors, recall.calendar, length)
        else:
            raise ValueError("a network needs the towers")

    def recommend(
        self,
        traveller: Traveller,
        popularity: Popularity,
        query: RecommendQuery,
        settings: RecommendSettings,
        now_s: float,
    ) -> list[Recommendation]:
        context = self.recall.context(traveller, query, now_s)
        rows, channels, features = self.recall.candidates(context, popularity, settings)
        if not len(rows):
            return []
        # One call's candidates share the user's features, so only one counts towards drift.
        self.monitor.observe(features[None, randrange(len(rows))].copy())
        if self._selector and len(rows) > query.limit:
            kept = np.argsort(-self._selector.score(features), kind="stable")[: query.limit]
            rows, channels, features = rows[kept], channels[kept], features[kept]
        if isinstance(self._ranker, Model):
            scores = self._ranker.score(features).tolist()
        else:
            scores = self._ranker.score(context.state, rows, features).tolist()
        if len(scores) != len(rows) or not isfinite(sum(scores)):
            raise InvalidInput("BAD_MODEL", f"{self.name} did not give each item a finite score.")
        best = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)[: query.limit]
        items = self.recall.catalogue.items
        return [
            Recommendation(items[rows.item(at)].id, scores[at], Channel(channels.item(at)))
            for at in best
        ]

    def artifact(self, data: dict[str, Any], columns: Mapping[str, str] = {}) -> Artifact:
        parameters = msgspec.to_builtins(self.parameters, order="deterministic")
        arrays = {"items": _as_array(msgspec.json.encode(self.recall.catalogue.items))}
        if self.selector_onnx:
            arrays["selector"] = _as_array(self.selector_onnx)
        if towers := self.recall.towers:
            parameters["probes"] = towers.index.probes
            arrays["user_tower"] = _as_array(towers.onnx)
            arrays["words"] = _as_array(msgspec.json.encode(towers.vocabulary.tokens))
            arrays["word_vectors"] = towers.token_vectors
            arrays["item_vectors"] = towers.index.vectors
            arrays["centroids"] = towers.index.centroids
        manifest = Manifest(
            kind=KIND,
            features=list(FEATURES),
            parameters=parameters,
            data=data,
            metrics={"importance": dict(self.summary.importance)},
            inputs=dict(self.summary.inputs),
            columns=dict(columns),
        )
        return Artifact(manifest, self.onnx, arrays | {"popularity": self.recall.prior})


def load_model(version: Version) -> TravelModel:
    """Checks and warms up a version, or raises BAD_MODEL. The kernels trust its arrays' shapes."""
    parameters = config_of(version, TravelModelConfig, LAYOUT)
    if tuple(version.manifest.features) != FEATURES:
        message = f"{version} has a layout that this shunlu does not know. Train it again."
        raise InvalidInput("BAD_MODEL", message)
    with reading_arrays(version):
        recall = _recall(version.arrays, parameters)
        selector = version.arrays["selector"].tobytes() if "selector" in version.arrays else b""
        manifest = version.manifest
        summary = TrainingSummary(manifest.inputs, manifest.metrics.get("importance", {}))
        model = TravelModel(str(version), recall, parameters, version.onnx, selector, summary)
        traveller = Traveller(actions=[Action(0, ActionKind.CLICK, recall.catalogue.items[0].id)])
        model.recommend(traveller, Popularity(), RecommendQuery(), RecommendSettings(), 0.0)
    return model


def _recall(arrays: Arrays, parameters: TravelModelConfig) -> Recall:
    catalogue = Catalogue(msgspec.json.decode(arrays["items"].tobytes(), type=list[Item]))
    prior = np.ascontiguousarray(arrays["popularity"], np.float64)
    if prior.shape != (len(HALF_LIVES_S), len(catalogue)) or not np.isfinite(prior).all():
        raise ValueError("the popularity does not match the items")
    if "user_tower" not in arrays:
        return Recall(catalogue, parameters.calendar, prior, None)
    token_vectors, vectors, centroids = (
        np.ascontiguousarray(arrays[name], np.float32)
        for name in ("word_vectors", "item_vectors", "centroids")
    )
    if vectors.ndim != 2 or len(vectors) != len(catalogue):
        raise ValueError("the vectors do not match the items")
    vocabulary = Vocabulary(msgspec.json.decode(arrays["words"].tobytes(), type=list[str]))
    index = ItemIndex(vectors, centroids, parameters.probes)
    towers = Towers(arrays["user_tower"].tobytes(), vocabulary, token_vectors, index)
    return Recall(catalogue, parameters.calendar, prior, towers)


def _as_array(content: bytes) -> NDArray[Any]:
    return np.frombuffer(content, np.uint8)
