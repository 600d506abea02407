"""Computes the features of a deviation model, and serves it.

A model scores only the windows in which the rule score reaches a new peak, so most reports run no
inference.
"""

import math
from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.models.config import config_of
from shunlu.models.monitor import InputMonitor
from shunlu.models.repository import Version
from shunlu.models.runtime import Session
from shunlu.safety.classifier import LAYOUT_VERSION, Classifier
from shunlu.safety.conversation import CONVERSATION_FEATURES, CONVERSATION_SENTENCES
from shunlu.safety.explanations import Reason, Wording
from shunlu.safety.watch.trip import WatchedTrip
from shunlu_kernels.trace_points import Rows
from shunlu_kernels.trace_scores import RECENT_VALUES, recent_steps

DEVIATION = "deviation"
CANDIDATE_SCORE_S = 60.0

TRACE_SENTENCES = {
    "score_s": "The deviation scores {value}.",
    "lost_s": "The car has lost {minutes} minutes on its way to the next stop.",
    "strayed_m": "It has moved {value} m further from the route.",
    "away_s": "It has headed away from the next stop for {minutes} minutes.",
    "driven_m": "It has driven {value} m since it began to lose time.",
    "biggest_leap_s": "Its costliest single turn lost {minutes} minutes.",
    "lasted_s": "It has been losing time for {minutes} minutes.",
    "speed_kmh": "It has averaged {value} km/h meanwhile.",
    "off_route_m": "It is {value} m from the route.",
    "to_stop_m": "It is {value} m from the next stop.",
    "was_to_stop_m": "It was {value} m from the next stop when it began to lose time.",
}
WORDING = Wording(TRACE_SENTENCES | CONVERSATION_SENTENCES)
FEATURES = (*TRACE_SENTENCES, *CONVERSATION_FEATURES)
# A row has the features, and then the latest windows one by one, which only the network reads.
ROW_WIDTH = len(FEATURES) + RECENT_VALUES

Generation = Literal["trees", "network"]
Matrix = NDArray[np.float32]


class DeviationModelConfig(msgspec.Struct, frozen=True):
    """The manifest keeps this under DEVIATION in its parameters."""

    version: int
    generation: Generation
    threshold: float
    """The threshold is in log odds."""


def candidate_windows(scores: Rows, first: int) -> list[int]:
    """Returns the windows from `first` on that a model must score."""
    latest = enumerate(scores[first:], first)
    return [k for k, row in latest if row["is_peak"] and row["score_s"] >= CANDIDATE_SCORE_S]


def feature_rows(
    trip: WatchedTrip, windows: Rows, scores: Rows, candidates: Sequence[int]
) -> Matrix:
    """Computes point-in-time rows, for training and inference alike."""
    rows = np.empty((len(candidates), ROW_WIDTH), np.float32)
    for row, k in zip(rows, candidates, strict=True):
        window, score = windows[k], scores[k]
        began = windows[score["start"]]
        lasted_s = (window["ms"] - began["ms"]) / 1000
        row[: len(FEATURES)] = [
            score["score_s"],
            score["lost_s"],
            score["strayed_m"],
            score["away_s"],
            score["driven_m"],
            score["biggest_leap_s"],
            lasted_s,
            3.6 * score["driven_m"] / lasted_s,
            trip.measures[k]["off_route_m"],
            window["to_stop_m"],
            began["to_stop_m"],
            *trip.conversation.features(trip.time_s(window["ms"])),
        ]
        recent_steps(windows, trip.measures, scores, k, row[len(FEATURES) :])
    return rows


class DeviationModel:
    """Construction checks the model and warms it up."""

    def __init__(self, version: Version) -> None:
        self.name = str(version)
        config = config_of(version, DeviationModelConfig, LAYOUT_VERSION, DEVIATION)
        if tuple(version.manifest.features) != FEATURES:
            message = f"{self.name} was trained on other features than these. Train it again."
            raise InvalidInput("BAD_MODEL", message)
        self.threshold = config.threshold
        self.monitor = InputMonitor(self.name, FEATURES, version.manifest.inputs, ())
        is_trees = config.generation == "trees"
        self._scorer = Classifier(version) if is_trees else Session(self.name, version.onnx)
        self.log_odds(np.ones((1, ROW_WIDTH), np.float32))

    def log_odds(self, rows: Matrix) -> list[float]:
        if isinstance(self._scorer, Classifier):
            scores = self._scorer.raw_scores(rows[:, : len(FEATURES)])
        else:
            (scores,) = self._scorer.run(["raw_scores"], {"features": rows})
        # The network's second column is the ticket.
        found: list[float] = scores[:, 0].tolist()
        if len(found) != len(rows) or not math.isfinite(sum(found)):
            raise InvalidInput("BAD_MODEL", f"{self.name} gave no finite score for some row.")
        return found

    def contributions(self, row: Matrix) -> list[Reason]:
        """Returns SHAP values that sum to the log odds, or none for a network."""
        if isinstance(self._scorer, Classifier):
            return self._scorer.reasons(row[: len(FEATURES)], DEVIATION)
        return []
