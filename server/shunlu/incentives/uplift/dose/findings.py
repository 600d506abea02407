"""What a study of doses found, in the sentences and tables that the terminal and report share."""

import msgspec

from shunlu.incentives.uplift.balance import suspects
from shunlu.incentives.uplift.dose.effects import Effects, average_uplifts
from shunlu.incentives.uplift.dose.pipeline import DoseStudy, uneven_features
from shunlu.incentives.uplift.dose.spline import dose_name
from shunlu.learning.bootstrap import rounded, to_digits
from shunlu.models.repository import Artifact

THIRDS = "most responsive third", "middle third", "least responsive third"


def verdict(study: DoseStudy) -> str:
    """Says in two sentences what the dose does, and what to do next."""
    config, effects, outcome = study.rows.config, study.effects, study.trial.outcome
    if not effects.is_significant:
        found = f"The trial shows no significant trend of {outcome} in {config.column}."
    else:
        sign = 1 if effects.trend.value > 0 else -1
        # A reference at the favoured end leaves only losses, of which the largest is named.
        ends = {0: config.doses[0], -1: config.doses[-1]}
        favoured = -1 if sign > 0 else 0
        end = favoured if sign * (ends[favoured] - config.reference) > 0 else -1 - favoured
        found = (
            f"The outcome {outcome} {'rises' if sign > 0 else 'falls'} with {config.column}: "
            f"against {dose_name(config.reference)}, a dose of {dose_name(ends[end])} changes it "
            f"by {rounded(average_uplifts(study.rows)[end])} on average."
        )
    return f"{found} {_advice(study)}"


def findings(study: DoseStudy) -> list[str]:
    said = [_targeting(study.effects, "Out of fold"), assignment(study)]
    if later := study.later_effects:
        trends = f"{rounded(later.trend)}, against {rounded(study.effects.trend)} in training"
        said.append(f"In the later period the trend is {trends}. {_targeting(later, 'There')}")
    return said + [
        f"Warning: {feature} looks like a consequence of the dose: {why}. Unless it was known "
        "beforehand, leave it out of --features, or the uplifts are biased."
        for feature, why in suspects(study.balances).items()
    ]


def assignment(study: DoseStudy) -> str:
    within = "" if study.trial.strata is None else " within the strata"
    if not (uneven := uneven_features(study.balances)):
        return f"The dose looks randomised{within}: no feature goes with it."
    return (
        f"The dose does not look randomised{within}: it goes with {', '.join(uneven[:5])}. If it "
        "was randomised within groups, name them all in --strata. Leave out any feature that was "
        "measured after it. Otherwise the curve may be confounded."
    )


def arms_table(study: DoseStudy) -> list[list[str]]:
    config, uplifts = study.rows.config, average_uplifts(study.rows)
    means = study.fitted.outcome.curves(study.trial.features).at([config.reference, *config.doses])
    baseline, *others = means.mean(axis=0).tolist()
    rows = [[config.column, "model's average uplift", "observed (95% CI)"]]
    for dose, mean, each in zip(config.doses, others, uplifts, strict=True):
        predicted = to_digits(mean - baseline, 2, (each.high - each.low) / 2)
        rows.append([dose_name(dose), predicted, rounded(each)])
    return rows


def thirds_table(effects: Effects) -> list[list[str]]:
    rows = [["users", "predicted trend", "observed trend (95% CI)"]]
    for name, (_, predicted, trend) in zip(THIRDS, effects.thirds, strict=True):
        rows.append([name, to_digits(predicted, 2, (trend.high - trend.low) / 2), rounded(trend)])
    return rows


def artifact_of(study: DoseStudy) -> Artifact:
    """The manifest repeats the cautions, since whoever spends may never see the report."""
    cautions = []
    if not study.effects.is_significant:
        cautions.append(f"The trial showed no significant trend in {study.data.column}.")
    elif not study.effects.can_target:
        cautions.append("The model did not significantly tell responsive users from the rest.")
    if _collapses(study):
        cautions.append("The dose response collapsed in the later period.")
    if uneven_features(study.balances):
        cautions.append("The model was trained on doses that do not look randomised.")
    cautions += [
        f"The model's feature {feature} looks like a consequence of the dose."
        for feature in suspects(study.balances)
    ]
    parameters = study.manifest.parameters | {"cautions": cautions}
    manifest = msgspec.structs.replace(study.manifest, parameters=parameters)
    return Artifact(manifest, study.onnx, study.rows.arrays)


def _advice(study: DoseStudy) -> str:
    config, effects = study.rows.config, study.effects
    if uneven_features(study.balances):
        return "The dose does not look randomised, so name its --strata, or run a randomised trial."
    if leaks := ", ".join(suspects(study.balances)):
        return f"Before you use the model, check that these features precede the dose: {leaks}."
    if _collapses(study):
        return "The response collapses in the later period, so do not trust it on new users."
    if not effects.is_significant:
        return "Do not spend on it without a larger trial."
    sign = 1 if study.fitted.outcome.rises else -1
    if all(sign * (dose - config.reference) < 0 for dose in config.doses):
        return "No dose does better than the reference, so to plan, set --control to today's dose."
    if effects.can_target:
        return "The model tells who responds most, so target with it, and keep a holdout."
    return "Choose the dose by the curve, but the model cannot reliably tell who responds most."


def _targeting(effects: Effects, where: str) -> str:
    how = "respond significantly" if effects.can_target else "do not respond significantly"
    return (
        f"{where}, the third of users whom the model calls most responsive {how} more "
        f"than the least responsive third: the trends differ by {rounded(effects.lead)}."
    )


def _collapses(study: DoseStudy) -> bool:
    """Tests whether a significant trend was later significantly below half of itself."""
    if not study.later_effects or not study.effects.is_significant:
        return False
    half, later = study.effects.trend.value / 2, study.later_effects.trend
    return later.high < half if half > 0 else later.low > half
