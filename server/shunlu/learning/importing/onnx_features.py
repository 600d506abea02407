"""Describes the features of a user's ONNX graph, and keeps from it what it cannot take."""

import math
from collections.abc import Sequence

import numpy as np
import onnx
from numpy.typing import NDArray

from shunlu.features.schema import Schema
from shunlu.learning.imported import ImportedModel
from shunlu.learning.importing.categories import Categories, Category
from shunlu.learning.importing.onnx_inputs import Feed
from shunlu.learning.importing.onnx_probing import Prober
from shunlu.learning.importing.onnx_trees import OLD_TREES, OldTrees
from shunlu.learning.importing.source import ModelSource
from shunlu.models.distribution import Distribution
from shunlu.tables.columns import listed

_LIBRARIES = {"skl2onnx": "scikit-learn", "pytorch": "PyTorch", "OnnxMLTools": "onnxmltools"}
_BLANK_WORDS = ("", "nan", "None")  # An encoder may have learnt a blank as one of these.
_BOUNDS = (-1e12, 1e12)  # Beyond these, a network's squares may overflow.


def described(
    graph: onnx.ModelProto,
    names: tuple[str, ...],
    prober: Prober,
    trees: Sequence[OldTrees],
    feed: Feed,
    source: ModelSource,
) -> ImportedModel:
    """Returns the model with what its file tells of each feature, and adds to `feed`."""
    spreads = prober.spreads(trees)
    typical = {names[at]: each.typical_values for at, each in spreads.items()}
    inputs = {
        names[at]: Distribution(low=each.range[0], high=each.range[1])
        for at, each in spreads.items()
        if each.range
    }
    found: dict[int, Sequence[Category]] = {
        at: range(size) for at, size in prober.embedding_sizes.items() if size <= 2**16
    }
    feed.bounds |= {at: (0, size - 1) for at, size in prober.embedding_sizes.items()}
    found |= prober.categories()
    codes, spellings = {}, {}
    for at, dtype in enumerate(feed.layout.dtypes):
        values = [each for each in found.get(at, ()) if each not in ("", "nan") and each == each]
        if not values:
            if dtype.kind == "O":
                raise source.unsupported(
                    f"reads {names[at]} as free text. Only numbers and categories can be served."
                )
            continue
        categories = Categories.of(names[at], values)
        if dtype.kind == "O":
            blank = next((word for word in _BLANK_WORDS if word in found[at]), "")
            feed.look_up(at, np.array([*values, blank], object))
        elif at not in prober.embedding_sizes:
            no_category = math.floor(min(map(float, values))) - 1
            if categories.codes == values:
                feed.fills[at] = no_category
            else:
                feed.look_up(at, np.array([*values, no_category]))
        codes[names[at]], spellings[names[at]] = categories.words, categories.spellings
        typical[names[at]] = np.array(categories.codes, np.float64)
        inputs[names[at]] = Distribution(is_categorical=True)
    return ImportedModel(
        graph=graph,
        schema=Schema(names, codes),
        inputs=inputs,
        link="identity",
        forest=None,
        typical_values=typical,
        library=_LIBRARIES.get(graph.producer_name, "ONNX"),
        parity_error=None,
        categories=spellings,
    )


def guard_inputs(model: ImportedModel, feed: Feed, prober: Prober, score: str) -> list[str]:
    """Makes `feed` replace what the model cannot take, so that one row cannot fail its batch."""
    names, usual, fragile = model.schema.names, _usual_row(model, feed), prober.fragile_values()
    needy = {at for at, dtype in enumerate(feed.layout.dtypes) if dtype.kind in "iub"}
    needy.update(prober.passes_nan([*fragile, score], feed.columns(usual[None])))
    filled = sorted(needy - set(feed.fills))
    feed.fills |= {at: float(usual[at]) for at in filled}
    has_trees = any(node.op_type in OLD_TREES for node in model.graph.graph.node)
    if fragile or filled or not has_trees:
        feed.bounds = dict.fromkeys(range(len(names)), _BOUNDS) | feed.bounds
    if not filled:
        return []
    stand_ins = listed([f"{names[at]} as {usual[at]:.4g}" for at in filled])
    advice = "" if model.training_rows is not None else " With --data, medians are used."
    return [f"The model cannot take a blank, so it reads a blank {stand_ins}.{advice}"]


def skl2onnx_notes(
    model: ImportedModel, feed: Feed, prober: Prober, trees: Sequence[OldTrees]
) -> list[str]:
    """Warns where skl2onnx is known to write trees that differ from scikit-learn's."""
    notes, remedy = [], "To avoid that, give the estimator itself to shunlu.api.import_model."
    splits = (s for each in trees for s in each.forest.splits if s.left != s.right)
    if trees and not any(split.nan_goes_left for split in splits):
        read = list({each.node.input[0] for each in trees})
        reached = prober.passes_nan(read, feed.columns(_usual_row(model, feed)[None]))
        if names := [model.schema.names[at] for at in reached if at not in feed.fills]:
            notes.append(
                f"The file does not say where its trees send a blank in {listed(names)}, "
                f"so scikit-learn may score such a row differently. {remedy}"
            )
    if trees and any(node.op_type == "Scaler" for node in model.graph.graph.node):
        notes.append(
            "The file's scaler rounds otherwise than scikit-learn's, so a value that lies on a "
            f"tree's threshold may go the other way. {remedy}"
        )
    return notes


def _usual_row(model: ImportedModel, feed: Feed) -> NDArray[np.float64]:
    """Returns each feature's median or commonest category, or 0 where nothing is known."""
    usual = np.zeros(len(model.schema.names))
    for at, name in enumerate(model.schema.names):
        values = model.typical_values.get(name, np.empty(0))
        if not len(values := values[~np.isnan(values)]):
            continue
        if name in model.schema.codes:
            codes, counts = np.unique(values, return_counts=True)
            usual[at] = codes[counts.argmax()]
        else:
            usual[at] = np.median(values).round(6 if feed.layout.dtypes[at].kind == "f" else 0)
    return usual
