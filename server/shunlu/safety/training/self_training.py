"""Self-training, which is opt-in: train, pseudo-label the surest positives, and train again.

Pseudo-labels only train. They never choose a hyperparameter, calibrate a model or test one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from shunlu.safety.training.deviation.examples import DeviationFit, TripExample, trip_scores
from shunlu.safety.training.trees import CalibratedTrees, LabelledRows, Matrix

MIN_PROBABILITY = 0.9
PSEUDO_LABEL_WEIGHT = 0.5


def self_train_trees(
    fit: Callable[..., CalibratedTrees], rows: LabelledRows, unlabelled: Matrix
) -> tuple[CalibratedTrees, int]:
    """Returns the model and its number of pseudo-labels. `unlabelled` must hold no test row."""
    first = fit(rows)
    sure = confident_positives(first.probabilities(unlabelled), int(rows.happened.sum()))
    if not len(sure):
        return first, 0
    weights = np.full(len(sure), PSEUDO_LABEL_WEIGHT * np.median(rows.weights[rows.happened]))
    pseudo_labelled = LabelledRows(unlabelled[sure], np.ones(len(sure), np.bool_), weights)
    return fit(rows, train_only=pseudo_labelled), len(sure)


def self_train_trips(
    fit: Callable[[Sequence[TripExample]], DeviationFit], trips: Sequence[TripExample]
) -> DeviationFit:
    """The model's `parameters` count the pseudo-labels. `fit` holds its own validation set."""
    first, trips = fit(trips), list(trips)
    unlabelled = np.flatnonzero([trip.deviated is None for trip in trips])
    probabilities = special.expit(trip_scores(first.predict, [trips[i] for i in unlabelled]))
    weights = [trip.weight for trip in trips if trip.deviated]
    sure = unlabelled[confident_positives(probabilities, len(weights))]
    for i in sure:
        weight = PSEUDO_LABEL_WEIGHT * float(np.median(weights))
        trips[i] = replace(trips[i], deviated=True, weight=weight)
    return replace(fit(trips), parameters={"pseudo_labels": len(sure)}) if len(sure) else first


def confident_positives(probabilities: NDArray[Any], labelled_positives: int) -> NDArray[np.intp]:
    """Picks the surest rows, whose total weight never exceeds that of the labelled positives."""
    limit = int(labelled_positives / PSEUDO_LABEL_WEIGHT)
    surest = np.argsort(-probabilities, kind="stable")[:limit]
    return surest[probabilities[surest] >= MIN_PROBABILITY]
