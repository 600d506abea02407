import numpy as np
import pytest

from shunlu.travel.training import indexing


def test_the_index_finds_the_exact_top_and_reads_only_a_part(monkeypatch):
    monkeypatch.setattr(indexing, "EXACT_ITEMS", 1000)
    random = np.random.default_rng(0)
    vectors, validation, user_embeddings = (
        random.normal(size=(n, 8)).astype("f") for n in (5000, 100, 50)
    )
    index = indexing.build_index(vectors, validation)
    exact = np.argsort(-user_embeddings @ vectors.T)[:, :100]
    shares = [
        np.isin(a, b).mean() for a, b in zip(exact, index.search(user_embeddings, 100), strict=True)
    ]
    assert np.mean(shares) >= 0.95
    assert indexing.recall_of(index, user_embeddings) == pytest.approx(np.mean(shares), abs=1e-3)
    assert index.probes < 0.7 * len(index.centroids)
