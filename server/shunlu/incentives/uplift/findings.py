"""What a study found, in the sentences and tables that the terminal and the report share."""

import math
from collections.abc import Mapping

import msgspec
import numpy as np
from scipy import stats

from shunlu.incentives.uplift.balance import suspects
from shunlu.incentives.uplift.comparison import UpliftComparison
from shunlu.incentives.uplift.curves import Draws
from shunlu.incentives.uplift.learners import RESPONSE
from shunlu.incentives.uplift.pipeline import Study
from shunlu.incentives.uplift.task import MAX_WEIGHT, UpliftTask
from shunlu.incentives.uplift.trial import CROSS_FIT_SPREAD
from shunlu.learning.bootstrap import Estimate
from shunlu.models.repository import Artifact

Z_95 = 1.96


def findings(study: Study) -> list[str]:
    return [
        _choice(study),
        *(_verdict(study, arm) for arm in study.task.trial.treatments),
        *_later(study),
        assignment(study),
        *(
            f"Warning: {feature} looks like a consequence of the treatment: {why}. Unless it was "
            "known beforehand, leave it out of --features, or the uplifts are wrong."
            for feature, why in suspects(study.task.assignment.balances).items()
        ),
    ]


def artifact_of(study: Study) -> Artifact:
    """The manifest repeats the cautions, since whoever spends may never see the report."""
    task, chosen, cautions = study.task, study.chosen, []
    for arm in task.trial.treatments:
        name, qinis = task.trial.arm_names[arm], _coefficients(study.comparison, arm)
        if study.later and _collapsed(qinis[chosen], _coefficients(study.later, arm)[chosen]):
            cautions.append(f"For {name}, the model collapsed in the later period.")
        elif chosen not in _clearly_positive(qinis, CROSS_FIT_SPREAD):
            cautions.append(
                f"For {name}, the model did not clearly beat random targeting."
                if average_uplift(task, arm).low > 0
                else f"The trial showed no clear gain from {name}, on average or by targeting."
            )
    if not task.assignment.is_random:
        cautions.append("The model learnt from a campaign whose treatment does not look random.")
    cautions += [
        f"The model's feature {feature} looks like a consequence of the treatment."
        for feature in suspects(task.assignment.balances)
    ]
    parameters = study.manifest.parameters | {"cautions": cautions}
    return Artifact(msgspec.structs.replace(study.manifest, parameters=parameters), study.onnx)


def assignment(study: Study) -> str:
    task = study.task
    auc = f"AUC {max(task.assignment.aucs):.3f}, where 0.5 is probability"
    if task.assignment.is_random:
        return f"Treatment looks random: the features do not tell who got it ({auc})."
    uneven = sorted(
        (b for b in task.assignment.balances if b.is_uneven), key=lambda each: -each.distance
    )
    floors = task.trial.arm_sizes / len(task.trial) / MAX_WEIGHT
    lonely = (task.propensities <= floors).any(axis=1).mean()
    return " ".join(
        [
            f"Treatment does not look random: the features bear on who got it ({auc}).",
            *(
                [f"The arms differ in {', '.join(b.feature for b in uneven[:5])}."]
                if uneven
                else []
            ),
            "The figures are corrected by propensity, which holds only if the features include "
            "all that decided the treatment, and nothing that came after it.",
            *[f"For {lonely:.0%} of the rows some arm has hardly any like them."]
            * bool(lonely >= 0.01),
        ]
    )


def average_uplift(task: UpliftTask, arm: int) -> Estimate:
    """Doubly robust: right if either the propensities or the expected outcomes are."""
    trial = task.trial
    treated, control = (
        task.expected[:, each]
        + (trial.arms == each)
        / task.propensities[:, each]
        * (trial.outcomes - task.expected[:, each])
        for each in (arm, 0)
    )
    mean, reach = float((treated - control).mean()), Z_95 * float(stats.sem(treated - control))
    return Estimate(mean, mean - reach, mean + reach)


def amount_format(task: UpliftTask) -> str:
    """Enough decimals for an uplift of a hundredth of the outcome's spread."""
    return f",.{max(0, 3 - math.floor(math.log10(2.1 * task.trial.outcomes.std())))}f"


def arms_table(task: UpliftTask) -> list[list[str]]:
    trial, spec = task.trial, amount_format(task)
    rows = [["arm", "rows", f"mean {trial.outcome}", "average uplift"]]
    for arm, name in enumerate(trial.arm_names):
        outcomes = trial.outcomes[trial.arms == arm]
        uplift = format(average_uplift(task, arm), spec) if arm else "control"
        rows.append([name, f"{len(outcomes):,}", format(outcomes.mean(), spec), uplift])
    return rows


def learners_table(comparison: UpliftComparison, chosen: str) -> list[list[str]]:
    arms = comparison.task.trial.arm_names[1:]
    rows = [["learner", "error removed", *(f"Qini, {arm}" for arm in arms)]]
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
    fitted = (
        f"{'all' if study.task.trial is study.data.whole else 'a random'} {len(study.task.trial):,}"
    )
    best = max(study.candidates, key=lambda name: results[name].gains.mean())
    if len(study.candidates) == 1:
        why = "the only one tried"
    elif best == study.chosen:
        why = "which did best"
    else:
        why = f"the simplest within noise of the best, {best}"
    return (
        f"The model is {study.chosen}, {why}. It was judged in {trial.fold_count} folds of {rows}, "
        f"and then fitted to {fitted}."
    )


def _verdict(study: Study, arm: int) -> str:
    chosen, qinis = study.chosen, _coefficients(study.comparison, arm)
    leads = {name: qini - qinis[RESPONSE] for name, qini in qinis.items() if name != RESPONSE}
    over_random, over_response = (
        _clearly_positive(qinis, CROSS_FIT_SPREAD),
        _clearly_positive(leads),
    )
    if not over_random:
        said = ["nothing beats random targeting.", "These rows do not show whom it moves most."]
    elif chosen in over_random and chosen in over_response:
        said = [f"{chosen} beats both random targeting and the response model."]
    else:
        if chosen in over_random:
            said = [f"{chosen} beats random targeting."]
        else:
            said = [
                f"{chosen} does not clearly beat random targeting, unlike {', '.join(over_random)}."
            ]
        if over_response := [name for name in over_response if name in over_random]:
            said.append(f"The response model is beaten only by {', '.join(over_response)}.")
        elif leads:
            said.append("No uplift learner beats the response model.")
        if chosen in leads and _sigmas(leads[chosen]) < -Z_95:
            said.append(f"For this arm, {chosen} ranks worse than the response model.")
    return f"{study.task.trial.arm_names[arm]}: {' '.join(said)}"


def _clearly_positive(figures: Mapping[str, Draws], spread: float = 1) -> list[str]:
    """One of many would look good by luck, so the bar is what the luckiest reaches in resamples."""
    luck = [
        (each.values[1:] - each.values[0]) / each.error for each in figures.values() if each.error
    ]
    bar = max(Z_95, float(np.quantile(np.max(luck, axis=0), 0.95))) if luck else Z_95
    return [name for name, each in figures.items() if _sigmas(each) > bar * spread]


def _later(study: Study) -> list[str]:
    if not study.later:
        return []
    lines = []
    for arm in study.task.trial.treatments:
        before, after = _coefficients(study.comparison, arm), _coefficients(study.later, arm)
        fallen = [name for name in after if _collapsed(before[name], after[name])]
        if study.chosen in fallen:
            state = "collapses, so do not trust it on new users"
        elif _sigmas(after[study.chosen]) > Z_95:
            state = "beats random targeting"
        else:
            state = "does not clearly beat random targeting"
        others = ", ".join(name for name in fallen if name != study.chosen)
        lines.append(
            f"{study.task.trial.arm_names[arm]}, in the later period: {study.chosen} {state} "
            f"(Qini {after[study.chosen].values[0]:z.3f}, after "
            f"{before[study.chosen].values[0]:z.3f})."
            + (f" Collapsed: {others}." if others else "")
        )
    return lines


def _collapsed(before: Draws, after: Draws) -> bool:
    """It had something to lose, and lost over half of it, by more than noise."""
    fall = before.values[0] - after.values[0]
    noise = Z_95 * math.hypot(before.error, after.error)
    return _sigmas(before) > Z_95 and fall > max(noise, before.values[0] / 2)


def _coefficients(comparison: UpliftComparison, arm: int) -> dict[str, Draws]:
    return {name: r.curves[arm - 1].coefficient for name, r in comparison.results.items()}


def _sigmas(draws: Draws) -> float:
    return float(draws.values[0] / draws.error) if draws.error else 0.0
