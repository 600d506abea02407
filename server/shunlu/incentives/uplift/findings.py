"""What a study found, in the sentences and tables that the terminal and the report share."""

import math
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from shunlu.incentives.uplift.balance import suspects
from shunlu.incentives.uplift.comparison import (
    UpliftComparison,
    critical_z,
    doubly_robust_scores,
    normal_estimate,
)
from shunlu.incentives.uplift.curves import Resampled
from shunlu.incentives.uplift.learners import ENSEMBLE, RESPONSE
from shunlu.incentives.uplift.pipeline import Study
from shunlu.incentives.uplift.task import MAX_WEIGHT, UpliftTask
from shunlu.incentives.uplift.top_users import TopUsers, top_users
from shunlu.incentives.uplift.trial import CROSS_FIT_SPREAD
from shunlu.learning.bootstrap import Estimate
from shunlu.models.repository import Artifact

_CORRECTED = (
    "These tests, and the intervals of the average uplifts, are Bonferroni-corrected for the {} "
    "arms that are compared with control. The other intervals are not."
)
_TITLES = {
    RESPONSE: "the response model",
    ENSEMBLE: "the ensemble",
    "s": "the S-learner",
    "t": "the T-learner",
    "x": "the X-learner",
    "grf": "the causal forest (grf)",
}


def verdict(study: Study) -> str:
    """Says in two sentences whether the saved model can target, and what to do next."""
    task, arms = study.task, study.task.trial.treatments
    targetable = [arm for arm in arms if _can_target(study, arm)]
    others = [arm for arm in arms if arm not in targetable]
    model = f"The saved model, {_title(study.chosen)},"
    if targetable:
        but = f", but not reliably for {_arms(task, others)}" if others else ""
        found = f"{model} beats random targeting for {_arms(task, targetable)}{but}."
    else:
        found = f"{model} does not reliably beat random targeting for any arm."

    checks = [] if task.assignment.is_random else ["confirm the effects in a randomised trial"]
    if leaks := ", ".join(suspects(task.assignment.balances)):
        checks.append(f"check that these features precede the treatment: {leaks}")
    useful = [arm for arm in targetable if not _only_harms(study, arm)]
    if checks:
        advice = f"Before you use it, {', and '.join(checks)}."
    elif useful:
        advice = f"Target {_arms(task, useful)} with it, and keep a holdout to measure the gain."
    elif targetable:
        advice = (
            "But the average uplift is negative, and the top decile shows no significant gain, "
            f"so do not send {_arms(task, targetable)}."
        )
    elif effective := [arm for arm in arms if average_uplift(task, arm).low > 0]:
        advice = f"Use only the average uplift, significant for {_arms(task, effective)}."
    else:
        advice = "No arm has a significantly positive average uplift either, so do not spend on it."
    return f"{found} {advice}"


def findings(study: Study) -> list[str]:
    arms = study.task.trial.treatments
    return [
        _choice(study),
        *(_arm_finding(study, arm) for arm in arms),
        *(_later_finding(study, study.later, arm) for arm in arms if study.later),
        *([_CORRECTED.format(len(arms))] if len(arms) > 1 else []),
        assignment(study),
        *(
            f"Warning: {feature} looks like a consequence of the treatment: {why}. Unless it was "
            "known beforehand, leave it out of --features, or the uplifts are biased."
            for feature, why in suspects(study.task.assignment.balances).items()
        ),
    ]


def artifact_of(study: Study) -> Artifact:
    """The manifest repeats the cautions, since whoever spends may never see the report."""
    task, cautions = study.task, []
    for arm in task.trial.treatments:
        name = _arms(task, [arm])
        if study.chosen in _collapsed(study, arm):
            cautions.append(f"For {name}, the model's Qini collapsed in the later period.")
        elif _only_harms(study, arm):
            cautions.append(f"The trial showed a loss from {name}, and no gain in the top decile.")
        elif not _can_target(study, arm):
            cautions.append(
                f"For {name}, the model did not significantly beat random targeting."
                if average_uplift(task, arm).low > 0
                else f"The trial showed no significant gain from {name}, targeted or on average."
            )
    if not task.assignment.is_random:
        cautions.append("The model was trained on a campaign that does not look randomised.")
    cautions += [
        f"The model's feature {feature} looks like a consequence of the treatment."
        for feature in suspects(task.assignment.balances)
    ]
    parameters = study.manifest.parameters | {"cautions": cautions}
    manifest = msgspec.structs.replace(study.manifest, parameters=parameters)
    return Artifact(manifest, study.onnx, study.out_of_fold.arrays)


def assignment(study: Study) -> str:
    task = study.task
    auc = f"AUC {max(task.assignment.aucs):.3f}, where 0.5 is no signal"
    if task.assignment.is_random:
        how = "randomised" if task.trial.strata is None else "randomised within the strata"
        return f"Treatment looks {how}: the features do not predict a user's arm ({auc})."
    said = [f"Treatment does not look randomised: the features predict a user's arm ({auc})."]
    by_distance = sorted(task.assignment.balances, key=lambda each: -each.distance)
    if uneven := [each.feature for each in by_distance if each.is_uneven]:
        said.append(f"The arms differ in {', '.join(uneven[:5])}.")
    said.append(
        "The figures use inverse propensity weighting, which is valid only if the features "
        "include every confounder, and nothing that was measured after the treatment."
    )
    floors = task.trial.arm_sizes / len(task.trial) / MAX_WEIGHT
    if (clipped := (task.propensities <= floors).any(axis=1).mean()) >= 0.01:
        said.append(f"Overlap is poor for {clipped:.0%} of the rows, whose weights are clipped.")
    return " ".join(said)


def average_uplift(task: UpliftTask, arm: int) -> Estimate:
    """Returns the doubly robust (AIPW) effect. Its interval is corrected for the number of arms."""
    return normal_estimate(doubly_robust_scores(task, arm), len(task.trial.treatments))


def persuadables(study: Study, arm: int) -> TopUsers | None:
    """Returns None unless the trial shows that the model finds users whom the arm moves."""
    comparison = study.comparison
    top = top_users(comparison.task, arm, comparison.results[study.chosen].uplifts[:, arm - 1])
    return top if _can_target(study, arm) and top.uplift.low > 0 else None


def amount_format(task: UpliftTask) -> str:
    """Returns a format that can show an uplift of 1% of the outcome's standard deviation."""
    return f",.{max(0, 3 - math.floor(math.log10(2.1 * task.trial.outcomes.std())))}f"


def arms_table(task: UpliftTask) -> list[list[str]]:
    trial, spec = task.trial, amount_format(task)
    rows = [["arm", "rows", f"mean {trial.outcome}", "average uplift (95% CI)"]]
    for arm, name in enumerate(trial.arm_names):
        outcomes = trial.outcomes[trial.arms == arm]
        uplift = format(average_uplift(task, arm), spec) if arm else "control"
        rows.append([name, f"{len(outcomes):,}", format(outcomes.mean(), spec), uplift])
    return rows


def learners_table(comparison: UpliftComparison, chosen: str) -> list[list[str]]:
    arms = comparison.task.trial.arm_names[1:]
    rows = [["learner", "R-loss reduction", *(f"Qini, {arm}" for arm in arms)]]
    widest = max(abs(r.gain().high) + abs(r.gain().low) for r in comparison.results.values())
    spec = f"z,.{int(np.clip(2 - math.floor(math.log10(widest or 1)), 0, 9))}f"
    for name, result in comparison.results.items():
        qinis = (f"{curves.coefficient.estimate():z.3f}" for curves in result.curves)
        rows.append(
            [f"{name} (saved)" if name == chosen else name, format(result.gain(), spec), *qinis]
        )
    return rows


def _choice(study: Study) -> str:
    trial, results = study.comparison.task.trial, study.comparison.results
    rows = f"{len(trial):,} rows"
    if len(trial) < len(study.data.earlier):
        rows = f"a random {len(trial):,} of the {len(study.data.earlier):,} rows"
    share = "all" if study.task.trial is study.data.whole else "a random"
    best = max(study.candidates, key=lambda name: results[name].gains.mean())
    if [*study.candidates] == [ENSEMBLE]:
        why = "a weighted average of the S-, T- and R-learners"
    elif len(study.candidates) == 1:
        why = "the only candidate"
    elif best == study.chosen:
        why = "the candidate with the lowest R-loss"
    else:
        why = f"the simplest learner within one standard error of the best ({best})"
    return (
        f"The saved model is {_title(study.chosen)}, {why}. It was cross-validated in "
        f"{trial.fold_count} folds of {rows}, and then fitted to {share} {len(study.task.trial):,}."
    )


def _arm_finding(study: Study, arm: int) -> str:
    chosen, qinis, model = study.chosen, _coefficients(study.comparison, arm), _title(study.chosen)
    leads = {name: qini - qinis[RESPONSE] for name, qini in qinis.items() if name != RESPONSE}
    over_random = _significant(study, qinis, CROSS_FIT_SPREAD)
    over_response = [name for name in _significant(study, leads) if name in over_random]
    label = f"Arm {study.task.trial.arm_names[arm]!r}:"
    if not over_random:
        return f"{label} no learner significantly beats random targeting."
    if chosen in over_response:
        return f"{label} {model} beats both random targeting and the response model."
    said = [label, f"{model} beats random targeting."]
    if chosen not in over_random:
        said[1] = f"{model} does not significantly beat random targeting."
        said.append(f"These learners do: {', '.join(over_random)}.")
    if over_response:
        said.append(f"These learners beat the response model: {', '.join(over_response)}.")
    elif leads:
        said.append("No uplift learner beats the response model.")
    if chosen in leads and _z_score(leads[chosen]) < -_critical_z(study):
        said.append("The saved model ranks users significantly worse than the response model.")
    return " ".join(said)


def _later_finding(study: Study, later: UpliftComparison, arm: int) -> str:
    before, after = (_coefficients(each, arm)[study.chosen] for each in (study.comparison, later))
    collapsed = _collapsed(study, arm)
    if study.chosen in collapsed:
        state = "collapses, so do not trust it on new users"
    elif _z_score(after) > _critical_z(study):
        state = "beats random targeting"
    else:
        state = "does not significantly beat random targeting"
    others = ", ".join(name for name in collapsed if name != study.chosen)
    return (
        f"Arm {study.task.trial.arm_names[arm]!r}, in the later period: {_title(study.chosen)} "
        f"{state} (Qini {after.values[0]:z.3f}, against {before.values[0]:z.3f} earlier)."
    ) + (f" Other learners that collapse: {others}." if others else "")


def _can_target(study: Study, arm: int) -> bool:
    over_random = _significant(study, _coefficients(study.comparison, arm), CROSS_FIT_SPREAD)
    return study.chosen in over_random and study.chosen not in _collapsed(study, arm)


def _only_harms(study: Study, arm: int) -> bool:
    """A ranking also beats random targeting if it merely finds the users who are harmed least."""
    curves = study.comparison.results[study.chosen].curves[arm - 1]
    return average_uplift(study.task, arm).high < 0 and curves.observed_by_decile[0].low <= 0


def _significant(study: Study, figures: Mapping[str, Resampled], spread: float = 1) -> list[str]:
    """Names the positive figures, by a bootstrap max-t test over learners, Bonferroni over arms."""
    null = [
        (each.values[1:] - each.values[0]) / each.error for each in figures.values() if each.error
    ]
    level = 1 - 0.05 / len(study.task.trial.treatments)
    bar = max(_critical_z(study), float(np.quantile(np.max(null, axis=0), level)) if null else 0)
    return [name for name, each in figures.items() if _z_score(each) > bar * spread]


def _collapsed(study: Study, arm: int) -> list[str]:
    """Names the learners whose significant Qini fell significantly later, and by over half."""
    if not study.later:
        return []
    earlier, z, names = _coefficients(study.comparison, arm), _critical_z(study), []
    for name, after in _coefficients(study.later, arm).items():
        before = earlier[name]
        least_fall = max(z * math.hypot(before.error, after.error), before.values[0] / 2)
        if _z_score(before) > z and before.values[0] - after.values[0] > least_fall:
            names.append(name)
    return names


def _critical_z(study: Study) -> float:
    return critical_z(len(study.task.trial.treatments))


def _title(learner: str) -> str:
    return _TITLES.get(learner, f"the learner {learner!r}")


def _arms(task: UpliftTask, arms: Sequence[int]) -> str:
    names = ", ".join(repr(task.trial.arm_names[arm]) for arm in arms)
    return f"the arms {names}" if len(arms) > 1 else f"the arm {names}"


def _coefficients(comparison: UpliftComparison, arm: int) -> dict[str, Resampled]:
    return {name: r.curves[arm - 1].coefficient for name, r in comparison.results.items()}


def _z_score(resamples: Resampled) -> float:
    return float(resamples.values[0] / resamples.error) if resamples.error else 0.0
