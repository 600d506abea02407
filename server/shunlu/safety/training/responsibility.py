"""Trains the model of who is responsible, and tests it against the rules."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.learning.bootstrap import (
    Estimate,
    Statistic,
    Weights,
    bootstrap,
    difference,
    weighted_mean,
)
from shunlu.learning.promotion import Holdout
from shunlu.models.repository import Version
from shunlu.safety.classifier import LAYOUT_VERSION
from shunlu.safety.conversation import CALL_FEATURES, CHAT_FEATURES
from shunlu.safety.disputes import evidence
from shunlu.safety.disputes.responsibility import (
    RESPONSIBILITY,
    VERDICTS,
    DisputeModel,
    DisputeModelConfig,
    judge,
    kind_of,
)
from shunlu.safety.disputes.rules import Verdict
from shunlu.safety.explanations import Wording
from shunlu.safety.settings import DisputeSettings
from shunlu.safety.training.dispute_data import DisputeData
from shunlu.safety.training.export import export_outcomes, with_config
from shunlu.safety.training.measures import proportion, shown
from shunlu.safety.training.outcomes import FeatureMatrix, mean_importance, split_rows, varying
from shunlu.safety.training.results import (
    ADVICE,
    UNTESTED,
    SafetyTrainResult,
    add_outcomes,
    relation_to_rules,
)

# The model judges a kind of case only if it has trained on this many labelled ones.
MIN_OF_A_KIND = 20

_GROUPS = (
    *evidence.TRACK_FEATURES.values(),
    CHAT_FEATURES,
    CALL_FEATURES,
    *zip(evidence.TIMING_FEATURES),
)


def train_responsibility(
    data: DisputeData, settings: DisputeSettings, test_share: float, *, self_training: bool
) -> SafetyTrainResult:
    times_s, notes, models = np.array([case.end_s for case in data.cases]), list(data.notes), {}
    matrix = _matrix(data, settings, *split_rows(times_s, test_share))
    for outcome, labels in data.labels.items():
        try:
            models[outcome] = matrix.fit(labels, self_training=self_training)
        except InvalidInput as error:
            notes.append(f"Left out {outcome}: {error}")
    if len(models) < 2:
        raise InvalidInput("TOO_FEW_LABELS", notes[-1].removeprefix("Left out "))
    # The three outcomes are labelled on the same cases, so any of them gives the rows and weights.
    train, test = labels.labelled(matrix.train), labels.labelled(matrix.test)
    seen = Counter(kind_of(data.cases[at]) for at in train)
    if not (kinds := sorted(kind for kind, count in seen.items() if count >= MIN_OF_A_KIND)):
        message = f"the training set needs {MIN_OF_A_KIND} labelled cases of one kind."
        raise InvalidInput("TOO_FEW_LABELS", message)
    config = DisputeModelConfig(LAYOUT_VERSION, settings.near_m, kinds)
    artifact = export_outcomes(RESPONSIBILITY, matrix, models, times_s[matrix.train])
    truth = [VERDICTS[max(VERDICTS, key=lambda x: data.labels[x].values[at])] for at in test]

    def evaluate(version: Version | None) -> tuple[Statistic, dict[str, Estimate]]:
        model = DisputeModel(version) if version else None
        verdicts = [judge(data.cases[at], model, settings).verdict for at in test]
        return _evaluate(verdicts, truth, labels.weights[test], 1 - settings.sure_from)

    ours, our_figures = evaluate(Version(RESPONSIBILITY, 0, *with_config(artifact, config, {})))
    theirs, their_figures = evaluate(None)
    metrics = {"model": our_figures, "rules": their_figures}
    relation = relation_to_rules(bootstrap(difference(theirs, ours), np.ones(len(test))))
    notes += [
        f"A wrong verdict costs 1, and a review {1 - settings.sure_from:.2g}, by sure_from.",
        f"On the latest {len(test):,} labelled cases, with 95% confidence intervals:",
    ]
    rows = [
        [name, shown(each["decided"], ".1%"), shown(each["right"], ".1%"), shown(each["cost"])]
        for name, each in metrics.items()
    ]
    holdout = Holdout(
        metric="The mean cost of errors and reviews",
        higher_is_better=False,
        units="cases",
        times_s=times_s[test],
        model=ours,
        baseline_name="the rules",
        baseline=theirs,
        score=lambda version: evaluate(version)[0],
    )
    return SafetyTrainResult(
        artifact=with_config(artifact, config, metrics),
        verdict=f"By the cost of errors and reviews, the model {relation} the rules. "
        + ADVICE[relation],
        notes=notes,
        table=[["judge", "decided", "accuracy when decided", "mean cost"], *rows],
        importance=mean_importance(models.values()),
        add_details=partial(add_outcomes, models),
        holdouts=[holdout],
        objections=["No case of the test set is labelled."] if relation == UNTESTED else [],
    )


def _matrix(
    data: DisputeData, settings: DisputeSettings, train: slice, test: slice
) -> FeatureMatrix:
    facts = [[*evidence.facts_of(case, settings.near_m).values()] for case in data.cases]
    features, names = varying(np.array(facts, np.float32), evidence.EVIDENCE_FEATURES, train)
    if not names:
        raise InvalidInput("NO_FEATURES", "the evidence is the same in every case.")
    wording = Wording({name: evidence.EVIDENCE_SENTENCES[name] for name in names})
    return FeatureMatrix(names, features, train, test, wording, _GROUPS)


def _evaluate(
    verdicts: Sequence[Verdict], truth: Sequence[Verdict], weights: Weights, review_cost: float
) -> tuple[Statistic, dict[str, Estimate]]:
    """Returns the mean cost of a classifier that may abstain, and the figures to report.

    Deciding from a probability of 1 - `review_cost` is the rule that minimises this cost.
    """
    is_decided = np.array([verdict is not Verdict.NEEDS_REVIEW for verdict in verdicts], bool)
    is_right = np.array([ours is true for ours, true in zip(verdicts, truth, strict=True)], bool)
    cost = weighted_mean(np.where(is_decided, ~is_right, review_cost), weights)
    return cost, {
        "decided": proportion(is_decided, weights),
        "right": proportion(is_right[is_decided], weights[is_decided]),
        "cost": bootstrap(cost, np.ones(len(weights))),
    }
