"""Fits the classifier's head: kernel ridge regression on embeddings, with an RBF kernel.

It uses the Nyström method, with the shipped examples as the landmarks. A kernel model stores its
landmarks, and text can be recovered from an embedding, so a user's messages are never among them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular

from shunlu.learning.graph import GraphBuilder

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_GAMMA = 0.6
"""The kernel is exp(-gamma × the mean squared difference of standardised embeddings)."""
_RIDGE = 0.03
_JITTER = 1e-4
MAX_ORDINARY_FLAGGED = 0.01


class Labels(NamedTuple):
    """Each array is [messages, cues]."""

    has_cue: Mask
    is_near: Mask
    is_known: Mask


class Head(NamedTuple):
    weights: Floats
    """These are [landmarks, cues], and multiply the kernel's values."""
    thresholds: Floats


class KernelRidge:
    def __init__(self, landmarks: NDArray[np.float32], embeddings: NDArray[np.float32]) -> None:
        self._mean = landmarks.mean(axis=0)
        self._scale = np.sqrt(_GAMMA / landmarks.shape[1]) / (landmarks.std(axis=0) + 1e-6)
        self._landmarks = (landmarks - self._mean) * self._scale
        among = self.kernel(landmarks) + _JITTER * np.eye(len(landmarks))
        self._root = cholesky(among, lower=True)
        self._features = solve_triangular(self._root, self.kernel(embeddings).T, lower=True).T

    def kernel(self, embeddings: NDArray[np.float32]) -> Floats:
        ours, theirs = (embeddings - self._mean) * self._scale, self._landmarks.astype(np.float64)
        squares = (ours**2).sum(axis=1, keepdims=True) + (theirs**2).sum(axis=1)
        return np.asarray(np.exp(2 * ours @ theirs.T - squares))

    def fit(self, labels: Labels, rows: Mask) -> Head:
        """Learns from those rows. Their leave-one-out scores choose the thresholds."""
        cues = labels.has_cue.shape[1]
        weights, thresholds = np.zeros((len(self._landmarks), cues)), np.zeros(cues)
        # Cues that are labelled on the same rows share one factorisation.
        masks, groups = np.unique(labels.is_known.T & rows, axis=0, return_inverse=True)
        for group, mask in enumerate(masks):
            members = np.flatnonzero(groups == group)
            has_cue, is_near = labels.has_cue[mask], labels.is_near[mask]
            weights[:, members], scores = self.solve(mask, has_cue[:, members].astype(np.float64))
            for cue, column in zip(members, scores.T, strict=True):
                thresholds[cue] = threshold(column, has_cue[:, cue], is_near[:, cue])
        return Head(weights, thresholds)

    def solve(self, rows: Mask, targets: Floats) -> tuple[Floats, Floats]:
        """Returns the landmarks' weights, and the exact leave-one-out scores of the rows."""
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
        for name, head in heads.items():
            scores = graph.add("MatMul", kernel, graph.constant(head.weights))
            graph.add("Sub", scores, graph.constant(head.thresholds), output=name)


def threshold(scores: Floats, has_cue: Mask, is_near: Mask) -> float:
    """Finds the equal error rate of misses and flagged near misses.

    Nearly all real chat is ordinary, so the threshold rises if it would flag too much of that.
    """
    positives, near = np.sort(scores[has_cue]), np.sort(scores[is_near & ~has_cue])
    candidates = np.sort(np.concatenate([positives, near]))
    missed = np.searchsorted(positives, candidates, "right") / len(positives)
    flagged = 1 - np.searchsorted(near, candidates, "right") / len(near)
    at = int(np.argmax(missed >= flagged))
    ordinary = np.quantile(scores[~has_cue & ~is_near], 1 - MAX_ORDINARY_FLAGGED)
    return float(max(candidates[at : at + 2].mean(), ordinary))
