"""Trains a deviation model on labelled trips, sets its threshold, and tests it on the latest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.learning.bootstrap import Statistic
from shunlu.learning.importance import Importance, permutation_importance
from shunlu.learning.model import FittedModel
from shunlu.learning.promotion import Holdout, training_period
from shunlu.models.distribution import distributions_of
from shunlu.models.repository import Artifact, Version
from shunlu.safety.classifier import LAYOUT_VERSION
from shunlu.safety.training.deviation import examples
from shunlu.safety.training.deviation.evaluation import compare, f1, rule_alerts
from shunlu.safety.training.deviation.examples import DeviationFit, TripExample, trip_scores
from shunlu.safety.training.distillation import distil
from shunlu.safety.training.export import export_classifier, with_config, with_manifest
from shunlu.safety.training.measures import shown
from shunlu.safety.training.outcomes import split_rows
from shunlu.safety.training.results import (
    ADVICE,
    TIES,
    UNTESTED,
    SafetyTrainResult,
    relation_to_rules,
)
from shunlu.safety.training.self_training import self_train_trees
from shunlu.safety.training.trees import MIN_OF_EACH, LabelledRows, fit_trees, with_dropout
from shunlu.safety.watch.deviation import (
    CANDIDATE_SCORE_S,
    DEVIATION,
    FEATURES,
    WORDING,
    DeviationModel,
    DeviationModelConfig,
    Generation,
    Matrix,
)

TEST_SHARE = 0.25
# With fewer, even a model that misses most deviations is seldom significantly worse than the rules.
MIN_TEST_DEVIATIONS = 20
# ONNX Runtime and the trainer may differ in the last digits, where many trips may tie.
_THRESHOLD_SLACK = 1e-4


def train_deviation(
    trips: Sequence[TripExample],
    generation: Generation,
    *,
    self_training: bool,
    alert_rate: float | None,
) -> SafetyTrainResult:
    """`trips` are in time order. No trip of the test period shapes the model."""
    _check_enough(trips)
    labelled = [trip for trip in trips if trip.deviated is not None]
    _, test_rows = split_rows(np.array([trip.start_s for trip in labelled]), TEST_SHARE)
    test = labelled[test_rows]
    train = trips[: next(i for i, trip in enumerate(trips) if trip is test[0])]
    model, threshold = fit_detector(train, generation, self_training, alert_rate)
    alerts = trip_scores(model.predict, test) >= threshold
    comparison = compare(test, alerts)

    def score(version: Version) -> Statistic:
        stored = DeviationModel(version)
        return f1(test, trip_scores(stored.log_odds, test) >= stored.threshold)

    counts = {
        "trips": len(train),
        "labelled": len(labelled) - len(test),
        "tickets": sum(trip.has_ticket for trip in train),
        "guessed": model.parameters.get("pseudo_labels", 0),
        "tested": len(test),
    }
    data = counts | training_period([trip.start_s for trip in train])
    scored = examples.stacked(trip.rows for trip in train)
    inputs = distributions_of(FEATURES, _tree_inputs(scored))
    artifact = with_manifest(model.to_onnx(_with_candidates(test)), inputs=inputs)
    config = DeviationModelConfig(LAYOUT_VERSION, generation, threshold)
    relation = relation_to_rules(comparison.f1_gain)
    deviations = sum(bool(trip.deviated) for trip in test)
    finding, objections = f"its test F1 differs from theirs by {comparison.f1_gain:+.2f}", []
    if relation == TIES and deviations < MIN_TEST_DEVIATIONS:
        relation, finding = UNTESTED, "the test set has too few deviations"
        objections = [f"The test set needs {MIN_TEST_DEVIATIONS} deviations, and has {deviations}."]
    holdout = Holdout(
        metric="F1",
        higher_is_better=True,
        units="trips",
        times_s=np.array([trip.start_s for trip in test]),
        model=f1(test, alerts),
        baseline_name="the rules",
        baseline=f1(test, rule_alerts(test)),
        score=score,
    )
    sides = {"rules": comparison.rules, generation: comparison.model}
    rows = [[name, shown(x.precision, ".2f"), shown(x.recall, ".2f")] for name, x in sides.items()]
    return SafetyTrainResult(
        artifact=with_config(artifact, config, comparison, data),
        verdict=f"The model {relation} the rules: {finding}. {ADVICE[relation]}",
        notes=[
            "Trained on {trips:,} trips: {labelled:,} labelled, {tickets:,} with a ticket, and "
            "{guessed:,} pseudo-labelled by self-training.".format(**counts),
            f"On the latest {len(test):,} labelled trips, of which {deviations:,} deviated, with "
            "95% confidence intervals:",
        ],
        table=[["detector", "precision", "recall"], *rows],
        importance=_importance(model, scored, generation),
        add_details=comparison.add_plot,
        holdouts=[holdout],
        objections=objections,
    )


def fit_detector(
    trips: Sequence[TripExample],
    generation: Generation,
    self_training: bool,
    alert_rate: float | None = None,
) -> tuple[DeviationFit, float]:
    """Returns a model, and the log odds that alert on that share of the trips or on the rules'."""
    _check_enough(trips)
    candidates = _with_candidates(trips)
    if generation == "trees":
        model = _fit_trees(candidates, self_training)
    else:
        from shunlu.safety.training.deviation.network import fit_sequence_network

        model = fit_sequence_network(candidates, self_training)
    if not (wanted := len(trips) * alert_rate if alert_rate else rule_alerts(trips).sum()):
        message = "is needed, since the rules alert on none of these trips."
        raise InvalidInput("BAD_SETTING", message, "--alert-rate")
    levels, counts = np.unique(-trip_scores(model.predict, candidates), return_counts=True)
    if len(levels) == 1:
        raise InvalidInput("TOO_FEW_LABELS", "the model scores all trips alike. Keep the rules.")
    return model, float(-levels[np.abs(counts.cumsum() - wanted).argmin()]) - _THRESHOLD_SLACK


def _fit_trees(trips: Sequence[TripExample], self_training: bool) -> DeviationFit:
    labelled = [trip for trip in trips if trip.deviated is not None]
    features, owners, shares = examples.training_rows(labelled)
    rows = _peak_rows(labelled).take(owners)
    rows = replace(
        rows, features=_tree_inputs(features), weights=rows.weights * shares, groups=owners
    )
    rows = with_dropout(rows, examples.MODALITIES)
    unlabelled = _peak_rows([trip for trip in trips if trip.deviated is None]).features
    trees, added = (
        self_train_trees(fit_trees, rows, unlabelled) if self_training else (fit_trees(rows), 0)
    )

    def export(test: Sequence[TripExample]) -> Artifact:
        peaks = _peak_rows(trips).features
        rules = {DEVIATION: distil(trees.probabilities, peaks, _peak_rows(test), FEATURES, WORDING)}
        return export_classifier(DEVIATION, FEATURES, {DEVIATION: trees}, peaks, WORDING, rules)

    return FittedModel(
        lambda x: trees.raw_scores(_tree_inputs(x)), export, {"pseudo_labels": added}
    )


def _importance(model: DeviationFit, rows: Matrix, generation: Generation) -> Importance:
    if generation == "trees":
        return permutation_importance(model.predict, _tree_inputs(rows), FEATURES)

    def predict(indexed: Matrix) -> NDArray[np.float64]:
        windows = rows[indexed[:, -1].astype(np.intp), len(FEATURES) :]
        return model.predict(np.hstack([indexed[:, :-1], windows]))

    # The latest windows count as one feature, so their row's index is shuffled in their place.
    indexed = np.column_stack([_tree_inputs(rows), np.arange(len(rows), dtype=np.float32)])
    return permutation_importance(predict, indexed, [*FEATURES, "recent_windows"])


def _tree_inputs(rows: Matrix) -> Matrix:
    return rows[:, : len(FEATURES)]


def _peak_rows(trips: Sequence[TripExample]) -> LabelledRows:
    peaks = _tree_inputs(examples.stacked(trip.rows[[trip.scores_s.argmax()]] for trip in trips))
    deviated = np.array([trip.deviated for trip in trips], np.bool_)
    return LabelledRows(peaks, deviated, np.array([trip.weight for trip in trips]))


def _with_candidates(trips: Sequence[TripExample]) -> list[TripExample]:
    return [trip for trip in trips if len(trip.rows)]


def _check_enough(trips: Sequence[TripExample]) -> None:
    yes, no = map([trip.deviated for trip in _with_candidates(trips)].count, (True, False))
    if min(yes, no) < MIN_OF_EACH:
        message = (
            f"Of the training trips whose score reached {CANDIDATE_SCORE_S:g}, {yes:,} are "
            f"labelled as a deviation and {no:,} as none. Training needs {MIN_OF_EACH} of each."
        )
        raise InvalidInput("TOO_FEW_LABELS", message)
