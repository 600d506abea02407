"""Scores a shortlist with the ranking network's ONNX graph."""

from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.models.runtime import Session
from shunlu.travel.calendar import Calendar
from shunlu.travel.state import TravellerState
from shunlu_kernels.travel_history import Float32Array, Indices, sliced_actions

# The network takes candidates in lists of this length, each with the user's history.
LIST_LENGTH = 100
# After a selector it takes shorter lists, and the time that this saves pays for the selector.
SELECTED_LENGTH = 20


class NetworkRanker:
    def __init__(
        self, name: str, onnx: bytes, vectors: Float32Array, calendar: Calendar, length: int
    ) -> None:
        self._session = Session(name, onnx)
        self._vectors, self._calendar, self._length = vectors, calendar, length

    def score(
        self, state: TravellerState, candidates: Indices, features: Float32Array
    ) -> Float32Array:
        sliced, action_features, days = sliced_history(state, self._calendar)
        inputs: dict[str, NDArray[Any]] = {"sliced": sliced, "past": self._vectors.take(sliced, 0)}
        inputs |= {"marks": action_features, "days": days}
        rows = _in_lists(candidates, self._length)
        if len(rows) > 1:
            inputs = {name: history.repeat(len(rows), 0) for name, history in inputs.items()}
        inputs |= {"features": _in_lists(features, self._length), "rows": rows}
        inputs["vectors"] = self._vectors.take(rows, 0)
        return self._session.run(["score"], inputs)[0].ravel()[: len(candidates)]


def sliced_history(
    state: TravellerState, calendar: Calendar
) -> tuple[Indices, Float32Array, Float32Array]:
    """Returns each time slice's items, their actions' features, and the slices' day features."""
    ends_s, slice_s, per_period, days = calendar.slices(state.now_s)
    actions, rows = state.action_array, state.rows
    return *sliced_actions(actions, rows, ends_s, slice_s, per_period, state.now_s), days


def _in_lists(values: NDArray[Any], length: int) -> NDArray[Any]:
    """Cuts the rows into lists of one length, and pads the last list with repeats."""
    shape = ceil(len(values) / length), length, *values.shape[1:]
    return np.resize(values, shape) if len(values) % length else values.reshape(shape)
