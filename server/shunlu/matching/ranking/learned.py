"""Loads matching's models from the repository: rankers, habits, profiles, grid and graph."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from shunlu._native import EMBEDDING_SIZE, OrderTypeEmbeddings
from shunlu.errors import InvalidInput
from shunlu.features.profiles import Profiles
from shunlu.matching.ranking.coarse import CoarseWeights
from shunlu.matching.ranking.features import CALENDAR, CONTEXT, HABITS, PROFILE_PREFIX, REAL_TIME
from shunlu.models.repository import RANKER, Repository, Version
from shunlu.models.runtime import Model

# Each is both a name in the repository and a manifest's kind.
HABITS_NAME, PROFILES_NAME, GRID_NAME, GRAPH_NAME = "habits", "profiles", "grid", "graph"
HOURS_A_PERIOD = 4
ALL_DAY = -1
USER_EMBEDDING_NAMES = tuple(f"taste_{i}" for i in range(EMBEDDING_SIZE))
_EMBEDDED = ("embeddings", "values", "crowd")


@dataclass(frozen=True)
class LearnedRanker:
    model: Model
    coarse: CoarseWeights | None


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
        HABITS_NAME: _profiles,
        PROFILES_NAME: _profiles,
        GRID_NAME: GridChannel,
        GRAPH_NAME: GraphChannel,
    }


def promoted_profiles(repository: Repository, name: str) -> Profiles | None:
    promoted = repository.state(name).promoted
    return _profiles(repository.load(name, promoted[-1])) if promoted else None


def check_supplied(model: str, needed: Sequence[str], supplied: Sequence[str]) -> None:
    if missing := [name for name in needed if name not in supplied]:
        if missing[0] in HABITS:
            why = "which needs `shunlu profiles build --promote`"
        elif missing[0].startswith(PROFILE_PREFIX):
            why = "which the promoted profiles lack"
        else:
            why = "which is no known feature"
        raise InvalidInput("BAD_MODEL", f"{model} reads {missing[0]!r}, {why}.")


def _ranker(repository: Repository, version: Version) -> LearnedRanker:
    requester_features = list(CALENDAR)
    for name in (HABITS_NAME, PROFILES_NAME):
        for number in repository.state(name).promoted[-1:]:
            requester_features += repository.manifest(name, number).features
    features = version.manifest.features
    check_supplied(str(version), features, [*CONTEXT, *REAL_TIME, *requester_features])
    if not version.onnx:
        raise InvalidInput("BAD_MODEL", f"{version} has no model.onnx, or an empty one.")
    coarse = CoarseWeights.stored_in(version.arrays) if version.arrays else None
    if coarse:
        coarse.for_inputs([*CONTEXT, *(name for name in requester_features if name in features)])
    return LearnedRanker(Model(str(version), version.onnx, features), coarse)


def _profiles(version: Version) -> Profiles:
    names = tuple(version.manifest.features)
    is_habits = version.name == HABITS_NAME
    if not all(name in HABITS if is_habits else name.startswith(PROFILE_PREFIX) for name in names):
        raise InvalidInput("BAD_MODEL", f"{version} names an unknown feature among {names}.")
    return Profiles(names, **version.arrays)
