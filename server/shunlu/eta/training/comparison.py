"""Trains the learners, and selects a candidate for each stage on the validation set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.eta.config import NO_QUANTILES, ConformalQuantiles
from shunlu.eta.model import Case, postprocess
from shunlu.eta.stages import wait_index
from shunlu.eta.training.boosted import spread_forest
from shunlu.eta.training.conformal import (
    MAX_HISTORY_ROWS,
    CalibrationRows,
    calibration_sample,
    p90_level,
)
from shunlu.eta.training.ensemble import EnsembleWeights, Floats, TargetScaling, weighted_sum
from shunlu.eta.training.examples import EtaExamples
from shunlu.eta.training.learners import LEARNERS, LIGHTGBM
from shunlu.eta.training.real_time import RealTimeCorrection, fit_correction
from shunlu.eta.training.rows import EtaRows, EtaTask, StageModel

# Among some thirty comparisons, noise often gives a lead of two standard errors.
MIN_LEAD_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class EtaComparison:
    scaling: TargetScaling
    models: Mapping[str, StageModel]
    forest: StageModel
    wait_at: int | None
    candidates: Mapping[str, EnsembleWeights]
    chosen: list[str]
    """Each span has the name of a candidate."""
    correction: RealTimeCorrection | None = None

    @property
    def ensemble(self) -> EnsembleWeights:
        ensemble: EnsembleWeights = {}
        for target, candidate in enumerate(self.chosen):
            for name, weights in self.candidates[candidate].items():
                ensemble.setdefault(name, np.zeros(weights.shape))[:, target] = weights[:, target]
        return ensemble

    def estimates_s(
        self, rows: EtaRows, candidate: str = "", quantiles: ConformalQuantiles = NO_QUANTILES
    ) -> Floats:
        """Returns the stages, total, p50, p90 and spread, as served.

        The default is the kept model. A `candidate` by itself has no real-time correction.
        """
        ensemble = self.candidates[candidate] if candidate else self.ensemble
        times_s = self._times_s(ensemble, rows)
        if self.correction and not candidate:
            times_s += self.correction.predictions_s(rows)
        spreads_s = self.forest.predict(self.scaling.scaled(rows)) * self.scaling.scales_s[-1]
        raw_s = np.hstack([times_s, spreads_s])
        return served_s(raw_s, self.wait_at, rows.column("usual_wait_s"), quantiles)

    def outcomes(self, rows: EtaRows) -> CalibrationRows:
        *_, total_s, _, _, spread_s = self.estimates_s(rows).T
        return CalibrationRows(rows.targets[:, -1], total_s, spread_s)

    def p90_level(self, recent: CalibrationRows, history: EtaRows) -> float:
        sample = history[calibration_sample(history.targets[:, -1], MAX_HISTORY_ROWS)]
        return p90_level(recent, self.outcomes(sample))

    def corrected(self, task: EtaTask, varying: list[str]) -> "EtaComparison":
        """Fits the real-time correction to the kept ensemble. The task's targets are in seconds."""
        train, validation = (
            replace(rows, targets=rows.targets - self._times_s(self.ensemble, rows))
            for rows in (task.train, task.validation)
        )
        residuals = replace(task, train=train, validation=validation)
        return replace(self, correction=fit_correction(residuals, self.scaling.scales_s, varying))

    def _times_s(self, ensemble: EnsembleWeights, rows: EtaRows) -> Floats:
        models = {name: self.models[name] for name in ensemble}
        return weighted_sum(ensemble, self.scaling.predictions_s(models, rows))


def served_s(
    raw_s: NDArray[Any],
    wait_at: int | None,
    usual_waits_s: NDArray[Any],
    quantiles: ConformalQuantiles = NO_QUANTILES,
) -> Floats:
    """Turns a graph's rows into the stages, total, p50, p90 and spread."""
    pairs, case = zip(raw_s.tolist(), usual_waits_s.tolist(), strict=True), Case(quantiles)
    served = (postprocess(raw, wait_at, usual_wait_s, case) for raw, usual_wait_s in pairs)
    return np.array(
        [[*e.stages_s, e.total_s, e.total_p50_s, e.total_p90_s, e.spread_s] for e in served]
    )


def compare(
    examples: EtaExamples, learners: Sequence[str], seed: int, advance: Callable[[], None]
) -> EtaComparison:
    durations, models, default = examples.durations, {}, None
    train, validation = (
        examples.rows[durations.train],
        examples.augmented(durations.validation, seed),
    )
    scaling = TargetScaling.of(train)
    augmented = examples.augmented(durations.train, seed)
    task = EtaTask(scaling.scaled(augmented), scaling.scaled(validation), seed)
    for name in learners:
        models[name] = LEARNERS[name].fit(task)
        advance()
    candidates = {name: {name: np.eye(len(durations.spans))} for name in models}
    predictions_s, errors_s = scaling.predictions_s(models, validation), {}
    if LIGHTGBM in models and (others := [name for name in models if name != LIGHTGBM]):
        # The default is the mean of LightGBM and the best other learner, whose errors differ.
        scaled = {n: (predictions_s[n] - validation.targets) / scaling.scales_s for n in others}
        partner = min(others, key=lambda name: np.nanmean(np.abs(scaled[name])))
        pair = {name: models[name] for name in (LIGHTGBM, partner)}
        candidates[default := "+".join(pair)] = _blend(scaling.predictions_s(pair, train), train)
    for name, ensemble in candidates.items():
        error_s = np.abs(weighted_sum(ensemble, predictions_s).clip(0) - validation.targets)
        # An order's two copies are one observation.
        errors_s[name] = np.mean(np.split(error_s, 2), axis=0)
    wait_at, chosen = wait_index(durations.spans), choose(errors_s, default)
    comparison = EtaComparison(scaling, models, spread_forest(task), wait_at, candidates, chosen)
    return comparison.corrected(EtaTask(augmented, validation, seed), train.varying())


def _blend(pair_s: Mapping[str, Floats], train: EtaRows) -> EnsembleWeights:
    """Averages two learners. Stages are less noisy, so half of the total is their sum, rescaled."""
    weights = np.eye(train.targets.shape[1]) / 2
    stages_s = np.mean(list(pair_s.values()), axis=0)[:, :-1].sum(axis=1)
    ratio = np.nanmedian(train.targets[:, -1] / np.maximum(stages_s, 1))
    weights[:-1, -1], weights[-1, -1] = ratio / 4, 1 / 4
    return dict.fromkeys(pair_s, weights)


def choose(errors_s: Mapping[str, Floats], default: str | None) -> list[str]:
    """Picks each target's best candidate if its lead is significant, and else the default."""
    chosen = []
    for target in range(next(iter(errors_s.values())).shape[1]):
        errors = {name: e[~np.isnan(e[:, target]), target] for name, e in errors_s.items()}
        best = min(errors, key=lambda name: errors[name].mean())
        lead = errors[default or best] - errors[best]
        is_significant = lead.mean() > MIN_LEAD_STANDARD_ERRORS * lead.std() / np.sqrt(len(lead))
        chosen.append(best if is_significant else default or best)
    return chosen
