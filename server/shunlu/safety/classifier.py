"""Serves calibrated trees for one or more outcomes: ONNX scores, and TreeSHAP explains.

`training/export.py` writes the files that `Classifier` opens.
"""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.models.config import config_of, reading_arrays
from shunlu.models.repository import Version
from shunlu.models.runtime import Session
from shunlu.safety.explanations import Explainer, Reason, Wording

LAYOUT_VERSION = 1
SECTION = "classifier"


class DistilledRule(msgspec.Struct, frozen=True):
    """A rule imitates part of a model. Its counts are measured on the test set."""

    conditions: list[str]
    model_chance: float
    rows: int
    precision: float | None
    low: float
    high: float
    recall: float


class ClassifierConfig(msgspec.Struct, frozen=True):
    """The manifest keeps this under SECTION in its parameters."""

    version: int
    outcomes: list[str]
    wording: Wording
    rules: dict[str, list[DistilledRule]]


class Classifier:
    """A row has one value for each of `features`, and NaN where it is missing."""

    def __init__(self, version: Version) -> None:
        self.name = str(version)
        self.features = tuple(version.manifest.features)
        self.inputs = version.manifest.inputs
        self.config = config_of(version, ClassifierConfig, LAYOUT_VERSION, SECTION)
        self.outcomes = tuple(self.config.outcomes)
        self._session = Session(self.name, version.onnx)
        with reading_arrays(version):
            self.explainers = {
                outcome: Explainer(_arrays_of(outcome, version), self.features, self.config.wording)
                for outcome in self.outcomes
            }
        self._check_agreement()

    def raw_scores(self, rows: Sequence[Sequence[float]] | NDArray[Any]) -> NDArray[np.float32]:
        """Returns calibrated log odds, of shape [rows, outcomes]."""
        return self._session.run(["raw_scores"], {"features": np.asarray(rows, np.float32)})[0]

    def reasons(self, row: Sequence[float] | NDArray[Any], outcome: str) -> list[Reason]:
        """Returns SHAP values that sum to the raw score. They cost far more than it does."""
        return self.explainers[outcome].reasons(row)

    def _check_agreement(self) -> None:
        row = [1.0] * len(self.features)
        scores = self.raw_scores([row])
        sums = [[sum(each.contributions(row)) for each in self.explainers.values()]]
        if np.shape(scores) != np.shape(sums) or not np.allclose(scores, sums, atol=1e-3):
            message = f"{self.name} has a model.onnx and an arrays.npz of different models."
            raise InvalidInput("BAD_MODEL", message)


def sigmoid(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def _arrays_of(outcome: str, version: Version) -> dict[str, NDArray[Any]]:
    parts = ((name.rpartition("."), array) for name, array in version.arrays.items())
    return {field: array for (owner, _, field), array in parts if owner == outcome}
