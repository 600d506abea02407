"""Trees whose leaves hold several numbers, which are averaged over the trees."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from shunlu.incentives.uplift.trial import Floats, Matrix
from shunlu.learning.forest import Child, Forest, Leaf, TreeSplit
from shunlu.learning.graph import GraphBuilder
from shunlu.learning.tree_graph import ensemble

NO_CHILD = -1


class Tree(NamedTuple):
    """The arrays are indexed by node, root first. A value at most the threshold goes left."""

    left: NDArray[np.int64]
    right: NDArray[np.int64]
    columns: NDArray[np.int64]
    thresholds: Floats
    values: Floats  # [nodes, numbers]

    def predict(self, design: Matrix) -> Floats:
        nodes = np.zeros(len(design), np.int64)
        while len(rows := np.flatnonzero(self.left[nodes] != NO_CHILD)):
            at = nodes[rows]
            goes_left = design[rows, self.columns[at]] <= self.thresholds[at]
            nodes[rows] = np.where(goes_left, self.left[at], self.right[at])
        return self.values[nodes]


def mean_to_onnx(graph: GraphBuilder, trees: Sequence[Tree], design: str) -> str:
    """A leaf in ONNX holds one number, so it holds its row in a table of all the values."""
    forest, values = Forest(0, is_logistic=False), []

    def add(tree: Tree, node: int) -> Child:
        if tree.left[node] == NO_CHILD:
            forest.leaves.append(Leaf(len(forest.roots), node, 0))
            values.append(tree.values[node])
            return Child(True, len(values) - 1)
        children = add(tree, tree.left[node]), add(tree, tree.right[node])
        column, threshold = int(tree.columns[node]), float(tree.thresholds[node])
        forest.splits.append(TreeSplit(*children, column, threshold=threshold))
        return Child(False, len(forest.splits) - 1)

    for tree in trees:
        if (root := add(tree, 0)).is_leaf:  # In ONNX every tree starts with a split.
            forest.splits.append(TreeSplit(root, root))
        forest.roots.append(len(forest.splits) - 1)

    targets = [leaf.tree for leaf in forest.leaves]
    reached = ensemble(graph, forest, design, targets, np.arange(len(values)))
    rows = graph.add("Cast", reached, to=TensorProto.INT64)
    of_each_tree = graph.add("Gather", graph.constant(values), rows)
    return graph.add("ReduceMean", of_each_tree, graph.constant([1], np.int64), keepdims=0)
