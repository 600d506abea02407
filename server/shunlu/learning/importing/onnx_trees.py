"""Rewrites the tree operators that exporters write as the one that today's opset has."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

import onnx
from onnx import TensorProto

from shunlu.learning.forest import Child, Forest, Leaf, TreeSplit
from shunlu.learning.graph import GraphBuilder
from shunlu.learning.importing.onnx_edits import attributes_of
from shunlu.learning.importing.tree_checks import nodes_from_root
from shunlu.learning.tree_graph import ensemble

OLD_TREES = ("TreeEnsembleRegressor", "TreeEnsembleClassifier")


class OldTrees:
    """A TreeEnsembleRegressor or TreeEnsembleClassifier, as a forest for each of its targets."""

    def __init__(self, node: onnx.NodeProto) -> None:
        """Raises KeyError, IndexError or ValueError if the node is damaged."""
        self.node, self._given = node, attributes_of(node)
        given, kind = self._given, "class" if node.op_type.endswith("Classifier") else "target"
        votes = defaultdict[int, dict[tuple[int, int], float]](lambda: defaultdict(float))
        lists = (given[f"{kind}_{part}"] for part in ("ids", "treeids", "nodeids", "weights"))
        for target, tree, leaf, weight in zip(*lists, strict=True):
            votes[target][tree, leaf] += weight
        self._labels = given.get("classlabels_int64s") or given.get("classlabels_strings") or []
        self.score_count = len(self._labels) or given["n_targets"]
        self._is_binary = len(self._labels) == 2 and len(votes) == 1
        self.forest, self._leaves = _structure(given)
        self._votes = votes

    def rewrite(self, graph: GraphBuilder) -> str | None:
        """Adds nodes with the same outputs. Returns the last score's own column, if it has one."""
        given = self._given
        transform = given.get("post_transform", b"NONE").decode()
        combine = given.get("aggregate_function", b"SUM").decode()
        if transform not in ("NONE", "LOGISTIC", "SOFTMAX") or combine not in ("SUM", "AVERAGE"):
            raise ValueError(f"its trees are combined by {combine} and {transform}")
        features = graph.add("Cast", self.node.input[0], to=TensorProto.FLOAT)
        scale = 1 / len(self.forest.roots) if combine == "AVERAGE" else 1
        bases = given.get("base_values") or [0] * self.score_count
        columns = []
        for target in list(self._votes) if self._is_binary else range(self.score_count):
            weights = [self._votes[target].get(leaf, 0) * scale for leaf in self._leaves]
            column = ensemble(graph, self.forest, features, [0] * len(weights), weights)
            if base := bases[-1 if self._is_binary else target]:
                column = graph.add("Add", column, graph.constant(base))
            columns.append(graph.add("Sigmoid", column) if transform == "LOGISTIC" else column)
        if self._is_binary:
            is_share = transform == "LOGISTIC" or min(given["class_weights"]) >= 0
            total = graph.constant(float(is_share))
            columns.insert(0, graph.add("Sub", total, columns[0]))
        scores = graph.add("Concat", *columns, axis=1)
        last = "Softmax" if transform == "SOFTMAX" else "Identity"
        graph.add(last, scores, output=self.node.output[-1])
        if self._labels:
            labels = graph.constant(self._labels, object if "classlabels_strings" in given else int)
            best = graph.add("ArgMax", scores, axis=1, keepdims=0)
            graph.add("Gather", labels, best, output=self.node.output[0])
        return None if transform == "SOFTMAX" else columns[-1]


def _structure(given: dict[str, Any]) -> tuple[Forest, list[tuple[int, int]]]:
    """Returns the splits, and each leaf's tree and node by the operator's own numbers."""
    modes, features, values = (given[f"nodes_{n}"] for n in ("modes", "featureids", "values"))
    nan_is_true = given.get("nodes_missing_value_tracks_true") or [0] * len(modes)
    trees = defaultdict[int, list[int]](list)
    for row, tree in enumerate(given["nodes_treeids"]):
        trees[tree].append(row)
    forest, leaves = Forest(max(features) + 1, is_logistic=False), list[tuple[int, int]]()
    for tree, rows in trees.items():
        places = {given["nodes_nodeids"][row]: at for at, row in enumerate(rows)}
        children = [
            [places[given[f"nodes_{side}nodeids"][row]] for side in ("true", "false")]
            if modes[row] != b"LEAF"
            else []
            for row in rows
        ]
        # A set of categories is a chain of equalities that share their true child.
        members = [[values[row]] for row in rows]
        for at in reversed(range(len(rows))):
            if modes[rows[at]] == b"BRANCH_EQ":
                (true, after), row = children[at], rows[children[at][1]]
                is_alike = modes[row] == b"BRANCH_EQ" and features[row] == features[rows[at]]
                if is_alike and children[after][0] == true:
                    members[at] += members[after]
                    children[at] = children[after]
        added = dict[int, Child]()
        for at in reversed(nodes_from_root(children)):
            row = rows[at]
            if not children[at]:
                added[at] = Child(True, len(leaves))
                forest.leaves.append(Leaf(len(forest.roots), at, 0))
                leaves.append((tree, given["nodes_nodeids"][row]))
                continue
            left, right = (added[child] for child in children[at])
            split = TreeSplit(left, right, features[row], nan_goes_left=bool(nan_is_true[row]))
            added[at] = Child(False, len(forest.splits))
            forest.splits.append(_comparing(split, modes[row].decode(), members[at]))
        if added[0].is_leaf:  # In ONNX every tree starts with a split.
            forest.splits.append(TreeSplit(added[0], added[0], nan_goes_left=True))
        forest.roots.append(len(forest.splits) - 1)
    return forest, leaves


def _comparing(split: TreeSplit, mode: str, values: list[float]) -> TreeSplit:
    if mode in ("BRANCH_GT", "BRANCH_GTE", "BRANCH_NEQ"):
        nan_goes_left = not split.nan_goes_left and mode != "BRANCH_NEQ"
        split = TreeSplit(split.right, split.left, split.feature, nan_goes_left=nan_goes_left)
    if mode in ("BRANCH_LEQ", "BRANCH_GT"):
        return replace(split, threshold=values[0])
    if mode in ("BRANCH_LT", "BRANCH_GTE"):
        return replace(split, threshold=math.nextafter(values[0], -math.inf))
    if mode not in ("BRANCH_EQ", "BRANCH_NEQ") or not all(each.is_integer() for each in values):
        raise ValueError(f"a split tests {mode} {values[0]}")
    return replace(split, categories=tuple(map(int, values)))
