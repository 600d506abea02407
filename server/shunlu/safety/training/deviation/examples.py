"""Trips as training examples: the rows that the server would score, and their labels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shunlu.learning.model import FittedModel
from shunlu.models.repository import Artifact
from shunlu.roads.network import Roads
from shunlu.safety.conversation import CALL_FEATURES, CHAT_FEATURES
from shunlu.safety.labels import Label, LabelSource
from shunlu.safety.watch.alerts import AlertKind
from shunlu.safety.watch.detector import AlertDetector
from shunlu.safety.watch.deviation import (
    DEVIATION,
    FEATURES,
    ROW_WIDTH,
    Matrix,
    candidate_windows,
    feature_rows,
)
from shunlu.safety.watch.trip import WatchedTrip
from shunlu_kernels.trace_scores import score

ROWS_PER_TRIP = 4
# The columns of a modality go missing together.
MODALITIES = [[FEATURES.index(name) for name in names] for names in (CHAT_FEATURES, CALL_FEATURES)]
# A ticket with one of these outcomes may be the effect of a deviation.
_TICKETS = (DEVIATION, "complaint", "incident", "detour")


@dataclass(frozen=True)
class TripExample:
    trip_id: str
    rows: Matrix
    """Each candidate window has a row, so a trip whose rule score stayed low has none."""
    scores_s: NDArray[np.float64]
    """Each row has the rule score of its window."""
    rules_alert: bool
    start_s: float = 0.0
    deviated: bool | None = None
    weight: float = 1.0
    has_ticket: bool = False


DeviationFit = FittedModel[Matrix, Callable[[Sequence[TripExample]], Artifact]]
"""`predict` gives log odds. The export takes the test trips, which measure the distilled rules."""


def example_of(trip: WatchedTrip, detector: AlertDetector, roads: Roads | None) -> TripExample:
    windows = detector.detect(trip, roads, None, may_wait=False).windows
    scores = score(windows, trip.measures)
    candidates = candidate_windows(scores, 0)
    rows = feature_rows(trip, windows, scores, candidates)
    rules_alert = any(alert.kind is AlertKind.DEVIATION for alert in trip.alerts)
    return TripExample(trip.id, rows, scores["score_s"][candidates], rules_alert, trip.start_s)


def with_labels(trips: Iterable[TripExample], labels: Sequence[Label]) -> list[TripExample]:
    """Pseudo-labels of an earlier self-training are left out, since no test may use them."""
    real = [label for label in labels if label.source is not LabelSource.SELF_TRAINING]
    by_trip = {label.trip_id: label for label in real if label.outcome == DEVIATION}
    tickets = {x.trip_id for x in real if x.source is LabelSource.TICKET and x.outcome in _TICKETS}
    trips = (replace(trip, has_ticket=trip.trip_id in tickets) for trip in trips)
    return [
        replace(trip, deviated=label.happened, weight=label.weight)
        if (label := by_trip.get(trip.trip_id))
        else trip
        for trip in trips
    ]


def stacked(parts: Iterable[Matrix]) -> Matrix:
    return np.concatenate([np.empty((0, ROW_WIDTH), np.float32), *parts])


def training_rows(trips: Sequence[TripExample]) -> tuple[Matrix, NDArray[np.intp], NDArray[Any]]:
    """Returns a few rows of each trip, the index of each row's trip, and its share of that trip.

    A label is about a whole trip, so it goes to the high-scoring windows that lead up to the peak.
    """
    parts = []
    for trip in trips:
        peak = trip.scores_s.argmax()
        high = np.flatnonzero(trip.scores_s[: peak + 1] >= trip.scores_s[peak] / 2)
        spread = np.linspace(len(high) - 1, 0, min(ROWS_PER_TRIP, len(high))).round().astype(int)
        parts.append(trip.rows[high[spread]])
    counts = np.array([len(part) for part in parts], np.intp)
    return stacked(parts), np.repeat(np.arange(len(trips)), counts), np.repeat(1 / counts, counts)


def trip_scores(
    log_odds_of: Callable[[Matrix], ArrayLike], trips: Sequence[TripExample]
) -> NDArray[np.float64]:
    """Gives each trip's highest log odds, which raise an alert if they reach the threshold."""
    highest = np.full(len(trips), -np.inf)
    owners = np.repeat(np.arange(len(trips)), [len(trip.rows) for trip in trips])
    if len(owners):
        np.maximum.at(highest, owners, log_odds_of(stacked(trip.rows for trip in trips)))
    return highest
