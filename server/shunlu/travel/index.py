"""Maximum inner product search over item vectors, with Faiss."""

import numpy as np

from shunlu_kernels.travel_history import Float32Array, Indices


class ItemIndex:
    """An inverted-file (IVF) index, or an exact one if there are no centroids.

    Only the centroids are stored. The lists are rebuilt at load, so no opaque bytes are trusted.
    """

    def __init__(self, vectors: Float32Array, centroids: Float32Array, probes: int) -> None:
        import faiss  # Only a server with a travel model pays for it.

        self.vectors, self.centroids, self.probes = vectors, centroids, probes
        width = vectors.shape[1]
        if not (np.isfinite(vectors).all() and np.isfinite(centroids).all()):
            raise ValueError("the vectors are not finite")
        if centroids.shape[1:] != (width,) or probes < 1:
            raise ValueError("the centroids do not match the vectors")
        self._flat = faiss.IndexFlatIP(width)
        self._index: faiss.Index = self._flat
        if len(centroids):
            self._flat.add(centroids)
            inverted = faiss.IndexIVFFlat(self._flat, width, len(centroids), self._flat.metric_type)
            inverted.nprobe, self._index = probes, inverted
        self._index.add(vectors)

    def search(self, user_embeddings: Float32Array, count: int) -> Indices:
        """Returns item rows for each embedding, best first and padded with -1."""
        rows: Indices = self._index.search(user_embeddings, count)[1]
        return rows
