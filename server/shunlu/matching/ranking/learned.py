"""Loads matching's models from the repository: rankers, habits, profiles, grid and graph."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import msgspec
import numpy as np

from shunlu._native import EMBEDDING_SIZE, OrderTypeEmbeddings
from shunlu.errors import InvalidInput
from shunlu.features.profiles import Profiles
from shunlu.features.schema import Schema
from shunlu.matching.ranking.coarse import CoarseWeights
from shunlu.matching.ranking.features import (
    CALENDAR,
    HABITS,
    LISTED_PREFIX,
    PROFILE_PREFIX,
    feature_names,
    is_attribute,
    is_users_own,
)
from shunlu.models.config import config_of
from shunlu.models.explanations import ModelExplainer
from shunlu.models.monitor import InputMonitor
from shunlu.models.repository import RANKER, Repository, Version
from shunlu.models.runtime import Model
from shunlu.tables.columns import bare, listed

# Each is both a name in the repository and a manifest's kind.
HABITS_NAME, PROFILES_NAME, GRID_NAME, GRAPH_NAME = "habits", "profiles", "grid", "graph"
LAYOUT_VERSION = 1
HOURS_A_PERIOD = 4
ALL_DAY = -1
USER_EMBEDDING_NAMES = tuple(f"taste_{i}" for i in range(EMBEDDING_SIZE))
_EMBEDDED = ("embeddings", "values", "crowd")


class RankerConfig(msgspec.Struct, frozen=True):
    """These are those of the manifest's parameters that serving needs."""

    codes: dict[str, dict[str, int]] = {}
    """Each categorical attribute maps its case-folded categories to their codes."""


class LearnedRanker:
    def __init__(self, version: Version) -> None:
        if not version.onnx:
            raise InvalidInput("BAD_MODEL", f"{version} has no model.onnx, or an empty one.")
        self.manifest = manifest = version.manifest
        self.model = Model(str(version), version.onnx, manifest.features)
        codes = config_of(version, RankerConfig, LAYOUT_VERSION).codes
        self.schema = Schema(self.model.features, codes)
        self.coarse = CoarseWeights.stored_in(version.arrays)
        self.explainer = ModelExplainer.stored_in(version.arrays, self.model.features, codes)
        own = list(filter(is_users_own, manifest.features))
        # Recent requests share their hour and their day, which is no drift.
        steady = {name: each for name, each in manifest.inputs.items() if name not in CALENDAR}
        self.monitor = InputMonitor(str(version), manifest.features, steady, own)


class GridChannel:
    """Holds the usual destinations of the drivers who start in each cell, by time of day."""

    def __init__(self, version: Version) -> None:
        self._ends: dict[tuple[int, int], list[tuple[int, float]]] = defaultdict(list)
        columns = (
            version.arrays[name].tolist() for name in ("cell", "period", "end_cell", "share")
        )
        for cell, period, end_cell, share in zip(*columns, strict=True):
            if not (type(cell) is type(period) is type(end_cell) is int and 0 <= share <= 1):
                raise ValueError("a cell or a share is not one")
            self._ends[cell, period].append((end_cell, share))

    def destination_shares(self, cell: int, hour: int) -> Sequence[tuple[int, float]]:
        return self._ends.get((cell, hour // HOURS_A_PERIOD)) or self._ends.get((cell, ALL_DAY), ())


class GraphChannel:
    """Holds an embedding of each order type, and one of each driver's history."""

    def __init__(self, version: Version) -> None:
        arrays = version.arrays
        step_minor = version.manifest.parameters["price_step_minor"]
        # The C++ sorts by their products, which NaN would leave in no order.
        if not all(np.abs(arrays[name]).max(initial=0) < 1e9 for name in _EMBEDDED):
            raise ValueError("an embedding is huge, or no number")
        self.order_types = OrderTypeEmbeddings(arrays["codes"], arrays["embeddings"], step_minor)
        self._user_embeddings = Profiles(
            USER_EMBEDDING_NAMES, arrays["users"], arrays["known_s"], arrays["values"]
        )
        default = arrays["crowd"].astype(np.float32, casting="same_kind")
        self._default_embedding: list[float] = default.reshape(EMBEDDING_SIZE).tolist()

    def user_embedding(self, user_id: str) -> list[float]:
        """Returns the driver's embedding. A driver with no history gets the default one."""
        embedding = self._user_embeddings.at(user_id, math.inf)
        return self._default_embedding if math.isnan(embedding[0]) else embedding


def preparers(repository: Repository) -> dict[str, Callable[[Version], object]]:
    """Returns the loader of each kind of model. A ranker's features must be promoted too."""
    return {
        RANKER: partial(_ranker, repository),
        HABITS_NAME: _indexed_profiles,
        PROFILES_NAME: _indexed_profiles,
        GRID_NAME: GridChannel,
        GRAPH_NAME: GraphChannel,
    }


def promoted_profiles(repository: Repository, name: str) -> Profiles | None:
    promoted = repository.state(name).promoted
    return _profiles(repository.load(name, promoted[-1])) if promoted else None


def promoted_features(repository: Repository | None) -> list[str]:
    """Returns the features that a server with these dictionaries supplies, beside attributes."""
    names: list[str] = []
    for name in (HABITS_NAME, PROFILES_NAME):
        for number in repository.state(name).promoted[-1:] if repository else ():
            assert repository
            names += repository.manifest(name, number).features
    return list(feature_names([*names, *(LISTED_PREFIX + name for name in names)]))


def check_supplied(model: str, needed: Sequence[str], supplied: Sequence[str]) -> None:
    """Raises an error that names each needed feature that is neither supplied nor an attribute."""
    by_cause = defaultdict(list)
    for name in needed:
        if name not in supplied and not is_attribute(name):
            by_cause[_why_not_supplied(name, supplied)].append(repr(name))
    if by_cause:
        causes = "; and ".join(f"{listed(names)}, {why}" for why, names in by_cause.items())
        raise InvalidInput("BAD_MODEL", f"{model} reads {causes}.")
    keys = [(n.partition(".")[0], bare(n.partition(".")[2])) for n in needed if is_attribute(n)]
    if len(set(keys)) < len(keys):
        twice = next(".".join(key) for key in keys if keys.count(key) > 1)
        raise InvalidInput("BAD_MODEL", f"{model} reads the attribute {twice} under two names.")


def _why_not_supplied(name: str, supplied: Sequence[str]) -> str:
    of_requester = name.removeprefix(LISTED_PREFIX)
    if of_requester in HABITS and of_requester in supplied:
        return "which only `rider_side` has, since habits are a driver's"
    if of_requester in HABITS:
        return "which needs `shunlu profiles build --promote`"
    if of_requester.startswith(PROFILE_PREFIX):
        return "which the promoted profiles lack"
    return "which is no known feature"


def _ranker(repository: Repository, version: Version) -> LearnedRanker:
    features = version.manifest.features
    check_supplied(str(version), features, promoted_features(repository))
    ranker = LearnedRanker(version)
    if ranker.coarse:
        ranker.coarse.check(features)
    return ranker


def _profiles(version: Version) -> Profiles:
    names = tuple(version.manifest.features)
    is_habits = version.name == HABITS_NAME
    if not all(name in HABITS if is_habits else name.startswith(PROFILE_PREFIX) for name in names):
        raise InvalidInput("BAD_MODEL", f"{version} names an unknown feature among {names}.")
    return Profiles(names, **version.arrays)


def _indexed_profiles(version: Version) -> Profiles:
    """Builds the index too, so that no request waits for it."""
    profiles = _profiles(version)
    assert profiles.index
    return profiles
