"""LightGBM models as ONNX graphs, checked against LightGBM before anyone can serve them."""

import lightgbm
import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from shunlu.errors import InvalidInput, ShunluError
from shunlu.learning.forest import read_forest
from shunlu.learning.tree_graph import build_model

TOLERANCE = 1e-5


def export_trees(
    booster: lightgbm.Booster, sample: NDArray[np.float32], *, leaves: bool = False
) -> onnx.ModelProto:
    """From "features", float32 [n, F], to "score", float32 [n], as `booster.predict` has it.

    With `leaves` it also gives "leaves", int64 [n, trees], as `pred_leaf` has them.
    """
    sample = np.asarray(sample, np.float32)
    if sample.shape[1:] != (booster.num_feature(),) or not len(sample):
        raise InvalidInput(
            "BAD_SAMPLE",
            f"the sample needs rows of {booster.num_feature()} features, not {sample.shape}",
        )
    model = build_model(read_forest(booster), TOLERANCE, leaves=leaves)
    _check_parity(model, booster, sample)
    return model


def _check_parity(
    model: onnx.ModelProto, booster: lightgbm.Booster, sample: NDArray[np.float32]
) -> None:
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    for output, ours in zip(
        model.graph.output, session.run(None, {"features": sample}), strict=True
    ):
        theirs = np.reshape(
            np.asarray(booster.predict(sample, pred_leaf=output.name == "leaves")), ours.shape
        )
        agrees = np.abs(ours - theirs) <= TOLERANCE * np.maximum(1, np.abs(theirs))
        if not agrees.all():
            at = tuple(np.argwhere(~agrees)[0])
            raise ShunluError(
                "EXPORT_MISMATCH",
                f"row {at[0]} of the sample has {output.name} {ours[at]} in ONNX Runtime "
                f"but {theirs[at]} in LightGBM",
            )
