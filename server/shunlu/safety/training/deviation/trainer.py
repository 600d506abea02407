"""From labelled trips to a model's files: fit, set the threshold, and test on the latest trips."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.learning.deep import require_torch
from shunlu.models.repository import Artifact
from shunlu.safety.classifier import LAYOUT_VERSION
from shunlu.safety.training.deviation.cases import Case, highest
from shunlu.safety.training.deviation.evaluation import Comparison, compare
from shunlu.safety.training.deviation.trees import Trees
from shunlu.safety.training.fitting import MIN_OF_EACH
from shunlu.safety.watch.deviation import (
    ASKED_FROM_S,
    DEVIATION,
    DeviationModelConfig,
    Generation,
    Matrix,
)

TEST_SHARE = 0.25
# ONNX Runtime and the trainer may differ in the last digits, where many trips may tie.
_THRESHOLD_SLACK = 1e-4


class Learned(Protocol):
    @property
    def guessed(self) -> int:
        """How many positives self-training added."""

    def log_odds(self, rows: Matrix) -> NDArray[Any]: ...

    def export(self, cases: Sequence[Case], held_out: Sequence[Case]) -> Artifact: ...


@dataclass(frozen=True)
class Detector:
    learned: Learned
    threshold: float

    def alerts(self, cases: Sequence[Case]) -> NDArray[np.bool_]:
        return highest(self.learned.log_odds, cases) >= self.threshold


def fit_detector(
    cases: Sequence[Case],
    generation: Generation,
    *,
    self_training: bool,
    alert_rate: float | None = None,
) -> Detector:
    """It alerts on that share of these trips, or as many as the rules do. That needs no labels."""
    asked = _asked(cases)
    _check_enough(asked)
    learned: Learned
    if generation == "trees":
        learned = Trees.fit(asked, self_training=self_training)
    else:
        require_torch("the sequence network")
        from shunlu.safety.training.deviation.network import Network

        learned = Network.fit(asked, self_training=self_training)
    wanted = len(cases) * alert_rate if alert_rate else sum(case.rules_alert for case in cases)
    if not wanted:
        message = "is needed, since the rules alert on none of these trips."
        raise InvalidInput("BAD_SETTING", message, "--alert-rate")
    levels, counts = np.unique(-highest(learned.log_odds, asked), return_counts=True)
    if len(levels) == 1:
        raise InvalidInput(
            "TOO_FEW_LABELS", "the model tells no trip from another. Keep the rules."
        )
    nearest = np.abs(counts.cumsum() - wanted).argmin()
    return Detector(learned, float(-levels[nearest]) - _THRESHOLD_SLACK)


def train(
    cases: Sequence[Case], generation: Generation, *, self_training: bool, alert_rate: float | None
) -> tuple[Artifact, Comparison]:
    """`cases` are in the order of time. Nothing from the test's period shapes the model."""
    _check_enough(_asked(cases))
    known = [i for i, case in enumerate(cases) if case.deviated is not None]
    cut = known[int(len(known) * (1 - TEST_SHARE))]
    earlier, test = cases[:cut], [case for case in cases[cut:] if case.deviated is not None]
    detector = fit_detector(earlier, generation, self_training=self_training, alert_rate=alert_rate)
    comparison = compare(test, detector.alerts(test))

    artifact = detector.learned.export(_asked(earlier), _asked(test))
    layout = msgspec.to_builtins(
        DeviationModelConfig(LAYOUT_VERSION, generation, detector.threshold)
    )
    manifest = msgspec.structs.replace(
        artifact.manifest,
        parameters=artifact.manifest.parameters | {DEVIATION: layout},
        data={
            "trips": len(earlier),
            "labelled": len(known) - len(test),
            "tickets": sum(case.has_ticket for case in earlier),
            "guessed": detector.learned.guessed,
            "tested": len(test),
        },
        metrics=msgspec.to_builtins(comparison),
    )
    return artifact._replace(manifest=manifest), comparison


def _asked(cases: Sequence[Case]) -> list[Case]:
    return [case for case in cases if len(case.rows)]


def _check_enough(asked: Sequence[Case]) -> None:
    yes, no = (sum(case.deviated is verdict for case in asked) for verdict in (True, False))
    if min(yes, no) < MIN_OF_EACH:
        message = (
            f"Of the trips to fit whose score reached {ASKED_FROM_S:g}, {yes:,} are labelled as a "
            f"deviation and {no:,} as none. Training needs {MIN_OF_EACH} of each."
        )
        raise InvalidInput("TOO_FEW_LABELS", message)
