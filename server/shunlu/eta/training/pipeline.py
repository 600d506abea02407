"""From finished deliveries to a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from shunlu.eta.activity import Event
from shunlu.eta.model import CALIBRATED, KIND, EtaModelConfig
from shunlu.eta.replay import Delivery
from shunlu.eta.training.comparison import EtaComparison, compare, with_gaps
from shunlu.eta.training.durations import Durations, durations_of
from shunlu.eta.training.examples import EtaExamples, examples_of
from shunlu.eta.training.judging import EtaEvaluation, judge
from shunlu.eta.training.learners import ATTENTION, LEARNERS
from shunlu.eta.training.mixing import export_mix
from shunlu.eta.training.task import EtaTask, StageModel
from shunlu.models.repository import Artifact, Manifest, Version
from shunlu.roads.network import Roads


@dataclass(frozen=True)
class EtaSource:
    deliveries: Sequence[Delivery]
    """In the order in which they were placed."""
    zone: ZoneInfo
    duty: Sequence[Event] = ()
    roads: Roads | None = None


@dataclass(frozen=True)
class EtaTrainResult:
    artifact: Artifact
    durations: Durations
    judgement: EtaEvaluation
    notes: list[str]

    @property
    def version(self) -> Version:
        """The artifact in the form that `EtaModel` loads."""
        return Version(KIND, 0, *self.artifact)


def train(
    source: EtaSource,
    learners: Sequence[str],
    seed: int = 0,
    advance: Callable[[], None] = lambda: None,
) -> EtaTrainResult:
    durations = durations_of(source.deliveries)
    examples = examples_of(durations, source.deliveries, source.duty, source.zone, source.roads)
    comparison = compare(durations, examples, learners, seed, advance)
    judgement = judge(durations, examples, comparison)
    artifact = artifact_of(source.zone, durations, examples, comparison, judgement, seed)
    notes = list(durations.notes)
    if source.roads and (unrouted := np.isnan(examples.rows.column("road_s")).sum()):
        notes.append(
            f"{unrouted:,} deliveries have no road time: a place is missing or off the map."
        )
    return EtaTrainResult(artifact, durations, judgement, notes)


def artifact_of(
    zone: ZoneInfo,
    durations: Durations,
    examples: EtaExamples,
    comparison: EtaComparison,
    judgement: EtaEvaluation,
    seed: int,
) -> Artifact:
    fits = _refit(examples, comparison, seed)
    sample = with_gaps(examples, durations.parts.test, seed)
    graph = export_mix(comparison.mix, fits, comparison.forest, comparison.scaling, sample)
    manifest = Manifest(
        kind=KIND,
        features=examples.rows.names,
        parameters=msgspec.to_builtins(
            _layout(zone, durations, examples, comparison), order="deterministic"
        ),
        data={"deliveries": len(durations.deliveries)},
        metrics={"mae_s": judgement.kept_mae_s, "p90_coverage": judgement.p90_coverage.value},
    )
    return Artifact(manifest, graph.SerializeToString(), examples.profiles.arrays)


def _refit(examples: EtaExamples, comparison: EtaComparison, seed: int) -> dict[str, StageModel]:
    """What is kept learns again from every row, since the latest are the most like the next."""
    rows = comparison.scaling.scaled(with_gaps(examples, slice(None), seed))
    return {
        name: LEARNERS[name].fit(EtaTask(rows, rows[::7], seed, comparison.fits[name].parameters))
        for name in comparison.mix
    }


def _layout(
    zone: ZoneInfo, durations: Durations, examples: EtaExamples, comparison: EtaComparison
) -> EtaModelConfig:
    held_out = examples.rows[durations.parts.validation] + examples.test
    used = examples.rows.only(comparison.scaling.used)
    promise = cache(partial(comparison.promise, held_out, examples.rows))
    return EtaModelConfig(
        timezone=zone.key,
        moments=[0, *(span.end for span in durations.spans[:-1])],
        words=examples.words,
        detour_factor=examples.detour_factor,
        signals=examples.signals,
        learnt_from=frozenset(group for group, names in used.groups.items() if names),
        attends=ATTENTION in comparison.mix,
        learners={s.name: name for s, name in zip(durations.spans, comparison.chosen, strict=True)},
        promises=[promise(lacks & used.can_lack) for lacks in range(CALIBRATED + 1)],
        trained_until_s=durations.deliveries[-1].order.placed_s,
    )
