"""LightGBM models as ONNX graphs, checked against LightGBM before anyone can serve them."""

import lightgbm
import numpy as np
import onnx
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.learning.forest import read_forest
from shunlu.learning.parity import TOLERANCE, check_parity
from shunlu.learning.tree_graph import build_model


def export_trees(
    booster: lightgbm.Booster, sample: NDArray[np.float32], *, leaves: bool = False
) -> onnx.ModelProto:
    """Exports `booster.predict`, from "features", float32 [n, F], to "score", float32 [n].

    With `leaves` it also gives "leaves", int64 [n, trees], as `pred_leaf` has them.
    """
    sample = np.asarray(sample, np.float32)
    if sample.shape[1:] != (booster.num_feature(),) or not len(sample):
        raise InvalidInput(
            "BAD_SAMPLE",
            f"the sample needs rows of {booster.num_feature()} features, not {sample.shape}",
        )
    model = build_model(read_forest(booster), TOLERANCE, leaves=leaves)
    expected = {
        output.name: np.asarray(booster.predict(sample, pred_leaf=output.name == "leaves"))
        for output in model.graph.output
    }
    check_parity(model, {"features": sample}, expected, "LightGBM")
    return model
