"""Measures an experiment on the scene `travel` from a log of actions. Ids give users' arms."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import inf, isnan

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.experiments.analysis import lift
from shunlu.experiments.design import Experiment
from shunlu.travel.actions import PURCHASES, Kind
from shunlu.travel.arms import SCENE
from shunlu.travel.training.log import ActionLog

_METRICS = {"clicks per user": {Kind.CLICK}, "purchases per user": PURCHASES}


def lifts_table(log: ActionLog, experiment: Experiment) -> list[Sequence[str]]:
    """Compares the users who acted in the experiment, with their earlier counts for CUPED."""
    if experiment.scene != SCENE:
        message = f"{experiment.name} is on {experiment.scene}. Use `shunlu experiment report`."
        raise InvalidInput("BAD_EXPERIMENT", message)
    before: dict[str, Counter[Kind]] = defaultdict(Counter)
    during: dict[str, Counter[Kind]] = defaultdict(Counter)
    for user_id, action in log.entries:
        if action.time_s <= (experiment.stopped_s or inf):
            (before if action.time_s < experiment.started_s else during)[user_id][action.kind] += 1
    arm_of = {user_id: arm.name for user_id in during if (arm := experiment.arm_of(user_id))}
    if not arm_of:
        raise InvalidInput("NO_ROWS", f"No user of the log acted in {experiment.name}.")
    sides = [np.array([name == arm.name for name in arm_of.values()]) for arm in experiment.arms]

    rows: list[Sequence[str]] = [
        ("metric", "arm", "users", "mean", "lift (95% confidence interval)")
    ]
    for metric, kinds in _METRICS.items():
        counts, covariate = (
            np.array([sum(period[user_id][kind] for kind in kinds) for user_id in arm_of], float)
            for period in (during, before)
        )
        for arm, side in zip(experiment.arms, sides, strict=True):
            found = lift(counts, np.ones_like(counts), covariate, sides[0], side)
            shown = f"{found.value:+.1%} ({found.low:+.1%} to {found.high:+.1%})"
            shown = (
                "control"
                if side is sides[0]
                else "too little data"
                if isnan(found.value)
                else shown
            )
            mean = counts[side].sum() / max(side.sum(), 1)
            rows.append((metric, arm.name, f"{side.sum():,}", f"{mean:.3f}", shown))
    return rows
