"""Trains the risk model, tests it against the rules, and recalibrates it on the latest bookings."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.features.profiles import user_key
from shunlu.learning.bootstrap import Estimate, Statistic, bootstrap, difference, weighted_mean
from shunlu.learning.promotion import LEAK_AUC, Holdout
from shunlu.learning.ranking_metrics import weighted_auc
from shunlu.models.repository import Artifact, Version
from shunlu.safety.classifier import LAYOUT_VERSION, logit, sigmoid
from shunlu.safety.risk.assessment import assess
from shunlu.safety.risk.booking import History
from shunlu.safety.risk.model import RISK, RiskModel, RiskModelConfig
from shunlu.safety.settings import RiskSettings
from shunlu.safety.training.export import export_outcomes, with_config
from shunlu.safety.training.measures import proportion, shown
from shunlu.safety.training.outcomes import (
    FeatureMatrix,
    OutcomeLabels,
    OutcomeModel,
    mean_importance,
)
from shunlu.safety.training.results import (
    ADVICE,
    LOSES,
    UNTESTED,
    SafetyTrainResult,
    add_outcomes,
    relation_to_rules,
)
from shunlu.safety.training.risk_data import RiskData
from shunlu.safety.training.scoring import Scores, model_scores

# With fewer positives, trees know less than the rules do, and no test could show it.
MIN_POSITIVES = 20

Metrics = dict[str, dict[str, Estimate]]


def train_risk(data: RiskData, *, self_training: bool = False) -> SafetyTrainResult:
    """The rules keep a risk with too few positives, or one at which they are clearly better."""
    models, refusals = _fit_each(data, self_training)
    test, settings = data.table.bookings[data.matrix.test], RiskSettings()
    assessed = [assess(booking, None, settings).risks for booking in test]
    by_rules = {r: np.array([each[r].raw_score for each in assessed]) for r in data.labels}
    metrics = {risk: _metrics(data, risk, model, by_rules) for risk, model in models.items()}
    relations = {risk: relation_to_rules(each["auc_gain"]) for risk, each in metrics.items()}
    losers = [risk for risk in models if relations[risk] == LOSES]
    # A model that loses at every risk is still saved, and the promotion gate refuses it.
    if len(losers) < len(models):
        models = {risk: model for risk, model in models.items() if risk not in losers}
        refusals += (f"{risk}: they are clearly better than its model." for risk in losers)
    leaks = [
        f"{risk} is predicted almost perfectly (AUC {metrics[risk]['auc'].value:.3f}), mostly from "
        f"{next(iter(model.importance))}. "
        "If that is not known before the trip, choose the columns with --features."
        for risk, model in models.items()
        if metrics[risk]["auc"].low > LEAK_AUC
    ]
    untested = [risk for risk in models if relations[risk] == UNTESTED]
    lack = f"The test set needs bookings both with and without {' or '.join(untested)}."
    refitted = {risk: _refitted(model) for risk, model in models.items()}
    for risk, model in refitted.items():
        predicted = weighted_mean(
            model.trees.probabilities(model.test.features), model.test.weights
        )
        metrics[risk]["predicted_as_saved"] = bootstrap(predicted, np.ones(len(model.test)))
    notes = [*data.notes, *(f"The rules keep {refusal}" for refusal in refusals)]
    notes += _drift_notes({risk: metrics[risk] for risk in models})
    if data.schema.names:
        notes.append(f"AssessRisk needs the attributes {', '.join(data.schema.names)}.")
    notes += [
        'Each intercept is refitted on the test set before saving. The "as saved" column is the '
        "mean prediction after that, and is in sample. The other figures are from before it.",
        f"On the latest {len(test):,} bookings, with 95% confidence intervals:",
    ]
    return SafetyTrainResult(
        artifact=_export(data, models, refitted, metrics),
        verdict=_verdict(relations, has_leak=bool(leaks)),
        notes=notes,
        table=_table(data, metrics),
        importance=mean_importance(models.values()),
        add_details=partial(add_outcomes, models, refitted=refitted),
        holdouts=_holdouts(data, models, by_rules),
        objections=[lack] if len(untested) == len(models) else leaks,
    )


def _fit_each(data: RiskData, self_training: bool) -> tuple[dict[str, OutcomeModel], list[str]]:
    """Returns the models, and why each other risk has none."""
    models, refusals = {}, []
    for risk, labels in data.labels.items():
        try:
            if (count := int((labels.values[data.matrix.train] > 0).sum())) < MIN_POSITIVES:
                why = f"it happened {count} times in the training set, and needs {MIN_POSITIVES}."
                raise InvalidInput("TOO_FEW_LABELS", why)
            models[risk] = data.matrix.fit(labels, self_training=self_training)
        except InvalidInput as error:
            hint = " If what has no label did not happen, add --complete."
            refusals.append(f"{risk}: {error}{'' if (labels.values == 0).any() else hint}")
    if not models:
        raise InvalidInput("NO_MODEL", " ".join(refusals))
    return models, refusals


def _auc(matrix: FeatureMatrix, labels: OutcomeLabels, scores: NDArray[np.float64]) -> Statistic:
    """`scores` cover every test booking, and the statistic's units are the labelled ones."""
    rows = labels.labelled(matrix.test)
    auc = weighted_auc(scores[rows - matrix.test.start], labels.values[rows] > 0)
    return lambda counts: auc(counts * labels.weights[rows])


def _metrics(
    data: RiskData, risk: str, model: OutcomeModel, by_rules: Scores
) -> dict[str, Estimate]:
    matrix, test = data.matrix, model.test
    ours = _auc(matrix, data.labels[risk], model.trees.raw_scores(matrix.features[matrix.test]))
    theirs = _auc(matrix, data.labels[risk], by_rules[risk])
    probabilities = model.trees.probabilities(test.features)
    statistics = {
        "auc": ours,
        "rules_auc": theirs,
        "auc_gain": difference(ours, theirs),
        "predicted": weighted_mean(probabilities, test.weights),
        "brier": weighted_mean((probabilities - test.happened) ** 2, test.weights),
    }
    figures = {name: bootstrap(each, np.ones(len(test))) for name, each in statistics.items()}
    return figures | {"happened": proportion(test.happened, test.weights)}


def _holdouts(
    data: RiskData, models: Mapping[str, OutcomeModel], rules: Scores
) -> Iterator[Holdout]:
    """On either side, the rules score a risk that the model lacks, as they do in the server."""
    matrix, test = data.matrix, data.table.take(data.matrix.test)
    features = matrix.features[matrix.test]
    ours = rules | {risk: model.trees.raw_scores(features) for risk, model in models.items()}
    stored: dict[str, Scores] = {}

    def score(risk: str, version: Version) -> Statistic:
        if str(version) not in stored:
            stored[str(version)] = rules | model_scores(RiskModel(version), test)
        return _auc(matrix, data.labels[risk], stored[str(version)][risk])

    for risk, labels in data.labels.items():
        yield Holdout(
            metric=f"The AUC for {risk}{'' if risk in models else ' (left to the rules)'}",
            higher_is_better=True,
            units="bookings",
            times_s=data.table.times_s[labels.labelled(matrix.test)],
            model=_auc(matrix, labels, ours[risk]),
            baseline_name="the rules",
            baseline=_auc(matrix, labels, rules[risk]),
            score=partial(score, risk),
        )


def _refitted(model: OutcomeModel) -> OutcomeModel:
    """Rates drift, so the intercept is refitted on the test set, after it has been measured."""
    return replace(model, trees=model.trees.shifted(model.trees.intercept_shift(model.test)))


def _export(
    data: RiskData,
    models: Mapping[str, OutcomeModel],
    refitted: Mapping[str, OutcomeModel],
    metrics: Metrics,
) -> Artifact:
    matrix, base_rates = data.matrix, {}
    for risk, model in models.items():
        shift = refitted[risk].trees.platt.shift - model.trees.platt.shift
        train = data.labels[risk].rows(matrix.features, matrix.train)
        # The base rate moves too, or a rise in the rate would make every booking a high risk.
        base_rates[risk] = sigmoid(logit(np.average(train.happened, weights=train.weights)) + shift)
    artifact = export_outcomes(RISK, matrix, refitted, data.table.times_s)
    arrays = dict(artifact.arrays)
    for party, by_user in data.histories.items():
        counts = np.array([*by_user.values()], np.uint32).reshape(-1, len(History._fields))
        arrays[f"{party}_keys"] = np.array([*map(user_key, by_user)], np.uint64)
        arrays[f"{party}_histories"] = counts
    zone = data.table.rows.source.options.timezone
    config = RiskModelConfig(LAYOUT_VERSION, zone, data.schema, base_rates, _typical_row(matrix))
    kept = {risk: metrics[risk] for risk in models}
    return with_config(artifact._replace(arrays=arrays), config, kept)


def _typical_row(matrix: FeatureMatrix) -> list[float | None]:
    typical: list[float | None] = []
    for name, column in zip(matrix.names, matrix.features[matrix.train].T, strict=True):
        known = column[~np.isnan(column)]
        if 2 * len(known) < len(column):
            typical.append(None)
        elif name in matrix.wording.categories:
            typical.append(float(np.bincount(known.astype(int)).argmax()))
        else:
            typical.append(float(np.median(known)))
    return typical


def _drift_notes(metrics: Metrics) -> Iterator[str]:
    for risk, figures in metrics.items():
        happened, predicted = figures["happened"], figures["predicted"]
        if predicted.high < happened.low or predicted.low > happened.high:
            yield (
                f"The rate of {risk} has drifted: the test set has {happened.value:.1%}, where "
                f"{predicted.value:.1%} was predicted. The saved model predicts "
                f"{figures['predicted_as_saved'].value:.1%} there. It will lag a rate that keeps "
                "moving, so train often."
            )
            if happened.value < predicted.value:
                yield "If the latest bookings only lack their outcomes so far, leave them out."


def _table(data: RiskData, metrics: Metrics) -> list[list[str]]:
    table = [["risk", "rows", "happened", "predicted", "as saved", "AUC", "AUC of the rules"]]
    for risk, figures in metrics.items():
        count = len(data.labels[risk].labelled(data.matrix.test))
        names = "happened", "predicted", "predicted_as_saved"
        rates = (f"{figures[n].value:.1%}" if count and n in figures else "" for n in names)
        table.append(
            [risk, f"{count:,}", *rates, *(shown(figures[n]) for n in ("auc", "rules_auc"))]
        )
    return table


def _verdict(relations: Mapping[str, str], *, has_leak: bool) -> str:
    if has_leak:
        return "A column seems to leak the outcome. Train again without it before you serve this."
    found = {
        relation: ", ".join(risks)
        for relation in ADVICE
        if (risks := [risk for risk in relations if relations[risk] == relation])
    }
    clauses = "; it ".join(f"{relation} the rules for {risks}" for relation, risks in found.items())
    return f"By test AUC, the model {clauses}. {ADVICE[next(iter(found))]}"
