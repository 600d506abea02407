"""Checks that an exported ONNX graph predicts what the trained model does."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from shunlu.errors import ShunluError

TOLERANCE = 1e-5
ORDINARY_ROWS = 1_000
ODD_NUMBERS = (np.nan, np.inf, -np.inf, 3e38, -3e38, 1e9, -1e9, 1e-40, 0)


def check_parity(
    model: onnx.ModelProto,
    inputs: Mapping[str, NDArray[Any]],
    expected: Mapping[str, NDArray[Any]],
    trainer: str,
) -> float:
    """Returns the largest error, absolute up to 1 and relative above. Raises if it is too large."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    largest = 0.0
    for name, ours in zip(expected, session.run(list(expected), inputs), strict=True):
        theirs = np.reshape(expected[name], ours.shape).astype(np.float64)
        errors = np.abs(ours - theirs) / np.maximum(1, np.abs(theirs))
        if not (agrees := errors <= TOLERANCE).all():
            at = tuple(np.argwhere(~agrees)[0])
            raise ShunluError(
                "EXPORT_MISMATCH",
                f"row {at[0]} of the sample has {name} {ours[at]} in ONNX Runtime "
                f"but {theirs[at]} in {trainer}",
            )
        largest = max(largest, float(errors.max()))
    return largest


def edge_case_rows(
    features: NDArray[np.float32], categorical: Sequence[int]
) -> NDArray[np.float32]:
    """Returns some ordinary rows, and rows with each extreme value in one column or in all."""
    random = np.random.default_rng(0)
    ordinary = features[random.permutation(len(features))[:ORDINARY_ROWS]]
    odd = np.tile(np.array(ODD_NUMBERS, np.float32)[:, None], features.shape[1])
    for column in categorical:
        unseen = np.nanmax(features[:, column], initial=0) + 1
        odd[:, column] = np.resize([np.nan, unseen, 0, unseen + 1_000, 2**24], len(odd))
    blocks = [ordinary, odd]
    for column in range(features.shape[1]):
        blocks.append(random.choice(ordinary, len(odd)))
        blocks[-1][:, column] = odd[:, column]
    return np.concatenate(blocks)
