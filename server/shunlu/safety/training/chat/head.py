"""Fits the classifier's head: kernel ridge regression, with an RBF and a linear kernel.

The RBF kernel is a Nyström approximation, whose landmarks are the shipped examples. A model stores
its landmarks, and text can be recovered from an embedding, so no message of a user's is among them.
The linear kernel learns what lies far from every landmark, such as a new phrase or language.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, cholesky, solve_triangular

from shunlu.errors import InvalidInput
from shunlu.learning.graph import GraphBuilder

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_GAMMA = 0.6
"""The RBF kernel is exp(-gamma × the mean squared difference of standardised embeddings)."""
_LINEAR_WEIGHT = 0.1
"""The linear kernel is this times the mean product of standardised embeddings."""
_RIDGE = 0.03
_JITTER = 1e-4


class Labels(NamedTuple):
    """Each array is [messages, cues]."""

    has_cue: Mask
    is_near: Mask
    is_known: Mask


class Head(NamedTuple):
    weights: Floats
    """These are [landmarks + dimensions, cues], and multiply `KernelRidge.basis`."""
    thresholds: Floats


class KernelRidge:
    def __init__(self, landmarks: NDArray[np.float32], embeddings: NDArray[np.float32]) -> None:
        self._mean = landmarks.mean(axis=0)
        self._scale = np.sqrt(_GAMMA / landmarks.shape[1]) / (landmarks.std(axis=0) + 1e-6)
        self._landmarks = (landmarks - self._mean) * self._scale
        count, dimensions = landmarks.shape
        among = self.basis(landmarks)[:, :count] + _JITTER * np.eye(count)
        linear = np.sqrt(_GAMMA / _LINEAR_WEIGHT) * np.eye(dimensions)
        self._root = block_diag(cholesky(among, lower=True), linear)
        self._features = solve_triangular(self._root, self.basis(embeddings).T, lower=True).T

    def basis(self, embeddings: NDArray[np.float32]) -> Floats:
        """Gives each row its RBF kernel with each landmark, and then its scaled embedding."""
        ours, theirs = (embeddings - self._mean) * self._scale, self._landmarks.astype(np.float64)
        squares = (ours**2).sum(axis=1, keepdims=True) + (theirs**2).sum(axis=1)
        return np.hstack([np.exp(2 * ours @ theirs.T - squares), ours])

    def fit(self, labels: Labels, rows: Mask, is_original: Mask) -> Head:
        """Learns from `rows`. The original rows' leave-one-out scores choose the thresholds."""
        cues = labels.has_cue.shape[1]
        weights, thresholds = np.zeros((len(self._root), cues)), np.zeros(cues)
        # Cues that are labelled on the same rows share one factorisation.
        masks, groups = np.unique(labels.is_known.T & rows, axis=0, return_inverse=True)
        for group, mask in enumerate(masks):
            members = np.flatnonzero(groups == group)
            targets = labels.has_cue[mask][:, members].astype(np.float64)
            weights[:, members], scores = self.solve(mask, targets)
            has_cue, is_near = (x[mask & is_original] for x in (labels.has_cue, labels.is_near))
            for cue, column in zip(members, scores[is_original[mask]].T, strict=True):
                thresholds[cue] = threshold(column, has_cue[:, cue], is_near[:, cue])
        return Head(weights, thresholds)

    def solve(self, rows: Mask, targets: Floats) -> tuple[Floats, Floats]:
        """Returns the weights, and the exact leave-one-out scores of the rows."""
        features = self._features[rows]
        root = cholesky(features.T @ features + _RIDGE * np.eye(features.shape[1]), lower=True)
        whitened = solve_triangular(root, features.T, lower=True, overwrite_b=True)
        leverage = np.einsum("ij,ij->j", whitened, whitened)[:, None]
        projected = whitened @ targets
        left_out = (whitened.T @ projected - leverage * targets) / (1 - leverage)
        coefficients = solve_triangular(root.T, projected)
        return solve_triangular(self._root.T, coefficients), left_out

    def add_to(self, graph: GraphBuilder, embedding: str, heads: dict[str, Head]) -> None:
        """Each head becomes an output, with each cue's score less its threshold."""
        centred = graph.add("Sub", embedding, graph.constant(self._mean))
        ours = graph.add("Mul", centred, graph.constant(self._scale))
        products = graph.add("MatMul", ours, graph.constant(2 * self._landmarks.T))
        their_squares = graph.constant((self._landmarks**2).sum(axis=1))
        squares = graph.add("Add", graph.add("ReduceSumSquare", ours), their_squares)
        kernel = graph.add("Exp", graph.add("Sub", products, squares))
        basis = graph.add("Concat", kernel, ours, axis=0)
        for name, head in heads.items():
            scores = graph.add("MatMul", basis, graph.constant(head.weights))
            graph.add("Sub", scores, graph.constant(head.thresholds), output=name)


def threshold(scores: Floats, has_cue: Mask, is_near: Mask) -> float:
    """Finds where the shares of missed messages and of flagged near misses are equal."""
    if has_cue.all() or not has_cue.any():
        raise InvalidInput("TOO_FEW_LABELS", "each cue needs messages with it, and without it.")
    is_rival = is_near & ~has_cue if (is_near & ~has_cue).any() else ~has_cue
    positives, rivals = np.sort(scores[has_cue]), np.sort(scores[is_rival])
    candidates = np.sort(np.concatenate([positives, rivals]))
    missed = np.searchsorted(positives, candidates, "right") / len(positives)
    flagged = 1 - np.searchsorted(rivals, candidates, "right") / len(rivals)
    at = int(np.argmax(missed >= flagged))
    return float(candidates[at : at + 2].mean())
