"""Repeats all of training within each fold, for the rows that a model keeps."""

import numpy as np

from shunlu.incentives.out_of_fold import VALUE_NAMES, OutOfFoldRows
from shunlu.incentives.uplift.baseline import fit_baseline, pools_arms
from shunlu.incentives.uplift.comparison import UpliftComparison, cross_calibrated
from shunlu.incentives.uplift.dose.weights import stratum_effects
from shunlu.incentives.uplift.export import possible_outcomes
from shunlu.incentives.uplift.redemption import fit_redemption
from shunlu.incentives.uplift.task import UpliftTask
from shunlu.incentives.uplift.trial import Floats, Trial
from shunlu.learning.parallel import in_threads
from shunlu.tables.columns import bare


def out_of_fold_rows(comparison: UpliftComparison, chosen: str) -> OutOfFoldRows:
    task, trial = comparison.task, comparison.task.trial
    own = np.arange(len(trial)), trial.arms
    uplift = comparison.scores[chosen]
    if comparison.slopes[chosen] is not None:
        # A calibration on all the rows would hide the luck of an arm's average effect.
        uplift = cross_calibrated(task, uplift, chosen)
    low, high = possible_outcomes(trial)
    baseline = _baselines(task, uplift).clip(low, high)[:, None]
    uplift = uplift.clip(low - baseline, high - baseline)
    if trial.redeemed is not None:
        redemption, redeemed = _redemptions(task, baseline + uplift), trial.redeemed
    elif trial.is_money:
        redemption, redeemed = np.ones_like(uplift), np.ones(len(trial))
    else:
        redemption, redeemed = baseline + uplift, trial.outcomes
    weights = (trial.arms[:, None] == np.arange(len(trial.arm_names))) / task.propensities
    expected, own_redemption = task.expected[own], redemption[own[0], trial.arms - 1]
    if trial.strata is not None:  # An arm's rows are not the audience's mix of strata.
        given = trial.arms > 0
        effects = stratum_effects(redeemed - own_redemption, trial.strata, given)
        own_redemption[given] = (own_redemption[given] + effects).clip(0, 1)
    return OutOfFoldRows(
        uplift=uplift.astype(np.float32),
        redemption=redemption.astype(np.float32),
        expected_uplift=(task.expected[:, 1:] - task.expected[:, :1]).astype(np.float32),
        weights=(weights[:, 1:] - weights[:, :1]).astype(np.float32),
        residuals=(trial.outcomes - expected).astype(np.float32),
        variances=(0 * expected if trial.is_money else expected * (1 - expected)).astype(
            np.float32
        ),
        arms=(trial.arms - 1).astype(np.int16),
        own_redemption=own_redemption.astype(np.float32),
        redeemed=redeemed.astype(np.float32),
        values=value_columns(trial),
    )


def value_columns(trial: Trial) -> dict[str, np.typing.NDArray[np.float32]]:
    schema = trial.schema
    numeric = {bare(name): at for at, name in enumerate(schema.names) if name not in schema.codes}
    return {
        name: trial.features[:, numeric[bare(name)]]
        for name in VALUE_NAMES
        if bare(name) in numeric
    }


def _baselines(task: UpliftTask, uplifts: Floats) -> Floats:
    baselines, trial = task.expected[:, 0].copy(), task.trial
    if pools_arms(task):
        folds = list(trial.folds(task.seed))
        models = in_threads(fit_baseline, (task.take(train) for train, _ in folds))
        for (_, held_out), model in zip(folds, models, strict=True):
            baselines[held_out] = model.predict(trial.features[held_out], uplifts[held_out])
    return baselines


def _redemptions(task: UpliftTask, orders: Floats) -> Floats:
    probabilities, trial = np.empty_like(orders), task.trial
    folds = list(trial.folds(task.seed))
    models = in_threads(lambda fold: fit_redemption(trial.take(fold[0]), task.seed), folds)
    for (_, held_out), model in zip(folds, models, strict=True):
        assert model
        probabilities[held_out] = model.predict(trial.features[held_out], orders[held_out])
    return probabilities
