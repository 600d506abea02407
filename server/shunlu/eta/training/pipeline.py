"""Trains an ETA model on finished deliveries."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from shunlu.errors import InvalidInput
from shunlu.eta.batch import estimate_all
from shunlu.eta.model import CALIBRATED, KIND, EtaModel, EtaModelConfig
from shunlu.eta.stages import MILESTONES
from shunlu.eta.training.comparison import EtaComparison, compare
from shunlu.eta.training.ensemble import export_ensemble
from shunlu.eta.training.evaluation import KEPT, MEDIAN, EtaEvaluation, evaluate, weighted_mae
from shunlu.eta.training.examples import EtaExamples, EtaSource, examples_of
from shunlu.eta.training.learners import ATTENTION, LEARNERS
from shunlu.eta.training.rows import EtaTask
from shunlu.learning.bootstrap import Statistic
from shunlu.learning.promotion import Holdout, training_period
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
    evaluation, durations = evaluate(examples, comparison), examples.durations
    ensemble, scaling = comparison.ensemble, comparison.scaling
    rows = scaling.scaled(examples.augmented(slice(None), seed))
    models = {
        name: LEARNERS[name].fit(EtaTask(rows, rows[::7], seed, comparison.models[name].parameters))
        for name in ensemble
    }
    sample = examples.augmented(durations.test, seed)
    graph = export_ensemble(ensemble, models, comparison.forest, scaling, sample)
    placed_s = [each.order.placed_s for each in durations.deliveries]
    held_out = examples.rows[durations.validation] + examples.test
    groups = examples.rows.only(scaling.used).groups
    config = EtaModelConfig(
        timezone=examples.source.zone.key,
        milestones=[0, *(span.end for span in durations.spans[:-1])],
        vocabulary=examples.vocabulary,
        detour_factor=examples.detour_factor,
        signals=examples.signals,
        feature_groups=frozenset(group for group, names in groups.items() if names),
        has_attention=ATTENTION in ensemble,
        learners=evaluation.chosen,
        quantiles=[comparison.quantiles(held_out, examples.rows, m) for m in range(CALIBRATED + 1)],
        trained_until_s=placed_s[-1],
    )
    manifest = Manifest(
        kind=KIND,
        features=examples.rows.names,
        parameters=msgspec.to_builtins(config, order="deterministic"),
        data={"deliveries": len(placed_s), **training_period(placed_s)},
        metrics={"mae_s": evaluation.mae_s(KEPT), "p90_coverage": evaluation.p90_coverage.value},
    )
    version = Version(KIND, 0, manifest, graph.SerializeToString(), examples.profiles.arrays)
    return EtaTrainResult(version, examples, evaluation)
