"""Scores a shortlist with the ranking network's ONNX graph."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.models.runtime import Session
from shunlu.travel.calendar import Calendar
from shunlu.travel.state import TravellerState
from shunlu_kernels.travel_history import Float32Array, Indices, sliced_actions

# The network takes candidates in lists of this length, each with the user's history.
LIST_LENGTH = 100


class NetworkRanker:
    def __init__(self, name: str, onnx: bytes, vectors: Float32Array, calendar: Calendar) -> None:
        self._session = Session(name, onnx)
        self._vectors, self._calendar = vectors, calendar

    def score(
        self, state: TravellerState, candidates: Indices, features: Float32Array
    ) -> Float32Array:
        sliced, action_features, days = sliced_history(state, self._calendar)
        history: dict[str, NDArray[Any]] = {"sliced": sliced, "past": self._vectors.take(sliced, 0)}
        history |= {"marks": action_features, "days": days}
        scores = []
        for first in range(0, len(candidates), LIST_LENGTH):
            rows = _padded(candidates[first : first + LIST_LENGTH])
            inputs = {
                "features": _padded(features[first : first + LIST_LENGTH]),
                "rows": rows,
                "vectors": self._vectors.take(rows, 0),
            }
            scores.append(self._session.run(["score"], inputs | history)[0][0])
        return (scores[0] if len(scores) == 1 else np.concatenate(scores))[: len(candidates)]


def sliced_history(
    state: TravellerState, calendar: Calendar
) -> tuple[Indices, Float32Array, Float32Array]:
    """Returns each time slice's items, their actions' features, and the slices' day features."""
    ends_s, slice_s, per_period, days = calendar.slices(state.now_s)
    actions, rows = state.action_array, state.rows
    return *sliced_actions(actions, rows, ends_s, slice_s, per_period, state.now_s), days


def _padded(values: NDArray[Any]) -> NDArray[Any]:
    if len(values) < LIST_LENGTH:
        values = np.resize(values, (LIST_LENGTH, *values.shape[1:]))
    return values[None]
