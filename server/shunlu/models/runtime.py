"""Runs inference with ONNX Runtime."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from shunlu.errors import InvalidInput


class Session:
    """Runs any ONNX graph, and raises its faults as InvalidInput."""

    def __init__(self, name: str, onnx: bytes) -> None:
        self.name = name
        options = onnxruntime.SessionOptions()
        # A hundred rows are scored before a second thread would have woken.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # Its planning of memory costs a small graph more than it saves.
        options.enable_mem_pattern = options.enable_cpu_mem_arena = False
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
        except Exception as error:  # The runtime's errors share no narrower base.
            raise InvalidInput("BAD_MODEL", f"{name} is not a usable model: {error}") from error

    def run(self, outputs: Sequence[str], inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        try:
            return self._session.run(outputs, inputs)  # type: ignore[no-any-return]
        except Exception as error:
            raise InvalidInput("BAD_MODEL", f"{self.name} failed: {error}") from error


class Model:
    """An ONNX graph from `features` [rows, columns] to `score` [rows], checked and warm."""

    def __init__(self, name: str, onnx: bytes, features: Sequence[str]) -> None:
        self.name = name
        self.features = tuple(features)
        self._session = Session(name, onnx)
        for rows in (1, 100):
            self.score(np.ones((rows, len(features)), np.float32))

    def score(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        (scores,) = self._session.run(["score"], {"features": features})
        # In plain Python, since each NumPy routine that a request touches costs it 20 µs.
        if not _is_column(scores, len(features)) or not math.isfinite(sum(scores.tolist())):
            message = f"{self.name} gave other than one finite float32 score for each row."
            raise InvalidInput("BAD_MODEL", message)
        return scores


def _is_column(scores: object, rows: int) -> TypeGuard[NDArray[np.float32]]:
    return isinstance(scores, np.ndarray) and scores.shape == (rows,) and scores.dtype.char == "f"
