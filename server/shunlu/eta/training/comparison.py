"""Trains the learners, and selects a candidate for each stage on the validation set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from shunlu.eta.model import ConformalQuantiles, postprocess
from shunlu.eta.stages import WAIT
from shunlu.eta.training.boosted import spread_forest
from shunlu.eta.training.conformal import CalibrationRows, calibrate
from shunlu.eta.training.ensemble import (
    EnsembleWeights,
    Floats,
    TargetScaling,
    blend_of,
    choose,
    weighted_sum,
)
from shunlu.eta.training.examples import EtaExamples
from shunlu.eta.training.learners import LEARNERS
from shunlu.eta.training.rows import EtaRows, EtaTask, StageModel

MAX_CALIBRATION_ROWS = 20_000
UNCALIBRATED = ConformalQuantiles(0, 0, 0)


@dataclass(frozen=True)
class EtaComparison:
    scaling: TargetScaling
    models: Mapping[str, StageModel]
    forest: StageModel
    wait_at: int | None
    candidates: Mapping[str, EnsembleWeights]
    chosen: list[str]
    """Each span has the name of a candidate."""

    @property
    def ensemble(self) -> EnsembleWeights:
        ensemble: EnsembleWeights = {}
        for target, candidate in enumerate(self.chosen):
            for name, weights in self.candidates[candidate].items():
                ensemble.setdefault(name, np.zeros(weights.shape))[:, target] = weights[:, target]
        return ensemble

    def estimates_s(
        self, rows: EtaRows, candidate: str = "", quantiles: ConformalQuantiles = UNCALIBRATED
    ) -> Floats:
        """Returns the stages, total, p50, p90 and spread, as served. The default is as chosen."""
        ensemble = self.candidates[candidate] if candidate else self.ensemble
        predictions_s = self.scaling.predictions_s({n: self.models[n] for n in ensemble}, rows)
        spreads_s = self.forest.predict(self.scaling.scaled(rows)) * self.scaling.scales_s[-1]
        raw_s = np.hstack([weighted_sum(ensemble, predictions_s), spreads_s]).tolist()
        served = (
            postprocess(raw, self.wait_at, usual_wait_s, quantiles)
            for raw, usual_wait_s in zip(raw_s, rows.column("usual_wait_s").tolist(), strict=True)
        )
        return np.array(
            [[*e.stages_s, e.total_s, e.total_p50_s, e.total_p90_s, e.spread_s] for e in served]
        )

    def quantiles(self, held_out: EtaRows, whole: EtaRows, missing: int = 0) -> ConformalQuantiles:
        def outcomes(rows: EtaRows) -> CalibrationRows:
            known = np.flatnonzero(~np.isnan(rows.targets[:, -1]))
            rows = rows[known[:: 1 + len(known) // MAX_CALIBRATION_ROWS]].lacking(missing)
            *_, total_s, _, _, spread_s = self.estimates_s(rows).T
            return CalibrationRows(rows.targets[:, -1], total_s, spread_s)

        return calibrate(outcomes(held_out), outcomes(whole))


def compare(
    examples: EtaExamples, learners: Sequence[str], seed: int, advance: Callable[[], None]
) -> EtaComparison:
    durations, models, default = examples.durations, {}, None
    scaling = TargetScaling.of(examples.rows[durations.train])
    train, validation = (
        examples.augmented(s, seed) for s in (durations.train, durations.validation)
    )
    task = EtaTask(scaling.scaled(train), scaling.scaled(validation), seed)
    for name in learners:
        models[name] = LEARNERS[name].fit(task)
        advance()
    candidates = {name: {name: np.eye(len(durations.spans))} for name in models}
    if blend := blend_of(models, scaling, examples.rows[durations.train], validation):
        candidates[default := "+".join(blend)] = blend
    predictions_s, errors_s = scaling.predictions_s(models, validation), {}
    for name, ensemble in candidates.items():
        error_s = np.abs(weighted_sum(ensemble, predictions_s).clip(0) - validation.targets)
        # An order's two copies are one observation.
        errors_s[name] = np.mean(np.split(error_s, 2), axis=0)
    names = [span.name for span in durations.spans]
    wait_at = names.index(WAIT) if WAIT in names else None
    chosen = choose(errors_s, default)
    return EtaComparison(scaling, models, spread_forest(task), wait_at, candidates, chosen)
