"""Exports a fitted scikit-learn estimator or pipeline with skl2onnx, and mends what that loses."""

import copy
import json
import warnings
from collections.abc import Iterator, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import onnx
import pandas as pd
from numpy.typing import NDArray
from onnx import helper
from sklearn.base import BaseEstimator, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from shunlu.learning.graph import ML, OPSET
from shunlu.learning.importing.onnx_edits import attributes_of
from shunlu.learning.importing.onnx_file import NAMES_KEY, read_onnx
from shunlu.learning.importing.onnx_trees import OLD_TREES
from shunlu.learning.importing.source import Converted, ModelSource

_FAR_THRESHOLD = 1e38
_BOOSTER_CONVERTERS = {"lightgbm": "LightGbm", "xgboost": "XGBoost"}


def read_estimator(estimator: Any, source: ModelSource) -> Converted:
    if not find_spec("skl2onnx"):
        raise source.unsupported("needs skl2onnx: pip install 'shunlu[sklearn]'.")
    if not hasattr(estimator, "n_features_in_"):
        raise source.unsupported("is not fitted.")
    if len(classes := getattr(estimator, "classes_", ())) > 2:
        raise source.too_many_scores(len(classes))
    if np.any(getattr(_steps(estimator)[-1], "is_categorical_", None)):
        raise source.unsupported("splits on categories, which skl2onnx loses. Encode them first.")
    has_names = hasattr(estimator, "feature_names_in_")
    names = list(estimator.feature_names_in_) if has_names else []
    names = names or [f"f{at}" for at in range(estimator.n_features_in_)]
    kinds = _column_kinds(estimator, names)

    def predict(columns: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        table = pd.DataFrame(columns).reindex(columns=names)
        for name in (name for name, kind in kinds.items() if kind is str):
            table[name] = table[name].astype(object).replace("nan", np.nan)
        if is_narrow:
            table = table.astype({name: np.float32 for name in names if name not in kinds})
        return _scores(exportable, table if has_names else table.to_numpy())

    exportable, is_narrow = _with_blanks_as_text(estimator, names), _saw_float32(estimator, names)
    for tree in _trees_in(exportable):
        # A split of blanks from all else is at infinity, for which skl2onnx never ends.
        tree.threshold[np.isinf(tree.threshold)] = _FAR_THRESHOLD
    model = _exported(exportable, names, kinds, source, is_narrow=is_narrow)
    _restore_missing_directions(model, _steps(estimator)[-1])
    helper.set_model_props(model, {NAMES_KEY: json.dumps(names)})
    return read_onnx(model.SerializeToString(), source, predict)


def _steps(estimator: Any) -> list[Any]:
    if not isinstance(estimator, Pipeline):
        return [estimator]
    return [inner for _, step in estimator.steps for inner in _steps(step)]


def _trees_in(value: Any) -> Iterator[Any]:
    if hasattr(value, "tree_"):
        yield value.tree_
    elif isinstance(value, BaseEstimator) or hasattr(value, "estimator"):
        yield from _trees_in(list(vars(value).values()))
    elif isinstance(value, list | tuple) or (
        isinstance(value, np.ndarray) and value.dtype == object
    ):
        for each in value:
            yield from _trees_in(each)


def _branches(estimator: Any, names: list[str]) -> Iterator[tuple[list[Any], list[str]]]:
    """Yields each run of steps that reads the table itself, with its columns."""
    first = _steps(estimator)[0]
    if not isinstance(first, ColumnTransformer):
        yield _steps(estimator), names
        return
    for _, branch, chosen in first.transformers_:
        positions = pd.Series(range(len(names)), names)
        is_named = isinstance(chosen, str) or (
            not isinstance(chosen, slice) and any(isinstance(each, str) for each in chosen)
        )
        places = positions.loc[chosen] if is_named else positions.iloc[chosen]
        yield _steps(branch), [names[at] for at in np.atleast_1d(places)]


def _column_kinds(estimator: Any, names: list[str]) -> dict[str, type]:
    """Returns str or int for each column that an encoder reads, as skl2onnx must be told."""
    kinds: dict[str, type] = {}
    for steps, columns in _branches(estimator, names):
        lists = next((step.categories_ for step in steps if hasattr(step, "categories_")), ())
        for name, values in zip(columns, lists if len(lists) == len(columns) else (), strict=False):
            if any(isinstance(value, str) for value in values):
                kinds[name] = str
            elif values.dtype.kind in "iub":
                kinds[name] = int
    return kinds


def _saw_float32(estimator: Any, names: list[str]) -> bool:
    """An imputer, or a scaler other than the standard one, keeps the type that it was fitted on."""
    steps = [step for branch, _ in _branches(estimator, names) for step in branch]
    types = [getattr(step, "_fit_dtype", None) for step in steps]
    types += [getattr(getattr(step, "scale_", None), "dtype", None) for step in steps]
    return any(each is not None and each == np.float32 for each in types)


def _with_blanks_as_text(estimator: Any, names: list[str]) -> Any:
    """skl2onnx exports an imputer of text only if it knows a blank as text, and not as NaN."""
    copied = copy.deepcopy(estimator)
    for steps, _ in _branches(copied, names):
        for step in (step for step in steps if isinstance(step, SimpleImputer)):
            is_text = any(isinstance(value, str) for value in step.statistics_)
            if is_text and not isinstance(step.missing_values, str):
                step.missing_values = ""
    return copied


def _exported(
    estimator: Any,
    names: list[str],
    kinds: Mapping[str, type],
    source: ModelSource,
    *,
    is_narrow: bool,
) -> onnx.ModelProto:
    from skl2onnx import convert_sklearn
    from skl2onnx.common import data_types

    _register_boosters(_steps(estimator)[-1], source)
    by_column = isinstance(_steps(estimator)[0], ColumnTransformer)
    by_column &= hasattr(estimator, "feature_names_in_")
    # Trees behind a scaler agree with scikit-learn only if that rounds alike: it must divide,
    # in the type that it was fitted on. Few other operators have float64.
    marks = "tree_", "estimators_", "booster_", "get_booster"
    has_trees = any(hasattr(_steps(estimator)[-1], mark) for mark in marks)
    is_wide = has_trees and len(_steps(estimator)) > 1 and not is_narrow
    floats = [data_types.DoubleTensorType] if is_wide else []
    options = {"options": {StandardScaler: {"div": "div"}}, "target_opset": {"": OPSET, ML: 3}}
    for tensor in [*floats, data_types.FloatTensorType]:
        types = {str: data_types.StringTensorType, int: data_types.Int64TensorType, float: tensor}
        inputs = [(name, types[kinds.get(name, float)]([None, 1])) for name in names]
        if not by_column:
            inputs = [("features", types[kinds.get(names[0], float)]([None, len(names)]))]
        try:
            with warnings.catch_warnings(action="ignore"):
                model: onnx.ModelProto = convert_sklearn(estimator, initial_types=inputs, **options)
            return model
        except Exception as error:  # noqa: BLE001  The converters' errors share no narrower base.
            failure = error
    why = str(failure).strip().split("\n")[0]
    raise source.unsupported(f"cannot be exported by skl2onnx: {why:.300}") from failure


def _register_boosters(last: Any, source: ModelSource) -> None:
    """Lets skl2onnx export a pipeline that ends in LightGBM or XGBoost, through onnxmltools."""
    if (library := type(last).__module__.partition(".")[0]) not in _BOOSTER_CONVERTERS:
        return
    if not find_spec("onnxmltools"):
        raise source.unsupported("needs onnxmltools: pip install 'shunlu[sklearn]'.")
    module = f"onnxmltools.convert.{library}.operator_converters.{_BOOSTER_CONVERTERS[library]}"
    shapes, task = import_module("skl2onnx.common.shape_calculator"), "regressor"
    options = {}
    if is_classifier(last):
        task, options = "classifier", {"nocl": [True, False], "zipmap": [True, False, "columns"]}
    import_module("skl2onnx").update_registered_converter(
        type(last),
        type(last).__name__,
        getattr(shapes, f"calculate_linear_{task}_output_shapes"),
        getattr(import_module(module), f"convert_{library}"),
        options=options,
    )


def _restore_missing_directions(model: onnx.ModelProto, last: Any) -> None:
    """skl2onnx leaves out the side to which each split of a tree or a random forest sends NaN."""
    nodes = [node for node in model.graph.node if node.op_type in OLD_TREES]
    trees: list[Any] = [
        getattr(each, "tree_", None) for each in getattr(last, "estimators_", [last])
    ]
    if len(nodes) != 1 or not trees or any(tree is None for tree in trees):
        return
    given, sides = attributes_of(nodes[0]), [tree.missing_go_to_left for tree in trees]
    places = zip(given["nodes_treeids"], given["nodes_nodeids"], strict=True)
    for attribute in nodes[0].attribute:
        if attribute.name == "nodes_missing_value_tracks_true":
            attribute.ints[:] = [int(sides[tree][node]) for tree, node in places]


def _scores(estimator: Any, table: Any) -> NDArray[np.float64]:
    """Gives NaN for the rows with a blank, if the estimator refuses those."""

    def scores_of(rows: Any) -> Any:
        if not is_classifier(estimator):
            return np.ravel(estimator.predict(rows))
        if hasattr(estimator, "predict_proba"):
            return estimator.predict_proba(rows)[:, 1]
        return estimator.decision_function(rows)

    scores = np.full(len(table), np.nan)
    with warnings.catch_warnings(action="ignore"):
        try:
            scores[:] = scores_of(table)
        except ValueError:
            cells = pd.DataFrame(table).dropna(axis=1, how="all")
            is_whole = (cells.notna() & (cells != "")).all(axis=1).to_numpy()
            scores[is_whole] = scores_of(table[is_whole])
    return scores
