"""Embeds a graph's nodes with node2vec walks, then skip-gram with negative sampling.

A graph is in CSR form: node v's neighbours, in ascending order, are
`neighbours[starts[v]:starts[v + 1]]`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.earth import Floats
from shunlu_kernels.jit import kernel

Nodes = NDArray[np.int64]
Vectors = NDArray[np.float32]

_INITIAL_LEARNING_RATE = 0.025


@kernel
def walk(
    starts: Nodes,
    neighbours: Nodes,
    weights: Floats,
    firsts: Nodes,
    length: int,
    p: float,
    q: float,
    random: np.random.Generator,
) -> Nodes:
    """Returns a walk from each first node, padded with -1 after a dead end.

    An edge's weight is divided by `p` if it leads back, and by `q` if it leads to no neighbour of
    the node before. So a small `q` strays far.
    """
    totals = np.cumsum(weights)
    highest = max(1 / p, 1.0, 1 / q)
    walks = np.full((len(firsts), length), -1, np.int64)
    for row in range(len(firsts)):
        before, here = -1, firsts[row]
        walks[row, 0] = here
        for step in range(1, length):
            first, end = starts[here], starts[here + 1]
            if first == end:
                break
            low = totals[first] - weights[first]
            # Rejection sampling needs no table for each pair of edges.
            while True:
                drawn = low + random.random() * (totals[end - 1] - low)
                there = neighbours[first + np.searchsorted(totals[first : end - 1], drawn, "right")]
                if before < 0 or random.random() * highest < _bias(
                    starts, neighbours, before, there, p, q
                ):
                    break
            before, here = here, there
            walks[row, step] = here
    return walks


@kernel
def _bias(starts: Nodes, neighbours: Nodes, before: int, there: int, p: float, q: float) -> float:
    if there == before:
        return 1 / p
    near = neighbours[starts[before] : starts[before + 1]]
    at = np.searchsorted(near, there)
    return 1.0 if at < len(near) and near[at] == there else 1 / q


@kernel
def skip_gram(
    walks: Nodes,
    node_count: int,
    size: int,
    window: int,
    negatives: int,
    random: np.random.Generator,
) -> Vectors:
    """Trains for one pass over the walks. Negatives are drawn by frequency to the power of 3/4."""
    visited = walks.ravel()
    noise = np.cumsum(np.bincount(visited[visited >= 0]) ** 0.75)
    table = np.searchsorted(noise, random.random(64 * node_count) * noise[-1], "right")
    vectors = ((random.random((node_count, size)) - 0.5) / size).astype(np.float32)
    contexts = np.zeros((node_count, size), np.float32)
    gradient = np.zeros(size, np.float32)
    for row in range(len(walks)):
        rate = _INITIAL_LEARNING_RATE * max(1 - row / len(walks), 0.01)
        nodes = walks[row][walks[row] >= 0]
        for i in range(len(nodes)):
            vector = vectors[nodes[i]]
            for j in range(max(i - window, 0), min(i + window + 1, len(nodes))):
                if j == i:
                    continue
                gradient[:] = 0
                _sgd_step(vector, contexts[nodes[j]], 1.0, rate, gradient)
                for _ in range(negatives):
                    other = table[int(random.random() * len(table))]
                    if other != nodes[j]:
                        _sgd_step(vector, contexts[other], 0.0, rate, gradient)
                vector += gradient
    return vectors


@kernel
def _sgd_step(
    vector: Vectors, context: Vectors, label: float, rate: float, gradient: Vectors
) -> None:
    product = 0.0
    for k in range(len(vector)):
        product += vector[k] * context[k]
    step = np.float32(rate * (label - 1 / (1 + math.exp(-product))))
    for k in range(len(vector)):
        gradient[k] += step * context[k]
        context[k] += step * vector[k]
