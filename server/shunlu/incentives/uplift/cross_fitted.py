"""Repeats all of training within each fold, for the rows that a model keeps."""

import numpy as np

from shunlu.incentives.out_of_fold import VALUE_NAMES, OutOfFoldRows
from shunlu.incentives.uplift.calibration import fit_intercepts, fit_slopes
from shunlu.incentives.uplift.comparison import UpliftComparison
from shunlu.incentives.uplift.learners import RESPONSE
from shunlu.incentives.uplift.redemption import fit_redemptions
from shunlu.incentives.uplift.trial import Floats, Trial
from shunlu.tables.columns import bare


def out_of_fold_rows(comparison: UpliftComparison, chosen: str) -> OutOfFoldRows:
    task, trial = comparison.task, comparison.task.trial
    own = np.arange(len(trial)), trial.arms
    uplift, baseline = _uplifts(comparison, chosen), task.expected[:, :1]
    if not trial.is_money:
        uplift = uplift.clip(-baseline, 1 - baseline)
    if trial.redeemed is not None:
        redemption, redeemed = _redemptions(trial, task.seed), trial.redeemed
    elif trial.is_money:
        redemption, redeemed = np.ones_like(uplift), np.ones(len(trial))
    else:
        redemption, redeemed = baseline + uplift, trial.outcomes
    weights = (trial.arms[:, None] == np.arange(len(trial.arm_names))) / task.propensities
    expected = task.expected[own]
    return OutOfFoldRows(
        uplift=uplift.astype(np.float32),
        redemption=redemption.astype(np.float32),
        expected_uplift=(task.expected[:, 1:] - baseline).astype(np.float32),
        weights=(weights[:, 1:] - weights[:, :1]).astype(np.float32),
        residuals=(trial.outcomes - expected).astype(np.float32),
        variances=(0 * expected if trial.is_money else expected * (1 - expected)).astype(
            np.float32
        ),
        arms=(trial.arms - 1).astype(np.int16),
        own_redemption=redemption[own[0], trial.arms - 1].astype(np.float32),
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


def _uplifts(comparison: UpliftComparison, chosen: str) -> Floats:
    """A calibration on all the rows would hide the luck of an arm's average effect."""
    task, scores = comparison.task, comparison.scores[chosen].copy()
    if comparison.slopes[chosen] is None:
        return scores
    folds, uplifts = list(task.trial.folds(task.seed)), np.empty_like(scores)
    for _, held_out in folds:
        scores[held_out] -= scores[held_out].mean(axis=0)
    for train, held_out in folds:
        others = task.take(train)
        slopes = fit_slopes(others, scores[train], 0 if chosen == RESPONSE else 1)
        uplifts[held_out] = fit_intercepts(others, scores[train], slopes).uplifts(scores[held_out])
    return uplifts


def _redemptions(trial: Trial, seed: int) -> Floats:
    probabilities = np.empty((len(trial), len(trial.treatments)))
    for train, held_out in trial.folds(seed):
        models = fit_redemptions(trial.take(train), seed)
        probabilities[held_out] = np.column_stack(
            [model.predict(trial.features[held_out]) for model in models]
        )
    return probabilities
