"""Computes exact TreeSHAP values, leaf by leaf.

Each feature on a leaf's path has `passes`, 1 if the row meets all its conditions there and else 0,
and `share`, the part of the training rows that did. Shapley's weights are Beta integrals, so the
leaf gives feature i

    value × (passes_i − share_i) × ∫ ∏_{j ≠ i} (t passes_j + (1 − t) share_j) dt, from 0 to 1.

That is a polynomial, which Gauss–Legendre points integrate exactly. Nothing recurses.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.earth import Floats
from shunlu_kernels.jit import brief_kernel, kernel

Integers = NDArray[np.int64]


class Nodes(NamedTuple):
    """The arrays list the splits of all the trees, and then their leaves."""

    parent: Integers  # -1 for a root.
    is_left: NDArray[np.bool_]
    share: Floats  # Of its parent's training rows. Above 0.
    # By split:
    feature: Integers
    threshold: Floats
    nan_goes_left: NDArray[np.bool_]
    category_starts: Integers  # With one more at the end. An empty range: a numeric split.
    categories: Integers  # Those that go left.
    # By leaf:
    value: Floats


@brief_kernel
def _goes_left(nodes: Nodes, split: int, value: float) -> bool:
    if math.isnan(value):
        return bool(nodes.nan_goes_left[split])
    first, last = nodes.category_starts[split], nodes.category_starts[split + 1]
    if first == last:
        return bool(value <= nodes.threshold[split])
    is_member = False
    for at in range(first, last):
        is_member |= nodes.categories[at] == np.trunc(value)
    return is_member


@brief_kernel
def tree_shap(nodes: Nodes, row: Floats, points: Floats, weights: Floats) -> Floats:
    """Returns each feature's SHAP value and then the expected score, which sum to the score.

    The quadrature is on [0, 1], and is exact for paths with up to twice as many features as points.
    """
    splits, width = len(nodes.feature), len(row)
    goes_left = np.empty(splits, np.bool_)
    for split in range(splits):
        goes_left[split] = _goes_left(nodes, split, row[nodes.feature[split]])

    result = np.zeros(width + 1)
    on_path, met_by = np.empty(width, np.int64), np.full(width, -1)
    passes, share = np.empty(width), np.empty(width)
    for leaf in range(len(nodes.value)):
        node, count, cover = splits + leaf, 0, 1.0
        while nodes.parent[node] >= 0:
            split = nodes.parent[node]
            feature = nodes.feature[split]
            if met_by[feature] != leaf:
                met_by[feature], passes[feature], share[feature] = leaf, 1.0, 1.0
                on_path[count] = feature
                count += 1
            passes[feature] *= goes_left[split] == nodes.is_left[node]
            share[feature] *= nodes.share[node]
            cover *= nodes.share[node]
            node = split
        result[width] += cover * nodes.value[leaf]

        for point in range(len(points)):
            t, product = points[point], weights[point] * nodes.value[leaf]
            for at in range(count):
                product *= t * passes[on_path[at]] + (1 - t) * share[on_path[at]]
            for at in range(count):
                gap = passes[on_path[at]] - share[on_path[at]]
                result[on_path[at]] += product * gap / (share[on_path[at]] + t * gap)
    return result


@kernel
def tree_shap_of_rows(nodes: Nodes, rows: Floats, points: Floats, weights: Floats) -> Floats:
    results = np.empty((len(rows), rows.shape[1] + 1))
    for at in range(len(rows)):
        results[at] = tree_shap(nodes, rows[at], points, weights)
    return results
