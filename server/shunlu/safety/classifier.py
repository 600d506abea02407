"""Calibrated trees for one or more outcomes, as they are served: ONNX scores, TreeSHAP explains.

`training/classifier.py` writes what `Classifier(version)` opens.
"""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.models.config import config_of
from shunlu.models.repository import Version
from shunlu.models.runtime import Session
from shunlu.safety.explanations import Explainer, Reason, Wording

LAYOUT_VERSION = 1
SECTION = "classifier"


class DistilledRule(msgspec.Struct, frozen=True):
    """Distilled from a model. The counts are of labelled rows that did not shape it."""

    conditions: list[str]
    model_chance: float
    rows: int
    precision: float | None
    low: float
    high: float
    recall: float


class ClassifierConfig(msgspec.Struct, frozen=True):
    """Under SECTION in the manifest's parameters."""

    version: int
    outcomes: list[str]
    wording: Wording
    rules: dict[str, list[DistilledRule]]


class Classifier:
    """Checked and warm. Rows have one value for each of `features`, and NaN where it is missing."""

    def __init__(self, version: Version) -> None:
        self.name = str(version)
        self.features = tuple(version.manifest.features)
        self.config = config_of(version, ClassifierConfig, LAYOUT_VERSION, SECTION)
        self.outcomes = tuple(self.config.outcomes)
        self._session = Session(self.name, version.onnx)
        try:
            self._explainers = {
                outcome: Explainer(_arrays_of(outcome, version), self.features, self.config.wording)
                for outcome in self.outcomes
            }
        except (KeyError, ValueError) as error:
            message = f"{self.name} has missing or wrong arrays: {error}."
            raise InvalidInput("BAD_MODEL", message) from error
        self._check_agreement()

    def raw_scores(self, rows: Sequence[Sequence[float]] | NDArray[Any]) -> NDArray[np.float32]:
        """Calibrated log odds, [rows, outcomes]. `chance_of` makes a chance of one."""
        return self._session.run(["raw_scores"], {"features": np.asarray(rows, np.float32)})[0]

    def reasons(self, row: Sequence[float] | NDArray[Any], outcome: str) -> list[Reason]:
        """Their contributions sum to the raw score. It costs far more than the score does."""
        return self._explainers[outcome].reasons(row)

    def reads(self, outcome: str) -> frozenset[str]:
        """The features on which that outcome's trees split."""
        return self._explainers[outcome].used

    def _check_agreement(self) -> None:
        row = [1.0] * len(self.features)
        scores = self.raw_scores([row])
        sums = [[sum(each.contributions(row)) for each in self._explainers.values()]]
        if np.shape(scores) != np.shape(sums) or not np.allclose(scores, sums, atol=1e-3):
            message = f"{self.name} has a model.onnx and an arrays.npz of different models."
            raise InvalidInput("BAD_MODEL", message)


def sigmoid(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


def logit(chance: float) -> float:
    return math.log(chance / (1 - chance))


def _arrays_of(outcome: str, version: Version) -> dict[str, NDArray[Any]]:
    parts = ((name.rpartition("."), array) for name, array in version.arrays.items())
    return {field: array for (owner, _, field), array in parts if owner == outcome}
