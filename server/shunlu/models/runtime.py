from collections.abc import Sequence

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from shunlu.errors import InvalidInput


class Model:
    """An ONNX graph from `features` [rows, columns] to `score` [rows], checked and warm."""

    def __init__(self, name: str, onnx: bytes, features: Sequence[str]) -> None:
        self.name = name
        self.features = tuple(features)
        options = onnxruntime.SessionOptions()
        # A hundred rows are scored before a second thread would have woken.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
        except Exception as error:  # The runtime's errors share no narrower base.
            raise InvalidInput("BAD_MODEL", f"{name} is not a usable model: {error}") from error
        self.score(np.ones((100, len(features)), np.float32))

    def score(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        try:
            (scores,) = self._session.run(["score"], {"features": features})
        except Exception as error:
            raise InvalidInput("BAD_MODEL", f"{self.name} failed: {error}") from error
        if np.shape(scores) != (len(features),) or not np.isfinite(scores).all():
            raise InvalidInput("BAD_MODEL", f"{self.name} gave other than one finite score a row.")
        return np.asarray(scores, np.float32)
