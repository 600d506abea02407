"""The learners on a time split, and the choice among them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from shunlu.eta.model import Promise, guarded
from shunlu.eta.stages import WAIT
from shunlu.eta.training.boosted import spread_forest
from shunlu.eta.training.durations import Durations
from shunlu.eta.training.examples import EtaExamples
from shunlu.eta.training.learners import LEARNERS
from shunlu.eta.training.mixing import Floats, Mix, TargetScaling, blend_of, choose, mix_of, mixed
from shunlu.eta.training.promises import CalibrationRows, calibrate
from shunlu.eta.training.rows import EtaRows
from shunlu.eta.training.task import EtaTask, StageModel

MAX_CALIBRATION_ROWS = 20_000
UNCALIBRATED = Promise(0, 0, 0)


@dataclass(frozen=True)
class EtaComparison:
    scaling: TargetScaling
    fits: Mapping[str, StageModel]
    forest: StageModel
    wait_at: int | None
    candidates: Mapping[str, Mix]
    chosen: list[str]
    """A candidate for each span."""

    @property
    def mix(self) -> Mix:
        return mix_of(self.candidates, self.chosen)

    def estimates_s(self, rows: EtaRows, mix: Mix, promise: Promise = UNCALIBRATED) -> Floats:
        """As they would be served. The columns are the stages, the total, p50, p90 and spread."""
        answers_s = self.scaling.answers_s({name: self.fits[name] for name in mix}, rows)
        spreads_s = self.forest.predict(self.scaling.scaled(rows)) * self.scaling.units_s[-1]
        raw_s = np.hstack([mixed(mix, answers_s), spreads_s]).tolist()
        found = (
            guarded(raw, self.wait_at, usual_wait_s, promise)
            for raw, usual_wait_s in zip(raw_s, rows.column("usual_wait_s").tolist(), strict=True)
        )
        return np.array([[*stages_s, *others_s] for stages_s, *others_s in found])

    def promise(self, held_out: EtaRows, whole: EtaRows, lacks: int = 0) -> Promise:
        return calibrate(self._outcomes(held_out, lacks), self._outcomes(whole, lacks))

    def _outcomes(self, rows: EtaRows, lacks: int) -> CalibrationRows:
        known = np.flatnonzero(~np.isnan(rows.targets[:, -1]))
        rows = rows[known[:: 1 + len(known) // MAX_CALIBRATION_ROWS]].lacking(lacks)
        estimates_s = self.estimates_s(rows, self.mix)
        return CalibrationRows(rows.targets[:, -1], estimates_s[:, -4], estimates_s[:, -1])


def with_gaps(examples: EtaExamples, part: slice, seed: int) -> EtaRows:
    """Each order twice: with all that the file knows, and with less, as many callers send it."""
    return examples.rows[part] + examples.rows_as_new[part].with_gaps(seed)


def compare(
    durations: Durations,
    examples: EtaExamples,
    learners: Sequence[str],
    seed: int,
    advance: Callable[[], None],
) -> EtaComparison:
    parts = durations.parts
    scaling = TargetScaling.of(examples.rows[parts.train])
    train, validation = (
        with_gaps(examples, part, seed) for part in (parts.train, parts.validation)
    )
    task = EtaTask(scaling.scaled(train), scaling.scaled(validation), seed)
    fits = {}
    for name in learners:
        fits[name] = LEARNERS[name].fit(task)
        advance()
    candidates = {name: {name: np.eye(len(durations.spans))} for name in fits}
    usual = None
    if blend := blend_of(fits, scaling, examples.rows[parts.train], validation):
        candidates[usual := "+".join(blend)] = blend
    answers_s = scaling.answers_s(fits, validation)
    errors_s = {
        # An order's two copies are one observation.
        name: np.mean(
            np.split(np.abs(mixed(mix, answers_s).clip(0) - validation.targets), 2), axis=0
        )
        for name, mix in candidates.items()
    }
    names = [span.name for span in durations.spans]
    wait_at = names.index(WAIT) if WAIT in names else None
    chosen = choose(errors_s, usual)
    return EtaComparison(scaling, fits, spread_forest(task), wait_at, candidates, chosen)
