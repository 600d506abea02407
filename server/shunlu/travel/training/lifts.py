"""Measures an experiment on the scene `travel` from a log of actions. Ids give users' arms."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import astuple
from math import inf
from typing import NamedTuple

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.experiments.analysis import Lift, lift
from shunlu.experiments.design import Experiment
from shunlu.tables.database import Values
from shunlu.travel.actions import PURCHASES, ActionKind
from shunlu.travel.arms import SCENE
from shunlu.travel.training.log import ActionLog

_METRICS = {"clicks per user": {ActionKind.CLICK}, "purchases per user": PURCHASES}


class ArmLift(NamedTuple):
    metric: str
    arm: str
    users: int
    mean: float
    lift: Lift | None
    """The control has None."""


def lifts_of(log: ActionLog, experiment: Experiment) -> list[ArmLift]:
    """Compares the users who acted in the experiment, with their earlier counts for CUPED."""
    if experiment.scene != SCENE:
        message = f"{experiment.name} is on {experiment.scene}. Use `shunlu experiment report`."
        raise InvalidInput("BAD_EXPERIMENT", message)
    before: dict[str, Counter[ActionKind]] = defaultdict(Counter)
    during: dict[str, Counter[ActionKind]] = defaultdict(Counter)
    for user_id, action in log.entries:
        if action.time_s <= (experiment.stopped_s or inf):
            (before if action.time_s < experiment.started_s else during)[user_id][action.kind] += 1
    arm_of = {user_id: arm.name for user_id in during if (arm := experiment.arm_of(user_id))}
    if not arm_of:
        raise InvalidInput("NO_ROWS", f"No user of the log acted in {experiment.name}.")
    groups = [np.array([name == arm.name for name in arm_of.values()]) for arm in experiment.arms]

    rows = []
    for metric, kinds in _METRICS.items():
        counts, covariate = (
            np.array([sum(period[user_id][kind] for kind in kinds) for user_id in arm_of], float)
            for period in (during, before)
        )
        for arm, group in zip(experiment.arms, groups, strict=True):
            found = lift(counts, np.ones_like(counts), covariate, groups[0], group, len(groups))
            shown = None if group is groups[0] else found
            mean = counts[group].sum() / max(group.sum(), 1)
            rows.append(ArmLift(metric, arm.name, int(group.sum()), mean, shown))
    return rows


def lifts_table(lifts: Sequence[ArmLift]) -> list[Sequence[str]]:
    rows = [
        (each.metric, each.arm, f"{each.users:,}", f"{each.mean:.3f}", str(each.lift or "control"))
        for each in lifts
    ]
    return [ArmLift._fields, *rows]


def lift_columns(lifts: Sequence[ArmLift]) -> dict[str, Values]:
    *plain, found = zip(*lifts, strict=True)
    bounds = np.array([astuple(each or Lift()) for each in found]).T
    names = *ArmLift._fields, "lift_low", "lift_high"
    return dict(zip(names, [*plain, *bounds], strict=True))
