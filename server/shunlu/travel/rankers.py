"""The two kinds of ONNX graph that score a shortlist."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.models.runtime import Model, Session
from shunlu.travel.calendar import Calendar
from shunlu.travel.recall import FEATURES
from shunlu.travel.state import State
from shunlu_kernels.travel_history import Rows, Singles, sliced_actions

# The network takes candidates in lists of this length, each with the user's history.
LIST_LENGTH = 100


class TreeRanker:
    def __init__(self, name: str, onnx: bytes) -> None:
        self._model = Model(name, onnx, FEATURES)

    def score(self, state: State, found: Rows, features: Singles) -> Singles:
        return self._model.score(features)


class NetworkRanker:
    def __init__(self, name: str, onnx: bytes, vectors: Singles, calendar: Calendar) -> None:
        self._session = Session(name, onnx)
        self._vectors, self._calendar = vectors, calendar

    def score(self, state: State, found: Rows, features: Singles) -> Singles:
        sliced, marks, days = history_on_grid(state, self._calendar)
        history: dict[str, NDArray[Any]] = {"sliced": sliced, "past": self._vectors.take(sliced, 0)}
        history |= {"marks": marks, "days": days}
        scores = []
        for first in range(0, len(found), LIST_LENGTH):
            rows = _one_list(found[first : first + LIST_LENGTH])
            inputs = {
                "features": _one_list(features[first : first + LIST_LENGTH]),
                "rows": rows,
                "vectors": self._vectors.take(rows, 0),
            }
            scores.append(self._session.run(["score"], inputs | history)[0][0])
        return (scores[0] if len(scores) == 1 else np.concatenate(scores))[: len(found)]


def history_on_grid(state: State, calendar: Calendar) -> tuple[Rows, Singles, Singles]:
    """Each slice's items, the circumstances of each, and what sort of days the slices are."""
    ends_s, days = calendar.slices(state.now_s)
    grid = ends_s, calendar.slice_s, calendar.per_period
    return *sliced_actions(state.deeds, state.rows, *grid, state.now_s), days


def _one_list(values: NDArray[Any]) -> NDArray[Any]:
    if len(values) < LIST_LENGTH:
        values = np.resize(values, (LIST_LENGTH, *values.shape[1:]))
    return values[None]
