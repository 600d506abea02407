"""Picks a request's ranker, by its scene, the promoted models and the running experiments."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from shunlu._native import DeadlineExceeded, renew_budget
from shunlu.errors import InvalidInput
from shunlu.events.responses import Query
from shunlu.experiments.arms import apply_arms, check_independent
from shunlu.experiments.design import Arm, Experiment
from shunlu.features.attributes import AttributeReader, Attributes
from shunlu.features.schema import Schema
from shunlu.matching.ranking.features import PARTIES, empty_real_time
from shunlu.matching.ranking.learned import LearnedRanker
from shunlu.matching.ranking.ranker import Demotion, Ranker, RankingRequest
from shunlu.matching.ranking.result import Ranking
from shunlu.matching.ranking.settings import RULE, RankingSettings
from shunlu.models.live import LiveModels, ModelSnapshot
from shunlu.models.repository import split_reference
from shunlu.stopwatch import Stopwatch
from shunlu.tables.columns import bare


@dataclass(frozen=True)
class _Generation:
    """Holds all that rankers are built from, so that one assignment replaces it atomically."""

    loaded: ModelSnapshot
    experiments: Sequence[Experiment]
    demotions: Sequence[Demotion]
    built: dict[tuple[str, str], Ranker] = field(default_factory=dict)

    @cached_property
    def learned(self) -> list[LearnedRanker]:
        return [each for each in self.loaded.serving.values() if isinstance(each, LearnedRanker)]

    @cached_property
    def numeric_attributes(self) -> dict[str, AttributeReader]:
        """Has, by party, a reader of the attributes that models read as numbers and never else."""
        schemas = [each.schema for each in self.learned]
        categorical = {bare(name) for schema in schemas for name in schema.codes}
        names = {n for schema in schemas for n in schema.names if bare(n) not in categorical}
        return {party: AttributeReader(Schema(tuple(names), {}), f"{party}.") for party in PARTIES}


class Rankers:
    def __init__(
        self, scenes: Mapping[str, RankingSettings], models: LiveModels | None = None
    ) -> None:
        self.real_time = empty_real_time()
        self._scenes = scenes
        self._models = models
        self._generation = _Generation(ModelSnapshot(), [], ())
        self._refreshing = threading.Lock()
        self._is_kernel_loaded = False
        if models:
            self.use(models.refresh(self.pinned_models([])), [])

    def usual(self) -> dict[str, Ranker]:
        """Returns each scene's ranker outside any experiment."""
        return {scene: self._ranker(self._generation, scene, []) for scene in self._scenes}

    def of(self, query: Query) -> Ranker:
        generation = self._generation
        arms = [
            (each, arm)
            for each in generation.experiments
            if each.scene == query.scene
            if (arm := each.arm_of(each.unit_of(query.user_id, query.cell, query.starts_s)))
        ]
        return self._ranker(generation, query.scene, arms)

    def rank(
        self, requests: Sequence[RankingRequest], stopwatch: Stopwatch
    ) -> list[Ranking | DeadlineExceeded]:
        """Ranks together the requests that have one ranker and the same real-time features."""
        groups: dict[tuple[Ranker, str, float], list[int]] = {}
        for i, request in enumerate(requests):
            query = request.context.query
            groups.setdefault((self.of(query), query.topic, query.time_s // 60), []).append(i)
        outcomes: dict[int, Ranking | DeadlineExceeded] = {}
        for (ranker, _, _), group in groups.items():
            if len(requests) > 1:
                renew_budget()
            ranked = ranker.rank([requests[i] for i in group], stopwatch)
            outcomes.update(zip(group, ranked, strict=True))
        return [outcomes[i] for i in range(len(requests))]

    def check_attributes(self, party: str, attributes: Attributes, field: str) -> None:
        """Refuses text where a serving model learnt a number."""
        if (reader := self._generation.numeric_attributes[party]).names:
            reader.values(attributes, field)

    @property
    def can_explain(self) -> bool:
        return any(each.explainer for each in self._generation.learned)

    def warm_explainers(self) -> None:
        """Loads the TreeSHAP kernel once a model needs it, so that no request waits for that."""
        for each in self._generation.learned:
            if each.explainer and not self._is_kernel_loaded:
                each.explainer.explain(np.zeros((1, len(each.model.features)), np.float32))
                self._is_kernel_loaded = True

    def pinned_models(self, experiments: Sequence[Experiment]) -> list[str]:
        of_arms = (
            self._settings(experiment.scene, [arm])
            for experiment in experiments
            if experiment.scene in self._scenes
            for arm in experiment.arms
        )
        return [each.ranker for each in (*self._scenes.values(), *of_arms) if each.ranker]

    def use(self, models: ModelSnapshot, running: Sequence[Experiment]) -> None:
        """Switches models and experiments together, so that no arm lacks its model."""
        ours = (each for each in running if each.scene in self._scenes)
        experiments = sorted(ours, key=lambda experiment: experiment.name)
        with self._refreshing:
            if models is not self._generation.loaded or experiments != self._generation.experiments:
                self._generation = _Generation(models, experiments, self._generation.demotions)

    def use_demotions(self, demotions: Sequence[Demotion]) -> None:
        """Replaces the demotions. One that is left out costs a request nothing."""
        with self._refreshing:
            if demotions != (old := self._generation).demotions:
                self._generation = _Generation(old.loaded, old.experiments, demotions)

    def check(self, experiments: Sequence[Experiment]) -> None:
        """Refuses the last experiment if it cannot run beside the others."""
        *others, new = experiments
        if new.scene not in self._scenes:
            message = f"{new.scene[:64]!r} is none of {', '.join(self._scenes)}."
            raise InvalidInput("BAD_EXPERIMENT", message, "scene")
        check_independent(new, others)
        for arm in new.arms:
            reference = self._settings(new.scene, [arm]).ranker
            if "ranker" in arm.settings and reference and reference != RULE:
                self._check_ranker(reference)

    def _check_ranker(self, reference: str) -> None:
        name, number = split_reference(reference)
        if self._models is None:
            raise InvalidInput(
                "BAD_EXPERIMENT", f"{reference} needs --models, to be found.", "arms"
            )
        repository = self._models.repository
        numbers = [number] if number else repository.state(name).promoted[-1:]
        if not numbers:
            message = f"no version of {name} is promoted. Name one, such as {name}/1."
            raise InvalidInput("BAD_EXPERIMENT", message, "arms")
        if not isinstance(self._models.prepare(repository.load(name, numbers[0])), LearnedRanker):
            raise InvalidInput("BAD_EXPERIMENT", f"{reference} is no ranker.", "arms")

    def _ranker(
        self, generation: _Generation, scene: str, arms: list[tuple[Experiment, Arm]]
    ) -> Ranker:
        named = ";".join(f"{experiment.name}={arm.name}" for experiment, arm in arms)
        if (scene, named) not in generation.built:
            settings = self._settings(scene, [arm for _, arm in arms])
            generation.built[scene, named] = Ranker(
                scene, settings, named, generation.loaded, self.real_time, generation.demotions
            )
        return generation.built[scene, named]

    def _settings(self, scene: str, arms: Sequence[Arm]) -> RankingSettings:
        return apply_arms(RankingSettings, self._scenes[scene], arms)
