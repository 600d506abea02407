"""Trains an ETA model on finished deliveries."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import msgspec
import numpy as np

from shunlu.errors import InvalidInput
from shunlu.eta.batch import estimate_all
from shunlu.eta.config import KIND, Calibration, EtaModelConfig
from shunlu.eta.inputs import Inputs
from shunlu.eta.model import EtaModel, expected_inputs
from shunlu.eta.stages import MILESTONES
from shunlu.eta.training.comparison import EtaComparison, compare
from shunlu.eta.training.conformal import CalibrationRows, calibrations_of, recent_sample
from shunlu.eta.training.ensemble import export_ensemble
from shunlu.eta.training.evaluation import KEPT, MEDIAN, EtaEvaluation, evaluate, weighted_mae
from shunlu.eta.training.examples import EtaExamples, EtaSource, examples_of
from shunlu.eta.training.explaining import ServedGraph
from shunlu.eta.training.learners import ATTENTION, LEARNERS
from shunlu.eta.training.masks import calibrated_inputs, hidden_by
from shunlu.eta.training.rows import EtaTask
from shunlu.learning.bootstrap import Statistic
from shunlu.learning.promotion import Holdout, training_period
from shunlu.models.distribution import Distribution
from shunlu.models.repository import Manifest, Version


@dataclass(frozen=True)
class EtaTrainResult:
    version: Version
    """This model was refitted on all rows, while `evaluation` is from before the refit."""
    examples: EtaExamples
    evaluation: EtaEvaluation

    def holdouts(self) -> Iterator[Holdout]:
        """Yields the promotion gate's test set: the test deliveries whose total is known."""
        source, durations = self.examples.source, self.examples.durations
        rows = durations.test[~np.isnan(durations.seconds[durations.test, -1])]
        orders = [durations.deliveries[row].order for row in rows]

        def score(version: Version) -> Statistic:
            model = EtaModel(version)
            if (end := model.spans[-1].end) != durations.spans[-1].end:
                raise InvalidInput("BAD_MODEL", f"its total ends at {MILESTONES[end]}_at.")
            estimates = estimate_all(model, orders, source.roads, source.events())
            return weighted_mae(durations.seconds[rows, -1] - [e.total_s for e in estimates])

        yield Holdout(
            metric="The total's MAE in seconds",
            higher_is_better=False,
            units="deliveries",
            times_s=np.array([order.placed_s for order in orders]),
            model=weighted_mae(self.evaluation.residuals_s[KEPT][:, -1]),
            baseline_name="the global median",
            baseline=weighted_mae(self.evaluation.residuals_s[MEDIAN][:, -1]),
            score=score,
        )


def train(
    source: EtaSource,
    learners: Sequence[str],
    seed: int = 0,
    advance: Callable[[], None] = lambda: None,
) -> EtaTrainResult:
    examples = examples_of(source)
    return refit(examples, compare(examples, learners, seed, advance), seed)


def refit(examples: EtaExamples, comparison: EtaComparison, seed: int) -> EtaTrainResult:
    """Evaluates the chosen learners, and refits them on all rows, as the latest matter most."""
    durations, scaling, ensemble = examples.durations, comparison.scaling, comparison.ensemble
    used = [*scaling.used, *(examples.rows.groups["real_time"] if comparison.correction else ())]
    groups = frozenset(g for g, names in examples.rows.only(used).groups.items() if names)
    inputs = _learnt_inputs(examples, used)
    can_lack = calibrated_inputs(expected_inputs(groups, examples.signals), inputs)
    evaluation = evaluate(examples, comparison, can_lack)
    final = _on_all_rows(examples, comparison, seed)
    placed_s = [each.order.placed_s for each in durations.deliveries]
    config = EtaModelConfig(
        timezone=examples.source.zone.key,
        milestones=[0, *(span.end for span in durations.spans[:-1])],
        vocabulary=examples.vocabulary,
        extras=examples.extras,
        has_fixed_pickups=examples.has_fixed_pickups,
        detour_factor=examples.detour_factor,
        signals=examples.signals,
        feature_groups=groups,
        has_attention=ATTENTION in ensemble,
        learners=evaluation.chosen,
        calibrations=_calibrations(examples, comparison, final, can_lack),
        trained_until_s=placed_s[-1],
    )
    sample = examples.augmented(durations.test, seed)
    graph = export_ensemble(ensemble, final.models, final.correction, final.forest, scaling, sample)
    served = ServedGraph(graph.SerializeToString(), config.has_attention, comparison.wait_at)
    manifest = Manifest(
        kind=KIND,
        features=examples.rows.names,
        parameters=msgspec.to_builtins(config, order="deterministic"),
        data={"deliveries": len(placed_s), **training_period(placed_s)},
        metrics={
            "mae_s": evaluation.mae_s(KEPT),
            "p90_coverage": evaluation.p90_coverage.value,
            "importance": served.importance(examples.test, used),
        },
        inputs=inputs,
        columns=dict(examples.source.columns),
    )
    arrays = {**examples.profiles.arrays, **served.explainer(examples, used, seed)}
    return EtaTrainResult(Version(KIND, 0, manifest, served.onnx, arrays), examples, evaluation)


def _calibrations(
    examples: EtaExamples, tested: EtaComparison, final: EtaComparison, inputs: Sequence[str]
) -> list[Calibration]:
    """Takes the scores from the tested model, since the final one has trained on every row."""
    recent = recent_sample(examples.held_out.targets[:, -1])

    def outcomes(missing: frozenset[str]) -> CalibrationRows:
        found = tested.outcomes(examples.lacking(missing, recent))
        served = final.outcomes(examples.lacking(missing, recent[::4], examples.served_rows))
        # The refit has followed part of any drift, which the scores must not add a second time.
        drift = np.median((served.total_s + 1) / (found.total_s[::4] + 1))
        return found._replace(total_s=drift * found.total_s)

    @cache
    def level(missing: frozenset[str]) -> float:
        return final.p90_level(outcomes(missing), examples.rows.without(hidden_by(missing)))

    # The history is long, so it is estimated only for the two commonest cases.
    return calibrations_of(outcomes, inputs, lambda missing: level(missing & {"NO_REAL_TIME"}))


def _learnt_inputs(examples: EtaExamples, used: list[str]) -> dict[str, Distribution]:
    """Leaves out the inputs that the model ignores, and those that the table never gave."""
    names = Inputs(used).names
    return {n: it for n, it in examples.inputs.items() if n in names and it.blank_share != 1}


def _on_all_rows(examples: EtaExamples, comparison: EtaComparison, seed: int) -> EtaComparison:
    rows = examples.augmented(slice(None), seed)
    scaled = comparison.scaling.scaled(rows)
    models = {
        name: LEARNERS[name].fit(
            EtaTask(scaled, scaled[::7], seed, comparison.models[name].parameters)
        )
        for name in comparison.ensemble
    }
    refitted = replace(comparison, models=models)
    if not comparison.correction:
        return refitted
    task = EtaTask(rows, rows[::7], seed, comparison.correction.trees.parameters)
    return refitted.corrected(task, examples.rows[examples.durations.train].varying())
