"""Reads a model as a notebook holds it, through the file that its library would write."""

import math
from typing import Any

import lightgbm
import onnx
from sklearn.base import BaseEstimator

from shunlu.errors import InvalidInput
from shunlu.learning.imported import ImportedModel
from shunlu.learning.importing.checking import checked
from shunlu.learning.importing.reading import read_content
from shunlu.learning.importing.scikit_learn import read_estimator
from shunlu.learning.importing.source import ModelSource


def read_fitted(model: Any, source: ModelSource) -> ImportedModel:
    model = getattr(model, "best_estimator_", model)
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if isinstance(model, onnx.ModelProto):
        return read_content(model.SerializeToString(), source)
    if isinstance(model, BaseEstimator) and not hasattr(model, "n_features_in_"):
        raise source.unsupported("is not fitted.")
    if isinstance(model, lightgbm.LGBMModel | lightgbm.Booster):
        booster = model.booster_ if isinstance(model, lightgbm.LGBMModel) else model
        return read_content(booster.model_to_string().encode(), source)
    if "xgboost" in libraries:
        return read_content(_xgboost_file(model, source), source)
    if isinstance(model, BaseEstimator):
        return checked(read_estimator(model, source), source)
    advice = "Export it with torch.onnx.export, and give that file." if "torch" in libraries else ""
    message = (
        f"is a {type(model).__name__}, and not a path or a model of LightGBM, XGBoost, "
        f"scikit-learn or ONNX. {advice}"
    )
    raise InvalidInput("BAD_MODEL", message.strip(), "model")


def _xgboost_file(model: Any, source: ModelSource) -> bytes:
    if isinstance(model, BaseEstimator):
        if not math.isnan(model.missing):
            why = f"reads {model.missing} as missing, which its file cannot say. Train it on NaN."
            raise source.unsupported(why)
        # As the estimator's own save_model does, so that its best iteration counts.
        model = model.get_booster().copy()
        model.set_attr(scikit_learn="{}")
    if not hasattr(model, "save_raw"):
        raise source.unsupported("is not a Booster or an estimator of XGBoost.")
    return bytes(model.save_raw("ubj"))
