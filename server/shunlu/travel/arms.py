"""Experiments on the scene `travel`: each user's settings, by the arms that the user is in."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from shunlu.errors import InvalidInput
from shunlu.experiments.arms import apply_arms, check_independent
from shunlu.experiments.design import Experiment
from shunlu.models.repository import Repository, split_reference
from shunlu.travel.model import load_model
from shunlu.travel.settings import RecommendSettings

SCENE = "travel"


def settings_for(
    user_id: str, base: RecommendSettings, running: Iterable[Experiment]
) -> tuple[RecommendSettings, list[str]]:
    """Returns the user's settings and arms, each arm as `experiment=arm`."""
    arms = {
        f"{each.name}={arm.name}": arm
        for each in running
        if each.scene == SCENE and (arm := each.arm_of(user_id))
    }
    return apply_arms(RecommendSettings, base, arms.values()) if arms else base, list(arms)


def pinned_models(base: RecommendSettings, running: Iterable[Experiment]) -> list[str]:
    """Names the models that the server must keep loaded."""
    arms = (arm for each in running if each.scene == SCENE for arm in each.arms)
    return [base.model, *(apply_arms(RecommendSettings, base, [arm]).model for arm in arms)]


def check_experiments(models: Path | None, experiments: Sequence[Experiment]) -> None:
    """Refuses the last experiment, which is on this scene, if it cannot run beside the others."""
    *others, new = experiments
    if new.unit != "user":
        raise InvalidInput("BAD_EXPERIMENT", "travel's experiments are by user.", "unit")
    check_independent(new, others)
    for reference in set(pinned_models(RecommendSettings(), [new])):
        name, number = split_reference(reference)
        if number and models:
            load_model(Repository(models).load(name, number))
        elif number:
            message = f"{reference} needs --models, to be found."
            raise InvalidInput("BAD_EXPERIMENT", message, "arms")
