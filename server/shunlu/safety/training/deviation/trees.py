"""The second generation: LightGBM on the trace's, the chat's and the calls' features at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.models.repository import Artifact
from shunlu.safety.training.classifier import export_classifier
from shunlu.safety.training.deviation.cases import MODALITIES, Case, stacked, telling
from shunlu.safety.training.distillation import distil
from shunlu.safety.training.fitting import Examples, Fitted, fit_trees, self_train, with_gaps
from shunlu.safety.watch.deviation import DEVIATION, FEATURES, WORDING, Matrix


@dataclass(frozen=True)
class Trees:
    fitted: Fitted

    @classmethod
    def fit(cls, cases: Sequence[Case], *, self_training: bool) -> "Trees":
        """Every case has rows."""
        known = [case for case in cases if case.deviated is not None]
        rows, owners, shares = telling(known)
        labels = _peak_examples(known).take(owners)
        assert labels.weights is not None
        examples = Examples(
            rows[:, : len(FEATURES)], labels.happened, labels.weights * shares, owners
        )
        examples = with_gaps(examples, MODALITIES)
        if not self_training:
            return cls(fit_trees(examples))
        return cls(self_train(examples, _peaks([c for c in cases if c.deviated is None])))

    @property
    def guessed(self) -> int:
        return self.fitted.guessed

    def log_odds(self, rows: Matrix) -> NDArray[Any]:
        return self.fitted.raw_scores(rows[:, : len(FEATURES)])

    def export(self, cases: Sequence[Case], held_out: Sequence[Case]) -> Artifact:
        peaks = _peaks(cases)
        rules = distil(self.fitted.chances, peaks, _peak_examples(held_out), FEATURES, WORDING)
        fitted = {DEVIATION: self.fitted}
        return export_classifier(DEVIATION, FEATURES, fitted, peaks, WORDING, {DEVIATION: rules})


def _peaks(cases: Sequence[Case]) -> Matrix:
    return stacked(case.rows[[case.peak()]] for case in cases)[:, : len(FEATURES)]


def _peak_examples(cases: Sequence[Case]) -> Examples:
    deviated = np.array([case.deviated for case in cases], np.bool_)
    return Examples(_peaks(cases), deviated, np.array([case.weight for case in cases]))
