"""Experiments on the scene `travel`: each user's settings, by the arms that the user is in."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import ValidationError

from shunlu.errors import InvalidInput
from shunlu.experiments.design import Arm, Experiment
from shunlu.models.repository import Repository, split_reference
from shunlu.travel.model import load_model
from shunlu.travel.settings import RecommendSettings

SCENE = "travel"


def settings_for(
    user_id: str, usual: RecommendSettings, running: Iterable[Experiment]
) -> tuple[RecommendSettings, list[str]]:
    """With the arms, each as `experiment=arm`."""
    arms = {
        f"{each.name}={arm.name}": arm
        for each in running
        if each.scene == SCENE and (arm := each.arm_of(user_id))
    }
    return _with_arms(usual, arms.values()) if arms else usual, list(arms)


def wanted_models(usual: RecommendSettings, running: Iterable[Experiment]) -> list[str]:
    """What the server must keep loaded."""
    arms = (arm for each in running if each.scene == SCENE for arm in each.arms)
    return [usual.model, *(_with_arms(usual, [arm]).model for arm in arms)]


def check_experiments(models: Path | None, experiments: Sequence[Experiment]) -> None:
    """Whether the last, which is on this scene, could join the others."""
    *others, new = experiments
    if new.unit != "user":
        raise InvalidInput("BAD_EXPERIMENT", "travel's experiments are by user.", "unit")
    for other in others:
        if other.scene == SCENE and (shared := _keys(other) & _keys(new)):
            message = f"{other.name} also sets {min(shared)}, so the two are not independent."
            raise InvalidInput("BAD_EXPERIMENT", message, "arms")
    for reference in set(wanted_models(RecommendSettings(), [new])):
        name, number = split_reference(reference)
        if number and models:
            load_model(Repository(models).load(name, number))
        elif number:
            message = f"{reference} needs --models, to be found."
            raise InvalidInput("BAD_EXPERIMENT", message, "arms")


def _keys(experiment: Experiment) -> set[str]:
    return {key for arm in experiment.arms for key in arm.settings}


def _with_arms(usual: RecommendSettings, arms: Iterable[Arm]) -> RecommendSettings:
    values = {name: getattr(usual, name) for name in RecommendSettings.model_fields}
    for arm in arms:
        values |= arm.settings
    try:
        return RecommendSettings(**values)
    except ValidationError as error:
        first = error.errors()[0]
        why = "an arm cannot set this" if first["type"] == "extra_forbidden" else first["msg"]
        raise InvalidInput("BAD_EXPERIMENT", f"{why}.", str(first["loc"][0])) from None
