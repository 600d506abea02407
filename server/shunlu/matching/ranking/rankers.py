"""Which ranker answers a request: by its scene, the promoted models and the running experiments."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from shunlu.errors import InvalidInput
from shunlu.events.responses import Query
from shunlu.experiments.design import Arm, Experiment
from shunlu.matching.ranking.features import empty_real_time
from shunlu.matching.ranking.learned import LearnedRanker
from shunlu.matching.ranking.ranker import Demotion, Ranker
from shunlu.matching.ranking.settings import RULE, RankingSettings
from shunlu.models.live import LiveModels, ModelSnapshot
from shunlu.models.repository import split_reference


@dataclass(frozen=True)
class _Lineup:
    loaded: ModelSnapshot
    experiments: Sequence[Experiment]
    demotions: Sequence[Demotion]
    built: dict[tuple[str, str], Ranker] = field(default_factory=dict)


class Rankers:
    def __init__(
        self,
        scenes: Mapping[str, RankingSettings],
        models: LiveModels | None = None,
        demotions: Sequence[Demotion] = (),
    ) -> None:
        self.real_time = empty_real_time()
        self._scenes = scenes
        self._models = models
        self._lineup = _Lineup(ModelSnapshot(), [], demotions)
        self._refreshing = threading.Lock()
        self.refresh(lambda: [])

    @property
    def loaded(self) -> ModelSnapshot:
        return self._lineup.loaded

    def usual(self) -> dict[str, Ranker]:
        """By scene, outside any experiment."""
        return {scene: self._ranker(self._lineup, scene, []) for scene in self._scenes}

    def of(self, query: Query) -> Ranker:
        lineup = self._lineup
        arms = [
            (experiment, arm)
            for experiment in lineup.experiments
            if experiment.scene == query.scene
            if (
                arm := experiment.arm_of(
                    experiment.unit_of(query.user_id, query.cell, query.starts_s)
                )
            )
        ]
        return self._ranker(lineup, query.scene, arms)

    def refresh(
        self,
        running: Callable[[], Sequence[Experiment]],
        other_models: Callable[[Sequence[Experiment]], Sequence[str]] = lambda _: (),
    ) -> None:
        """Takes up what has changed. Requests go on with the old until the new is warm."""
        with self._refreshing:
            everywhere = sorted(running(), key=lambda experiment: experiment.name)
            experiments = [each for each in everywhere if each.scene in self._scenes]
            references = [each.ranker for each in self._all_settings(experiments) if each.ranker]
            references += other_models(everywhere)
            loaded = self._models.refresh(references) if self._models else self._lineup.loaded
            if loaded is not self._lineup.loaded or experiments != self._lineup.experiments:
                self._lineup = _Lineup(loaded, experiments, self._lineup.demotions)

    def use_demotions(self, demotions: Sequence[Demotion]) -> None:
        """In place of those handed over before. One that is left out costs a request nothing."""
        with self._refreshing:
            if demotions != (old := self._lineup).demotions:
                self._lineup = _Lineup(old.loaded, old.experiments, demotions)

    def check(self, experiments: Sequence[Experiment]) -> None:
        """Whether the last could join the others."""
        *others, new = experiments
        if new.scene not in self._scenes:
            message = f"{new.scene[:64]!r} is none of {', '.join(self._scenes)}."
            raise InvalidInput("BAD_EXPERIMENT", message, "scene")
        for other in others:
            if other.scene == new.scene and (shared := _keys(other) & _keys(new)):
                message = f"{other.name} also sets {min(shared)}, so the two are not independent."
                raise InvalidInput("BAD_EXPERIMENT", message, "arms")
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

    def _ranker(self, lineup: _Lineup, scene: str, arms: list[tuple[Experiment, Arm]]) -> Ranker:
        named = ";".join(f"{experiment.name}={arm.name}" for experiment, arm in arms)
        if (scene, named) not in lineup.built:
            settings = self._settings(scene, [arm for _, arm in arms])
            lineup.built[scene, named] = Ranker(
                scene, settings, named, lineup.loaded, self.real_time, lineup.demotions
            )
        return lineup.built[scene, named]

    def _all_settings(self, experiments: Sequence[Experiment]) -> Iterator[RankingSettings]:
        yield from self._scenes.values()
        yield from (self._settings(each.scene, [arm]) for each in experiments for arm in each.arms)

    def _settings(self, scene: str, arms: Sequence[Arm]) -> RankingSettings:
        values = self._scenes[scene].model_dump(include=set(RankingSettings.model_fields))
        for arm in arms:
            for key, value in arm.settings.items():
                is_table = isinstance(value, dict) and isinstance(values.get(key), dict)
                values[key] = values[key] | value if is_table else value
        try:
            return RankingSettings(**values)
        except ValidationError as error:
            first = error.errors()[0]
            why = "an arm cannot set this" if first["type"] == "extra_forbidden" else first["msg"]
            raise InvalidInput(
                "BAD_EXPERIMENT", f"{why}.", ".".join(map(str, first["loc"]))
            ) from None


def _keys(experiment: Experiment) -> set[str]:
    def paths(settings: Mapping[str, Any]) -> Iterator[str]:
        for key, value in settings.items():
            yield from (f"{key}.{inner}" for inner in value) if isinstance(value, dict) else [key]

    return {path for arm in experiment.arms for path in paths(arm.settings)}
