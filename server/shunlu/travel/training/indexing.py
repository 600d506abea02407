"""Builds the item index, and tunes how many inverted lists a search probes."""

import faiss
import numpy as np

from shunlu.travel.index import ItemIndex
from shunlu_kernels.travel_history import Float32Array

# Up to this size, an exact search is about as fast as an approximate one.
EXACT_ITEMS = 20_000
TARGET_RECALL = 0.985
TOP = 100


def build_index(vectors: Float32Array, user_embeddings: Float32Array) -> ItemIndex:
    """Adds probes until searches for `user_embeddings` reach the target recall."""
    if len(vectors) <= EXACT_ITEMS:
        return exact_index(vectors)
    lists = round(len(vectors) ** 0.5)
    kmeans = faiss.Kmeans(vectors.shape[1], lists, niter=10, spherical=True, seed=0)
    kmeans.train(vectors)
    probes = 8
    while True:
        index = ItemIndex(vectors, np.asarray(kmeans.centroids), probes)
        if probes >= lists or recall_of(index, user_embeddings) >= TARGET_RECALL:
            return index
        probes += probes // 2


def exact_index(vectors: Float32Array) -> ItemIndex:
    return ItemIndex(vectors, vectors[:0], 1)


def recall_of(index: ItemIndex, user_embeddings: Float32Array) -> float:
    """Returns the share of the exact top items that the index finds. Tied items all count."""
    last = exact_index(index.vectors).search(user_embeddings, TOP)[:, -1]
    threshold = np.einsum("nd,nd->n", user_embeddings, index.vectors[last])
    found = index.search(user_embeddings, TOP)
    scores = np.einsum("nd,nkd->nk", user_embeddings, index.vectors[found])
    return float(((found >= 0) & (scores >= threshold[:, None] - 1e-5)).mean())
