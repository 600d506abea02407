import numpy as np
import pytest
from scipy import sparse

from shunlu_kernels.walks import skip_gram, walk


def walks_on(weights, firsts, length, p=1.0, q=1.0):
    graph = sparse.csr_array(np.array(weights, float))
    rows = graph.indptr.astype(np.int64), graph.indices.astype(np.int64), graph.data
    return walk(*rows, np.array(firsts), length, p, q, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("p", "q", "odds"),
    [(1.0, 1.0, [1, 2, 3]), (1.0, 0.25, [1, 2, 12]), (0.2, 3.0, [5, 2, 1])],
)
def test_steps_follow_the_formula_of_node2vec(p, q, odds):
    # At 1, having come from 0: back is 1 / p, 2 (a neighbour of 0) is 2, and 3 is 3 / q.
    weights = [[0, 1, 3, 0], [1, 0, 2, 3], [3, 2, 0, 0], [0, 3, 0, 0]]
    walks = walks_on(weights, [0] * 80_000, 3, p, q)
    through_1 = walks[walks[:, 1] == 1]
    assert len(through_1) / len(walks) == pytest.approx(1 / 4, abs=0.01)
    shares = np.bincount(through_1[:, 2]) / len(through_1)
    assert shares[[0, 2, 3]] == pytest.approx(np.divide(odds, sum(odds)), abs=0.012)


def test_a_dead_end_pads_the_walk():
    assert walks_on([[0, 1], [0, 0]], [0, 1], 3).tolist() == [[0, 1, -1], [1, -1, -1]]


def test_embeddings_separate_two_cliques_that_one_edge_joins():
    together = np.kron(np.eye(2), np.ones((8, 8))) > 0
    weights = together - np.eye(16)
    weights[0, 8] = weights[8, 0] = 1
    walks = walks_on(weights, np.tile(np.arange(16), 30), 20)
    vectors = skip_gram(walks, 16, 16, 4, 5, np.random.default_rng(0))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors @ vectors.T
    assert cosines[together].min() > cosines[~together].max() + 0.1
