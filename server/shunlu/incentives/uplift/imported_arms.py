"""Finds an imported model's treatment, and the value that it takes in each arm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.features.attributes import number_of
from shunlu.incentives.uplift.levels import arm_key
from shunlu.incentives.uplift.reading import MAX_TREATMENTS
from shunlu.learning.imported import ImportedModel
from shunlu.limits import check_at_most
from shunlu.tables.columns import bare, listed

_TREATMENT_NAMES = ("treatment", "treated", "istreated", "arm")
_CONTROL_NAMES = ("control", "none", "no", "false", "0")


@dataclass(frozen=True, kw_only=True)
class UpliftRoles:
    """These are the flags of the same names."""

    treatment: Sequence[str] = ()
    control: str | None = None
    arms: Sequence[str] = ()
    baseline: float | None = None
    outcome: str = "outcome"
    outcome_type: Literal["probability", "amount"] | None = None


class Arms(NamedTuple):
    control: str
    names: tuple[str, ...]
    features: list[int]
    """These features say which arm a row is in. A model that predicts the uplift has none."""
    values: list[list[float]]
    """Control and then each arm has the values of those features."""
    description: str


def arms_of(model: ImportedModel, roles: UpliftRoles) -> Arms:
    features = _treatment_features(model, roles.treatment)
    if features and roles.baseline is not None:
        message = "is for a model that predicts the uplift. An outcome model gives its own."
        raise InvalidInput("BAD_SETTING", message, "--baseline")
    if not features:
        arms = _direct_arm(roles)
    else:
        arms = (_flag_arms if features[1:] else _level_arms)(model, features, roles)
    check_at_most(len(arms.names), MAX_TREATMENTS, "arms", "--arms")
    keys = [arm_key(name) for name in (arms.control, *arms.names)]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InvalidInput("BAD_SETTING", f"{twice[0]!r} is the name of two arms.", "--arms")
    return arms


def _treatment_features(model: ImportedModel, given: Sequence[str]) -> list[int]:
    places = {bare(name): at for at, name in enumerate(model.schema.names)}
    if absent := [name for name in given if bare(name) not in places]:
        message = f"the model has no feature {absent[0]}. It has {listed(model.schema.names)}."
        raise InvalidInput("BAD_FEATURE", message, "--treatment")
    usual = [places[name] for name in _TREATMENT_NAMES if name in places]
    return list(dict.fromkeys(places[bare(name)] for name in given)) or usual[:1]


def _direct_arm(roles: UpliftRoles) -> Arms:
    if len(roles.arms) > 1:
        message = "a model that predicts the uplift has one arm. For several, give --treatment."
        raise InvalidInput("BAD_SETTING", message, "--arms")
    (name,) = roles.arms or ["treatment"]
    description = f"With no --treatment, the score is taken for the uplift of the arm {name!r}."
    return Arms(roles.control or "control", (name,), [], [], description)


def _flag_arms(model: ImportedModel, features: list[int], roles: UpliftRoles) -> Arms:
    """Each arm has a feature of its own, which is 1 in that arm and else 0."""
    flags = [model.schema.names[at] for at in features]
    if len(names := tuple(roles.arms or flags)) != len(flags):
        message = f"needs a name for each of {listed(flags)}."
        raise InvalidInput("BAD_SETTING", message, "--arms")
    values = [
        [_value(model, flag, "1" if flag == chosen else "0", "--treatment") for flag in flags]
        for chosen in (None, *flags)
    ]
    description = "An arm's uplift is the score with its flag set, less that with none of them."
    return Arms(roles.control or "control", names, features, values, description)


def _level_arms(model: ImportedModel, features: list[int], roles: UpliftRoles) -> Arms:
    feature = model.schema.names[features[0]]
    levels, control = _levels(model, feature), roles.control
    if control is None:
        usual = [word for name in _CONTROL_NAMES for word in levels if arm_key(word) == name]
        if not usual and feature in model.schema.codes:
            message = f"Say which of {listed(levels)} in {feature} is control."
            raise InvalidInput("NO_CONTROL", message, "--control")
        control = usual[0] if usual else "0"
    untreated = _value(model, feature, control, "--control") if control.strip() else math.nan
    given = roles.arms or [w for w in levels if _value(model, feature, w, "--arms") != untreated]
    if not given:
        message = (
            f"The file does not tell which values {feature} takes. "
            "List them, as in --arms 5,10 or --arms small=5,large=10, or give --data."
        )
        raise InvalidInput("BAD_SETTING", message)
    # A category may itself have an equals sign.
    pairs = [(each, "", each) if each in levels else each.partition("=") for each in given]
    names = tuple(name.strip() for name, _, _ in pairs)
    treated = [_value(model, feature, value or name, "--arms") for name, _, value in pairs]
    if untreated in treated:
        message = f"{given[treated.index(untreated)]!r} is control."
        raise InvalidInput("BAD_SETTING", message, "--arms")
    description = (
        f"An arm's uplift is the score with {feature} set to it, less that with {control!r}."
    )
    return Arms(control, names, features, [[x] for x in (untreated, *treated)], description)


def _levels(model: ImportedModel, feature: str) -> list[str]:
    """Lists the values that the treatment took in training, if they are known and few."""
    if feature in model.categories:
        return model.categories[feature]
    if model.training_rows is not None:
        column = model.training_rows[:, model.schema.names.index(feature)]
        values = np.unique(column[~np.isnan(column)])
        if len(values) <= MAX_TREATMENTS + 1:
            return [np.format_float_positional(value, trim="-") for value in values]
    # A network tells nothing of its inputs, and a scaler only their spread.
    typical = model.typical_values.get(feature, np.zeros(1))
    return ["0", "1"] if np.nanquantile(np.abs(typical), 0.9) < 1.5 else []


def _value(model: ImportedModel, feature: str, text: str, flag: str) -> float:
    is_category = feature in model.schema.codes
    value = model.schema.code(feature, text) if is_category else number_of(text)
    if value is None or math.isnan(value):
        wanted = f"one of {listed(_levels(model, feature))}" if is_category else "a number"
        raise InvalidInput("BAD_SETTING", f"{feature} is {wanted}, and not {text!r}.", flag)
    return value
