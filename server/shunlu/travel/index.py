"""The items with the highest inner product, by Faiss."""

import numpy as np

from shunlu_kernels.travel_history import Rows, Singles


class ItemIndex:
    """Items are filed under their nearest centroid, and a search reads the `probes` best files.

    Only the centroids are stored, and the files are filled at load: no opaque bytes are trusted.
    With no centroids the search is exact.
    """

    def __init__(self, vectors: Singles, centroids: Singles, probes: int) -> None:
        import faiss  # Only a server with a travel model pays for it.

        self.vectors, self.centroids, self.probes = vectors, centroids, probes
        width = vectors.shape[1]
        if not (np.isfinite(vectors).all() and np.isfinite(centroids).all()):
            raise ValueError("the vectors are not finite")
        if centroids.shape[1:] != (width,) or probes < 1:
            raise ValueError("the centroids do not fit the vectors")
        self._flat = faiss.IndexFlatIP(width)
        self._index: faiss.Index = self._flat
        if len(centroids):
            self._flat.add(centroids)
            files = faiss.IndexIVFFlat(self._flat, width, len(centroids), self._flat.metric_type)
            files.nprobe, self._index = probes, files
        self._index.add(vectors)

    def search(self, tastes: Singles, count: int) -> Rows:
        """For each row of `tastes`, best first, and padded with -1."""
        rows: Rows = self._index.search(tastes, count)[1]
        return rows
