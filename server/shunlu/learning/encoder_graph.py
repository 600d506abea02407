"""An encoder as ONNX operators. On a hundred rows each node costs more than its arithmetic."""

import numpy as np
import onnx
from onnx import TensorProto

from shunlu.learning.encoder import LIMIT_SIGMAS, Encoder, Lookup
from shunlu.learning.forest import Child, Forest, Leaf, TreeSplit, read_forest
from shunlu.learning.graph import ML, GraphBuilder, rows_of
from shunlu.learning.tree_graph import ensemble


def export_encoder(encoder: Encoder) -> onnx.ModelProto:
    """Exports `Encoder.encode`, as a graph from "features" to "numbers" and "ids"."""
    graph = GraphBuilder()
    # Not folded into the next layer's weights: float32 would lose the detail of a feature
    # that is far from zero, such as a latitude, and nothing would bound a wild value.
    offset, scale = encoder.centres.tolist(), encoder.scales.tolist()
    scaled = graph.add("Scaler", "features", domain=ML, offset=offset, scale=scale)
    filled = graph.add(
        "Imputer", scaled, domain=ML, replaced_value_float=np.nan, imputed_value_floats=[0.0]
    )
    limits = graph.constant(-LIMIT_SIGMAS), graph.constant(LIMIT_SIGMAS)
    graph.add("Clip", filled, *limits, output="numbers")

    forest, columns = _as_one_forest(encoder)
    ids = encoder.first_ids[columns] + [leaf.number for leaf in forest.leaves]
    reached = ensemble(graph, forest.for_whole_codes(), "features", targets=columns, weights=ids)
    graph.add("Cast", reached, to=TensorProto.INT32, output="ids")

    width = len(encoder.centres)
    return graph.model(
        "encoder",
        [rows_of("features", TensorProto.FLOAT, width)],
        [
            rows_of("numbers", TensorProto.FLOAT, width),
            rows_of("ids", TensorProto.INT32, len(encoder.id_counts)),
        ],
    )


def _as_one_forest(encoder: Encoder) -> tuple[Forest, list[int]]:
    """Lookups become search trees, so one node finds all ids. Also each leaf's column of ids."""
    forest = read_forest(encoder.trees) if encoder.trees else Forest(len(encoder.centres), False)
    columns = [len(encoder.lookups) + leaf.tree for leaf in forest.leaves]
    for column, lookup in enumerate(encoder.lookups):
        forest.roots.append(_search_tree(forest, lookup, 0, len(lookup.cuts)).index)
        columns += [column] * len(lookup.choices)
    return forest, columns


def _search_tree(forest: Forest, lookup: Lookup, first: int, last: int) -> Child:
    if first == last:
        forest.leaves.append(Leaf(len(forest.roots), int(lookup.choices[first]), 0))
        return Child(True, len(forest.leaves) - 1)
    middle = (first + last) // 2
    left = _search_tree(forest, lookup, first, middle)
    right = _search_tree(forest, lookup, middle + 1, last)
    forest.splits.append(
        TreeSplit(left, right, lookup.column, threshold=float(lookup.cuts[middle]))
    )
    return Child(False, len(forest.splits) - 1)
