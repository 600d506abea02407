"""Builds the item index, and finds how much of it a search must read."""

import faiss
import numpy as np

from shunlu.travel.index import ItemIndex
from shunlu_kernels.travel_history import Singles

# Up to here, reading every vector takes about as long as choosing which to read.
EXACT_ITEMS = 20_000
WANTED_RECALL = 0.985
TOP = 100


def build_index(vectors: Singles, tastes: Singles) -> ItemIndex:
    """`tastes` are real users' vectors, on which the index must find nearly all of the best."""
    if len(vectors) <= EXACT_ITEMS:
        return exact_index(vectors)
    files = round(len(vectors) ** 0.5)
    means = faiss.Kmeans(vectors.shape[1], files, niter=10, spherical=True, seed=0)
    means.train(vectors)
    probes = 8
    while True:
        index = ItemIndex(vectors, np.asarray(means.centroids), probes)
        if probes >= files or recall_of(index, tastes) >= WANTED_RECALL:
            return index
        probes += probes // 2


def exact_index(vectors: Singles) -> ItemIndex:
    return ItemIndex(vectors, vectors[:0], 1)


def recall_of(index: ItemIndex, tastes: Singles) -> float:
    """The share of the exact top that it finds. Of items that tie, any will do."""
    last = exact_index(index.vectors).search(tastes, TOP)[:, -1]
    least = np.einsum("nd,nd->n", tastes, index.vectors[last])
    found = index.search(tastes, TOP)
    scores = np.einsum("nd,nkd->nk", tastes, index.vectors[found])
    return float(((found >= 0) & (scores >= least[:, None] - 1e-5)).mean())
