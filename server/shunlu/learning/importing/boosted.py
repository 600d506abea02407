"""Makes an imported model of boosted trees, whichever library grew them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto

from shunlu.features.schema import Schema
from shunlu.learning.forest import FeatureView, Forest, TreeSplit
from shunlu.learning.graph import GraphBuilder, clip_probabilities, rows_of
from shunlu.learning.imported import ImportedModel
from shunlu.learning.importing.categories import Categories, Category
from shunlu.learning.importing.marginals import Marginal, estimate_marginals, thresholds_of
from shunlu.learning.importing.sampling import sample_rows
from shunlu.learning.importing.source import Converted, Predict
from shunlu.learning.parity import TOLERANCE
from shunlu.learning.tree_graph import build_model, summed
from shunlu.models.distribution import Distribution

Output = Literal["sum", "sigmoid", "exp", "softplus", "signed_square", "step"]
"""This takes the sum of the trees to the model's prediction."""

_LINKS = {"sum": "identity", "sigmoid": "logit", "exp": "log"}
_EDGE_ROWS = 4_000
_SAFE_LOG_ODDS = 15
_OFTEN_BLANK = 0.25


@dataclass(frozen=True, kw_only=True)
class BoostedTrees:
    """A library's trees. Mappings go by a feature's position."""

    library: str
    names: tuple[str, ...]
    forest: Forest
    output: Output
    categories: Mapping[int, Sequence[Category]]
    """The forest's splits, and `predict`, know a category by its position here."""
    ranges: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    had_blanks: Collection[int] = ()
    sums_in_float32: bool = False
    predict: Predict | None
    notes: list[str]


def convert_trees(trees: BoostedTrees) -> Converted:
    names = trees.names
    categories = {
        at: Categories.of(names[at], values, partial(_are_alike, trees.forest, at))
        for at, values in trees.categories.items()
        if values
    }
    splits = [_recoded(s, categories.get(s.feature)) for s in trees.forest.splits]
    forest = replace(trees.forest, splits=splits, is_logistic=trees.output == "sigmoid")
    codes = _numbered_categories(forest) | {at: each.codes for at, each in categories.items()}
    marginals = estimate_marginals(forest, codes, trees.ranges, trees.had_blanks)
    # The TreeSHAP kernel does not read zero as missing.
    is_exact = trees.output in _LINKS and all(s.view is not FeatureView.ZERO_AS_NAN for s in splits)
    model = ImportedModel(
        graph=_graph(forest, trees.output, np.inf if trees.sums_in_float32 else TOLERANCE),
        schema=Schema(names, {names[at]: each.words for at, each in categories.items()}),
        inputs={
            names[at]: _distribution(each, trees.ranges.get(at), is_categorical=at in codes)
            for at, each in sorted(marginals.items())
        },
        link=_LINKS.get(trees.output, "identity"),
        forest=forest if is_exact else None,
        typical_values={names[at]: each.typical_values for at, each in marginals.items()},
        library=trees.library,
        parity_error=None,
        notes=trees.notes,
        categories={names[at]: each.spellings for at, each in categories.items()},
    )
    if not (predict := trees.predict):
        return Converted(model, None)

    def original(rows: NDArray[np.float64]) -> NDArray[np.float64]:
        theirs = rows.copy()
        for at, each in categories.items():
            theirs[:, at] = each.positions(rows[:, at])
        return predict(theirs)

    return Converted(model, original, _rows_at_thresholds(model, forest))


def _goes_left(split: TreeSplit, position: int) -> bool:
    if split.view is FeatureView.ZERO_AS_NAN and position == 0:
        return split.nan_goes_left
    return position in split.categories if split.categories else position <= split.threshold


def _are_alike(forest: Forest, feature: int, first: int, second: int) -> bool:
    splits = (split for split in forest.splits if split.feature == feature)
    return all(_goes_left(split, first) == _goes_left(split, second) for split in splits)


def _recoded(split: TreeSplit, categories: Categories | None) -> TreeSplit:
    """Returns the split on our codes, reading its feature as it is wherever that will do."""
    if categories is None or split.left == split.right:
        zero_follows_nan = split.nan_goes_left == (split.threshold >= 0)
        is_plain = split.view is FeatureView.ZERO_AS_NAN and zero_follows_nan
        return replace(split, view=FeatureView.PLAIN) if is_plain else split
    codes = categories.codes
    positions = split.categories or [at for at in range(len(codes)) if _goes_left(split, at)]
    left = sorted({codes[at] for at in positions if at < len(codes)})
    # With no categories it would be a numeric split, so one stands in that no row has.
    members = tuple(left or [max(codes) + 1])
    return replace(split, view=FeatureView.PLAIN, threshold=0.0, categories=members)


def _numbered_categories(forest: Forest) -> dict[int, Sequence[int]]:
    """Returns every code up to the largest that a split has."""
    largest: dict[int, int] = {}
    for split in forest.splits:
        if split.categories:
            largest[split.feature] = max(largest.get(split.feature, 0), *split.categories)
    return {at: range(min(code, 2**16) + 1) for at, code in largest.items()}


def _graph(forest: Forest, output: Output, tolerance: float) -> onnx.ModelProto:
    if output in ("sum", "sigmoid"):
        model = build_model(forest, tolerance, leaves=False)
        may_pass_one = np.abs(forest.leaf_values()).max(axis=0).sum() > _SAFE_LOG_ODDS
        return clip_probabilities(model, "score") if forest.is_logistic and may_pass_one else model
    # A square doubles the relative error.
    graph = GraphBuilder(np.float64 if 2 * forest.float32_error() > tolerance else np.float32)
    total = summed(graph, forest)
    if graph.floats is np.float64:
        total = graph.add("Cast", total, to=TensorProto.FLOAT)
    match output:
        case "exp" | "softplus":
            graph.add(output.capitalize(), total, output="score")
        case "signed_square":
            graph.add("Mul", total, graph.add("Abs", total), output="score")
        case "step":
            graph.add("Relu", graph.add("Sign", total), output="score")
    inputs = [rows_of("features", TensorProto.FLOAT, forest.feature_count)]
    return graph.model("trees", inputs, [rows_of("score", TensorProto.FLOAT)])


def _distribution(
    marginal: Marginal, known_range: tuple[float, float] | None, *, is_categorical: bool
) -> Distribution:
    low, high = (None if is_categorical else known_range or marginal.bulk) or (None, None)
    # The estimate is rough, so it serves only to mark a feature as optional.
    blank_share = round(marginal.blank_share, 2) if marginal.blank_share > _OFTEN_BLANK else None
    return Distribution(
        is_categorical=is_categorical,
        low=low,
        high=high,
        blank_share=blank_share,
        shares=(1.0,) if blank_share else (),
    )


def _rows_at_thresholds(model: ImportedModel, forest: Forest) -> NDArray[np.float64]:
    """Returns rows with values on either side of a threshold, where a conversion goes wrong."""
    random = np.random.default_rng(0)
    rows = sample_rows(model, _EDGE_ROWS, seed=1)
    for at, thresholds in thresholds_of(forest).items():
        near = thresholds.astype(np.float32)
        values = np.concatenate([near, np.nextafter(near, np.float32(np.inf))])
        chosen = random.random(len(rows)) < 0.3
        rows[chosen, at] = random.choice(values, chosen.sum())
    return rows.astype(np.float64)
