"""How the arms of experiments override a scene's settings."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from shunlu.errors import InvalidInput
from shunlu.experiments.design import Arm, Experiment

Overridable = TypeVar("Overridable", bound=BaseModel)


def apply_arms(kind: type[Overridable], base: Overridable, arms: Iterable[Arm]) -> Overridable:
    """An arm may set only the fields of `kind`. Nested tables are merged key by key."""
    values = base.model_dump(include=set(kind.model_fields))
    for arm in arms:
        for key, value in arm.settings.items():
            is_table = isinstance(value, dict) and isinstance(values.get(key), dict)
            values[key] = values[key] | value if is_table else value
    try:
        return kind(**values)
    except ValidationError as error:
        first = error.errors()[0]
        why = "an arm cannot set this" if first["type"] == "extra_forbidden" else first["msg"]
        raise InvalidInput("BAD_EXPERIMENT", f"{why}.", ".".join(map(str, first["loc"]))) from None


def check_independent(new: Experiment, others: Iterable[Experiment]) -> None:
    """Refuses an experiment that sets what another experiment on its scene sets."""
    for other in others:
        if other.scene == new.scene and (shared := _keys(other) & _keys(new)):
            message = f"{other.name} also sets {min(shared)}, so the two are not independent."
            raise InvalidInput("BAD_EXPERIMENT", message, "arms")


def _keys(experiment: Experiment) -> set[str]:
    def paths(settings: Mapping[str, Any]) -> Iterator[str]:
        for key, value in settings.items():
            yield from (f"{key}.{inner}" for inner in value) if isinstance(value, dict) else [key]

    return {path for arm in experiment.arms for path in paths(arm.settings)}
